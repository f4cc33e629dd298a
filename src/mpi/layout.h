/* A layout is a datatype as nested loops, whose number follows the type's description and not its
 * elements. It is made at the type's first use, and kept until the host destroys the type. */
#ifndef FARSIDE_MPI_LAYOUT_H
#define FARSIDE_MPI_LAYOUT_H

#include "mpi/element.h"
#include "mpi/registry.h"
#include "mpi/shape.h"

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
    size_t small_size;  /* `dense_size` if that is at most a word; otherwise zero */
    uint32_t word_size; /* not zero for a predefined integer that word_update can take */
    struct element element;
    bool is_predefined;
    size_t size;
    ptrdiff_t extent;
    struct shape shape;
    struct loops loops;
    struct recipe recipe;
};

extern struct registry layouts;

int layouts_open(void);
/* Call this before the host ends, once `layer.job` is NULL. */
void spare_types_free(void);

/* NULL if it has not been flattened yet. */
static ALWAYS_INLINE const struct layout *layout_known(MPI_Datatype type)
{
    return registry_find(&layouts, (handle_bits)type);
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
