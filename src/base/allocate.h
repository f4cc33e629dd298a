/* Two kinds of allocation that malloc lacks. Both are given back with free. */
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

/* For a message that is already on its way: nobody is there to take an error, and it must not be
 * lost. */
static inline void *allocate_or_wait(size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        say("out of memory for a message of %zu bytes; waiting for some to be freed", size);
    for (; !memory; memory = malloc(size))
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    return memory;
}

#endif
