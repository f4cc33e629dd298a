/* The symmetric heap. */
#ifndef FARSIDE_SHMEM_HEAP_H
#define FARSIDE_SHMEM_HEAP_H

#include "core/job.h"

/* The room that this PE would give each heap of its node, if it were asked for no more. */
size_t heap_natural_capacity(const far_job *job);
/* Every PE passes the same values. `*capacity` is rounded up. */
int heap_open(size_t *capacity, bool huge_pages, char **base);
void heap_close(void);

#endif
