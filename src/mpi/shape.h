/* A shape is a type map as nested loops. */
#ifndef FARSIDE_MPI_SHAPE_H
#define FARSIDE_MPI_SHAPE_H

#include "mpi/error.h"

/* `count` iterations, each a stride after the one before. An iteration has `size` bytes of data.
 * It is one block if `parts` is zero, and otherwise that many of a `struct loops`, from the
 * `first` on. Several loops may share such a body. */
struct loop {
    ptrdiff_t offset, stride;
    size_t size, count;
    uint32_t first, parts;
};

struct loops {
    struct loop *items;
    size_t count, room;
};

/* A type map, in its own order. All of it is zero if it has no data. */
struct shape {
    struct loop loop;
    ptrdiff_t lowest, end; /* of its data */
    size_t distances;      /* a power of two divides this if it divides those between all blocks */
    size_t depth;          /* at most so many loops are nested inside `loop` */
};

/* Shapes that follow each other. */
struct sequence {
    struct loops members;
    struct shape all; /* its loop is not yet set, except for the size */
};

/* The arguments of an indexed type. `length_step` is 0 if all share one length, and otherwise 1. */
struct entries {
    size_t count, length_step;
    const MPI_Count *lengths, *places;
    MPI_Count unit; /* of the places, in bytes */
};

/* Makes the loop into `count` > 0 of itself, a stride apart, unless that needs a second loop. */
static inline bool loop_extend(struct loop *loop, size_t count, ptrdiff_t stride)
{
    if (count == 1)
        return true;
    if (loop->count == 1)
        loop->stride = stride;
    else if ((size_t)stride != (size_t)loop->stride * loop->count)
        return false;
    loop->count *= count;
    if (loop->parts == 0 && loop->stride == (ptrdiff_t)loop->size)
        *loop = (struct loop){.offset = loop->offset, .size = loop->size * loop->count, .count = 1};
    return true;
}

static inline struct shape shape_of_block(MPI_Count offset, MPI_Count size)
{
    return (struct shape){.loop = {.offset = offset, .size = (size_t)size, .count = 1},
                          .lowest = offset,
                          .end = offset + size};
}

/* In all of these, `loops` holds the bodies of the shapes' loops, and may grow. */

/* Makes the shape into `count` of itself, a stride apart, from `offset` on. */
int shape_repeat(struct loops *loops, struct shape *shape, MPI_Count offset, MPI_Count count,
                 MPI_Count stride);
/* Makes the shape into the indexed type that has it as its part. */
int shape_index(struct loops *loops, struct shape *shape, MPI_Count extent,
                const struct entries *entries);

int sequence_add(struct sequence *sequence, const struct shape *shape);
int sequence_add_repeated(struct loops *loops, struct sequence *sequence, struct shape shape,
                          MPI_Count offset, MPI_Count count, MPI_Count stride);
/* Frees the sequence and, unless there has been an `error`, turns it into a shape. */
int sequence_end(struct loops *loops, struct sequence *sequence, int error, struct shape *shape);

#endif
