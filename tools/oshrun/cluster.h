/* A job that Hydra or Open MPI's mpirun has to start: one on other hosts, or one that uses MPI. */
#ifndef FARSIDE_OSHRUN_CLUSTER_H
#define FARSIDE_OSHRUN_CLUSTER_H

#include "options.h"

/* Returns false if oshrun is to start the PEs itself. Otherwise it becomes the launcher, or waits
 * for it if there is a time-out, and `*status` is oshrun's exit status. */
bool cluster_takes_job(struct options *options, int *status);

#endif
