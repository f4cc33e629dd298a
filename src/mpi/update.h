/* An accumulate of any kind, once its buffers have been checked. */
#ifndef FARSIDE_MPI_UPDATE_H
#define FARSIDE_MPI_UPDATE_H

#include "mpi/access.h"

struct update {
    MPI_Op handle;
    int op;
    const struct element *element;
    struct buffer origin, result; /* with no size if there is none */
    const void *expected;         /* set for a compare-and-swap */
};

/* For elements that the core has no arithmetic for, such as pairs. It is complete on return. */
int update_by_host(struct access *access, const struct update *update);

#endif
