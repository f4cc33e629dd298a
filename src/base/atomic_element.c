/* Each update is one instruction where the processor has it, and a compare-and-swap loop where
 * it has not. */
#include "base/atomic_element.h"

#include "base/kernels.h"

#define ORDER __ATOMIC_SEQ_CST

#define DEFINE_WIDTH(bits)                                                                     \
    static void update_##bits(uint##bits##_t *element, far_type type, far_op op,               \
                              const void *operand, void *old)                                  \
    {                                                                                          \
        uint##bits##_t value = 0;                                                              \
        uint##bits##_t before;                                                                 \
        uint##bits##_t after;                                                                  \
        if (op != FAR_READ)                                                                    \
            memcpy(&value, operand, sizeof value);                                             \
        if (op == FAR_SUM && element_is_integer(type))                                         \
            before = __atomic_fetch_add(element, value, ORDER);                                \
        else if (op == FAR_XOR)                                                                \
            before = __atomic_fetch_xor(element, value, ORDER);                                \
        else if (op == FAR_OR)                                                                 \
            before = __atomic_fetch_or(element, value, ORDER);                                 \
        else if (op == FAR_AND)                                                                \
            before = __atomic_fetch_and(element, value, ORDER);                                \
        else if (op == FAR_READ)                                                               \
            before = __atomic_load_n(element, ORDER);                                          \
        else if (op == FAR_REPLACE)                                                            \
            before = __atomic_exchange_n(element, value, ORDER);                               \
        else {                                                                                 \
            before = __atomic_load_n(element, __ATOMIC_RELAXED);                               \
            do                                                                                 \
                combine(&after, &before, operand, 1, type, op);                                \
            while (!__atomic_compare_exchange_n(element, &before, after, true, ORDER, ORDER)); \
        }                                                                                      \
        if (old)                                                                               \
            memcpy(old, &before, sizeof before);                                               \
    }                                                                                          \
                                                                                               \
    static void compare_swap_##bits(uint##bits##_t *element, const void *expected,             \
                                    const void *desired, void *old)                            \
    {                                                                                          \
        uint##bits##_t before;                                                                 \
        uint##bits##_t after;                                                                  \
        memcpy(&before, expected, sizeof before);                                              \
        memcpy(&after, desired, sizeof after);                                                 \
        __atomic_compare_exchange_n(element, &before, after, false, ORDER, ORDER);             \
        if (old)                                                                               \
            memcpy(old, &before, sizeof before);                                               \
    }

DEFINE_WIDTH(8)
DEFINE_WIDTH(16)
DEFINE_WIDTH(32)
DEFINE_WIDTH(64)

void atomic_element_update(void *element, far_type type, far_op op, const void *operand, void *old)
{
    size_t size = element_size(type);
    if (size == 8)
        update_64(element, type, op, operand, old);
    else if (size == 4)
        update_32(element, type, op, operand, old);
    else if (size == 2)
        update_16(element, type, op, operand, old);
    else
        update_8(element, type, op, operand, old);
}

void atomic_element_compare_swap(void *element, size_t size, const void *expected,
                                 const void *desired, void *old)
{
    if (size == 8)
        compare_swap_64(element, expected, desired, old);
    else if (size == 4)
        compare_swap_32(element, expected, desired, old);
    else if (size == 2)
        compare_swap_16(element, expected, desired, old);
    else
        compare_swap_8(element, expected, desired, old);
}
