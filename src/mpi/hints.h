/* The info keys of a window that mean something here. All others are ignored. */
#ifndef FARSIDE_MPI_HINTS_H
#define FARSIDE_MPI_HINTS_H

#include "mpi/error.h"

enum hint {
    HINT_NO_LOCKS,
    HINT_ORDERING,
    HINT_OPS,
    HINT_GRANULARITY,
    /* These cannot change once the window is made. */
    HINT_SAME_SIZE,
    HINT_SAME_UNIT,
    HINT_NONCONTIGUOUS,
    HINT_SINGLE_ELEMENTS,
    HINT_SERVE,
    HINT_ADOPT,
    HINT_COUNT
};

enum { HINT_SIZE = 24 };

struct hints {
    char values[HINT_COUNT][HINT_SIZE];
};

/* A value that its key does not allow leaves the hint as it was. */
int hints_read(struct hints *hints, MPI_Info info);
int hints_update(struct hints *hints, MPI_Info info);
int hints_write(const struct hints *hints, MPI_Info *info);
bool hint_is(const struct hints *hints, enum hint hint, const char *value);

enum { SMALLEST_PAGE = 4096 }; /* what far_alloc is sure to align to */

/* What mpi_minimum_memory_alignment asks for: at least 1. */
size_t info_alignment(MPI_Info info);

#endif
