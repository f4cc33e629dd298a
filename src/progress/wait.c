/* The steps of a wait, and the public call that is nothing but one. */
#include "progress/wait.h"

#include "core/liveness.h"
#include "core/observer.h"
#include "core/team.h"
#include "memory/quiesce.h"
#include "net/ports.h"
#include "progress/departure.h"
#include "progress/progress.h"
#include "progress/wait_record.h"
#include <sched.h>

enum { SPINS = 256, NETWORK_SPINS = 32 }; /* polling a network may be a system call */
enum { SPINS_FOR_NEXT = 16, SPINS_FOR_ANSWER = 48, SPINS_TO_HURRY = 96 };
enum { LOOKS_PER_CALL = 8, MANY_FINDS = 16 };
#define STAND_IN_AFTER_LATEST (2 * MILLISECOND)
/* A thread that yields may not run for a time slice, so it soon hands polling back to the agent. */
#define POLL_FOR (100 * MICROSECOND)
#define YIELD_FOR (2 * MILLISECOND)
#define SLOW_YIELD MILLISECOND
#define TURN_OF_A_WAITER (50 * MICROSECOND)
#define LONGEST_AVOIDANCE (128 * MILLISECOND)
#define LONG_WAIT (50 * MILLISECOND)
#define SHORTEST_SLEEP (50 * MICROSECOND)
/* A plain remote store wakes nobody, so sleeps must be short. */
#define LONGEST_SLEEP MILLISECOND
#define LONGEST_EVENTCOUNT_SLEEP (10 * MILLISECOND)

static void start_polling(struct waiter *waiter)
{
    if (!waiter->polling && atomic_load_explicit(&waiter->job->agent, memory_order_relaxed) &&
        !network_is_left_to_agent(waiter->job)) {
        atomic_fetch_add(&waiter->job->inbox->doorbell.pollers, 1);
        waiter->polling = true;
    }
}

static void stop_polling(struct waiter *waiter)
{
    if (!waiter->polling)
        return;
    far_job *job = waiter->job;
    waiter->polling = false;
    atomic_fetch_sub(&job->inbox->doorbell.pollers, 1);
    /* Pairs with doorbell_ring: a sender saw no poller, or its message is seen here. */
    order_doorbell();
    if (inbox_has_messages(job->inbox) && progress(job) == PROGRESS_REFUSED)
        doorbell_wake_agent(&job->inbox->doorbell);
}

void wait_expect_answer(struct waiter *waiter)
{
    if (!waiter->job->peers.oversubscribed)
        start_polling(waiter);
}

static void observer_wait(const struct waiter *waiter, enum wait_phase phase)
{
    const void *before = observer_hide();
    for (struct observer *observer = waiter->job->observer; observer; observer = observer->next)
        if (observer->wait)
            observer->wait(observer, waiter, phase, observed_thread.event);
    observed_thread.hidden_in = before;
}

static void begin(struct waiter *waiter)
{
    far_job *job = waiter->job;
    bool only_looking = waiter->timed && waiter->timeout_ns == 0;
    if (UNLIKELY(job->observer))
        observer_wait(waiter, WAIT_BEGINS);
    if (!waiter->holding_back)
        job->handlers->before_wait(job);
    waiter->patient =
        (job->peers.oversubscribed && !waiter->eager) || only_looking || waiter->sleepy;
    if (!waiter->patient)
        start_polling(waiter);
}

/* A wait that serves a stream of requests relieves the agent in any case. */
static void take_over_polling(struct waiter *waiter)
{
    far_job *job = waiter->job;
    const struct network *network = network_polled(job);
    if (network && !this_thread.avoids_yield && !network_is_left_to_agent(job) &&
        (waiter->finds >= MANY_FINDS ||
         atomic_load_explicit(&network->waits_with_agent, memory_order_relaxed) <= 0))
        network_relieve_agent(job);
}

static void count_wait(struct network *network)
{
    int left = atomic_load_explicit(&network->waits_with_agent, memory_order_relaxed);
    if (left > 0)
        atomic_store_explicit(&network->waits_with_agent, left - 1, memory_order_relaxed);
    atomic_store_explicit(&network->wait_ended_ns, clock_ns(), memory_order_relaxed);
}

static void sleep_briefly(struct waiter *waiter, int64_t waited)
{
    far_job *job = waiter->job;
    struct eventcount *eventcount =
        waiter->eventcount ? waiter->eventcount : &job->inbox->doorbell.waiters;
    if (!waiter->armed) {
        waiter->armed = eventcount_prepare(eventcount);
        return;
    }
    int64_t longest = waiter->eventcount ? LONGEST_EVENTCOUNT_SLEEP : LONGEST_SLEEP;
    longest *= 1 + job->peers.processes_per_core / 8; /* or wake-ups alone would fill the cores */
    int64_t ns = waiter->sleepy ? longest : waiter->eventcount ? waited : waited / 16;
    ns = ns < SHORTEST_SLEEP ? SHORTEST_SLEEP : ns;
    ns = ns > longest ? longest : ns;
    if (waiter->timed && ns > waiter->timeout_ns - waited)
        ns = waiter->timeout_ns - waited;
    eventcount_wait(eventcount, waiter->armed, ns);
    waiter->armed = 0;
}

/* Yielding is the quickest way to share a core with other waiters. But a thread that computes keeps
 * the core for a whole time slice after a yield, whereas a sleeper preempts it on waking. So after
 * a slow yield, this thread sleeps instead of yielding for a while. */
static void yield(const far_job *job, int64_t now)
{
    sched_yield();
    int64_t away = clock_ns() - now;
    if (away < SLOW_YIELD + job->peers.processes_per_core * TURN_OF_A_WAITER)
        return;
    /* Avoid yielding briefly at first, as the other thread may be nearly done, and then longer. */
    bool is_again = now - this_thread.avoid_yield_until_ns < away;
    int64_t length = is_again ? 2 * this_thread.avoid_yield_for_ns : SLOW_YIELD;
    this_thread.avoid_yield_for_ns = length < LONGEST_AVOIDANCE ? length : LONGEST_AVOIDANCE;
    this_thread.avoid_yield_until_ns = now + away + this_thread.avoid_yield_for_ns;
    this_thread.avoids_yield = true;
}

static int give_verdict(const struct waiter *waiter)
{
    if (waiter->verdict == FAR_ERR_PEER) {
        (void)liveness_check_team(waiter->team);
        return fail(FAR_ERR_PEER, "%s, while this one waited for %s", far_error_message(),
                    waiter->what);
    }
    if (waiter->verdict == FAR_ERR_STATE)
        waiter->job->face.on_absence(waiter->job, waiter->absent);
    /* A time-out of zero is a poll, which fails often, so it skips the cost of a message. */
    if (waiter->timeout_ns != 0)
        error_describe("the time-out passed while waiting for %s", waiter->what);
    return waiter->verdict;
}

static bool publish(const struct waiter *waiter, struct wait_record *record, int from, int to,
                    int64_t now)
{
    if (!atomic_compare_exchange_strong(&record->state, &from, WAIT_RECORD_CLAIMED))
        return false;
    wait_record_describe(waiter, record);
    record->since_ns = now;
    record->state = to;
    return true;
}

/* Publishes a long wait, which oshrun prints if the job times out or is told to quit. */
static void tell_launcher(struct waiter *waiter, int64_t now)
{
    const struct boot *launcher = waiter->job->launcher;
    struct wait_record *all = launcher ? launcher->wait_record : NULL;
    if (all && waiter->timed && waiter->timeout_ns == 0) {
        int64_t since = all->since_ns;
        if (since == 0)
            all->since_ns = now;
        else if (now - since > LONG_WAIT)
            publish(waiter, all,
                    all->state == WAIT_RECORD_NONE ? WAIT_RECORD_NONE : WAIT_RECORD_POLLING,
                    WAIT_RECORD_POLLING, now);
    } else if (all && now - waiter->began_ns > LONG_WAIT) {
        for (int i = 1; i < WAIT_RECORD_EACH && !waiter->published; i++)
            if (publish(waiter, &all[i], WAIT_RECORD_NONE, WAIT_RECORD_WAITING, now))
                waiter->published = &all[i];
    }
}

static NOINLINE void step_patiently(struct waiter *waiter, bool worked)
{
    far_job *job = waiter->job;
    int64_t now = clock_ns();
    if (waiter->began_ns == 0)
        waiter->began_ns = now;
    int64_t waited = now - waiter->began_ns;
    if (worked)
        waiter->worked_ns = waited;
    int64_t idle = waited - waiter->worked_ns;

    tell_launcher(waiter, now);
    liveness_poll(job, now);
    if (!worked)
        job->handlers->hurry(job, idle > POLL_FOR);
    this_thread.avoids_yield = now < this_thread.avoid_yield_until_ns;
    /* Senders ring no doorbell while there is a poller, so stop polling before any sleep. */
    if (idle > POLL_FOR || this_thread.avoids_yield || waiter->sleepy)
        stop_polling(waiter);
    else if (worked && !job->peers.oversubscribed)
        start_polling(waiter);
    if (UNLIKELY(job->observer))
        observer_wait(waiter, WAIT_GOES_ON);
    /* Only application threads may call the face. The agent is inside quiesce; the proxy is not. */
    bool may_call_face = !quiesce_is_inside() && !this_thread.is_proxy;
    if (job->face.idle && may_call_face)
        job->face.idle(job->face.idle_argument);
    if (job->face.on_absence && may_call_face && waited > LONG_WAIT &&
        (waiter->absent = departure_watch(waiter)) >= 0)
        waiter->verdict = FAR_ERR_STATE;
    if (waiter->team && liveness_check_team(waiter->team) != FAR_OK) {
        progress(job); /* deliver what the dead member had sent */
        waiter->verdict = FAR_ERR_PEER;
    } else if (waiter->timed && waited >= waiter->timeout_ns) {
        if (job->peers.oversubscribed && !worked)
            sched_yield();
        waiter->verdict = FAR_ERR_TIMEOUT;
    } else if (worked || (idle < YIELD_FOR && !waiter->sleepy && !this_thread.avoids_yield)) {
        take_over_polling(waiter);
        if (!worked)
            yield(job, now);
    } else {
        sleep_briefly(waiter, waited);
    }
}

int wait_step(struct waiter *waiter)
{
    if (UNLIKELY(waiter->verdict != FAR_OK))
        return give_verdict(waiter);
    if (waiter->rounds == 0) {
        if (UNLIKELY(completion_in_callback()))
            return waiter->timed && waiter->timeout_ns == 0
                       ? FAR_ERR_TIMEOUT
                       : fail(FAR_ERR_STATE, "a callback may not wait for %s", waiter->what);
        bool expects_answer = waiter->polling && !network_polled(waiter->job);
        begin(waiter);
        if (expects_answer) {
            waiter->rounds = SPINS_FOR_ANSWER;
            waiter->has_worked = progress_on_arrival(waiter->job, SPINS_FOR_ANSWER) > 0;
            return FAR_OK;
        }
    }
    bool has_moved = progress_if_due(waiter->job) > 0;
    if (has_moved) {
        waiter->has_worked = true;
        waiter->finds += waiter->finds < MANY_FINDS;
    }
    if (waiter->patient) {
        bool worked = waiter->has_worked;
        waiter->has_worked = false;
        waiter->rounds = 1;
        step_patiently(waiter, worked);
        /* Another request usually follows, and a yield would delay it, so spin again. */
        waiter->patient = !(worked && waiter->polling);
    } else {
        take_over_polling(waiter);
        waiter->patient = ++waiter->rounds > (network_polled(waiter->job) ? NETWORK_SPINS : SPINS);
        if (waiter->rounds == SPINS_TO_HURRY)
            waiter->job->handlers->hurry(waiter->job, false);
        if (!has_moved) /* or the caller's condition may hold by now */
            cpu_relax();
    }
    return FAR_OK;
}

void wait_end(struct waiter *waiter)
{
    if (waiter->rounds > 0 && network_polled(waiter->job))
        count_wait(network_polled(waiter->job));
    stop_polling(waiter);
    /* Keep the record after a death, because Ctrl-\ kills the others before oshrun reads it. */
    if (UNLIKELY(waiter->published) && waiter->verdict != FAR_ERR_PEER)
        waiter->published->state = WAIT_RECORD_NONE;
    if (UNLIKELY(waiter->job->observer) && waiter->rounds > 0)
        observer_wait(waiter, WAIT_ENDS);
}

static unsigned moves_of(const far_job *job)
{
    return atomic_load_explicit(&job->progress.moves, memory_order_relaxed);
}

/* Waits in the usual way, until `done` or until no work has come for a while. */
static bool wait_while_busy(far_job *job, int (*done)(void *argument), void *argument)
{
    struct waiter waiter = {.job = job, .what = "another library"};
    bool is_done = false;
    unsigned moves = moves_of(job);
    int64_t moved_ns = clock_ns();
    for (unsigned looks = 1; !is_done; looks++) {
        (void)wait_step(&waiter);
        if (looks % LOOKS_PER_CALL != 0 && !waiter.patient)
            continue;
        is_done = done(argument);
        int64_t now = clock_ns();
        if (moves != moves_of(job))
            moved_ns = now;
        else if (now - moved_ns > STAND_IN_AFTER_LATEST)
            break;
        moves = moves_of(job);
    }
    wait_end(&waiter);
    return is_done;
}

void wait_stand_in(far_job *job, int (*done)(void *argument), void *argument)
{
    struct waiter waiter = {.job = job};
    job->handlers->before_wait(job);
    job->handlers->hurry(job, false);
    wait_expect_answer(&waiter);
    for (unsigned moves = moves_of(job); !done(argument);) {
        bool has_moved = moves != moves_of(job);
        moves = moves_of(job);
        /* Polling a network, or giving up a shared core, delays `done`, so only work starts it. */
        if (has_moved && (job->network || job->peers.oversubscribed)) {
            stop_polling(&waiter);
            if (wait_while_busy(job, done, argument))
                break;
            wait_expect_answer(&waiter);
            moves = moves_of(job);
        }
        /* After one request another usually follows, which should not have to wait for `done`.
         * After an earlier wait the agent may still be standing back from the network. */
        if (has_moved)
            progress_on_arrival(job, SPINS_FOR_NEXT);
        else if (progress_is_due_here(job) ||
                 (job->network && !atomic_load(&job->network->agent_watches)))
            progress(job);
    }
    stop_polling(&waiter);
}

int far_wait(far_team *team, int (*done)(void *argument), void *argument, int64_t timeout_ns)
{
    if (!team || !done)
        return fail(FAR_ERR_ARGUMENT, "far_wait needs a team and a condition");
    int status;
    WAIT_UNTIL(status, done(argument), .job = team->job, .team = team, .what = "a condition",
               .timed = timeout_ns >= 0, .timeout_ns = timeout_ns);
    return status;
}
