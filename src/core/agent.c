/* The agent sleeps until its doorbell rings, and never yields: the scheduler runs a thread that
 * wakes at once, but one that has yielded only after the others' time slices. */
#include "core/agent.h"

#include "base/error.h"
#include "core/progress.h"
#include "core/roll.h"
#include "memory/gate.h"
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#define FIRST_RETRY (20 * MICROSECOND)
#define LAST_RETRY MILLISECOND
#define LOOK_FOR_DEATHS (250 * MILLISECOND)
#define TIME_SLICE (100 * MICROSECOND)

struct agent {
    far_job *job;
    pthread_t thread;
    _Atomic bool stopping;
};

/* The kernel's struct sched_attr, which older C libraries lack. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

/* Any core that is free, and a short time slice, for which newer kernels preempt sooner. Both are
 * wishes: the agent works without them. */
static void ask_for_quick_wake_ups(void)
{
    cpu_set_t every_core;
    CPU_ZERO(&every_core);
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        CPU_SET(core, &every_core);
    sched_setaffinity(0, sizeof every_core, &every_core);

    struct scheduling scheduling = {0};
    if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) == 0 &&
        scheduling.policy == SCHED_OTHER) {
        scheduling.runtime = TIME_SLICE;
        syscall(SYS_sched_setattr, 0, &scheduling, 0);
    }
}

/* Sleeps for at most `ns`, unless work has come since the last look. */
static void rest(struct agent *agent, int64_t ns, bool is_retrying)
{
    far_job *job = agent->job;
    struct bell *bell = &job->inbox->doorbell.agent;
    uint32_t armed = bell_arm(bell);
    bool has_work = !is_retrying && (inbox_has_messages(job->inbox) || progress_has_put_off(job));
    has_work = has_work || atomic_load(&agent->stopping);
    gate_leave();
    if (!has_work)
        bell_sleep(bell, armed, ns);
    gate_enter();
    bell_disarm(bell);
}

static void *run(void *argument)
{
    struct agent *agent = argument;
    far_job *job = agent->job;
    int64_t retry = FIRST_RETRY;
    ask_for_quick_wake_ups();
    pthread_setname_np(pthread_self(), "farside-agent");
    gate_enter();
    while (!atomic_load(&agent->stopping)) {
        int moved = progress(job);
        if (moved > 0) {
            retry = FIRST_RETRY;
            continue;
        }
        if (moved == PROGRESS_REFUSED || progress_has_put_off(job)) {
            rest(agent, retry, true);
            retry = retry < LAST_RETRY ? 2 * retry : retry;
        } else {
            rest(agent, LOOK_FOR_DEATHS, false);
            retry = FIRST_RETRY;
        }
        roll_call(job, clock_ns());
    }
    gate_leave();
    return NULL;
}

static int start_locked(far_job *job)
{
    struct agent *agent = calloc(1, sizeof *agent);
    if (!agent)
        return fail_memory("the agent");
    agent->job = job;
    sigset_t every_signal;
    sigset_t before;
    sigfillset(&every_signal);
    pthread_sigmask(SIG_SETMASK, &every_signal, &before);
    /* Inside the gate, so that adoption never sees the count and the threads disagree. */
    gate_enter();
    int refusal = pthread_create(&agent->thread, NULL, run, agent);
    if (refusal == 0)
        gate_count_agent(1);
    gate_leave();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (refusal != 0) {
        free(agent);
        errno = refusal;
        return fail_errno("cannot start the agent's thread");
    }
    atomic_store(&job->agent, agent);
    return FAR_OK;
}

int agent_start(far_job *job)
{
    if (atomic_load(&job->agent))
        return FAR_OK;
    pthread_mutex_lock(&job->lock);
    int status = atomic_load(&job->agent) ? FAR_OK : start_locked(job);
    pthread_mutex_unlock(&job->lock);
    return status;
}

void agent_stop(far_job *job)
{
    struct agent *agent = atomic_exchange(&job->agent, NULL);
    if (!agent)
        return;
    gate_count_agent(-1);
    atomic_store(&agent->stopping, true);
    doorbell_wake_agent(&job->inbox->doorbell);
    pthread_join(agent->thread, NULL);
    free(agent);
}
