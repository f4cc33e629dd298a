/* What senders and receivers record for the heartbeat. */
#ifndef FARSIDE_NET_HEARTBEAT_STATE_H
#define FARSIDE_NET_HEARTBEAT_STATE_H

#include "core/liveness.h"
#include "net/ports.h"

/* The heartbeat's state for the messages from one port to one process. */
struct ping_state {
    _Atomic bool is_due;         /* something has been sent that no ping has followed */
    _Atomic uint8_t age;         /* zero, or 1 + the beats since the ping's time-out last started */
    _Atomic uint8_t pings_taken; /* from that process's port of this number */
    uint8_t pings_sent;
    uint16_t arrived; /* the messages that it had received, as of its latest answer */
};

struct heartbeat_peer {
    _Atomic bool has_closed;
    uint16_t heard; /* the messages received from it, as of its latest answer to a probe */
    struct ping_state ports[MAX_PORTS];
};

struct heartbeat {
    _Atomic int awaited; /* 1 + the process of heartbeat_await_last, or 0 */
    _Atomic bool next_has_left;
    _Atomic bool was_polled;   /* since the last tick */
    _Atomic int64_t polled_ns; /* the last tick that found `was_polled` set */
    struct probe *probe;
    struct sparse peers;
    int64_t tick_ns, next_tick_ns;
    uint64_t ticks, ticks_per_beat; /* the latter is zero if there is no time-out */
    int last_probed;
};

static inline struct heartbeat_peer *heartbeat_peer(far_job *job, int process)
{
    return sparse_get(&job->network->heartbeat->peers, process, allocate_or_wait);
}

static inline struct ping_state *heartbeat_ping_state(far_job *job, int port, int process)
{
    return &heartbeat_peer(job, process)->ports[port];
}

/* Schedules a ping. A sender calls this under the port's lock, so the ping follows its message. */
static inline void heartbeat_expect(far_job *job, int port, int process)
{
    _Atomic bool *is_due = &heartbeat_ping_state(job, port, process)->is_due;
    if (!atomic_load_explicit(is_due, memory_order_relaxed))
        atomic_store_explicit(is_due, true, memory_order_relaxed);
}

/* Records that the first port has been polled, which shows that this process is listening. */
static inline void heartbeat_record_poll(far_job *job)
{
    _Atomic bool *was_polled = &job->network->heartbeat->was_polled;
    if (!atomic_load_explicit(was_polled, memory_order_relaxed))
        atomic_store_explicit(was_polled, true, memory_order_relaxed);
}

static inline void heartbeat_declare_dead(far_job *job, int process, bool was_silent)
{
    if (was_silent)
        liveness_record_timeout(job, process);
    liveness_mark_dead(job, process);
    doorbell_wake_agent(&job->inbox->doorbell);
}

/* Handles a process that the transport has given up on, or whose host has refused a probe. It is
 * not for a failed transfer: its peer cannot have left normally, and the transfer waits for the
 * death. */
static inline void heartbeat_lose(far_job *job, int process)
{
    /* While the job is being left, a peer may have closed normally. heartbeat_tick decides that. */
    atomic_store(&heartbeat_peer(job, process)->has_closed, true);
    if (!atomic_load(&job->leaving))
        heartbeat_declare_dead(job, process, false);
}

#endif
