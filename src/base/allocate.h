/* Kinds of allocation that malloc lacks. All are given back with free. */
#ifndef FARSIDE_BASE_ALLOCATE_H
#define FARSIDE_BASE_ALLOCATE_H

#include "base/error.h"
#include "base/sleep.h"
#include <stdlib.h>
#include <string.h>

/* Zeroed, and on cache lines that nothing else shares. */
static inline void *allocate_apart(size_t size)
{
    size = round_up(size, CACHE_PAIR);
    void *memory = aligned_alloc(CACHE_PAIR, size);
    return memory ? memset(memory, 0, size) : NULL;
}

/* For a message that is already on its way, or one that others wait for: nobody is there to take
 * an error, and it must not be lost. When memory has run out it spends the reserve, and only after
 * that says so and waits. */
__attribute__((malloc, returns_nonnull)) void *allocate_or_wait(size_t size);
/* Sets the reserve aside, unless it is there already. False if memory is too short for that. */
bool allocate_reserve(void);

static inline void *allocate_zeroed(size_t size)
{
    return memset(allocate_or_wait(size), 0, size);
}

#endif
