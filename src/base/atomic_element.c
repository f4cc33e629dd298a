/* Each update is one instruction where the processor has it, and a compare-and-swap loop where
 * it has not. */
#include "base/atomic_element.h"

#include "base/kernels.h"
#include "base/word.h"

#define ORDER __ATOMIC_SEQ_CST

static ALWAYS_INLINE void update(void *element, size_t size, far_type type, far_op op,
                                 const void *operand, void *old)
{
    uint64_t before;
    if ((op == FAR_SUM && element_is_integer(type)) || op == FAR_XOR || op == FAR_OR ||
        op == FAR_AND || op == FAR_REPLACE) {
        before = word_apply(element, size, op, word_from(operand, size), ORDER);
    } else {
        before = word_apply(element, size, FAR_READ, 0, ORDER);
        for (bool is_done = op == FAR_READ; !is_done;) {
            uint64_t expected = before;
            uint64_t result;
            word_to(&result, size, expected);
            combine(&result, &result, operand, 1, type, op);
            before = word_compare_swap(element, size, expected, word_from(&result, size), ORDER);
            is_done = before == expected;
        }
    }
    if (old)
        word_to(old, size, before);
}

void atomic_element_update(void *element, far_type type, far_op op, const void *operand, void *old)
{
    WITH_WORD(element_size(type), update(element, sizeof(word), type, op, operand, old));
}

void atomic_element_compare_swap(void *element, size_t size, const void *expected,
                                 const void *desired, void *old)
{
    uint64_t before = word_compare_swap(element, size, word_from(expected, size),
                                        word_from(desired, size), ORDER);
    if (old)
        word_to(old, size, before);
}
