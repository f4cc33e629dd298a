/* Part of shmem.h: the single-element calls, inline. Whatever the table does not vouch for goes
 * to the function of the same name, in the library or in a tool that interposes on it.
 *
 * Stores release and loads acquire. They pair with each other and with the waits, so a flag is
 * never seen before the data that was fenced ahead of it. */
#ifndef FARSIDE_SHMEM_INLINE_H
#define FARSIDE_SHMEM_INLINE_H

#include "shmem_table.h"

/* The word may be of any type, or of several. */
typedef uint64_t __attribute__((__may_alias__)) far_shmem_word64;
typedef uint32_t __attribute__((__may_alias__)) far_shmem_word32;

FAR_SHMEM_HELPER void far_shmem_store_word(void *mapped, const void *source, size_t size)
{
    uint64_t far_wide;
    uint32_t far_narrow;
    if (size == sizeof far_wide) {
        __builtin_memcpy(&far_wide, source, sizeof far_wide);
        __atomic_store_n((far_shmem_word64 *)mapped, far_wide, __ATOMIC_RELEASE);
    } else {
        __builtin_memcpy(&far_narrow, source, sizeof far_narrow);
        __atomic_store_n((far_shmem_word32 *)mapped, far_narrow, __ATOMIC_RELEASE);
    }
}

FAR_SHMEM_HELPER void far_shmem_load_word(void *dest, const void *mapped, size_t size)
{
    if (size == sizeof(uint64_t)) {
        uint64_t far_wide = __atomic_load_n((const far_shmem_word64 *)mapped, __ATOMIC_ACQUIRE);
        __builtin_memcpy(dest, &far_wide, sizeof far_wide);
    } else {
        uint32_t far_narrow = __atomic_load_n((const far_shmem_word32 *)mapped, __ATOMIC_ACQUIRE);
        __builtin_memcpy(dest, &far_narrow, sizeof far_narrow);
    }
}

/* clang-format off */

/* `action` runs if `wanted` holds and the table has the `size` bytes at `address`. The empty asm
 * hides that the other path has this function's name, which is not recursion. */
#define FAR_SHMEM_INLINE(result, name, world_pe, wanted, limit, address, size, action, finish, \
                         parameters, arguments) \
    extern __inline__ __attribute__((__gnu_inline__)) result name parameters \
    { \
        void *far_at = NULL; \
        if ((wanted) && __builtin_expect(far_shmem_find(&far_shmem_inline_table, \
                far_shmem_inline_table.limit, address, size, world_pe, &far_at), 1)) { \
            action; \
        } else { \
            result (*far_call) parameters = name; \
            __asm__ __volatile__("" : "+r"(far_call)); \
            finish far_call arguments; \
        } \
    }

#define FAR_SHMEM_SPREAD(...) __VA_ARGS__

#define FAR_SHMEM_INLINE_ALONE(result, name, ...) \
    FAR_SHMEM_INLINE(result, shmem##name, pe, __VA_ARGS__)

#define FAR_SHMEM_INLINE_TWINS(result, name, wanted, limit, address, size, action, finish, \
                               parameters, arguments) \
    FAR_SHMEM_INLINE(result, shmem##name, pe, wanted, limit, address, size, action, finish, \
                     parameters, arguments) \
    FAR_SHMEM_INLINE(result, shmem_ctx##name, far_shmem_world_pe(ctx, pe), wanted, limit, address, \
                     size, action, finish, (shmem_ctx_t ctx, FAR_SHMEM_SPREAD parameters), \
                     (ctx, FAR_SHMEM_SPREAD arguments))

/* ---- The shapes. D is one of the two macros above. ---- */

#define FAR_SHMEM_INLINE_STORE(D, name, T) \
    D(void, name, 1, pes, dest, sizeof(T), __atomic_store((T *)far_at, &value, __ATOMIC_RELEASE), , \
      (T *dest, T value, int pe), (dest, value, pe))

#define FAR_SHMEM_INLINE_LOAD(D, name, T, limit) \
    D(T, name, 1, limit, source, sizeof(T), \
      T far_old; __atomic_load((T *)far_at, &far_old, __ATOMIC_ACQUIRE); return far_old, \
      return, (const T *source, int pe), (source, pe))

#define FAR_SHMEM_INLINE_SWAP(D, name, T) \
    D(T, name, 1, pes, dest, sizeof(T), \
      T far_old; __atomic_exchange((T *)far_at, &value, &far_old, __ATOMIC_ACQ_REL); return far_old, \
      return, (T *dest, T value, int pe), (dest, value, pe))

#define FAR_SHMEM_INLINE_COMPARE_SWAP(D, name, T) \
    D(T, name, 1, polled_pes, dest, sizeof(T), \
      __atomic_compare_exchange_n((T *)far_at, &cond, value, 0, __ATOMIC_ACQ_REL, \
                                  __ATOMIC_ACQUIRE); return cond, \
      return, (T *dest, T cond, T value, int pe), (dest, cond, value, pe))

#define FAR_SHMEM_INLINE_UPDATE(D, name, fetching_name, T, builtin) \
    D(void, name, 1, pes, dest, sizeof(T), builtin((T *)far_at, value, __ATOMIC_ACQ_REL), , \
      (T *dest, T value, int pe), (dest, value, pe)) \
    D(T, fetching_name, 1, pes, dest, sizeof(T), \
      return builtin((T *)far_at, value, __ATOMIC_ACQ_REL), \
      return, (T *dest, T value, int pe), (dest, value, pe))

#define FAR_SHMEM_INLINE_INC(D, name, fetching_name, T) \
    D(void, name, 1, pes, dest, sizeof(T), __atomic_fetch_add((T *)far_at, 1, __ATOMIC_ACQ_REL), , \
      (T *dest, int pe), (dest, pe)) \
    D(T, fetching_name, 1, pes, dest, sizeof(T), \
      return __atomic_fetch_add((T *)far_at, 1, __ATOMIC_ACQ_REL), \
      return, (T *dest, int pe), (dest, pe))

/* A put or get of what the compiler knows to be one word, of 4 or 8 bytes. */
#define FAR_SHMEM_IS_WORD(unit) \
    (__builtin_constant_p(nelems) && nelems <= 8 && (nelems * (unit) == 8 || nelems * (unit) == 4))

#define FAR_SHMEM_INLINE_PUT_AND_GET(D, put, get, T, unit) \
    D(void, put, FAR_SHMEM_IS_WORD(unit) && source, pes, dest, nelems * (unit), \
      far_shmem_store_word(far_at, source, nelems * (unit)), , \
      (T *dest, const T *source, size_t nelems, int pe), (dest, source, nelems, pe)) \
    D(void, get, FAR_SHMEM_IS_WORD(unit) && dest, pes, source, nelems * (unit), \
      far_shmem_load_word(dest, far_at, nelems * (unit)), , \
      (T *dest, const T *source, size_t nelems, int pe), (dest, source, nelems, pe))

#define FAR_SHMEM_INLINE_COPY(D, put, get, T, unit) \
    FAR_SHMEM_INLINE_PUT_AND_GET(D, put, get, T, unit) \
    FAR_SHMEM_INLINE_PUT_AND_GET(D, put##_nbi, get##_nbi, T, unit)

/* ---- The calls ---- */

#define FAR_SHMEM_INLINE_RMA(D, N, T) \
    FAR_SHMEM_INLINE_STORE(D, N##_p, T) \
    FAR_SHMEM_INLINE_LOAD(D, N##_g, T, polled_pes)

#define FAR_SHMEM_INLINE_AMO(D, N, T) \
    FAR_SHMEM_INLINE_UPDATE(D, N##_atomic_add, N##_atomic_fetch_add, T, __atomic_fetch_add) \
    FAR_SHMEM_INLINE_INC(D, N##_atomic_inc, N##_atomic_fetch_inc, T) \
    FAR_SHMEM_INLINE_COMPARE_SWAP(D, N##_atomic_compare_swap, T)

#define FAR_SHMEM_INLINE_WORD_COPY(D, N, T) FAR_SHMEM_INLINE_COPY(D, N##_put, N##_get, T, sizeof(T))

#define FAR_SHMEM_INLINE_EXTENDED_AMO(D, N, T) \
    FAR_SHMEM_INLINE_STORE(D, N##_atomic_set, T) \
    FAR_SHMEM_INLINE_LOAD(D, N##_atomic_fetch, T, polled_pes) \
    FAR_SHMEM_INLINE_SWAP(D, N##_atomic_swap, T)

#define FAR_SHMEM_INLINE_BITWISE_AMO(D, N, T) \
    FAR_SHMEM_INLINE_UPDATE(D, N##_atomic_and, N##_atomic_fetch_and, T, __atomic_fetch_and) \
    FAR_SHMEM_INLINE_UPDATE(D, N##_atomic_or, N##_atomic_fetch_or, T, __atomic_fetch_or) \
    FAR_SHMEM_INLINE_UPDATE(D, N##_atomic_xor, N##_atomic_fetch_xor, T, __atomic_fetch_xor)

#define FAR_SHMEM_INLINE_OLD_AMO(D, N, T) \
    FAR_SHMEM_INLINE_UPDATE(D, N##_add, N##_fadd, T, __atomic_fetch_add) \
    FAR_SHMEM_INLINE_INC(D, N##_inc, N##_finc, T) \
    FAR_SHMEM_INLINE_COMPARE_SWAP(D, N##_cswap, T)

#define FAR_SHMEM_INLINE_OLD_EXTENDED_AMO(D, N, T) \
    FAR_SHMEM_INLINE_STORE(D, N##_set, T) \
    FAR_SHMEM_INLINE_LOAD(D, N##_fetch, T, polled_pes) \
    FAR_SHMEM_INLINE_SWAP(D, N##_swap, T)

FAR_SHMEM_SCALAR_TYPES(FAR_SHMEM_INLINE_RMA, FAR_SHMEM_INLINE_TWINS)
FAR_SHMEM_EXTENDED_AMO_TYPES(FAR_SHMEM_INLINE_WORD_COPY, FAR_SHMEM_INLINE_TWINS)
FAR_SHMEM_INLINE_COPY(FAR_SHMEM_INLINE_TWINS, _put32, _get32, void, 4)
FAR_SHMEM_INLINE_COPY(FAR_SHMEM_INLINE_TWINS, _put64, _get64, void, 8)
FAR_SHMEM_INLINE_COPY(FAR_SHMEM_INLINE_TWINS, _putmem, _getmem, void, 1)
FAR_SHMEM_AMO_TYPES(FAR_SHMEM_INLINE_AMO, FAR_SHMEM_INLINE_TWINS)
FAR_SHMEM_EXTENDED_AMO_TYPES(FAR_SHMEM_INLINE_EXTENDED_AMO, FAR_SHMEM_INLINE_TWINS)
FAR_SHMEM_BITWISE_AMO_TYPES(FAR_SHMEM_INLINE_BITWISE_AMO, FAR_SHMEM_INLINE_TWINS)
FAR_SHMEM_OLD_AMO_TYPES(FAR_SHMEM_INLINE_OLD_AMO, FAR_SHMEM_INLINE_ALONE)
FAR_SHMEM_OLD_EXTENDED_AMO_TYPES(FAR_SHMEM_INLINE_OLD_EXTENDED_AMO, FAR_SHMEM_INLINE_ALONE)

/* clang-format on */
#endif
