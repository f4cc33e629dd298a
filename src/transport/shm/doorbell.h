/* A process's doorbell, by which a neighbour wakes a thread to read the message that it has
 * sent. */
#ifndef FARSIDE_TRANSPORT_SHM_DOORBELL_H
#define FARSIDE_TRANSPORT_SHM_DOORBELL_H

#include "base/eventcount.h"

/* In shared memory. */
struct doorbell {
    /* How many application threads are polling. Each polls once more when it stops, so the agent
     * need not be woken while there is one. */
    _Alignas(CACHE_PAIR) _Atomic uint32_t pollers;
    struct eventcount agent;
    /* Nonzero if the agent sleeps on a socket instead of the eventcount. */
    _Atomic uint64_t socket_name;
    /* Application threads that sleep in a wait. On its own line, which is seldom written. */
    _Alignas(CACHE_PAIR) struct eventcount waiters;
    /* Application threads have lately done the agent's work, and will probably poll again at once.
     * A message then does not wake the agent, which sleeps only briefly; see ring_hurry. */
    _Atomic bool stands_back;
};

/* Returns the socket. Each ring makes it readable, until doorbell_hush reads that datagram. */
int doorbell_listen(struct doorbell *doorbell);
void doorbell_hush(int listener);
void doorbell_ring_socket(const struct doorbell *doorbell);

static inline void doorbell_wake_agent(struct doorbell *doorbell)
{
    if (!eventcount_disarm(&doorbell->agent))
        return;
    if (doorbell->socket_name)
        doorbell_ring_socket(doorbell);
    else
        wake_sleepers(&doorbell->agent.state);
}

/* Call after publishing a message. */
static inline void doorbell_ring(struct doorbell *doorbell, bool agent_too)
{
    order_doorbell();
    agent_too = agent_too && !atomic_load(&doorbell->stands_back);
    /* Every wait writes `pollers`, so that line is left alone unless there is somebody to wake. */
    if ((!agent_too && !eventcount_is_armed(&doorbell->waiters)) ||
        atomic_load(&doorbell->pollers) != 0)
        return;
    if (agent_too)
        doorbell_wake_agent(doorbell);
    eventcount_signal(&doorbell->waiters);
}

#endif
