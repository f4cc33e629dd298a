/* Completing the commands of contexts. */
#ifndef FARSIDE_RMA_ORIGIN_FLUSH_H
#define FARSIDE_RMA_ORIGIN_FLUSH_H

#include "core/context.h"

/* `process` may be FAR_ALL, which means the job's own processes, or this. */
enum { ALL_AND_OUTSIDERS = FAR_ALL - 1 };
int context_complete(far_context *context, int process);
int contexts_complete(far_job *job, int process, bool private_too);

/* Sends the open batches, because this thread may be about to wait for their effects. */
void contexts_before_wait(far_job *job);
void contexts_hurry(far_job *job, bool has_waited_long);
void contexts_fail_dead_lanes(far_job *job);

#endif
