/* Late adoption at the target: crediting memory with the traffic that neighbours have reported. */
#ifndef FARSIDE_JOB_LATE_ADOPTION_H
#define FARSIDE_JOB_LATE_ADOPTION_H

#include "core/job.h"

/* Adopts what has earned it. The face calls this when its inbox has `has_traffic` set, and not from
 * within any other call of the core's but a wait. */
void regions_adopt_earned(far_job *job);

#endif
