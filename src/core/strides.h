/* Strided and listed blocks, and the range that they lie in. */
#ifndef FARSIDE_CORE_STRIDES_H
#define FARSIDE_CORE_STRIDES_H

#include "base/compiler.h"
#include <farside.h>

/* The blocks of an accumulate. The local stride is that of its operands. */
struct update_strides {
    far_strides blocks;
    ptrdiff_t old_stride;
};

static inline size_t stride_magnitude(ptrdiff_t stride)
{
    return stride < 0 ? 0 - (size_t)stride : (size_t)stride;
}

/* Finds the range of `count` > 0 blocks, the first at `offset`. Returns false on overflow. */
static inline bool strides_extent(size_t offset, ptrdiff_t stride, size_t block, size_t count,
                                  size_t *lowest, size_t *extent)
{
    size_t reach;
    if (__builtin_mul_overflow(stride_magnitude(stride), count - 1, &reach) ||
        __builtin_add_overflow(reach, block, extent) || (stride < 0 && reach > offset))
        return false;
    *lowest = stride < 0 ? offset - reach : offset;
    return *extent <= SIZE_MAX - *lowest;
}

/* The same for pieces. Returns false too if there are none, or one has no local memory. */
static inline bool pieces_extent(const far_piece *pieces, size_t count, size_t *lowest,
                                 size_t *extent)
{
    size_t begin = SIZE_MAX;
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        const far_piece *piece = &pieces[i];
        if (UNLIKELY(!piece->local || piece->size > SIZE_MAX - piece->offset))
            return false;
        begin = min_size(begin, piece->offset);
        end = max_size(end, piece->offset + piece->size);
    }
    *lowest = begin;
    *extent = end - begin;
    return count > 0;
}

#endif
