/* A lock for sections of a few nanoseconds that are entered millions of times a second, nearly
 * always by one thread. It costs one atomic instruction, where a mutex costs two, because letting
 * go wakes nobody: a thread that finds it held naps. Zero is its first state. */
#ifndef FARSIDE_BASE_BRIEF_LOCK_H
#define FARSIDE_BASE_BRIEF_LOCK_H

#include "base/compiler.h"
#include <stdatomic.h>

struct brief_lock {
    _Atomic bool is_held;
};

static inline bool brief_try_lock(struct brief_lock *lock)
{
    /* Acquire pairs with brief_unlock. */
    return !atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire);
}

void brief_wait_and_lock(struct brief_lock *lock);

static inline void brief_lock(struct brief_lock *lock)
{
    if (UNLIKELY(!brief_try_lock(lock)))
        brief_wait_and_lock(lock);
}

static inline void brief_unlock(struct brief_lock *lock)
{
    atomic_store_explicit(&lock->is_held, false, memory_order_release);
}

#endif
