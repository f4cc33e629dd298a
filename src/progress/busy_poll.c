/* When a thread begins and ends polling on after its flushes. */
#include "progress/busy_poll.h"

#include "base/sleep.h"
#include "net/ports.h"

#define LONGEST_POLL (50 * MICROSECOND)
/* Polling cannot gain much for a program whose flushes are further apart. */
#define LONGEST_CYCLE (8 * LONGEST_POLL)
/* In flushes. A trial times a few without polling on. It is repeated, since programs change. */
enum { TRIAL = 4, BETWEEN_TRIALS = 1024, LONGEST_PAUSE = 1024 };
enum { FULL_SCORE = 4 };

/* The agent must be watching again at once, since the thread no longer takes its place. */
static void stop(far_job *job, struct busy_poll *state)
{
    if (state->flushes > TRIAL + 4 * FULL_SCORE)
        state->next_pause = 0;
    else
        state->next_pause = (int)min_size(2 * (size_t)state->next_pause + TRIAL, LONGEST_PAUSE);
    state->pause = state->next_pause;
    state->flushes = 0;
    network_keep_agent_watching(job->network);
    atomic_store(&job->network->was_polled, false);
    doorbell_wake_agent(&job->inbox->doorbell);
}

/* A trial needs a batch between each flush and the next, and no other wait that could take it. */
void busy_poll_before_flush(const far_job *job)
{
    struct busy_poll *state = &this_thread.busy_poll;
    if (state->flushes <= TRIAL &&
        (state->batches == network_batches(job) || state->waits != this_thread.waits))
        state->flushes = 0;
    state->batches = network_batches(job);
}

static void poll_on(struct waiter *waiter, struct busy_poll *state)
{
    far_job *job = waiter->job;
    int64_t now = clock_ns();
    int64_t deadline = now + LONGEST_POLL;
    atomic_store_explicit(&job->network->waits_with_agent, 0, memory_order_relaxed);
    while (state->batches == network_batches(job) && now < deadline && wait_step(waiter) == FAR_OK)
        now = clock_ns();
    if (now < deadline && now - state->ended_ns < state->plain_cycle_ns)
        state->score += state->score < FULL_SCORE;
    else
        state->score--;
    state->ended_ns = now;
    if (++state->flushes > BETWEEN_TRIALS || state->score == 0)
        stop(job, state);
}

static void time_plainly(struct busy_poll *state)
{
    int64_t now = clock_ns();
    if (state->flushes == 0)
        state->plain_cycle_ns = LONGEST_CYCLE;
    else if (now - state->ended_ns < state->plain_cycle_ns)
        state->plain_cycle_ns = now - state->ended_ns;
    state->ended_ns = now;
    state->score = FULL_SCORE;
    if (++state->flushes > TRIAL && state->plain_cycle_ns == LONGEST_CYCLE)
        state->flushes = 0;
}

void busy_poll_after_flush(struct waiter *waiter)
{
    const far_job *job = waiter->job;
    struct busy_poll *state = &this_thread.busy_poll;
    if (state->flushes > TRIAL)
        poll_on(waiter, state);
    else if (job->peers.oversubscribed || network_is_left_to_agent(job) ||
             atomic_load_explicit(&job->network->waits_with_agent, memory_order_relaxed) <= 0)
        state->flushes = 0;
    else if (state->pause > 0)
        state->pause--;
    else
        time_plainly(state);
    state->batches = network_batches(job);
    state->waits = this_thread.waits;
}
