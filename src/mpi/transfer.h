/* Moving data between a local buffer and an access's target. */
#ifndef FARSIDE_MPI_TRANSFER_H
#define FARSIDE_MPI_TRANSFER_H

#include "mpi/access.h"

enum direction { PUT, GET };

/* The first `size` bytes of both buffers, which have been checked. */
int transfer_post(const struct access *access, enum direction direction, const struct buffer *local,
                  size_t size);

#endif
