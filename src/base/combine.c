/* Element-wise arithmetic on arrays: each formula written once, compiled for each vector width. */
#include "base/kernels.h"
#include <float.h>

typedef void kernel(char *to, const char *left, const char *right, size_t count);

/* The formulas work on vectors `a` and `b` of type `lanes`. A comparison gives a `mask`, with all
 * bits set in the lanes where it holds. */
#define PICK(where, yes, no) \
    ((lanes)(((mask)(where) & (mask)(yes)) | (~(mask)(where) & (mask)(no))))
#define TRUTH(where) ((lanes)(where)&1)
/* Given two NaNs, the hardware returns the first operand, and the compiler may swap operands. This
 * passes `a` twice if it is a NaN, so that every instruction set gives the same bits. */
#define B_UNLESS_A_IS_NAN PICK(a == a, b, a)

/* X(set, name, element, integer of that width, formula). Signed integers are added and multiplied
 * as unsigned ones, which gives the same bits and wraps round. */
#define ORDER_FORMULAS(X, set, name, element, integer)      \
    X(set, min_##name, element, integer, PICK(b < a, b, a)) \
    X(set, max_##name, element, integer, PICK(b > a, b, a))
#define INTEGER_FORMULAS(X, set, bits)                                               \
    ORDER_FORMULAS(X, set, i##bits, int##bits##_t, int##bits##_t)                    \
    ORDER_FORMULAS(X, set, u##bits, uint##bits##_t, int##bits##_t)                   \
    X(set, sum_##bits, uint##bits##_t, int##bits##_t, a + b)                         \
    X(set, product_##bits, uint##bits##_t, int##bits##_t, (a) * (b))                 \
    X(set, and_##bits, uint##bits##_t, int##bits##_t, (a) & (b))                     \
    X(set, or_##bits, uint##bits##_t, int##bits##_t, a | b)                          \
    X(set, xor_##bits, uint##bits##_t, int##bits##_t, a ^ b)                         \
    X(set, both_##bits, uint##bits##_t, int##bits##_t, TRUTH((a != 0) & (b != 0)))   \
    X(set, either_##bits, uint##bits##_t, int##bits##_t, TRUTH((a != 0) | (b != 0))) \
    X(set, just_one_##bits, uint##bits##_t, int##bits##_t, TRUTH((a != 0) ^ (b != 0)))
#define REAL_FORMULAS(X, set, element, integer)                    \
    ORDER_FORMULAS(X, set, element, element, integer)              \
    X(set, sum_##element, element, integer, a + B_UNLESS_A_IS_NAN) \
    X(set, product_##element, element, integer, (a) * (B_UNLESS_A_IS_NAN))
#define FORMULAS(X, set)                  \
    INTEGER_FORMULAS(X, set, 8)           \
    INTEGER_FORMULAS(X, set, 16)          \
    INTEGER_FORMULAS(X, set, 32)          \
    INTEGER_FORMULAS(X, set, 64)          \
    REAL_FORMULAS(X, set, float, int32_t) \
    REAL_FORMULAS(X, set, double, int64_t)

#define TARGET_portable
#define TARGET_avx2 __attribute__((target("avx2")))
#define TARGET_avx512 __attribute__((target("avx512bw,avx512dq,avx512vl")))
enum { WIDTH_portable = 16, WIDTH_avx2 = 32, WIDTH_avx512 = 64 };

/* Advances `done` towards `size` for as long as `width` bytes are left. */
#define SWEEP(width, element, integer, formula)                           \
    for (; size - done >= (width); done += (width)) {                     \
        typedef element lanes __attribute__((vector_size(width)));        \
        typedef integer mask __attribute__((vector_size(width), unused)); \
        lanes a;                                                          \
        lanes b;                                                          \
        memcpy(&a, left + done, sizeof a);                                \
        memcpy(&b, right + done, sizeof b);                               \
        a = (formula);                                                    \
        memcpy(to + done, &a, sizeof a);                                  \
    }

#define VECTOR_KERNEL(set, name, element, integer, formula)                              \
    static TARGET_##set void name##_##set(char *to, const char *left, const char *right, \
                                          size_t count)                                  \
    {                                                                                    \
        size_t size = count * sizeof(element);                                           \
        size_t done = 0;                                                                 \
        SWEEP(WIDTH_##set, element, integer, formula)                                    \
        SWEEP(sizeof(element), element, integer, formula)                                \
    }

FORMULAS(VECTOR_KERNEL, portable)
#if defined(__x86_64__)
FORMULAS(VECTOR_KERNEL, avx2)
FORMULAS(VECTOR_KERNEL, avx512)
#endif

/* The x87 format fills only ten bytes. The rest is zeroed, so that equal results compare equal. */
static void store_long_doubles(char *to, const void *from, size_t size)
{
    memcpy(to, from, size);
#if LDBL_MANT_DIG == 64
    for (size_t at = 0; at < size; at += sizeof(long double))
        memset(to + at + 10, 0, sizeof(long double) - 10);
#endif
}

/* All instruction sets share the scalar kernels. The build disables fused multiply-add, which would
 * change their rounding. */
#define SCALAR_KERNEL(name, element, store, formula)                               \
    static void name(char *to, const char *left, const char *right, size_t count)  \
    {                                                                              \
        for (size_t at = 0; at < count * sizeof(element); at += sizeof(element)) { \
            element a;                                                             \
            element b;                                                             \
            memcpy(&a, left + at, sizeof a);                                       \
            memcpy(&b, right + at, sizeof b);                                      \
            a = (formula);                                                         \
            store(to + at, &a, sizeof a);                                          \
        }                                                                          \
    }

SCALAR_KERNEL(sum_long_double, long double, store_long_doubles, a + b)
SCALAR_KERNEL(product_long_double, long double, store_long_doubles, (a) * (b))
SCALAR_KERNEL(min_long_double, long double, store_long_doubles, b < a ? b : a)
SCALAR_KERNEL(max_long_double, long double, store_long_doubles, b > a ? b : a)
SCALAR_KERNEL(product_float_complex, float _Complex, memcpy, (a) * (b))
SCALAR_KERNEL(product_double_complex, double _Complex, memcpy, (a) * (b))
SCALAR_KERNEL(product_long_double_complex, long double _Complex, store_long_doubles, (a) * (b))

/* clang-format off */
#define INTEGER_ROW(set, sign, bits) {                                                      \
    [FAR_SUM] = sum_##bits##_##set,       [FAR_PRODUCT] = product_##bits##_##set,           \
    [FAR_MIN] = min_##sign##bits##_##set, [FAR_MAX] = max_##sign##bits##_##set,             \
    [FAR_AND] = and_##bits##_##set,       [FAR_LOGICAL_AND] = both_##bits##_##set,          \
    [FAR_OR] = or_##bits##_##set,         [FAR_LOGICAL_OR] = either_##bits##_##set,         \
    [FAR_XOR] = xor_##bits##_##set,       [FAR_LOGICAL_XOR] = just_one_##bits##_##set}
#define REAL_ROW(name) {                                    \
    [FAR_SUM] = sum_##name, [FAR_PRODUCT] = product_##name, \
    [FAR_MIN] = min_##name, [FAR_MAX] = max_##name}
#define TABLE(set) {                                                                \
    [FAR_INT8] = INTEGER_ROW(set, i, 8),   [FAR_UINT8] = INTEGER_ROW(set, u, 8),    \
    [FAR_INT16] = INTEGER_ROW(set, i, 16), [FAR_UINT16] = INTEGER_ROW(set, u, 16),  \
    [FAR_INT32] = INTEGER_ROW(set, i, 32), [FAR_UINT32] = INTEGER_ROW(set, u, 32),  \
    [FAR_INT64] = INTEGER_ROW(set, i, 64), [FAR_UINT64] = INTEGER_ROW(set, u, 64),  \
    [FAR_FLOAT] = REAL_ROW(float_##set),   [FAR_DOUBLE] = REAL_ROW(double_##set),   \
    [FAR_LONG_DOUBLE] = REAL_ROW(long_double),                                      \
    [FAR_FLOAT_COMPLEX] = {[FAR_PRODUCT] = product_float_complex},                  \
    [FAR_DOUBLE_COMPLEX] = {[FAR_PRODUCT] = product_double_complex},                \
    [FAR_LONG_DOUBLE_COMPLEX] = {[FAR_PRODUCT] = product_long_double_complex}}
/* clang-format on */

static kernel *const kernels[][TYPE_COUNT][OP_COUNT] = {
    [SET_PORTABLE] = TABLE(portable),
#if defined(__x86_64__)
    [SET_AVX2] = TABLE(avx2),
    [SET_AVX512] = TABLE(avx512),
#endif
};

void combine(void *to, const void *left, const void *right, size_t count, far_type type, far_op op)
{
    kernel *const(*table)[OP_COUNT] = kernels[kernels_in_use];
    if (LIKELY(table[type][op])) {
        table[type][op](to, left, right, count);
    } else if (op == FAR_SUM) {
        /* A complex sum is the sums of its parts. */
        table[FAR_FLOAT + (type - FAR_FLOAT_COMPLEX)][FAR_SUM](to, left, right, 2 * count);
    } else {
        const void *kept = op == FAR_READ ? left : right;
        if (kept != to)
            copy_bytes(to, kept, count * element_size(type));
    }
}

void combine_strided(void *to, ptrdiff_t to_stride, const void *right, ptrdiff_t right_stride,
                     size_t block, size_t count, far_type type, far_op op)
{
    kernel *own = kernels[kernels_in_use][type][op];
    size_t elements = block / element_size(type);
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        char *left = (char *)to + i * to_stride;
        const char *operands = (const char *)right + i * right_stride;
        if (own)
            own(left, left, operands, elements);
        else
            combine(left, left, operands, elements, type, op);
    }
}
