/* The order between a lane's batches and the transfers that a card carries out for it.
 *
 * Either could overtake the other, so they take turns. A transfer starts once the commands before
 * it are complete, and a batch leaves once the transfers before it have ended. What must wait does
 * so in the lane's queue, and whoever completes the lane moves it on. Successive transfers overlap,
 * unless a fence lies between them, one writes bytes that the other uses, or only one of them is an
 * atomic. So an atomic is ordered with puts and gets, as it is in a batch. */
#ifndef FARSIDE_RMA_ORIGIN_LANE_QUEUE_H
#define FARSIDE_RMA_ORIGIN_LANE_QUEUE_H

#include "rma/origin/keys.h"
#include "rma/origin/lane.h"

struct queued {
    struct link in_lane;
    size_t batch_size; /* zero for a transfer */
};

struct lane_transfer {
    struct card_transfer card;
    struct held_key *key;
    struct range at_target; /* the addresses in the target's process */
    /* The rest is the queue's. */
    struct queued queued;
    struct lane *lane;
    uint64_t begin, end; /* positions in the lane */
    bool follows_fence;
    enum { TRANSFER_WAITS, TRANSFER_STARTED, TRANSFER_DONE, TRANSFER_REPORTING } state;
};

/* For the progressing thread. Runs the callbacks of transfers that other threads have ended, and
 * returns 1 if there were any. */
int lane_queues_report(far_job *job);

/* The caller holds the context's lock in all of these. */

/* Takes over a transfer from malloc that has its key and its local buffer. It may drop the lock to
 * wait for room. */
void lane_queue_transfer(struct lane *lane, struct lane_transfer *transfer);
/* Keeps a copy of a batch that may not leave yet. */
void lane_queue_batch(struct lane *lane, const struct message *batch, size_t size);
/* Starts whatever may start now. */
void lane_queue_advance(struct lane *lane);
/* The transfer that ends at `position`, if it is the last in the queue; else NULL. */
struct lane_transfer *lane_queue_last_transfer(const struct lane *lane, uint64_t position);

/* After the target's death. Until the first holds, the lane may not fail. */
bool lane_queue_can_abandon(const struct lane *lane);
void lane_queue_abandon(struct lane *lane);

#endif
