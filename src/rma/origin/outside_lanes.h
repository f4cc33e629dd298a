/* The lanes to a connected region, when its connection has ended. They stay with their contexts,
 * and serve the next outsider that gets the number: a target keeps nothing about a lane's past. */
#ifndef FARSIDE_RMA_ORIGIN_OUTSIDE_LANES_H
#define FARSIDE_RMA_ORIGIN_OUTSIDE_LANES_H

#include "core/completion.h"
#include "rma/origin/lane.h"

/* For the progressing thread. */
void outside_lanes_fail(far_job *job, int process);
/* Drops the failures that no flush has reported. Returns false if a lane has yet to be failed. */
bool outside_lanes_reset(far_job *job, int process);

#endif
