/* Liveness: which processes of the job have died. */
#ifndef FARSIDE_CORE_LIVENESS_H
#define FARSIDE_CORE_LIVENESS_H

#include "core/job.h"

/* The node's first process creates the file. Every neighbour then registers, which takes over the
 * descriptor. A registered process counts as dead if it ends before liveness_close. */
int liveness_create_file(int neighbour_count);
int liveness_register(far_job *job, int descriptor);
void liveness_close(far_job *job, bool cleanly);
/* Whether the process is a neighbour that has called liveness_close with `cleanly` set. */
bool liveness_has_left(const far_job *job, int process);

/* A living neighbour's id in this process's pid namespace, or zero if it has none. */
int liveness_find_pid(const far_job *job, int neighbour);
/* Whether any process of this node has marked a process of the job as dead. */
bool liveness_any_death_seen(const far_job *job);

/* Looks for dead neighbours. The first call skips that if a neighbour has looked lately. */
void liveness_poll(far_job *job, int64_t now_ns);
void liveness_poll_now(far_job *job);
void liveness_mark_dead(far_job *job, int process);
/* Call this before liveness_mark_dead if a time-out is the only evidence. The node records the
 * first such process, so that error messages can give the cause. */
void liveness_record_timeout(far_job *job, int process);
bool liveness_timed_out(const far_job *job, int process);

/* Has the cleanup after this process's death run once more. */
void liveness_ask_for_cleanup(far_job *job, int process);

/* A call that may wait holds its outsider, which another thread may disconnect meanwhile. Until the
 * release, the connected region stays in memory, and no other connection gets the number. */
static inline void liveness_hold_outsider(const far_job *job, int process)
{
    if (job_is_outsider(job, process))
        atomic_fetch_add(&job_outsider(job, process)->holds, 1);
}

static inline void liveness_release_outsider(far_job *job, int process)
{
    if (job_is_outsider(job, process) &&
        atomic_fetch_sub(&job_outsider(job, process)->holds, 1) == 1)
        liveness_ask_for_cleanup(job, process);
}

COLD void liveness_describe_death(const far_job *job, int process);

/* Returns FAR_ERR_PEER, and sets a message that names the process. */
static inline int liveness_fail(const far_job *job, int process)
{
    liveness_describe_death(job, process);
    return FAR_ERR_PEER;
}

/* Returns liveness_fail for the team's first dead member, or FAR_OK if all are alive. */
int liveness_check_team(const far_team *team);

#endif
