/* What far_alloc and far_free offer to the rest of the library. */
#ifndef FARSIDE_MEMORY_ALLOC_H
#define FARSIDE_MEMORY_ALLOC_H

#include "memory/range.h"

/* A block for far_free that behaves as malloc's do: it is not zeroed, and a forked child gets a
 * copy. */
int alloc_private(size_t size, size_t alignment, void **memory);
/* Like far_alloc, but never refused by commit accounting. It is for the library's small buffers,
 * which are needed even after the program has allocated all memory. Less than a page is aligned
 * only to CACHE_PAIR. */
int alloc_essential(size_t size, void **memory);
/* Whether the address is in one of the heaps, in a block or not. */
bool alloc_owns(const void *address);

/* The rest is for the fork handlers. This lock is taken before the backing's, and the two calls
 * below need it. */
void alloc_lock(void);
void alloc_unlock(void);
/* Visits the pages that hold the blocks of alloc_private. */
void alloc_each_private(void (*visit)(struct range pages));
/* The parent's blocks may still be freed, but are never handed out again. */
void alloc_reset_in_child(void);

#endif
