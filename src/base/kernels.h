/* Copying and combining memory, with the instruction set picked at run time. */
#ifndef FARSIDE_BASE_KERNELS_H
#define FARSIDE_BASE_KERNELS_H

#include "base/element.h"
#include <string.h>

/* Each set includes those before it, and all of them give the same bits. */
enum instruction_set { SET_PORTABLE, SET_AVX2, SET_AVX512 };

enum instruction_set kernels_best(void);
/* The result of kernels_best, unless FARSIDE_KERNELS was `portable` when the library was loaded. */
extern enum instruction_set kernels_in_use;

/* `size` must exceed 16. The ranges may overlap. */
void copy_long(void *to, const void *from, size_t size);

/* Like memmove. A copy of one aligned word of 2, 4 or 8 bytes is never seen half written, and is
 * stored only once, so that a flag which its owner has already reset is not set again. */
static ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t size)
{
    char *out = to;
    const char *in = from;
#define COPY_ENDS(type)                                           \
    do {                                                          \
        type first;                                               \
        type last;                                                \
        memcpy(&first, in, sizeof first);                         \
        if (size != sizeof first) {                               \
            memcpy(&last, in + size - sizeof last, sizeof last);  \
            memcpy(out + size - sizeof last, &last, sizeof last); \
        }                                                         \
        memcpy(out, &first, sizeof first);                        \
    } while (0)
    if (size > 16)
        copy_long(to, from, size);
    else if (size >= 8)
        COPY_ENDS(uint64_t);
    else if (size >= 4)
        COPY_ENDS(uint32_t);
    else if (size >= 2)
        COPY_ENDS(uint16_t);
    else if (size == 1)
        *out = *in;
#undef COPY_ENDS
}

/* `count` blocks of `block` bytes. Strides are in bytes. */
void copy_strided(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                  size_t block, size_t count);

/* to[i] = left[i] op right[i], for a pair that element_has_op accepts: FAR_READ gives `left`, and
 * FAR_REPLACE `right`. Any alignment. `to` may be either operand, but overlaps them no other way.
 */
void combine(void *to, const void *left, const void *right, size_t count, far_type type, far_op op);
/* Combines each of `count` blocks of `block` bytes at `to` with its like at `right`, in place. */
void combine_strided(void *to, ptrdiff_t to_stride, const void *right, ptrdiff_t right_stride,
                     size_t block, size_t count, far_type type, far_op op);

#endif
