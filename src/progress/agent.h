/* The agent: the thread that makes progress while the application is away. */
#ifndef FARSIDE_PROGRESS_AGENT_H
#define FARSIDE_PROGRESS_AGENT_H

#include "core/job.h"

/* Does nothing if it runs already. */
int agent_start(far_job *job);
/* While the job is being joined: makes the thread, but holds it until agent_start, which then
 * cannot fail. */
int agent_prepare(far_job *job);
void agent_stop(far_job *job);
/* Stops the agent of a process that exits without leaving its job. The job is then unusable. */
void agent_halt(far_job *job);

#endif
