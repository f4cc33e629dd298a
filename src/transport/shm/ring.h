/* The transport within a node: each process has one inbox, to which all its neighbours write. */
#ifndef FARSIDE_TRANSPORT_SHM_RING_H
#define FARSIDE_TRANSPORT_SHM_RING_H

#include "memory/cma_gate.h"
#include "transport/shm/doorbell.h"
#include "transport/transport.h"
#include <sched.h>

enum { RING_SIZE = 256 * 1024 };

/* It lies in shared memory and starts as zero. `tail` and `head` count bytes, and never wrap. */
struct inbox {
    /* Writers take turns, rather than each claiming a slot, so that one which dies in the middle
     * of a message leaves no gap that the reader could never pass. */
    _Alignas(CACHE_PAIR) _Atomic uint32_t writer; /* its process + 1, or zero */
    _Atomic int latest_writer;                    /* only a hint */
    uint64_t known_head;                          /* the writers' copy, refreshed when full */
    _Atomic uint64_t tail;                        /* only writers use it */
    _Alignas(CACHE_PAIR) _Atomic uint64_t head;
    struct doorbell doorbell;
    _Alignas(CACHE_PAIR) struct cma_gate gate;
    _Atomic uint32_t nearest_cards; /* see net/setup.c */
    _Atomic bool is_helping; /* a neighbour is sharing a copy with this process; see by_cma.c */
    _Atomic uint32_t trial_verdict;                /* see net/reach.c */
    _Alignas(CACHE_PAIR) _Atomic bool has_traffic; /* see core/traffic.h */
    uint64_t header_table;                         /* see core/region.h */
    _Atomic uint64_t host_barriers_after;          /* in the node's first inbox; see mpi/wait.c */
    _Alignas(CACHE_PAIR) _Atomic uint64_t host_collectives; /* see mpi/wait.c */
    _Atomic uint64_t barrier_steps;                         /* the same */
    _Atomic uint64_t lowest_notice; /* of the node, in its first inbox; see departure.c */
    /* Where the process was bound when it joined; see collective/node_tree.c. */
    _Alignas(CACHE_PAIR) cpu_set_t cpus;
    _Atomic uint64_t domains;
    _Alignas(CACHE_PAIR) char records[RING_SIZE];
};

/* Copies the message, or returns false if the ring is full or busy. It never waits, and is
 * thread-safe. An `awaited` message matters only to a thread that waits for it, so it does not wake
 * the agent. */
bool ring_send(struct inbox *inbox, int self, bool is_own, const void *message, size_t size,
               bool awaited);
/* A hint that a message will be sent very soon. The reader polls the cache line that the message
 * will fill, so taking that line back can overlap the making of the message. */
static inline void ring_prepare_to_send(const struct inbox *inbox)
{
    uint64_t tail = atomic_load_explicit(&inbox->tail, memory_order_relaxed);
    cpu_prefetch_to_write(&inbox->records[tail % RING_SIZE]);
}
/* For a sender that has waited in vain: wakes the agent if messages lie unread, and either no
 * thread polls or the sender `has_waited_long`, as it does when the poller has lost its core. */
void ring_hurry(struct inbox *inbox, bool has_waited_long);
/* Delivers what has arrived, and returns how many. One thread at a time. */
int ring_receive(struct inbox *inbox, deliver_fn *deliver, void *owner);
/* Releases the writers' lock if `process`, which has died, holds it. */
void ring_forget(struct inbox *inbox, int process);

/* Any thread may ask. The answer may be true because another thread is receiving. */
bool inbox_has_messages(const struct inbox *inbox);

/* A hint that another writer's messages are waiting. */
static inline bool ring_serves_another(const struct inbox *inbox, int self)
{
    return atomic_load_explicit(&inbox->latest_writer, memory_order_relaxed) != self &&
           inbox_has_messages(inbox);
}

#endif
