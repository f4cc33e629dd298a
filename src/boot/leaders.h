/* A store for a host, such as an MPI, that can gather among some of the job's processes. Only the
 * leader of each node then sends and receives. */
#ifndef FARSIDE_BOOT_LEADERS_H
#define FARSIDE_BOOT_LEADERS_H

#include "boot/boot.h"

struct leaders {
    uint64_t name; /* the same in all processes, and in no other job */
    /* A barrier of all processes. Each that passes a `size`, a multiple of 8, also gets what all
     * of those have passed, in memory that it frees. Returns zero on success. */
    int (*gather)(const void *mine, size_t size, void **all, size_t *total);
};

/* The store serves one join at a time. */
const struct boot_store *leaders_open(const struct leaders *leaders, int processes);
void leaders_close(void);

#endif
