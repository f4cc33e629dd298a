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

static inline void *place_block(struct place place, size_t index)
{
    return (void *)(place.at + index * (uintptr_t)place.stride);
}

#endif
