/* The table of the inline calls, and the mappings of neighbours' heaps and statics that it points
 * to. A neighbour is mapped when the core first maps any of its memory. */
#ifndef FARSIDE_SHMEM_INLINE_TABLE_H
#define FARSIDE_SHMEM_INLINE_TABLE_H

#include "memory/adopt/statics.h"
#include "shmem/state.h"

/* Collective on the node, before the regions are made. `statics` is the one segment that the table
 * has room for. The table stays unused until `face.table.pes` is set. */
int inline_table_open(char *heap, size_t capacity, struct static_segment statics);
/* After the job has been left. */
void inline_table_close(void);

/* Maps a PE now, if it is a neighbour. Thread-safe, as are the calls below. */
int inline_table_map(int pe);

/* For every heap that is mapped, now or later: how much of it the inline calls may access, and how
 * much is accessible at all. The second returns false, with errno, if the system refuses. */
void inline_table_set_heap_mark(size_t size);
bool inline_table_set_accessible(size_t size);
/* Does pool_announce_change to this part of each neighbour's heap that is mapped. */
void inline_table_announce_change(size_t offset, size_t size);

/* The span of the `size` bytes at the symmetric address `start`, which are at `mapped`. */
struct far_shmem_span span_of(uintptr_t start, size_t size, char *mapped);

#endif
