/* The hosts of --host and --hostfile, and how many PEs each of them gets. */
#ifndef FARSIDE_OSHRUN_HOSTS_H
#define FARSIDE_OSHRUN_HOSTS_H

#include "base/compiler.h"

struct host {
    char *name;
    int slots, max_slots; /* the second is INT_MAX if there is no limit */
    bool is_counted;      /* its slots were given, or it was named again */
    int pes;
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

/* Fails unless `file` has each of `hosts`, which take its limits, and its slots if they have no
 * count. */
int hosts_pick(struct hosts *hosts, const struct hosts *file);
int hosts_set_slots(struct hosts *hosts, int each);
/* Sets each host's `pes`, which may be zero. PEs fill the slots in order, or one on each host in
 * turn. If there are more PEs than slots, they go on in that way up to the hosts' limits. */
int hosts_deal(struct hosts *hosts, int pes, bool by_node);
/* Adds the hosts of `dealt` that have PEs. Fails if that would part the PEs of one host. */
int hosts_append_dealt(struct hosts *hosts, const struct hosts *dealt);
void hosts_free(struct hosts *hosts);

#endif
