/* Wireup: finding out where the job's other processes are, and getting access to them. */
#ifndef FARSIDE_JOB_WIREUP_H
#define FARSIDE_JOB_WIREUP_H

#include "core/job.h"

/* Collective. It calls `open_layers` once the node's processes are connected. If that fails on any
 * process, or any passes a failure as `status`, all fail and `*is_agreed` is set. A failure without
 * it may be this process's alone. The job may be NULL after a failure. */
int wireup_run(far_job *job, struct boot *boot, int status, int (*open_layers)(far_job *job),
               bool *is_agreed);

/* Frees what wireup_run made, except the network. */
void wireup_close(far_job *job);

#endif
