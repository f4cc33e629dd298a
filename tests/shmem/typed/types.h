/* The standard's tables of types, and the means to test all of them with one plain function.
 *
 * A test makes a small adapter, a caller, for each type and each form of a name. Everything else
 * sees elements only as numbers, and works out what to expect without the library. */
#ifndef FARSIDE_TESTS_SHMEM_TYPES_H
#define FARSIDE_TESTS_SHMEM_TYPES_H

#include "shmem/suite.h"

/* Each list applies X(FORM, type, name). */
/* clang-format off */
#define OLD_ATOMIC_TYPES(X, F) X(F, int, int) X(F, long, long) X(F, long long, longlong)
#define OLD_INTEGER_TYPES(X, F) X(F, short, short) OLD_ATOMIC_TYPES(X, F)
#define FLOAT_TYPES(X, F) X(F, float, float) X(F, double, double)
#define REAL_TYPES(X, F) FLOAT_TYPES(X, F) X(F, long double, longdouble)
#define COMPLEX_TYPES(X, F) X(F, float _Complex, complexf) X(F, double _Complex, complexd)
#define SHORT_TYPES(X, F) X(F, short, short) X(F, unsigned short, ushort)
#define BITWISE_ATOMIC_TYPES(X, F)                                                       \
    X(F, unsigned int, uint) X(F, unsigned long, ulong) X(F, unsigned long long, ulonglong) \
    X(F, int32_t, int32) X(F, int64_t, int64) X(F, uint32_t, uint32) X(F, uint64_t, uint64)
#define ATOMIC_TYPES(X, F) \
    OLD_ATOMIC_TYPES(X, F) BITWISE_ATOMIC_TYPES(X, F) X(F, size_t, size) X(F, ptrdiff_t, ptrdiff)
#define BITWISE_REDUCE_TYPES(X, F)                                                   \
    BITWISE_ATOMIC_TYPES(X, F) X(F, unsigned char, uchar) X(F, unsigned short, ushort) \
    X(F, int8_t, int8) X(F, int16_t, int16) X(F, uint8_t, uint8) X(F, uint16_t, uint16) \
    X(F, size_t, size)
#define RMA_TYPES(X, F)                                              \
    BITWISE_REDUCE_TYPES(X, F) OLD_INTEGER_TYPES(X, F) REAL_TYPES(X, F) \
    X(F, char, char) X(F, signed char, schar) X(F, ptrdiff_t, ptrdiff)
#define ALL_TYPES(X, F) RMA_TYPES(X, F) COMPLEX_TYPES(X, F)
/* clang-format on */

/* The forms of a name. Those with a context take it from the caller's `call`. */
#define TYPED(name, op, ...) shmem_##name##_##op(__VA_ARGS__)
#define TYPED_CTX(name, op, ...) shmem_ctx_##name##_##op(call->ctx, __VA_ARGS__)
#define GENERIC(name, op, ...) shmem_##op(__VA_ARGS__)
#define GENERIC_CTX(name, op, ...) shmem_##op(call->ctx, __VA_ARGS__)
#define BOTH_FORMS(TYPES, X) TYPES(X, TYPED) TYPES(X, GENERIC)
#define ALL_FORMS(TYPES, X) BOTH_FORMS(TYPES, X) TYPES(X, TYPED_CTX) TYPES(X, GENERIC_CTX)

/* Holds every value of every type exactly. */
typedef long double _Complex number;

struct type {
    size_t size;
    enum { UNSIGNED, SIGNED, REAL, COMPLEX } kind;
    int digits; /* bits of magnitude that it holds exactly */
    number (*load)(const void *array, size_t index);
    void (*store)(void *array, size_t index, number value);
};
#define DECLARE_TYPE(FORM, T, name) extern const struct type type_##name;
ALL_TYPES(DECLARE_TYPE, )

/* Room for one element of any type. */
enum { ELEMENT_ROOM = 16 };
/* The byte that fills memory which no call should touch. */
enum { UNTOUCHED = 0x5a };

/* A value of this type with at most so many digits, fixed by the seed. */
number sample(const struct type *type, uint64_t seed, int digits);
/* Element `index` of PE `pe`'s data, which uses all the digits. */
number datum(const struct type *type, int pe, size_t index);
void fill_with_data(const struct type *type, void *array, size_t count);
uint64_t to_bits(number value);
number from_bits(const struct type *type, uint64_t bits);

struct call; /* the arguments, as each test defines them */
struct caller {
    const char *name;
    const struct type *type;
    bool (*make)(const struct call *call); /* false if it lacks the operation */
};
#define CALLER(family, FORM, name) {#FORM " " #name, &type_##name, family##_##FORM##_##name},

void expect_number(const struct caller *caller, const char *operation, number found, number wanted);
void expect_untouched(const struct caller *caller, const char *operation, const void *array,
                      size_t first, size_t count);

/* Runs a test on `bytes` of the heap, and then of static memory. */
enum { STATIC_ROOM = 256 * 1024 };
void on_heap_and_statics(size_t bytes, void (*test)(void *memory));

/* A context, and the number that it gives to the right neighbour. */
struct route {
    shmem_ctx_t ctx;
    int right;
};
/* Runs a test for each caller. One that takes a context gets the default context, a new one, and
 * one that numbers the PEs backwards. */
void on_each_route(const struct caller *callers, size_t count, void *memory,
                   void (*test)(const struct caller *, struct route, void *memory));

/* The same PEs as a team and as an active set. `rank` is negative outside them. */
struct group {
    shmem_team_t team;
    int start, log_stride, size, rank;
};
int member_pe(const struct group *group, int rank);
/* Runs a test on every PE for each caller, with the group of all PEs and that of the odd ones. */
void on_each_group(const struct caller *callers, size_t count, void *memory,
                   void (*test)(const struct caller *, const struct group *, void *memory));
void reset_sync(long *sync);
void expect_sync_restored(const long *sync);

#endif
