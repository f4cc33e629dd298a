/* Part of shmem.h: the single-element calls, inline. Whatever the table does not vouch for goes
 * to the function of the same name, in the library or in a tool that interposes on it.
 *
 * Stores release and loads acquire. They pair with each other and with the waits, so a flag is
 * never seen before the data that was fenced ahead of it. */
#ifndef FARSIDE_SHMEM_INLINE_H
#define FARSIDE_SHMEM_INLINE_H

#include "shmem_table.h"

/* clang-format off */

/* The empty asm hides that the slow path has this function's name, which is not recursion. */
#define FAR_SHMEM_INLINE(result, name, T, limit, address, world_pe, action, finish, parameters, \
                         arguments) \
    extern __inline__ __attribute__((__gnu_inline__)) result name parameters \
    { \
        void *far_mapped; \
        if (__builtin_expect(far_shmem_find(&far_shmem_inline_table, far_shmem_inline_table.limit, \
                                            address, sizeof(T), world_pe, &far_mapped), 1)) { \
            T *far_at = (T *)far_mapped; \
            action; \
        } else { \
            result (*far_call) parameters = name; \
            __asm__ __volatile__("" : "+r"(far_call)); \
            finish far_call arguments; \
        } \
    }

#define FAR_SHMEM_SPREAD(...) __VA_ARGS__

#define FAR_SHMEM_INLINE_ALONE(result, name, T, limit, address, action, finish, parameters, \
                               arguments) \
    FAR_SHMEM_INLINE(result, shmem##name, T, limit, address, pe, action, finish, parameters, \
                     arguments)

#define FAR_SHMEM_INLINE_TWINS(result, name, T, limit, address, action, finish, parameters, \
                               arguments) \
    FAR_SHMEM_INLINE_ALONE(result, name, T, limit, address, action, finish, parameters, arguments) \
    FAR_SHMEM_INLINE(result, shmem_ctx##name, T, limit, address, far_shmem_world_pe(ctx, pe), \
                     action, finish, (shmem_ctx_t ctx, FAR_SHMEM_SPREAD parameters), \
                     (ctx, FAR_SHMEM_SPREAD arguments))

/* ---- The shapes. D is one of the two macros above. ---- */

#define FAR_SHMEM_INLINE_STORE(D, name, T) \
    D(void, name, T, pes, dest, __atomic_store(far_at, &value, __ATOMIC_RELEASE), , \
      (T *dest, T value, int pe), (dest, value, pe))

#define FAR_SHMEM_INLINE_LOAD(D, name, T, limit) \
    D(T, name, T, limit, source, \
      T far_old; __atomic_load(far_at, &far_old, __ATOMIC_ACQUIRE); return far_old, return, \
      (const T *source, int pe), (source, pe))

#define FAR_SHMEM_INLINE_SWAP(D, name, T) \
    D(T, name, T, pes, dest, \
      T far_old; __atomic_exchange(far_at, &value, &far_old, __ATOMIC_ACQ_REL); return far_old, \
      return, (T *dest, T value, int pe), (dest, value, pe))

#define FAR_SHMEM_INLINE_COMPARE_SWAP(D, name, T) \
    D(T, name, T, polled_pes, dest, \
      __atomic_compare_exchange_n(far_at, &cond, value, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE); \
      return cond, return, (T *dest, T cond, T value, int pe), (dest, cond, value, pe))

#define FAR_SHMEM_INLINE_UPDATE(D, name, fetching_name, T, builtin) \
    D(void, name, T, pes, dest, builtin(far_at, value, __ATOMIC_ACQ_REL), , \
      (T *dest, T value, int pe), (dest, value, pe)) \
    D(T, fetching_name, T, pes, dest, return builtin(far_at, value, __ATOMIC_ACQ_REL), return, \
      (T *dest, T value, int pe), (dest, value, pe))

#define FAR_SHMEM_INLINE_INC(D, name, fetching_name, T) \
    D(void, name, T, pes, dest, __atomic_fetch_add(far_at, 1, __ATOMIC_ACQ_REL), , \
      (T *dest, int pe), (dest, pe)) \
    D(T, fetching_name, T, pes, dest, return __atomic_fetch_add(far_at, 1, __ATOMIC_ACQ_REL), \
      return, (T *dest, int pe), (dest, pe))

/* ---- The calls ---- */

#define FAR_SHMEM_INLINE_RMA(D, N, T) \
    FAR_SHMEM_INLINE_STORE(D, N##_p, T) \
    FAR_SHMEM_INLINE_LOAD(D, N##_g, T, pes)

#define FAR_SHMEM_INLINE_AMO(D, N, T) \
    FAR_SHMEM_INLINE_UPDATE(D, N##_atomic_add, N##_atomic_fetch_add, T, __atomic_fetch_add) \
    FAR_SHMEM_INLINE_INC(D, N##_atomic_inc, N##_atomic_fetch_inc, T) \
    FAR_SHMEM_INLINE_COMPARE_SWAP(D, N##_atomic_compare_swap, T)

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
FAR_SHMEM_AMO_TYPES(FAR_SHMEM_INLINE_AMO, FAR_SHMEM_INLINE_TWINS)
FAR_SHMEM_EXTENDED_AMO_TYPES(FAR_SHMEM_INLINE_EXTENDED_AMO, FAR_SHMEM_INLINE_TWINS)
FAR_SHMEM_BITWISE_AMO_TYPES(FAR_SHMEM_INLINE_BITWISE_AMO, FAR_SHMEM_INLINE_TWINS)
FAR_SHMEM_OLD_AMO_TYPES(FAR_SHMEM_INLINE_OLD_AMO, FAR_SHMEM_INLINE_ALONE)
FAR_SHMEM_OLD_EXTENDED_AMO_TYPES(FAR_SHMEM_INLINE_OLD_EXTENDED_AMO, FAR_SHMEM_INLINE_ALONE)

/* clang-format on */
#endif
