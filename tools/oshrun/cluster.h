/* A job on other hosts, which a cluster's launcher starts. */
#ifndef FARSIDE_OSHRUN_CLUSTER_H
#define FARSIDE_OSHRUN_CLUSTER_H

#include "options.h"

/* Becomes the launcher, or waits for it if there is a time-out. Returns oshrun's exit status. */
int cluster_run(struct options *options);

#endif
