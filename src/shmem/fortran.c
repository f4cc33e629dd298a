/* The Fortran interface of OpenSHMEM 1.4, over the C one. The heap's calls are in heap.c, and the
 * locks in locks.c. */
#include "shmem/fortran.h"
#include "shmem/active_set.h"
#include "shmem/symmetric.h"
#include <stdlib.h>
#include <string.h>

/* clang-format off */

/* X(Fortran's name, C's name, C's type) */
#define INTEGERS(X) X(_int4, _int, int) X(_int8, _longlong, long long)
#define REALS(X) X(_real4, _float, float) X(_real8, _double, double)
#define COMPLEXES(X) \
    X(_comp4, _complexf, far_shmem_complexf) X(_comp8, _complexd, far_shmem_complexd)

/* X(what precedes the verb, what follows it, what follows it in C) */
#define WORDS(X) X(, 4, 32) X(, 8, 64) X(, 32, 32) X(, 64, 64)
#define STRIDED_ELEMENTS(X) \
    WORDS(X) X(, 128, 128) X(_integer, , 32) X(_logical, , 32) X(_real, , 32) X(_double, , 64) \
    X(_complex, , 64)
#define ELEMENTS(X) STRIDED_ELEMENTS(X) X(_character, , mem) X(, mem, mem)

/* clang-format on */

#define SUBROUTINE(name, body, ...)         \
    DEFINE_FORTRAN(void, name, __VA_ARGS__) \
    {                                       \
        body;                               \
    }

#define FUNCTION(result, name, value, ...)    \
    DEFINE_FORTRAN(result, name, __VA_ARGS__) \
    {                                         \
        return value;                         \
    }

/* A negative count would otherwise be reported as a huge one. */
static size_t count_of(const char *call, const int *nelems)
{
    if (UNLIKELY(*nelems < 0))
        die(call, "the count %d is negative", *nelems);
    return (size_t)*nelems;
}
#define NELEMS count_of(CALL, nelems)

/* ---- Setup and ordering ---- */

SUBROUTINE(shmem_init, pshmem_init(), void)
SUBROUTINE(start_pes, pstart_pes(*npes), const int *npes)
SUBROUTINE(shmem_finalize, pshmem_finalize(), void)
SUBROUTINE(shmem_global_exit, pshmem_global_exit(*status), const int *status)
SUBROUTINE(shmem_info_get_version, pshmem_info_get_version(major, minor), int *major, int *minor)
FUNCTION(int, shmem_my_pe, pshmem_my_pe(), void)
FUNCTION(int, shmem_n_pes, pshmem_n_pes(), void)
FUNCTION(int, my_pe, pshmem_my_pe(), void)
FUNCTION(int, num_pes, pshmem_n_pes(), void)
FUNCTION(int, shmem_pe_accessible, pshmem_pe_accessible(*pe), const int *pe)
FUNCTION(int, shmem_addr_accessible, pshmem_addr_accessible(addr, *pe), void *addr, const int *pe)
FUNCTION(void *, shmem_ptr, pshmem_ptr(dest, *pe), void *dest, const int *pe)
SUBROUTINE(shmem_fence, pshmem_fence(), void)
SUBROUTINE(shmem_quiet, pshmem_quiet(), void)

/* The compiler passes the string's length after the arguments. gfortran before 8 passes an int,
 * and reading an int serves for the later ones too. */
DEFINE_FORTRAN(void, shmem_info_get_name, char *name, unsigned length)
{
    memset(name, ' ', length);
    memcpy(name, SHMEM_VENDOR_STRING, min_size(length, sizeof SHMEM_VENDOR_STRING - 1));
}

/* Caches are coherent, so these have nothing to do. */
SUBROUTINE(shmem_clear_cache_inv, , void)
SUBROUTINE(shmem_set_cache_inv, , void)
SUBROUTINE(shmem_udcflush, , void)
SUBROUTINE(shmem_set_cache_line_inv, (void)dest, void *dest)
SUBROUTINE(shmem_udcflush_line, (void)dest, void *dest)

/* ---- Puts and gets ---- */

#define COPY(name, c_name)                                                                       \
    SUBROUTINE(shmem##name, pshmem##c_name(dest, source, NELEMS, *pe), void *dest, void *source, \
               const int *nelems, const int *pe)

#define STRIDED_COPY(name, c_name)                                                             \
    SUBROUTINE(shmem##name, pshmem##c_name(dest, source, *dst, *sst, NELEMS, *pe), void *dest, \
               void *source, const int *dst, const int *sst, const int *nelems, const int *pe)

#define COPIES(type, size, c_size)                   \
    COPY(type##_put##size, _put##c_size)             \
    COPY(type##_get##size, _get##c_size)             \
    COPY(type##_put##size##_nbi, _put##c_size##_nbi) \
    COPY(type##_get##size##_nbi, _get##c_size##_nbi)

#define STRIDED_COPIES(type, size, c_size)         \
    STRIDED_COPY(type##_iput##size, _iput##c_size) \
    STRIDED_COPY(type##_iget##size, _iget##c_size)

ELEMENTS(COPIES)
STRIDED_ELEMENTS(STRIDED_COPIES)
COPY(_put, _put64)

/* ---- Atomics and waits ---- */

#define SWAP(F, N, T)                                                                 \
    FUNCTION(T, shmem##F##_swap, pshmem##N##_atomic_swap(dest, *value, *pe), T *dest, \
             const T *value, const int *pe)

#define EXCHANGES(F, N, T)                                                                         \
    SWAP(F, N, T)                                                                                  \
    FUNCTION(T, shmem##F##_fetch, pshmem##N##_atomic_fetch(source, *pe), const T *source,          \
             const int *pe)                                                                        \
    SUBROUTINE(shmem##F##_set, pshmem##N##_atomic_set(dest, *value, *pe), T *dest, const T *value, \
               const int *pe)

#define UPDATES(F, N, T)                                                                           \
    SUBROUTINE(shmem##F##_add, pshmem##N##_atomic_add(dest, *value, *pe), T *dest, const T *value, \
               const int *pe)                                                                      \
    FUNCTION(T, shmem##F##_fadd, pshmem##N##_atomic_fetch_add(dest, *value, *pe), T *dest,         \
             const T *value, const int *pe)                                                        \
    SUBROUTINE(shmem##F##_inc, pshmem##N##_atomic_inc(dest, *pe), T *dest, const int *pe)          \
    FUNCTION(T, shmem##F##_finc, pshmem##N##_atomic_fetch_inc(dest, *pe), T *dest, const int *pe)  \
    FUNCTION(T, shmem##F##_cswap, pshmem##N##_atomic_compare_swap(dest, *cond, *value, *pe),       \
             T *dest, const T *cond, const T *value, const int *pe)

#define WAITS(F, N, T)                                                                     \
    SUBROUTINE(shmem##F##_wait, pshmem##N##_wait(ivar, *value), T *ivar, const T *value)   \
    SUBROUTINE(shmem##F##_wait_until, pshmem##N##_wait_until(ivar, *cmp, *value), T *ivar, \
               const int *cmp, const T *value)

INTEGERS(EXCHANGES)
REALS(EXCHANGES)
SWAP(, _int, int)
INTEGERS(UPDATES)
INTEGERS(WAITS)
WAITS(, _int, int)

/* ---- Collectives ---- */

/* pSync is an array of default integers, of which only the address is used. */
#define SET_PARAMETERS const int *start, const int *log_stride, const int *size, void *sync
#define SET *start, *log_stride, *size

#define MOVE(name, c_name)                                                               \
    SUBROUTINE(shmem##name, pshmem##c_name(dest, source, NELEMS, SET, sync), void *dest, \
               void *source, const int *nelems, SET_PARAMETERS)

#define MOVES(unused, bits, c_bits)                                                          \
    MOVE(_collect##bits, _collect##c_bits)                                                   \
    MOVE(_fcollect##bits, _fcollect##c_bits)                                                 \
    SUBROUTINE(shmem_broadcast##bits,                                                        \
               pshmem_broadcast##c_bits(dest, source, NELEMS, *root, SET, sync), void *dest, \
               void *source, const int *nelems, const int *root, SET_PARAMETERS)

#define ALLTOALLS(bits)                                                                         \
    MOVE(_alltoall##bits, _alltoall##bits)                                                      \
    SUBROUTINE(shmem_alltoalls##bits,                                                           \
               pshmem_alltoalls##bits(dest, source, *dst, *sst, NELEMS, SET, sync), void *dest, \
               void *source, const int *dst, const int *sst, const int *nelems, SET_PARAMETERS)

#define TO_ALL(F, N, T, op)                                                                  \
    SUBROUTINE(shmem##F##op##_to_all,                                                        \
               pshmem##N##op##_to_all(dest, source, *nreduce, SET, work, sync), T *dest,     \
               const T *source, const int *nreduce, const int *start, const int *log_stride, \
               const int *size, T *work, void *sync)

#define BITWISE(F, N, T) TO_ALL(F, N, T, _and) TO_ALL(F, N, T, _or) TO_ALL(F, N, T, _xor)
#define ARITHMETIC(F, N, T) TO_ALL(F, N, T, _sum) TO_ALL(F, N, T, _prod)
#define ORDERED(F, N, T) ARITHMETIC(F, N, T) TO_ALL(F, N, T, _min) TO_ALL(F, N, T, _max)

SUBROUTINE(shmem_barrier_all, pshmem_barrier_all(), void)
SUBROUTINE(shmem_barrier, pshmem_barrier(SET, sync), SET_PARAMETERS)
WORDS(MOVES)
ALLTOALLS(32)
ALLTOALLS(64)
INTEGERS(BITWISE)
INTEGERS(ORDERED)
REALS(ORDERED)
COMPLEXES(ARITHMETIC)

/* REAL*16 is IEEE's quadruple precision, which on x86 is not long double. */
#ifdef __SIZEOF_FLOAT128__
__extension__ typedef __float128 quad;
#else
typedef long double quad;
#endif

enum { MOST_GATHERED_QUADS = 1 << 16 };

static quad combine(quad a, quad b, far_op op)
{
    if (op == FAR_SUM || op == FAR_PRODUCT)
        return op == FAR_SUM ? a + b : a * b;
    return (op == FAR_MIN ? b < a : b > a) ? b : a;
}

/* The core has no such type. Every PE gathers the operands, and combines them in the same order. */
static void reduce_quads(const char *call, far_team *team, char *dest, const char *source,
                         size_t count, far_op op)
{
    require_symmetric(call, dest, count * sizeof(quad));
    require_readable(call, source, count * sizeof(quad));
    size_t members = (size_t)team->size;
    size_t step = max_size(min_size(count, MOST_GATHERED_QUADS / members), 1);
    quad *all = malloc(step * members * sizeof *all);
    if (!all)
        die(call, "out of memory for the operands");
    for (size_t done = 0; done < count; done += step) {
        size_t part = min_size(step, count - done);
        must(call, far_gather(team, all, source + done * sizeof *all, part * sizeof *all));
        for (size_t member = 1; member < members; member++)
            for (size_t i = 0; i < part; i++)
                all[i] = combine(all[i], all[member * part + i], op);
        memcpy(dest + done * sizeof *all, all, part * sizeof *all);
    }
    free(all);
}

#define QUADS_TO_ALL(name, op)                                                                     \
    DEFINE_FORTRAN(void, shmem_real16##name##_to_all, void *dest, void *source, const int *nelems, \
                   const int *start, const int *log_stride, const int *size, void *work,           \
                   void *sync)                                                                     \
    {                                                                                              \
        (void)work;                                                                                \
        (void)COLLECTIVE(                                                                          \
            reduce_quads(CALL, active_set_team(CALL, SET, sync), dest, source, NELEMS, op));       \
    }

QUADS_TO_ALL(_sum, FAR_SUM)
QUADS_TO_ALL(_prod, FAR_PRODUCT)
QUADS_TO_ALL(_min, FAR_MIN)
QUADS_TO_ALL(_max, FAR_MAX)
