/* Trying at start-up whether the cards that the processes have chosen reach each other. */
#ifndef FARSIDE_NET_REACH_H
#define FARSIDE_NET_REACH_H

#include "core/job.h"

/* Collective. Given how many of the first rails have reached this process, returns the least such
 * number of all, or an error. A `status` says that some have not, and the thread gets the message
 * of one such process. */
typedef int reach_agree_fn(int rails, int status, void *argument);

/* Collective, before the agent starts. Returns how many of the first rails have reached everybody,
 * or an error. It calls `agree` only if a message is missing or late. */
int reach_count_rails(far_job *job, reach_agree_fn *agree, void *argument);

#endif
