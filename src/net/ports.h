/* The state of a job's network: a module's ports, each with a lock. */
#ifndef FARSIDE_NET_PORTS_H
#define FARSIDE_NET_PORTS_H

#include "base/allocate.h"
#include "base/cancellation.h"
#include "core/job.h"
#include "core/message.h"
#include "core/thread.h"
#include "net/contact.h"
#include "transport/cards.h"
#include "transport/module.h"

/* Peers send to the first port. If large transfers are striped over several cards, called rails,
 * the next ports are one on each further card, and talk to the peer's port of the same number. The
 * rest are on the first card, so that each thread can send through one of its own. */
enum { MAX_PORTS = 8, MAX_RAILS = 4 };

/* Only registration.c uses this. */
struct registration_cache {
    struct link idle; /* the least recently used is first */
    size_t count, size, most_bytes;
    uint32_t epoch;
};

struct port_state {
    _Alignas(CACHE_PAIR) pthread_mutex_t lock; /* around every use of the port */
    _Atomic int wanted;                        /* threads that wait for the lock */
    _Atomic int pollers;                       /* threads in network_end_transfers */
    int holder_cancel_state;
    struct port *port;
    struct sparse next_out; /* a uint16_t for each process: the number of the next message to it */
    int rail;
    struct registration_cache cache;
    /* Only card.c uses the rest. */
    char *bounces;
    void *bounce_registration;
    uint32_t bounces_in_use;
    struct link unposted, abandoned;
};

/* What a module is given as a transfer's token. The thread that polls the port calls `end`. */
struct transfer_token {
    void (*end)(struct transfer_token *token, int status);
};

struct network {
    int transport;
    const struct module *module;
    struct port_request request;
    char *entry; /* this process's for the directory */
    uint32_t entry_size;
    struct cards cards;
    int rails;
    bool reads_back; /* a node may use several cards; see read_back in card.c */
    int doorbell;
    _Atomic int port_count;
    int threads_seen; /* guarded by the job's lock */
    struct heartbeat *heartbeat;
    struct sparse rendezvous_peers, card_peers; /* the latter only if the ports have a card */
    pthread_mutex_t grants_lock;                /* guards `grants`, here and in every region */
    struct link grants;                         /* of all regions */
    bool has_recalled_grants;                   /* among those; the same lock guards it */
    _Atomic int unposted_count, refusals_explained;
    _Atomic uint32_t revocations;
    struct link rendezvous; /* those that peers may name; guarded by the first port's lock */
    _Atomic bool is_monopolised;
    struct lane *_Atomic lanes_to_report; /* a stack; see leave_reports in lane_queue.c */

    /* Only the progressing thread writes these five. */
    _Atomic uint32_t batches; /* how many have arrived; only a guide, which orders nothing */
    bool corks_replies;       /* see network_cork_replies */
    struct sparse next_in;    /* see network_next_in; the heartbeat reads it too */
    bool has_kept;            /* see network_keep_for_later */
    struct link early;        /* messages that have overtaken another */

    /* If an application thread has polled lately, the agent need not. While the agent watches the
     * ports' descriptors, it must be woken whenever they change. */
    _Alignas(CACHE_PAIR) _Atomic bool was_polled, agent_watches;
    /* When a thread last ended a wait, and how many more waits may not make the agent stand back.
     * These are only a guide, so threads may race for them. */
    _Atomic int64_t wait_ended_ns;
    _Atomic int waits_with_agent;
    struct port_state ports[MAX_PORTS];
};

static inline struct network *network_to(const far_job *job, int process)
{
    return job_is_outsider(job, process) ? atomic_load(&job->outside) : job->network;
}

/* The network whose fields say who polls, which serve for both networks; or NULL if there is none.
 */
static inline struct network *network_polled(const far_job *job)
{
    return job->network ? job->network : atomic_load(&job->outside);
}

/* Whether this thread has too little stack to send or to receive. */
static inline bool network_is_left_to_agent(const far_job *job)
{
    return job->network && thread_is_short_of_stack();
}

/* A module's system calls are cancellation points, so cancellation is disabled under the lock. */
static inline bool port_try_lock(struct port_state *port_state)
{
    if (pthread_mutex_trylock(&port_state->lock) != 0)
        return false;
    port_state->holder_cancel_state = cancellation_disable();
    return true;
}

static inline void port_lock(struct port_state *port_state)
{
    if (port_try_lock(port_state))
        return;
    atomic_fetch_add(&port_state->wanted, 1);
    pthread_mutex_lock(&port_state->lock);
    atomic_fetch_sub(&port_state->wanted, 1);
    port_state->holder_cancel_state = cancellation_disable();
}

static inline void port_unlock(struct port_state *port_state)
{
    int state = port_state->holder_cancel_state;
    pthread_mutex_unlock(&port_state->lock);
    cancellation_restore(state);
}

/* The number of the next message from one of a process's ports. */
static inline _Atomic uint16_t *network_next_in(struct network *network, int process, int port)
{
    return (_Atomic uint16_t *)sparse_get(&network->next_in, process, allocate_or_wait) + port;
}

/* These three return NULL while the launcher fetches the entry, but never for this process, or for
 * one that a message has been sent to. */
static inline const void *network_entry(const far_job *job, int process)
{
    return process == job->rank ? job->network->entry
                                : directory_find(&job->peers.directory, &job->peers.map, process);
}

/* The address at which this port reaches a process. */
static inline const void *port_peer(const far_job *job, const struct port_state *port_state,
                                    int process)
{
    const void *entry = network_entry(job, process);
    return LIKELY(entry) ? contact_address(entry, port_state->rail) : NULL;
}

static inline const void *network_address(const far_job *job, int process)
{
    return port_peer(job, &job->network->ports[0], process);
}

/* How many batches have come from other nodes. */
static inline uint32_t network_batches(const far_job *job)
{
    return job->network ? atomic_load_explicit(&job->network->batches, memory_order_relaxed) : 0;
}

/* Call this under a port's lock. The agent sets its flag before it takes that lock to arm the port,
 * and is woken if another thread clears the flag. */
static inline bool network_is_unwatched(const far_job *job)
{
    return !atomic_load(&network_polled(job)->agent_watches);
}

/* These two go around the delivery of a message. If the next event is a batch that wants a reply,
 * replies wait to share a system call with that one's. Executing a batch never waits and runs no
 * callback, so they wait only briefly. The first returns whether they were corked already. */
static inline bool network_cork_replies(struct network *network, const struct port_event *next,
                                        const struct port_event *end)
{
    bool was_corked = network->corks_replies;
    network->corks_replies = false;
    if (next < end && network->module->uncork && next->kind == PORT_ARRIVED &&
        next->size >= sizeof(struct message)) {
        const struct message *message = next->data;
        network->corks_replies = message->kind == MESSAGE_BATCH && message->wants_reply;
    }
    return was_corked;
}

static inline void network_uncork_replies(struct network *network, bool was_corked)
{
    if (!was_corked || network->corks_replies)
        return;
    port_lock(network->ports);
    network->module->uncork(network->ports->port);
    port_unlock(network->ports);
}

/* Wakes the agent after a use of a port that the port's descriptor may not signal. */
static inline void network_alert_agent(far_job *job)
{
    struct network *network = network_polled(job);
    if (atomic_load(&network->agent_watches) && atomic_exchange(&network->agent_watches, false))
        doorbell_wake_agent(&job->inbox->doorbell);
}

/* For a program that is away between its waits: the next waits do not make the agent stand back. */
static inline void network_keep_agent_watching(struct network *network)
{
    enum { WAITS_WITH_AGENT = 128 };
    atomic_store_explicit(&network->waits_with_agent, WAITS_WITH_AGENT, memory_order_relaxed);
}

/* Makes the agent stop watching the network for a moment, so that messages do not wake it. */
static inline void network_relieve_agent(far_job *job)
{
    struct network *network = network_polled(job);
    if (!atomic_load_explicit(&network->was_polled, memory_order_relaxed)) {
        atomic_store(&network->was_polled, true);
        network_alert_agent(job);
    }
}

#endif
