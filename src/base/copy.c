/* Long and strided copies. */
#include "base/kernels.h"

void copy_long(void *to, const void *from, size_t size)
{
    memmove(to, from, size);
}

/* Inlined for each common `block`, which then becomes one load and one store. */
static ALWAYS_INLINE void copy_blocks(char *to, ptrdiff_t to_stride, const char *from,
                                      ptrdiff_t from_stride, size_t block, size_t count)
{
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        copy_bytes(to + i * to_stride, from + i * from_stride, block);
}

void copy_strided(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                  size_t block, size_t count)
{
    if (to_stride == (ptrdiff_t)block && from_stride == (ptrdiff_t)block)
        copy_bytes(to, from, block * count);
    else if (block == 8)
        copy_blocks(to, to_stride, from, from_stride, 8, count);
    else if (block == 4)
        copy_blocks(to, to_stride, from, from_stride, 4, count);
    else if (block == 16)
        copy_blocks(to, to_stride, from, from_stride, 16, count);
    else if (block == 2)
        copy_blocks(to, to_stride, from, from_stride, 2, count);
    else if (block == 1)
        copy_blocks(to, to_stride, from, from_stride, 1, count);
    else if (block != 0)
        copy_blocks(to, to_stride, from, from_stride, block, count);
}
