/* A first-come-first-served lock in an 8-byte word that has the same offset on every member of a
 * region, and starts as zero on all of them. Any thread may ask for it, and any thread of the
 * process that holds it may release it. */
#ifndef FARSIDE_COLLECTIVE_WORD_LOCK_H
#define FARSIDE_COLLECTIVE_WORD_LOCK_H

#include <farside.h>

int word_lock_acquire(far_context *context, far_region *region, size_t offset);
/* FAR_ERR_BUSY, which is an answer and has no message, if the lock is held. */
int word_lock_try(far_context *context, far_region *region, size_t offset);
/* Flushes the context first. FAR_ERR_STATE if the lock is not held. */
int word_lock_release(far_context *context, far_region *region, size_t offset);

#endif
