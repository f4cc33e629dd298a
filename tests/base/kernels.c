/* The copy and combine kernels against plain C, on each instruction set that the processor has. */
#include "base/kernels.h"
#include <complex.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { MOST = 200, ROOM = MOST * LARGEST_ELEMENT + 64, GUARD = 0x5a };

static enum instruction_set picked_at_load;

static uint64_t next_random(void)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1;
    return state ^ state >> 32;
}

static void fill_randomly(unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)(next_random() >> 24);
}

static uint64_t integer_result(uint64_t a, uint64_t b, bool b_is_less, far_op op)
{
    const uint64_t results[OP_COUNT] = {
        [FAR_READ] = a,
        [FAR_REPLACE] = b,
        [FAR_SUM] = a + b,
        [FAR_PRODUCT] = a * b,
        [FAR_MIN] = b_is_less ? b : a,
        [FAR_MAX] = b_is_less ? a : b,
        [FAR_AND] = a & b,
        [FAR_OR] = a | b,
        [FAR_XOR] = a ^ b,
        [FAR_LOGICAL_AND] = a && b,
        [FAR_LOGICAL_OR] = a || b,
        [FAR_LOGICAL_XOR] = !a != !b,
    };
    return results[op];
}

static long double random_real(void)
{
    return (long double)(int64_t)next_random() / 3e15L;
}

#define RANDOM_INTEGER (next_random() % 4 ? next_random() : 0)
#define RANDOM_COMPLEX (random_real() + random_real() * I)
#define INTEGER_RESULT integer_result((uint64_t)a, (uint64_t)b, b < a, op)
#define COMPLEX_RESULT (op == FAR_SUM ? a + b : op == FAR_PRODUCT ? a * b : op == FAR_READ ? a : b)
#define REAL_RESULT \
    (op == FAR_MIN ? (a < b ? a : b) : op == FAR_MAX ? (a > b ? a : b) : COMPLEX_RESULT)

#define TYPES(X)                                                           \
    X(FAR_INT8, int8_t, RANDOM_INTEGER, INTEGER_RESULT)                    \
    X(FAR_INT16, int16_t, RANDOM_INTEGER, INTEGER_RESULT)                  \
    X(FAR_INT32, int32_t, RANDOM_INTEGER, INTEGER_RESULT)                  \
    X(FAR_INT64, int64_t, RANDOM_INTEGER, INTEGER_RESULT)                  \
    X(FAR_UINT8, uint8_t, RANDOM_INTEGER, INTEGER_RESULT)                  \
    X(FAR_UINT16, uint16_t, RANDOM_INTEGER, INTEGER_RESULT)                \
    X(FAR_UINT32, uint32_t, RANDOM_INTEGER, INTEGER_RESULT)                \
    X(FAR_UINT64, uint64_t, RANDOM_INTEGER, INTEGER_RESULT)                \
    X(FAR_FLOAT, float, random_real(), REAL_RESULT)                        \
    X(FAR_DOUBLE, double, random_real(), REAL_RESULT)                      \
    X(FAR_LONG_DOUBLE, long double, random_real(), REAL_RESULT)            \
    X(FAR_FLOAT_COMPLEX, float _Complex, RANDOM_COMPLEX, COMPLEX_RESULT)   \
    X(FAR_DOUBLE_COMPLEX, double _Complex, RANDOM_COMPLEX, COMPLEX_RESULT) \
    X(FAR_LONG_DOUBLE_COMPLEX, long double _Complex, RANDOM_COMPLEX, COMPLEX_RESULT)

#define REFERENCE(name, type, random, result)                                                    \
    static void make_##name(void *element)                                                       \
    {                                                                                            \
        type value = (type)(random);                                                             \
        memcpy(element, &value, sizeof value);                                                   \
    }                                                                                            \
    static bool is_right_##name(const void *got, const void *left, const void *right, far_op op) \
    {                                                                                            \
        type a;                                                                                  \
        type b;                                                                                  \
        type actual;                                                                             \
        memcpy(&a, left, sizeof a);                                                              \
        memcpy(&b, right, sizeof b);                                                             \
        memcpy(&actual, got, sizeof actual);                                                     \
        return actual == (type)(result);                                                         \
    }
TYPES(REFERENCE)

#define REFERENCE_ROW(name, type, random, result) [name] = {make_##name, is_right_##name},
static const struct {
    void (*make)(void *element);
    bool (*is_right)(const void *got, const void *left, const void *right, far_op op);
} references[TYPE_COUNT] = {TYPES(REFERENCE_ROW)};

enum aliasing { APART, ON_LEFT, ON_RIGHT };

static void check_combine(far_type type, far_op op, size_t count, enum aliasing aliasing)
{
    static unsigned char buffers[3][ROOM];
    size_t size = element_size(type);
    unsigned char *left = buffers[0] + next_random() % 16;
    unsigned char *right = buffers[1] + next_random() % 16;
    unsigned char *to = buffers[2] + 1 + next_random() % 16;
    for (size_t i = 0; i < count; i++) {
        references[type].make(left + i * size);
        references[type].make(right + i * size);
    }
    memset(to - 1, GUARD, count * size + 2);
    if (aliasing != APART)
        memcpy(to, aliasing == ON_LEFT ? left : right, count * size);
    combine(to, aliasing == ON_LEFT ? to : left, aliasing == ON_RIGHT ? to : right, count, type,
            op);
    for (size_t i = 0; i < count; i++)
        if (!references[type].is_right(to + i * size, left + i * size, right + i * size, op))
            fail_msg("set %d, type %d, operation %d: element %zu of %zu is wrong", kernels_in_use,
                     type, op, i, count);
    assert_int_equal(to[-1], GUARD);
    assert_int_equal(to[count * size], GUARD);
}

#define EACH_SET \
    for (kernels_in_use = SET_PORTABLE; kernels_in_use <= kernels_best(); kernels_in_use++)
#define EACH_PAIR(type, op)                                 \
    for (far_type type = 0; (int)type < TYPE_COUNT; type++) \
        for (far_op op = 0; element_has_op(type, op); op++)

static void combine_matches_plain_c(void **state)
{
    (void)state;
    static const size_t counts[] = {0, 1, 2, 3, 7, 8, 15, 16, 17, 33, 63, 64, 65, 129, MOST};
    EACH_SET
    {
        EACH_PAIR(type, op)
        {
            for (size_t i = 0; i < COUNT_OF(counts); i++)
                for (enum aliasing aliasing = APART; aliasing <= ON_RIGHT; aliasing++)
                    check_combine(type, op, counts[i], aliasing);
        }
    }
}

/* Mostly bytes of all ones or all zeros: NaNs with different payloads, signed zeros, denormals. */
static void fill_awkwardly(unsigned char *bytes, size_t size)
{
    fill_randomly(bytes, size);
    for (size_t i = 0; i < size; i += 4) {
        uint64_t choice = next_random() % 4;
        if (choice < 2) {
            bytes[i + 2] |= 0xf0;
            bytes[i + 3] |= 0x7f;
        } else if (choice == 2) {
            memset(bytes + i, 0, 3);
            bytes[i + 3] &= 0x80;
        }
    }
}

static void bits_depend_on_neither_set_nor_position(void **state)
{
    (void)state;
    static unsigned char left[ROOM];
    static unsigned char right[ROOM];
    static unsigned char singly[ROOM];
    static unsigned char together[ROOM];
    fill_awkwardly(left, ROOM);
    fill_awkwardly(right, ROOM);
    EACH_PAIR(type, op)
    {
        size_t size = element_size(type);
        kernels_in_use = SET_PORTABLE;
        for (size_t at = 0; at < MOST * size; at += size)
            combine(singly + at, left + at, right + at, 1, type, op);
        EACH_SET
        {
            fill_randomly(together, ROOM);
            combine(together, left, right, MOST, type, op);
            assert_memory_equal(together, singly, MOST * size);
        }
    }
}

static void complex_products_are_not_fused(void **state)
{
    (void)state;
    /* Rounded separately, the two products of the real part are equal. */
    double _Complex both = (1 + 0x1p-30) * (1 + I);
    double _Complex square;
    EACH_SET
    {
        combine(&square, &both, &both, 1, FAR_DOUBLE_COMPLEX, FAR_PRODUCT);
        assert_true(creal(square) == 0);
    }
}

static void check_copy(size_t size, size_t to, size_t from)
{
    size_t room = max_size(to, from) + size + 64;
    unsigned char *actual = aligned_alloc(64, round_up(room, 64));
    unsigned char *expected = malloc(room);
    fill_randomly(actual, room);
    memcpy(expected, actual, room);
    memmove(expected + to, expected + from, size);
    copy_bytes(actual + to, actual + from, size);
    if (memcmp(actual, expected, room) != 0)
        fail_msg("set %d: %zu bytes from %zu to %zu", kernels_in_use, size, from, to);
    free(actual);
    free(expected);
}

static void copies_match_memmove(void **state)
{
    (void)state;
    EACH_SET
    {
        for (size_t size = 0; size < 3 * MIB; size += size < 600 ? 1 : size + 1) {
            size_t skew = next_random() % 64;
            check_copy(size, skew, size + 64 + next_random() % 64);
            check_copy(size, round_up(size, 64), 0);
            check_copy(size, skew, skew + size / 3);
            check_copy(size, skew + 1, skew);
        }
    }
}

static void check_strided(size_t block, size_t count, ptrdiff_t to_stride, ptrdiff_t from_stride)
{
    enum { MIDDLE = 4096 };
    unsigned char from[2 * MIDDLE];
    unsigned char actual[2 * MIDDLE] = {0};
    unsigned char expected[2 * MIDDLE] = {0};
    fill_randomly(from, sizeof from);
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        memcpy(expected + MIDDLE + i * to_stride, from + MIDDLE + i * from_stride, block);
    copy_strided(actual + MIDDLE, to_stride, from + MIDDLE, from_stride, block, count);
    assert_memory_equal(actual, expected, sizeof actual);
}

static void strided_copies_match_a_loop(void **state)
{
    (void)state;
    kernels_in_use = kernels_best();
    for (size_t block = 0; block <= 66; block++) {
        ptrdiff_t dense = (ptrdiff_t)block;
        const ptrdiff_t strides[] = {dense, dense + 3, 3 * dense, -dense, -dense - 5, 0};
        for (size_t count = 0; count < 20; count += 1 + count / 4)
            for (size_t i = 0; i < COUNT_OF(strides) * COUNT_OF(strides); i++)
                check_strided(block, count, strides[i / COUNT_OF(strides)],
                              strides[i % COUNT_OF(strides)]);
    }
}

static void the_setting_picks_the_set(void **state)
{
    (void)state;
    const char *setting = getenv("FARSIDE_KERNELS");
    bool portable = setting && strcmp(setting, "portable") == 0;
    assert_int_equal(picked_at_load, portable ? SET_PORTABLE : kernels_best());
}

int main(void)
{
    picked_at_load = kernels_in_use;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(combine_matches_plain_c),
        cmocka_unit_test(bits_depend_on_neither_set_nor_position),
        cmocka_unit_test(complex_products_are_not_fused),
        cmocka_unit_test(copies_match_memmove),
        cmocka_unit_test(strided_copies_match_a_loop),
        cmocka_unit_test(the_setting_picks_the_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
