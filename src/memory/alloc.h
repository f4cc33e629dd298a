/* What far_alloc and far_free need around a fork. */
#ifndef FARSIDE_MEMORY_ALLOC_H
#define FARSIDE_MEMORY_ALLOC_H

/* Taken before the backing's lock. */
void alloc_lock(void);
void alloc_unlock(void);
/* The parent's blocks may still be freed, but are never handed out again. */
void alloc_reset_in_child(void);

#endif
