/* The node area: shared memory in which a team's members on one node synchronise and exchange data,
 * in numbered rounds.
 *
 * In a round each member calls node_area_begin, fills its outbox, and arrives. Until its next
 * arrival it may read the outbox of any member that it has waited for. Rounds alternate between two
 * sets of slots. node_area_begin waits until all members have arrived in the previous round, so
 * nobody still reads the set that is about to be written.
 *
 * A member keeps a private copy of what it needs from its own slot. Some processors move a written
 * cache line to its first reader, so reading the slot back would cost another miss. */
#ifndef FARSIDE_COLLECTIVE_NODE_AREA_H
#define FARSIDE_COLLECTIVE_NODE_AREA_H

#include "base/error.h"
#include "base/order.h"
#include "collective/node_tree.h"
#include "core/team.h"
#include "progress/wait.h"

enum {
    SLOT_ROOM = 112,
    LARGEST_SPILL = 4096,
    /* Up to this many members watch each other's slots. More count their arrivals, in a tree. */
    FLAT_MEMBERS = 8,
};

struct slot {
    _Alignas(CACHE_PAIR) _Atomic uint64_t stamp; /* high half: the signature; low half: the round */
    char room[SLOT_ROOM];
    /* These two fields are used in the first set of slots only. */
    _Atomic bool writing; /* this member is writing to other members' buffers */
    _Atomic int core;     /* the CPU on which it last waited, if oversubscribed; only a hint */
};

struct arrival_count {
    _Alignas(CACHE_PAIR) _Atomic int arrived;
};

struct node_area_head {
    struct eventcount eventcount;
    _Atomic uint64_t failure; /* high half: the first rank to give up; low half: its negated code */
    struct slot slots[]; /* two sets, each with a slot per vertex of the tree, or else per member */
};

/* One member's handle. Local ranks number the team's members on this node, in rank order. */
struct node_area {
    far_team *team;
    int local_rank, local_size;
    struct node_area_head *head; /* in the pool of local rank 0; NULL if local_size is 1 */
    int set_size;
    struct arrival_count *arrival_counts; /* of each counter, from the root on */
    struct vertex *tree;
    char *spills;
    size_t spill_size;
    size_t longest_short_fold; /* the longest fold, in bytes, that goes through the outboxes */

    const char *call;   /* "a barrier": for messages */
    uint32_t signature; /* of the call and the arguments that all members must agree on */
    uint64_t stamp;     /* of this round */
    struct slot *slots; /* this round's set */
    bool unsettled;     /* not everybody has been seen to arrive in this round */
};

/* Collective. The caller has set `team`, `local_rank` and `local_size`, and calls
 * node_area_close even if this fails. */
int node_area_open(struct node_area *area);
void node_area_close(struct node_area *area);

/* Wait for every member to arrive in this round, or for one. */
int node_area_wait_all(struct node_area *area);
int node_area_wait_for(struct node_area *area, int local_rank);
/* Fails unless a member that has arrived is making the same call as this one. */
int node_area_check(const struct node_area *area, int local_rank);

static inline bool node_area_counts_arrivals(const struct node_area *area)
{
    return area->local_size > FLAT_MEMBERS;
}

static inline int node_area_begin(struct node_area *area)
{
    if (area->unsettled)
        TRY(node_area_wait_all(area));
    uint32_t round = (uint32_t)area->stamp + 1;
    area->stamp = (uint64_t)area->signature << 32 | round;
    area->slots = area->head->slots + (round % 2 ? area->set_size : 0);
    area->unsettled = true;
    return FAR_OK;
}

/* The address of a member's payload of `size` bytes, at most `spill_size`. It is in the slot if it
 * fits there after `skip` bytes, and otherwise in the spill area. A counter's outbox holds what the
 * last member to arrive there computes for all below it. */
static inline void *node_area_outbox(const struct node_area *area, int local_rank, size_t skip,
                                     size_t size)
{
    struct slot *slot = &area->slots[local_rank];
    if (skip + size <= SLOT_ROOM)
        return slot->room + skip;
    return area->spills + (size_t)(slot - area->head->slots) * area->spill_size;
}

/* Publishes the outbox of this member, or of a counter at which it was the last to arrive. Where
 * arrivals are counted, the others wait until the root's is published. */
static inline void node_area_publish(struct node_area *area, int vertex)
{
    /* Pairs with stamp_of. */
    atomic_store_explicit(&area->slots[vertex].stamp, area->stamp, memory_order_release);
}

/* Counts an arrival at the parent of `vertex`. Returns that parent to the last to arrive there, who
 * must climb on, and NO_VERTEX to the others. */
int node_area_climb(struct node_area *area, int vertex);

/* The caller must then call node_area_wait_all or node_area_wake, to wake sleeping members. */
static inline void node_area_arrive(struct node_area *area)
{
    int vertex = area->local_rank;
    node_area_publish(area, vertex);
    while (node_area_counts_arrivals(area) && (vertex = node_area_climb(area, vertex)) != NO_VERTEX)
        if (vertex == area->local_size)
            node_area_publish(area, vertex);
}

static inline void node_area_wake(struct node_area *area)
{
    order_doorbell();
    eventcount_signal(&area->head->eventcount);
}

/* Runs one round with no payload. */
int node_area_barrier(struct node_area *area);

/* These bracket writes to other members' buffers. The first fails if any member has given up,
 * because its buffers may no longer be valid. */
int node_area_begin_writing(struct node_area *area);
void node_area_end_writing(struct node_area *area);
/* Makes the others' waits fail, and returns once none of them writes to this member's buffers. */
void node_area_give_up(struct node_area *area, int status);

/* Maps `size` bytes at `address` in a member's pool to `*local`, until node_area_unmap. */
int node_area_map(const struct node_area *area, int local_rank, uint64_t address, size_t size,
                  char **local);
void node_area_unmap(const struct node_area *area, int local_rank, const char *local);

#endif
