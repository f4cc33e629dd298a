/* Views: parts of a peer's pool or XPMEM segment, mapped here. Neighbouring ranges share one
 * mapping, so thousands of regions do not take thousands for each peer. Every call is thread-safe.
 */
#ifndef FARSIDE_MEMORY_VIEW_H
#define FARSIDE_MEMORY_VIEW_H

#include "memory/fd_exchange.h"
#include "memory/xpmem.h"

struct views;

/* The pool is entry `index` of a table that outlives the views. */
int views_open(struct fd_table *pools, int index, struct views **views);
int views_open_segment(struct segment segment, struct views **views);
/* Unmaps everything, whether released or not. NULL is allowed. */
void views_close(struct views *views);
/* Unmaps the idle views, and from now on each other one when it falls idle. NULL is allowed. */
void views_keep_none(struct views *views);

/* Gives the local address of the peer's `size` bytes at `address`. It makes no system call if they
 * are already mapped. */
int view_acquire(struct views *views, uint64_t address, size_t size, char **local);
/* Once for each acquire, with the pointer that it gave. Idle views are kept, within a bound.
 * Returns false if the pointer is in none of these views, or they are NULL. */
bool view_release(struct views *views, const char *local);

#endif
