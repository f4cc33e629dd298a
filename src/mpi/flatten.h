/* Decoding a datatype into runs. */
#ifndef FARSIDE_MPI_FLATTEN_H
#define FARSIDE_MPI_FLATTEN_H

#include "mpi/layout.h"

/* Sets the `runs`, `extent`, `element` and `is_predefined` of a zeroed layout. The caller frees the
 * runs, even after a failure. */
int flatten(MPI_Datatype type, struct layout *layout);

#endif
