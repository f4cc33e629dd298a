/* The agent sleeps until its doorbell rings, and never yields. The scheduler runs a woken thread at
 * once, but runs a thread that has yielded only after the others' time slices. */
#include "progress/agent.h"

#include "memory/quiesce.h"
#include "net/admission/listener.h"
#include "net/heartbeat.h"
#include "net/network.h"
#include "net/outside.h"
#include "progress/progress.h"
#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>

#define FIRST_RETRY (20 * MICROSECOND)
#define LAST_RETRY MILLISECOND
#define LOOK_FOR_DEATHS (250 * MILLISECOND)
/* While an application thread polls, the agent sleeps this long, which bounds a request's delay if
 * that thread stops. The sleep grows, because each wake-up of the agent interrupts the thread. */
#define FIRST_STAND_BACK (250 * MICROSECOND)
#define LAST_STAND_BACK (2 * MILLISECOND)
/* If that thread has been away so long when there is work, the agent goes on watching. */
#define LONG_ABSENCE (100 * MICROSECOND)
/* Providers have been seen to miss a wake-up, so the first sleep on their descriptors is short. */
#define FIRST_WATCH (8 * MILLISECOND)
/* The agent stands back from the ring while application threads find work this often. */
#define FREQUENT (50 * MICROSECOND)
#define TIME_SLICE (100 * MICROSECOND)

/* What the agent sleeps on. The last port is the one to outsiders. */
enum { DOORBELL, LISTENER, FIRST_PORT };

struct agent {
    far_job *job;
    pthread_t thread;
    int64_t stand_back_ns;
    int64_t retry_ns;  /* grows while nothing happens */
    int64_t relief_ns; /* how long it stands back from the ring, or zero */
    _Atomic bool stopping;
    _Atomic bool is_held;
    sem_t released; /* unlike a futex, seen by a ThreadSanitizer that only the program has */
};

/* The kernel's struct sched_attr, which older C libraries lack. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

/* Asks for any core and for a short time slice, with which newer kernels run the agent sooner. The
 * agent still works if either is refused. */
static void ask_for_quick_wake_ups(void)
{
    ask_for_any_core();
    struct scheduling scheduling = {0};
    if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) == 0 &&
        scheduling.policy == SCHED_OTHER) {
        scheduling.runtime = TIME_SLICE;
        syscall(SYS_sched_setattr, 0, &scheduling, 0);
    }
}

static int64_t shorter(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Like network_arm, for both networks. */
static int arm(far_job *job, struct pollfd *descriptors)
{
    int count = job->network ? network_arm(job, descriptors) : 0;
    if (count < 0 || !outside_of(job))
        return count;
    TRY(outside_arm(job, descriptors + count));
    return count + 1;
}

/* Returns how many descriptors to sleep on. Shortens `*ns` if they may not wake the agent. */
static int prepare_watch(struct agent *agent, struct pollfd *descriptors, int64_t *ns)
{
    far_job *job = agent->job;
    struct network *network = network_polled(job);
    if (network->heartbeat)
        *ns = shorter(*ns, network->heartbeat->next_tick_ns - clock_ns());
    /* Set this first: either a polling thread sees it, or the agent sees that thread's flag. */
    atomic_store(&network->agent_watches, true);
    bool stands_back = atomic_exchange(&network->was_polled, false);
    agent->stand_back_ns =
        stands_back ? shorter(2 * agent->stand_back_ns, LAST_STAND_BACK) : FIRST_STAND_BACK / 2;
    int count = stands_back ? 0 : arm(job, descriptors);
    if (count > 0) {
        *ns = shorter(*ns, agent->retry_ns / FIRST_RETRY * FIRST_WATCH);
        return count;
    }
    atomic_store(&network->agent_watches, false);
    if (stands_back)
        *ns = shorter(*ns, agent->stand_back_ns);
    else
        *ns = count == FAR_ERR_BUSY && agent->retry_ns == FIRST_RETRY
                  ? 0
                  : shorter(*ns, agent->retry_ns);
    return 0;
}

/* The agent has found work after standing back from the network. If no thread has waited lately,
 * the program computes or is in another library between its waits, and that work came late. */
static void judge_stand_back(far_job *job)
{
    struct network *network = network_polled(job);
    int64_t ended_ns = atomic_load_explicit(&network->wait_ended_ns, memory_order_relaxed);
    if (atomic_load(&job->inbox->doorbell.pollers) == 0 && clock_ns() - ended_ns > LONG_ABSENCE)
        network_keep_agent_watching(network);
}

static void judge_relief(struct agent *agent, unsigned moves_of_others, int64_t slept_ns)
{
    const struct peers *peers = &agent->job->peers;
    if (moves_of_others * FREQUENT <= slept_ns || peers->oversubscribed ||
        peers->neighbour_count == 1)
        agent->relief_ns = 0;
    else
        agent->relief_ns =
            agent->relief_ns ? shorter(2 * agent->relief_ns, LAST_STAND_BACK) : FIRST_STAND_BACK;
}

/* Sleeps, unless work has come since the last look. Returns whether a client is calling. */
static bool rest(struct agent *agent, bool is_retrying)
{
    far_job *job = agent->job;
    struct network *network = network_polled(job);
    struct eventcount *eventcount = &job->inbox->doorbell.agent;
    struct pollfd descriptors[FIRST_PORT + MAX_PORTS + 1] = {
        [DOORBELL] = {.fd = network ? network->doorbell : -1, .events = POLLIN}};
    int64_t ns = is_retrying ? agent->retry_ns : LOOK_FOR_DEATHS;
    /* The fence in eventcount_prepare also orders this store before the look at the inbox. */
    if (atomic_load(&job->inbox->doorbell.stands_back) != (agent->relief_ns > 0))
        atomic_store(&job->inbox->doorbell.stands_back, agent->relief_ns > 0);
    if (agent->relief_ns > 0)
        ns = shorter(ns, agent->relief_ns);
    uint32_t armed = eventcount_prepare(eventcount);
    if (atomic_load(&job->has_stalled_locks))
        ns = shorter(ns, LAST_RETRY);
    descriptors[LISTENER] = (struct pollfd){.fd = listener_watch(job, &ns), .events = POLLIN};
    nfds_t count =
        network ? FIRST_PORT + (nfds_t)prepare_watch(agent, descriptors + FIRST_PORT, &ns) : 0;
    /* A network that has just been opened has moved the doorbell to its socket. */
    if (atomic_load(&agent->stopping) || network != network_polled(job) ||
        (!is_retrying && progress_is_due_here(job)))
        ns = 0;
    struct timespec limit = timespec_of(ns);
    unsigned moves = atomic_load_explicit(&job->progress.moves, memory_order_relaxed);
    int64_t began_ns = clock_ns();
    quiesce_leave();
    if (ns > 0 && network)
        ppoll(descriptors, count, &limit, NULL);
    else if (ns > 0)
        eventcount_wait(eventcount, armed, ns);
    quiesce_enter();
    eventcount_disarm(eventcount);
    if (ns > 0)
        judge_relief(agent,
                     atomic_load_explicit(&job->progress.moves, memory_order_relaxed) - moves,
                     clock_ns() - began_ns);
    if (network)
        atomic_store(&network->agent_watches, false);
    if (descriptors[DOORBELL].revents)
        doorbell_hush(descriptors[DOORBELL].fd);
    return descriptors[LISTENER].revents != 0;
}

static void *run(void *argument)
{
    struct agent *agent = argument;
    far_job *job = agent->job;
    ask_for_quick_wake_ups();
    pthread_setname_np(pthread_self(), "farside-agent");
    TEMP_FAILURE_RETRY(sem_wait(&agent->released));
    quiesce_enter();
    while (!atomic_load(&agent->stopping)) {
        int moved = progress(job);
        bool is_called = false;
        if (moved > 0 && agent->stand_back_ns >= FIRST_STAND_BACK)
            judge_stand_back(job);
        if (moved > 0) {
            /* An agent that always has work would otherwise keep adoption waiting for ever. */
            quiesce_leave();
            quiesce_enter();
            agent->retry_ns = FIRST_RETRY;
        } else {
            is_called = rest(agent, moved == PROGRESS_REFUSED || progress_has_deferred(job));
            agent->retry_ns *= agent->retry_ns < LAST_RETRY ? 2 : 1;
        }
        int64_t now = clock_ns();
        liveness_poll(job, now);
        if (job->network)
            heartbeat_tick(job, now);
        listener_serve(job, now, is_called);
    }
    quiesce_leave();
    return NULL;
}

static void release(struct agent *agent)
{
    if (UNLIKELY(atomic_load(&agent->is_held)) && atomic_exchange(&agent->is_held, false))
        sem_post(&agent->released);
}

static int start_locked(far_job *job, bool is_held)
{
    struct agent *agent = calloc(1, sizeof *agent);
    if (!agent)
        return fail_memory("the agent");
    agent->job = job;
    agent->is_held = is_held;
    sem_init(&agent->released, false, !is_held);
    agent->stand_back_ns = FIRST_STAND_BACK / 2;
    agent->retry_ns = FIRST_RETRY;
    int status = thread_start(&agent->thread, run, agent);
    if (status != FAR_OK) {
        free(agent);
        return status;
    }
    atomic_store(&job->agent, agent);
    return FAR_OK;
}

int agent_prepare(far_job *job)
{
    return start_locked(job, true); /* no other thread knows the job yet */
}

int agent_start(far_job *job)
{
    struct agent *agent = atomic_load(&job->agent);
    if (agent) {
        release(agent);
        return FAR_OK;
    }
    pthread_mutex_lock(&job->objects.lock);
    int status = atomic_load(&job->agent) ? FAR_OK : start_locked(job, false);
    pthread_mutex_unlock(&job->objects.lock);
    return status;
}

void agent_halt(far_job *job)
{
    struct agent *agent = atomic_load(&job->agent);
    if (!agent)
        return;
    atomic_store(&agent->stopping, true);
    doorbell_wake_agent(&job->inbox->doorbell);
    /* The wait is bounded, because exit in a signal handler may hold a lock that the agent
     * needs. */
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    pthread_timedjoin_np(agent->thread, NULL, &limit);
}

void agent_stop(far_job *job)
{
    struct agent *agent = atomic_exchange(&job->agent, NULL);
    if (!agent)
        return;
    quiesce_count_agent(-1);
    atomic_store(&agent->stopping, true);
    release(agent);
    doorbell_wake_agent(&job->inbox->doorbell);
    pthread_join(agent->thread, NULL);
    sem_destroy(&agent->released);
    free(agent);
}
