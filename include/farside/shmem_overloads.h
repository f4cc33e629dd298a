/* Part of shmem.h: the generic forms in C++, and the complex reductions for std::complex.
 * Each is an overload that calls a typed function. */
#ifndef FARSIDE_SHMEM_OVERLOADS_H
#define FARSIDE_SHMEM_OVERLOADS_H

#include "shmem_short_sets.h"

/* clang-format off */

#define FAR_SHMEM_FORWARDER inline __attribute__((__always_inline__))

/* As templates, they give way to overloads that a program has written for itself. */
#if __cplusplus >= 201103L
#define FAR_SHMEM_OVERLOAD template <int = 0> FAR_SHMEM_FORWARDER
#else
#define FAR_SHMEM_OVERLOAD FAR_SHMEM_FORWARDER
#endif

#define FAR_SHMEM_LIST(...) __VA_ARGS__

#define FAR_SHMEM_FORWARD(result, name, typed, parameters, arguments) \
    FAR_SHMEM_OVERLOAD result shmem##name parameters { return typed arguments; }

#define FAR_SHMEM_FORWARD_ALONE(result, N, op, ...) \
    FAR_SHMEM_FORWARD(result, op, shmem##N##op, __VA_ARGS__)

#define FAR_SHMEM_FORWARD_TWINS_AS(result, name, typed, parameters, arguments) \
    FAR_SHMEM_FORWARD(result, name, shmem##typed, parameters, arguments) \
    FAR_SHMEM_FORWARD(result, name, shmem_ctx##typed, \
                      (shmem_ctx_t ctx, FAR_SHMEM_LIST parameters), (ctx, FAR_SHMEM_LIST arguments))

#define FAR_SHMEM_FORWARD_TWINS(result, N, op, ...) \
    FAR_SHMEM_FORWARD_TWINS_AS(result, op, N##op, __VA_ARGS__)

/* ---- Puts and gets ---- */

#define FAR_SHMEM_FORWARD_COPIES(N, T, op, strided, blocked) \
    FAR_SHMEM_FORWARD_TWINS(void, N, op, (T *dest, const T *source, size_t nelems, int pe), \
                            (dest, source, nelems, pe)) \
    FAR_SHMEM_FORWARD_TWINS(void, N, op##_nbi, (T *dest, const T *source, size_t nelems, int pe), \
                            (dest, source, nelems, pe)) \
    FAR_SHMEM_FORWARD_TWINS(void, N, strided, \
        (T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
        (dest, source, dst, sst, nelems, pe)) \
    FAR_SHMEM_FORWARD_TWINS(void, N, blocked, \
        (T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks, \
         int pe), (dest, source, dst, sst, bsize, nblocks, pe))

#define FAR_SHMEM_FORWARD_SIGNALLING(N, T, op) \
    FAR_SHMEM_FORWARD_TWINS(void, N, op, \
        (T *dest, const T *source, size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op, \
         int pe), (dest, source, nelems, sig_addr, signal, sig_op, pe))

#define FAR_SHMEM_FORWARD_RMA(unused, N, T) \
    FAR_SHMEM_FORWARD_TWINS(void, N, _p, (T *dest, T value, int pe), (dest, value, pe)) \
    FAR_SHMEM_FORWARD_TWINS(T, N, _g, (const T *source, int pe), (source, pe)) \
    FAR_SHMEM_FORWARD_COPIES(N, T, _put, _iput, _ibput) \
    FAR_SHMEM_FORWARD_COPIES(N, T, _get, _iget, _ibget) \
    FAR_SHMEM_FORWARD_SIGNALLING(N, T, _put_signal) \
    FAR_SHMEM_FORWARD_SIGNALLING(N, T, _put_signal_nbi)

/* ---- Atomics. D defines a call, alone or with its deprecated name. ---- */

#define FAR_SHMEM_FORWARD_NEW(result, N, op, old, ...) \
    FAR_SHMEM_FORWARD_TWINS(result, N, op, __VA_ARGS__)
#define FAR_SHMEM_FORWARD_BOTH(result, N, op, old, ...) \
    FAR_SHMEM_FORWARD_TWINS(result, N, op, __VA_ARGS__) \
    FAR_SHMEM_FORWARD(result, old, shmem##N##op, __VA_ARGS__)

#define FAR_SHMEM_FORWARD_FETCHING(D, N, T, op, old, parameters, arguments) \
    D(T, N, op, old, parameters, arguments) \
    FAR_SHMEM_FORWARD_TWINS(void, N, op##_nbi, (T *fetch, FAR_SHMEM_LIST parameters), \
                            (fetch, FAR_SHMEM_LIST arguments))

#define FAR_SHMEM_FORWARD_UPDATE(D, N, T, op, old_fetching) \
    D(void, N, _atomic##op, op, (T *dest, T value, int pe), (dest, value, pe)) \
    FAR_SHMEM_FORWARD_FETCHING(D, N, T, _atomic_fetch##op, old_fetching, \
                               (T *dest, T value, int pe), (dest, value, pe))

#define FAR_SHMEM_FORWARD_AMO(D, N, T) \
    FAR_SHMEM_FORWARD_UPDATE(D, N, T, _add, _fadd) \
    D(void, N, _atomic_inc, _inc, (T *dest, int pe), (dest, pe)) \
    FAR_SHMEM_FORWARD_FETCHING(D, N, T, _atomic_fetch_inc, _finc, (T *dest, int pe), (dest, pe)) \
    FAR_SHMEM_FORWARD_FETCHING(D, N, T, _atomic_compare_swap, _cswap, \
                               (T *dest, T cond, T value, int pe), (dest, cond, value, pe))

#define FAR_SHMEM_FORWARD_EXTENDED_AMO(D, N, T) \
    D(void, N, _atomic_set, _set, (T *dest, T value, int pe), (dest, value, pe)) \
    FAR_SHMEM_FORWARD_FETCHING(D, N, T, _atomic_fetch, _fetch, (const T *source, int pe), \
                               (source, pe)) \
    FAR_SHMEM_FORWARD_FETCHING(D, N, T, _atomic_swap, _swap, (T *dest, T value, int pe), \
                               (dest, value, pe))

#define FAR_SHMEM_FORWARD_BITWISE_AMO(D, N, T) \
    FAR_SHMEM_FORWARD_UPDATE(D, N, T, _and, ) \
    FAR_SHMEM_FORWARD_UPDATE(D, N, T, _or, ) \
    FAR_SHMEM_FORWARD_UPDATE(D, N, T, _xor, )

/* ---- Waiting and testing ---- */

/* Older programs wait for volatile variables. That also keeps the overload for long apart from the
 * C function shmem_wait_until. */
#define FAR_SHMEM_FORWARD_WAIT(unused, N, T) \
    FAR_SHMEM_FORWARD_ALONE(void, N, _wait_until, (volatile T *ivar, int cmp, T cmp_value), \
                            (const_cast<T *>(ivar), cmp, cmp_value)) \
    FAR_SHMEM_FORWARD_ALONE(int, N, _test, (volatile T *ivar, int cmp, T cmp_value), \
                            (const_cast<T *>(ivar), cmp, cmp_value))

#define FAR_SHMEM_FORWARD_SET(all_result, typed, T, op, form, parameter) \
    FAR_SHMEM_FORWARD(all_result, op##_all##form, typed##op##_all##form, \
        (T *ivars, size_t nelems, const int *status, int cmp, parameter value), \
        (ivars, nelems, status, cmp, value)) \
    FAR_SHMEM_FORWARD(size_t, op##_any##form, typed##op##_any##form, \
        (T *ivars, size_t nelems, const int *status, int cmp, parameter value), \
        (ivars, nelems, status, cmp, value)) \
    FAR_SHMEM_FORWARD(size_t, op##_some##form, typed##op##_some##form, \
        (T *ivars, size_t nelems, size_t *indices, const int *status, int cmp, parameter value), \
        (ivars, nelems, indices, status, cmp, value))

#define FAR_SHMEM_FORWARD_SETS(prefix, N, T) \
    FAR_SHMEM_FORWARD_SET(void, prefix##shmem##N, T, _wait_until, , T) \
    FAR_SHMEM_FORWARD_SET(void, prefix##shmem##N, T, _wait_until, _vector, const T *) \
    FAR_SHMEM_FORWARD_SET(int, prefix##shmem##N, T, _test, , T) \
    FAR_SHMEM_FORWARD_SET(int, prefix##shmem##N, T, _test, _vector, const T *)

/* ---- Collectives ---- */

#define FAR_SHMEM_FORWARD_ON_TEAM(op, N, T) \
    FAR_SHMEM_FORWARD_ALONE(int, N, op, \
        (shmem_team_t team, T *dest, const T *source, size_t nelems), (team, dest, source, nelems))

#define FAR_SHMEM_FORWARD_MOVES(unused, N, T) \
    FAR_SHMEM_FORWARD_ON_TEAM(_collect, N, T) \
    FAR_SHMEM_FORWARD_ON_TEAM(_fcollect, N, T) \
    FAR_SHMEM_FORWARD_ON_TEAM(_alltoall, N, T) \
    FAR_SHMEM_FORWARD_ALONE(int, N, _broadcast, \
        (shmem_team_t team, T *dest, const T *source, size_t nelems, int PE_root), \
        (team, dest, source, nelems, PE_root)) \
    FAR_SHMEM_FORWARD_ALONE(int, N, _alltoalls, \
        (shmem_team_t team, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems), \
        (team, dest, source, dst, sst, nelems))

/* A class of complex numbers is known by its shape, so that <complex> need not be included. */
#define FAR_SHMEM_COMPLEX_TEMPLATE template <template <class> class FarComplex> FAR_SHMEM_FORWARDER

#define FAR_SHMEM_FORWARD_COMPLEX_ON_TEAM(name, typed, R) \
    FAR_SHMEM_COMPLEX_TEMPLATE int shmem##name(shmem_team_t team, FarComplex<R> *dest, \
                                               const FarComplex<R> *source, size_t nelems) \
    { \
        return shmem##typed(team, far_shmem_as_c(dest), far_shmem_as_c(source), nelems); \
    }

#define FAR_SHMEM_FORWARD_COMPLEX_TO_ALL(name, R) \
    FAR_SHMEM_COMPLEX_TEMPLATE void shmem##name(FarComplex<R> *dest, const FarComplex<R> *source, \
        int nreduce, FAR_SHMEM_ACTIVE_SET, FarComplex<R> *pWrk, long *pSync) \
    { \
        shmem##name(far_shmem_as_c(dest), far_shmem_as_c(source), nreduce, PE_start, logPE_stride, \
                    PE_size, far_shmem_as_c(pWrk), pSync); \
    }

#define FAR_SHMEM_FORWARD_COMPLEX_SUM(op, N, R) \
    FAR_SHMEM_FORWARD_COMPLEX_ON_TEAM(op, N##op, R) \
    FAR_SHMEM_FORWARD_COMPLEX_ON_TEAM(N##op, N##op, R)

#define FAR_SHMEM_FORWARD_COMPLEX(N, R) \
    FAR_SHMEM_COMPLEX_TEMPLATE far_shmem##N *far_shmem_as_c(const FarComplex<R> *far_z) \
    { \
        (void)sizeof(char[sizeof *far_z == 2 * sizeof far_z->imag() ? 1 : -1]); \
        return reinterpret_cast<far_shmem##N *>(const_cast<FarComplex<R> *>(far_z)); \
    } \
    FAR_SHMEM_FORWARD_SUMS(FAR_SHMEM_FORWARD_COMPLEX_SUM, N, R) \
    FAR_SHMEM_FORWARD_COMPLEX_TO_ALL(N##_sum_to_all, R) \
    FAR_SHMEM_FORWARD_COMPLEX_TO_ALL(N##_prod_to_all, R)

#define FAR_SHMEM_FORWARD_SUMS(D, N, T) \
    D(_sum_reduce, N, T) D(_prod_reduce, N, T) D(_sum_inscan, N, T) D(_sum_exscan, N, T)

/* A program may include shmem.h within extern "C". */
extern "C++" {
FAR_SHMEM_RMA_DISTINCT(FAR_SHMEM_FORWARD_RMA, )
FAR_SHMEM_AMO_DISTINCT(FAR_SHMEM_FORWARD_AMO, FAR_SHMEM_FORWARD_BOTH)
FAR_SHMEM_EXTENDED_AMO_DISTINCT(FAR_SHMEM_FORWARD_EXTENDED_AMO, FAR_SHMEM_FORWARD_BOTH)
FAR_SHMEM_BITWISE_AMO_DISTINCT(FAR_SHMEM_FORWARD_BITWISE_AMO, FAR_SHMEM_FORWARD_NEW)
FAR_SHMEM_FORWARD(void, _signal_add, shmem_ctx_signal_add,
    (shmem_ctx_t ctx, uint64_t *sig_addr, uint64_t signal, int pe), (ctx, sig_addr, signal, pe))
FAR_SHMEM_FORWARD(void, _signal_set, shmem_ctx_signal_set,
    (shmem_ctx_t ctx, uint64_t *sig_addr, uint64_t signal, int pe), (ctx, sig_addr, signal, pe))

FAR_SHMEM_WAIT_DISTINCT(FAR_SHMEM_FORWARD_WAIT, )
FAR_SHMEM_AMO_DISTINCT(FAR_SHMEM_FORWARD_SETS, )
FAR_SHMEM_SHORTS(FAR_SHMEM_FORWARD_SETS, far_)

FAR_SHMEM_FORWARD(int, _sync, shmem_team_sync, (shmem_team_t team), (team))
FAR_SHMEM_RMA_DISTINCT(FAR_SHMEM_FORWARD_MOVES, )
FAR_SHMEM_RMA_DISTINCT(FAR_SHMEM_FORWARD_ON_TEAM, _min_reduce)
FAR_SHMEM_RMA_DISTINCT(FAR_SHMEM_FORWARD_ON_TEAM, _max_reduce)
FAR_SHMEM_SUM_DISTINCT(FAR_SHMEM_FORWARD_SUMS, FAR_SHMEM_FORWARD_ON_TEAM)
FAR_SHMEM_BITWISE_REDUCE_DISTINCT(FAR_SHMEM_FORWARD_ON_TEAM, _and_reduce)
FAR_SHMEM_BITWISE_REDUCE_DISTINCT(FAR_SHMEM_FORWARD_ON_TEAM, _or_reduce)
FAR_SHMEM_BITWISE_REDUCE_DISTINCT(FAR_SHMEM_FORWARD_ON_TEAM, _xor_reduce)
FAR_SHMEM_FORWARD_COMPLEX(_complexf, float)
FAR_SHMEM_FORWARD_COMPLEX(_complexd, double)
}

/* clang-format on */
#endif
