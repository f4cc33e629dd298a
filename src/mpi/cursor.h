/* Walking through several typed buffers together. Each step is a run of equal blocks at a constant
 * stride in all of them. */
#ifndef FARSIDE_MPI_CURSOR_H
#define FARSIDE_MPI_CURSOR_H

#include "mpi/layout.h"

/* `count` items of a datatype, at an address or at an offset in a region. */
struct buffer {
    const struct layout *layout;
    uintptr_t base;
    size_t count;
    size_t size; /* of its data */
};

enum { MOST_BUFFERS = 3 };
/* A step of so many blocks repays its own call of the core, and gains little from an interchange.
 */
enum { LONG_STEP = 8 };

/* Where a step lies in one buffer. */
struct place {
    uintptr_t at;
    ptrdiff_t stride;
};

/* `count` blocks of `block` bytes. */
struct step {
    size_t block, count;
    struct place places[MOST_BUFFERS]; /* zero beyond the last buffer */
};

struct visitor {
    int (*step)(const struct step *step, const void *argument);
    /* Optional, and only for two buffers: takes irregular blocks, instead of a step for each. The
     * offsets are the first buffer's, and the local addresses the second's. */
    int (*list)(const far_piece *pieces, size_t count, const void *argument);
    const void *argument;
};

/* Visits the data from byte `from` to byte `to`, which every buffer has, until a visit fails. The
 * steps need not come in the datatypes' order. `buffers` ends at its first NULL. */
int buffers_walk(const struct buffer *const buffers[MOST_BUFFERS], size_t from, size_t to,
                 const struct visitor *visitor);

/* False unless the buffer is one loop of blocks. */
static ALWAYS_INLINE bool buffer_as_blocks(const struct buffer *buffer, struct loop *loop)
{
    *loop = buffer->layout->shape.loop;
    return loop->parts == 0 && loop_extend(loop, buffer->count, buffer->layout->extent);
}

/* Finds the one step that covers two buffers, as for vectors and matrices' patches, with no walk.
 * The buffers are not empty. */
static ALWAYS_INLINE bool buffers_as_step(const struct buffer *first, const struct buffer *second,
                                          struct step *step)
{
    struct loop a;
    struct loop b;
    if (first->size != second->size || !buffer_as_blocks(first, &a) ||
        !buffer_as_blocks(second, &b) || (a.count != b.count && a.count > 1 && b.count > 1))
        return false;
    step->block = min_size(a.size, b.size);
    step->count = max_size(a.count, b.count);
    step->places[0] = (struct place){first->base + (uintptr_t)a.offset,
                                     a.count > 1 ? a.stride : (ptrdiff_t)step->block};
    step->places[1] = (struct place){second->base + (uintptr_t)b.offset,
                                     b.count > 1 ? b.stride : (ptrdiff_t)step->block};
    return true;
}

static inline void *place_block(struct place place, size_t index)
{
    return (void *)(place.at + index * (uintptr_t)place.stride);
}

#endif
