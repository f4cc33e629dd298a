/* Aligned elements of 1, 2, 4 or 8 bytes, carried in a uint64_t whatever their type. With a
 * constant size, each function is one instruction. */
#ifndef FARSIDE_BASE_WORD_H
#define FARSIDE_BASE_WORD_H

#include "base/compiler.h"
#include <farside.h>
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

/* The orders of these two are those of farside/shmem_inline.h. */
static ALWAYS_INLINE uint64_t word_load(const void *at, size_t size)
{
    WITH_WORD(size, return __atomic_load_n((const word *)at, __ATOMIC_ACQUIRE));
}

static ALWAYS_INLINE void word_store(void *at, size_t size, uint64_t value)
{
    WITH_WORD(size, __atomic_store_n((word *)at, (word)value, __ATOMIC_RELEASE));
}

/* The strongest order that a load may have, in an update of this order. */
#define LOAD_ORDER(order) ((order) == __ATOMIC_ACQ_REL ? __ATOMIC_ACQUIRE : (order))

/* These two return the old value. `op` is FAR_READ, or has a builtin below. */
static ALWAYS_INLINE uint64_t word_apply(void *at, size_t size, far_op op, uint64_t value,
                                         int order)
{
#define RETURN_OLD(builtin) WITH_WORD(size, return builtin((word *)at, (word)value, order))
    switch (op) {
    case FAR_REPLACE:
        RETURN_OLD(__atomic_exchange_n);
    case FAR_SUM:
        RETURN_OLD(__atomic_fetch_add);
    case FAR_AND:
        RETURN_OLD(__atomic_fetch_and);
    case FAR_OR:
        RETURN_OLD(__atomic_fetch_or);
    case FAR_XOR:
        RETURN_OLD(__atomic_fetch_xor);
    default:
        WITH_WORD(size, return __atomic_load_n((word *)at, LOAD_ORDER(order)));
    }
#undef RETURN_OLD
}

static ALWAYS_INLINE uint64_t word_compare_swap(void *at, size_t size, uint64_t expected,
                                                uint64_t value, int order)
{
    WITH_WORD(size, word seen = (word)expected; __atomic_compare_exchange_n(
                  (word *)at, &seen, (word)value, false, order, LOAD_ORDER(order));
              return seen);
}

#endif
