/* A process's doorbell: how a neighbour that has left it a message gets somebody to look. */
#ifndef FARSIDE_TRANSPORT_DOORBELL_H
#define FARSIDE_TRANSPORT_DOORBELL_H

#include "base/bell.h"

/* In shared memory. */
struct doorbell {
    /* Application threads that are looking for messages without pause. Each looks once more when
     * it stops, so while there is one the agent can sleep on. */
    _Alignas(CACHE_PAIR) _Atomic uint32_t pollers;
    struct bell agent;
    /* Application threads that sleep in a wait. On its own line, which is seldom written. */
    _Alignas(CACHE_PAIR) struct bell waiters;
};

static inline void doorbell_wake_agent(struct doorbell *doorbell)
{
    bell_ring(&doorbell->agent);
}

/* Call after publishing a message. */
static inline void doorbell_ring(struct doorbell *doorbell)
{
    order_doorbell();
    if (atomic_load(&doorbell->pollers) != 0)
        return;
    doorbell_wake_agent(doorbell);
    bell_ring(&doorbell->waiters);
}

#endif
