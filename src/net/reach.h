/* Trying at start-up whether the cards that the processes have chosen reach each other. */
#ifndef FARSIDE_NET_REACH_H
#define FARSIDE_NET_REACH_H

#include "boot/boot.h"
#include "core/job.h"

/* Collective, before the agent starts. Returns how many of the first rails join all processes,
 * which may be none, or FAR_ERR_PEER. */
int reach_count_rails(far_job *job, struct boot *boot);

#endif
