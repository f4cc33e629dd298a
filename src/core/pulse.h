/* The pulse: noticing that a process on another node has died, or cannot be reached. */
#ifndef FARSIDE_CORE_PULSE_H
#define FARSIDE_CORE_PULSE_H

#include "core/network.h"

/* Of one port's messages to one process. */
struct vigil {
    _Atomic bool is_due; /* something has been sent that no ping has followed */
    _Atomic uint8_t age; /* zero, or 1 + the beats for which a ping has gone unanswered */
};

struct pulse {
    _Atomic int awaited; /* 1 + the process of pulse_await_last, or 0 */
    _Atomic bool next_has_left;
    int64_t beat_ns, last_beat_ns;
    unsigned beats;
    struct vigil vigils[]; /* for each port and process */
};

int pulse_open(far_job *job);

static inline struct vigil *pulse_vigil(far_job *job, int port, int process)
{
    return &job->network->pulse->vigils[(size_t)port * (size_t)job->size + (size_t)process];
}

/* Has a ping follow. A sender calls it under the port's lock, which the ping then has to take. */
static inline void pulse_expect(far_job *job, int port, int process)
{
    _Atomic bool *is_due = &pulse_vigil(job, port, process)->is_due;
    if (!atomic_load_explicit(is_due, memory_order_relaxed))
        atomic_store_explicit(is_due, true, memory_order_relaxed);
}

/* The transport has given up on the process. */
void pulse_lose(far_job *job, int process);

/* In a job's last collective, those who are silent may have left. From now on only this process is
 * watched (nobody, if it is the caller), and the next until it has said farewell. */
void pulse_await_last(far_job *job, int process);
void pulse_take_farewell(far_job *job, int process);

/* For the agent, at least once a beat. */
void pulse_beat(far_job *job, int64_t now_ns);

/* For the progressing thread: a ping, its answer, or word of a death; and passing that word on. */
void pulse_take(far_job *job, const struct message *message);
void pulse_spread_death(far_job *job, int process);

#endif
