/* A layout is a datatype as nested loops, whose number follows the type's description and not its
 * elements. It is made at the type's first use, and kept until the host destroys the type. */
#ifndef FARSIDE_MPI_LAYOUT_H
#define FARSIDE_MPI_LAYOUT_H

#include "mpi/element.h"
#include "mpi/registry.h"

/* `count` iterations, each a stride after the one before. An iteration has `size` bytes of data.
 * It is one block if `parts` is zero, and otherwise that many of the layout's loops, from the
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

enum { MOST_RECIPE_DIMENSIONS = 7 };

/* The call that made a type of one predefined part: `count` numbers, in the order of its signature.
 * `count` is zero for a type that is not worth keeping as a spare; see api/datatypes.c. */
struct recipe {
    int combiner, count;
    MPI_Datatype part;
    MPI_Count numbers[3 * MOST_RECIPE_DIMENSIONS + 2];
};

struct layout {
    struct entry entry;
    /* `size` if any number of these is one block that starts at the buffer; otherwise zero. */
    size_t dense_size;
    uint32_t small_size; /* `dense_size` if that is at most a word; otherwise zero */
    uint32_t word_size;  /* not zero for a predefined integer that word_update can take */
    struct element element;
    bool is_predefined;
    size_t size;
    ptrdiff_t extent;
    struct shape shape;
    struct loops loops;
    struct recipe recipe;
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

extern struct registry layouts;

int layouts_open(void);
/* Call this before the host ends, once `layer.job` is NULL. */
void spare_types_free(void);

/* NULL if it has not been flattened yet. */
static ALWAYS_INLINE const struct layout *layout_known(MPI_Datatype type)
{
    return registry_find(&layouts, (uintptr_t)type);
}

int layout_learn(MPI_Datatype type, const struct layout **layout);
/* For flatten, which layout_learn calls under its lock. */
int layout_learn_locked(MPI_Datatype type, const struct layout **result);

static inline int layout_find(MPI_Datatype type, const struct layout **layout)
{
    *layout = layout_known(type);
    return LIKELY(*layout) ? MPI_SUCCESS : layout_learn(type, layout);
}

/* Decodes `type` into a zeroed layout, except for its sizes. The caller frees the loops, even after
 * a failure. */
int flatten(MPI_Datatype type, struct layout *layout);

#endif
