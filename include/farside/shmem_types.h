/* Part of shmem.h: the standard's tables of types. Each list calls X(argument, name, type).
 * A name begins with its underscore, so that a program's own `uint` or `size` macro does no harm.
 * A DISTINCT list has the types that a generic selection can tell apart. */
#ifndef FARSIDE_SHMEM_TYPES_H
#define FARSIDE_SHMEM_TYPES_H

#include <stddef.h>
#include <stdint.h>

__extension__ typedef float _Complex far_shmem_complexf;
__extension__ typedef double _Complex far_shmem_complexd;

/* clang-format off */

/* ---- Groups that several tables share ---- */

#define FAR_SHMEM_SIGNED_WORDS(X, A) \
    X(A, _int, int) X(A, _long, long) X(A, _longlong, long long)
#define FAR_SHMEM_UNSIGNED_WORDS(X, A) \
    X(A, _uint, unsigned int) X(A, _ulong, unsigned long) X(A, _ulonglong, unsigned long long)
#define FAR_SHMEM_WORD_ALIASES(X, A) \
    X(A, _int32, int32_t) X(A, _int64, int64_t) X(A, _uint32, uint32_t) X(A, _uint64, uint64_t) \
    X(A, _size, size_t) X(A, _ptrdiff, ptrdiff_t)
#define FAR_SHMEM_SHORTS(X, A) X(A, _short, short) X(A, _ushort, unsigned short)
#define FAR_SHMEM_CHARS(X, A) X(A, _char, char) X(A, _schar, signed char) X(A, _uchar, unsigned char)
#define FAR_SHMEM_NARROW_ALIASES(X, A) \
    X(A, _int8, int8_t) X(A, _int16, int16_t) X(A, _uint8, uint8_t) X(A, _uint16, uint16_t)
#define FAR_SHMEM_FLOATS(X, A) X(A, _float, float) X(A, _double, double)
#define FAR_SHMEM_LONG_DOUBLE(X, A) X(A, _longdouble, long double)
#define FAR_SHMEM_COMPLEXES(X, A) \
    X(A, _complexf, far_shmem_complexf) X(A, _complexd, far_shmem_complexd)

/* ---- Atomics ---- */

#define FAR_SHMEM_AMO_DISTINCT(X, A) FAR_SHMEM_SIGNED_WORDS(X, A) FAR_SHMEM_UNSIGNED_WORDS(X, A)
#define FAR_SHMEM_AMO_TYPES(X, A) FAR_SHMEM_AMO_DISTINCT(X, A) FAR_SHMEM_WORD_ALIASES(X, A)

#define FAR_SHMEM_EXTENDED_AMO_DISTINCT(X, A) FAR_SHMEM_AMO_DISTINCT(X, A) FAR_SHMEM_FLOATS(X, A)
#define FAR_SHMEM_EXTENDED_AMO_TYPES(X, A) FAR_SHMEM_AMO_TYPES(X, A) FAR_SHMEM_FLOATS(X, A)

#define FAR_SHMEM_BITWISE_AMO_DISTINCT(X, A) \
    FAR_SHMEM_UNSIGNED_WORDS(X, A) X(A, _int32, int32_t) X(A, _int64, int64_t)
#define FAR_SHMEM_BITWISE_AMO_TYPES(X, A) \
    FAR_SHMEM_BITWISE_AMO_DISTINCT(X, A) X(A, _uint32, uint32_t) X(A, _uint64, uint64_t)

/* ---- Waiting ---- */

#define FAR_SHMEM_WAIT_DISTINCT(X, A) FAR_SHMEM_AMO_DISTINCT(X, A) FAR_SHMEM_SHORTS(X, A)
#define FAR_SHMEM_WAIT_TYPES(X, A) FAR_SHMEM_AMO_TYPES(X, A) FAR_SHMEM_SHORTS(X, A)

/* ---- Puts, gets, collectives that move data, and min and max ---- */

#define FAR_SHMEM_RMA_DISTINCT(X, A) \
    FAR_SHMEM_WAIT_DISTINCT(X, A) FAR_SHMEM_CHARS(X, A) FAR_SHMEM_FLOATS(X, A) \
    FAR_SHMEM_LONG_DOUBLE(X, A)
/* Those that one instruction loads or stores. */
#define FAR_SHMEM_SCALAR_TYPES(X, A) \
    FAR_SHMEM_WAIT_TYPES(X, A) FAR_SHMEM_CHARS(X, A) FAR_SHMEM_NARROW_ALIASES(X, A) \
    FAR_SHMEM_FLOATS(X, A)
#define FAR_SHMEM_RMA_TYPES(X, A) FAR_SHMEM_SCALAR_TYPES(X, A) FAR_SHMEM_LONG_DOUBLE(X, A)

/* X(argument, bits) */
#define FAR_SHMEM_RMA_SIZES(X, A) X(A, 8) X(A, 16) X(A, 32) X(A, 64) X(A, 128)

/* ---- Other reductions ---- */

#define FAR_SHMEM_SUM_DISTINCT(X, A) FAR_SHMEM_RMA_DISTINCT(X, A) FAR_SHMEM_COMPLEXES(X, A)
#define FAR_SHMEM_SUM_TYPES(X, A) FAR_SHMEM_RMA_TYPES(X, A) FAR_SHMEM_COMPLEXES(X, A)

#define FAR_SHMEM_BITWISE_REDUCE_DISTINCT(X, A) \
    FAR_SHMEM_BITWISE_AMO_DISTINCT(X, A) X(A, _uchar, unsigned char) X(A, _ushort, unsigned short) \
    X(A, _int8, int8_t) X(A, _int16, int16_t)
#define FAR_SHMEM_BITWISE_REDUCE_TYPES(X, A) \
    FAR_SHMEM_BITWISE_REDUCE_DISTINCT(X, A) X(A, _uint8, uint8_t) X(A, _uint16, uint16_t) \
    X(A, _uint32, uint32_t) X(A, _uint64, uint64_t) X(A, _size, size_t)

/* ---- Deprecated calls ---- */

#define FAR_SHMEM_OLD_AMO_TYPES(X, A) FAR_SHMEM_SIGNED_WORDS(X, A)
#define FAR_SHMEM_OLD_EXTENDED_AMO_TYPES(X, A) FAR_SHMEM_SIGNED_WORDS(X, A) FAR_SHMEM_FLOATS(X, A)
/* shmem_TYPE_wait, and the bitwise reductions over an active set. */
#define FAR_SHMEM_OLD_INTEGER_TYPES(X, A) X(A, _short, short) FAR_SHMEM_SIGNED_WORDS(X, A)
#define FAR_SHMEM_OLD_REAL_TYPES(X, A) \
    FAR_SHMEM_OLD_INTEGER_TYPES(X, A) FAR_SHMEM_FLOATS(X, A) FAR_SHMEM_LONG_DOUBLE(X, A)
#define FAR_SHMEM_OLD_SUM_TYPES(X, A) FAR_SHMEM_OLD_REAL_TYPES(X, A) FAR_SHMEM_COMPLEXES(X, A)

/* clang-format on */
#endif
