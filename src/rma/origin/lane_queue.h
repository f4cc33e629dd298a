/* The order between a lane's batches and the transfers that a card carries out for it.
 *
 * Either could overtake the other, so they take turns. A transfer starts once the commands before
 * it are complete, and a batch leaves once the transfers before it have ended. What must wait does
 * so in the lane's queue, and whoever completes the lane moves it on. Successive transfers overlap,
 * unless a fence lies between them, one writes bytes that the other uses, or only one of them is an
 * atomic. So an atomic is ordered with puts and gets, as it is in a batch.
 *
 * An operation with FAR_NO_WAIT is posted whole, however far that takes it beyond the lane's
 * limits. Its batches there are paced: they wait in the queue in its place, and each reply lets
 * more leave. A paced batch has gaps for its large payloads, which stay in the caller's buffers
 * until it leaves. */
#ifndef FARSIDE_RMA_ORIGIN_LANE_QUEUE_H
#define FARSIDE_RMA_ORIGIN_LANE_QUEUE_H

#include "rma/origin/keys.h"
#include "rma/origin/lane.h"

struct queued {
    struct link in_lane;
    size_t batch_size; /* zero for a transfer */
};

enum { LEAST_GAP = 256 }; /* above any single element, whose operand must be copied at once */

/* The payload at `offset` in its batch is `count` blocks, a stride apart at `source`. */
struct gap {
    const char *source;
    ptrdiff_t stride;
    uint16_t offset, block, count;
};

struct gaps {
    const struct pending *condition; /* for the batch's first command, or NULL */
    size_t count;
    struct gap each[MAX_MESSAGE / LEAST_GAP];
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
void lane_queue_transfer(struct lane *lane, struct lane_transfer *transfer,
                         const struct pending *report);
/* Keeps a copy of a batch that may not leave yet, and takes over the lane's gaps. */
void lane_queue_batch(struct lane *lane, const struct message *batch, size_t size);
/* Leaves the latest command's payload as a gap in a paced batch. */
static inline void lane_queue_leave_gap(struct lane *lane, const void *payload, const void *source,
                                        ptrdiff_t stride, size_t block, size_t count)
{
    uint16_t offset = (uint16_t)((const char *)payload - (const char *)lane->batch);
    lane->gaps->each[lane->gaps->count++] =
        (struct gap){source, stride, offset, (uint16_t)block, (uint16_t)count};
}
/* The position up to which the target can have seen the lane's batches. */
uint64_t lane_queue_released(const struct lane *lane);
/* Starts whatever may start now. */
void lane_queue_advance(struct lane *lane);
/* The transfer that ends at `position`, if it is the last in the queue; else NULL. */
struct lane_transfer *lane_queue_last_transfer(const struct lane *lane, uint64_t position);

/* After the target's death. Until the first holds, the lane may not fail. */
bool lane_queue_can_abandon(const struct lane *lane);
void lane_queue_abandon(struct lane *lane);

#endif
