/* Aligned elements of 1, 2, 4 or 8 bytes, carried in a uint64_t whatever their type. The orders are
 * those of farside/shmem_inline.h. With a constant size, each function is one instruction. */
#ifndef FARSIDE_SHMEM_WORD_H
#define FARSIDE_SHMEM_WORD_H

#include "base/compiler.h"
#include <string.h>

/* Runs `statement` with `word` as the unsigned type of `size` bytes. */
#define WITH_WORD(size, statement)   \
    switch (size) {                  \
    case 8:                          \
        AS_WORD(uint64_t, statement) \
    case 4:                          \
        AS_WORD(uint32_t, statement) \
    case 2:                          \
        AS_WORD(uint16_t, statement) \
    default:                         \
        AS_WORD(uint8_t, statement)  \
    }
#define AS_WORD(type, ...) \
    {                      \
        typedef type word; \
        __VA_ARGS__;       \
        break;             \
    }

/* These two are for private memory, of any type. */
static ALWAYS_INLINE uint64_t word_from(const void *element, size_t size)
{
    WITH_WORD(size, word bits; memcpy(&bits, element, sizeof bits); return bits);
}

static ALWAYS_INLINE void word_to(void *element, size_t size, uint64_t value)
{
    WITH_WORD(size, word bits = (word)value; memcpy(element, &bits, sizeof bits));
}

static ALWAYS_INLINE uint64_t word_load(const void *at, size_t size)
{
    WITH_WORD(size, return __atomic_load_n((const word *)at, __ATOMIC_ACQUIRE));
}

static ALWAYS_INLINE void word_store(void *at, size_t size, uint64_t value)
{
    WITH_WORD(size, __atomic_store_n((word *)at, (word)value, __ATOMIC_RELEASE));
}

#endif
