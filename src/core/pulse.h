/* The pulse: noticing that a process on another node has died, or cannot be reached. */
#ifndef FARSIDE_CORE_PULSE_H
#define FARSIDE_CORE_PULSE_H

#include "core/network.h"

struct pulse {
    int64_t beat_ns, last_beat_ns;
    /* For each process: zero, or 1 + the beats since it was sent something and stayed silent. */
    _Atomic uint8_t silence[];
};

int pulse_open(far_job *job);

static inline void pulse_expect(far_job *job, int process)
{
    _Atomic uint8_t *silence = &job->network->pulse->silence[process];
    if (atomic_load_explicit(silence, memory_order_relaxed) == 0)
        atomic_store_explicit(silence, 1, memory_order_relaxed);
}

static inline void pulse_hear(far_job *job, int process)
{
    atomic_store_explicit(&job->network->pulse->silence[process], 0, memory_order_relaxed);
}

/* The transport has given up on the process. */
void pulse_lose(far_job *job, int process);

/* For the agent, at least once a beat. */
void pulse_beat(far_job *job, int64_t now_ns);

/* For the progressing thread: a ping, or word of a death; and passing that word on. */
void pulse_take(far_job *job, const struct message *message);
void pulse_spread_death(far_job *job, int process);

#endif
