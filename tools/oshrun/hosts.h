/* The hosts of --host and --hostfile, and how many PEs each of them gets. */
#ifndef FARSIDE_OSHRUN_HOSTS_H
#define FARSIDE_OSHRUN_HOSTS_H

#include "base/compiler.h"

struct host {
    char *name;
    int slots;
};

/* In the order of first mention. A host that is named again gets more slots. */
struct hosts {
    struct host *list;
    int count, slots;
};

/* Each adds to `hosts`, which starts as zeros. An error names the file and the line. */
int hosts_parse_file(struct hosts *hosts, const char *path, const char *text, size_t size);
int hosts_read_file(struct hosts *hosts, const char *path);
/* Entries with commas between them. */
int hosts_parse_list(struct hosts *hosts, const char *text);

/* Changes each host's slots to its number of PEs, which may be zero. PEs fill the slots in order,
 * again and again if there are more PEs than slots. */
void hosts_deal(struct hosts *hosts, int pes);
void hosts_free(struct hosts *hosts);

#endif
