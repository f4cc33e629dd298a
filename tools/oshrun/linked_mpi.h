/* Whether a job's programs use MPI, whose ranks only that MPI's own launcher can number. */
#ifndef FARSIDE_OSHRUN_LINKED_MPI_H
#define FARSIDE_OSHRUN_LINKED_MPI_H

#include "options.h"

struct linked_mpi {
    char library[PATH_MAX];
    bool is_open_mpi;
};

bool linked_mpi_find(const struct options *options, struct linked_mpi *mpi);

#endif
