/* Starting a lane's transfers and held batches in turn. */
#include "rma/origin/lane_queue.h"

#include "base/allocate.h"
#include "core/tsan.h"
#include "net/messages.h"

/* A lane's window holds 64 transfers, which bounds the local memory that it pins. */
#define TRANSFER_WEIGHT (16 * KIB)

struct held_batch {
    struct queued queued;
    bool is_paced;
    uint64_t begin; /* its position in the lane */
    const struct pending *condition;
    size_t gap_count;
    struct gap gaps[]; /* followed by the batch's other bytes */
};

static size_t gap_size(const struct gap *gap)
{
    return (size_t)gap->block * gap->count;
}

static uint64_t completed_of(const struct lane *lane)
{
    return atomic_load_explicit(&lane->completed, memory_order_relaxed);
}

/* Returns NULL for a batch, and for the head of the queue. */
static struct lane_transfer *transfer_at(const struct lane *lane, struct link *item)
{
    if (item == &lane->queue || CONTAINER_OF(item, struct queued, in_lane)->batch_size != 0)
        return NULL;
    return CONTAINER_OF(item, struct lane_transfer, queued.in_lane);
}

static bool overlap(struct range a, struct range b)
{
    return !range_is_empty(range_overlap(a, b));
}

static bool conflict(const struct lane_transfer *a, const struct lane_transfer *b)
{
    return a->card.is_atomic != b->card.is_atomic ||
           ((a->card.is_put || b->card.is_put) && overlap(a->at_target, b->at_target)) ||
           (!a->card.is_put && !b->card.is_put &&
            overlap(range_at(a->card.local, a->card.remote.size),
                    range_at(b->card.local, b->card.remote.size)));
}

/* Everything ahead of it in the queue is a transfer that has started. */
static bool may_start(const struct lane *lane, const struct lane_transfer *transfer)
{
    struct link *item = transfer->queued.in_lane.previous;
    if (item == &lane->queue)
        return completed_of(lane) >= transfer->begin;
    if (transfer->follows_fence || transfer->begin > completed_of(lane) + lane->window)
        return false;
    for (; item != &lane->queue; item = item->previous)
        if (conflict(transfer_at(lane, item), transfer))
            return false;
    return true;
}

/* A reply is due for all that lies before a paced batch, so one that stays is looked at again. It
 * stays out of the backlog, where it would take the pool's room from other lanes. */
static bool may_leave(const struct lane *lane, const struct held_batch *held)
{
    uint64_t completed = completed_of(lane);
    return held->queued.in_lane.previous == &lane->queue &&
           (!held->is_paced || held->begin <= completed ||
            (!held->condition && held->begin <= completed + lane->window &&
             !net_is_backlogged(lane->context->job, lane->process)));
}

static void send_held(const struct lane *lane, struct held_batch *held)
{
    char *kept = (char *)(held->gaps + held->gap_count);
    size_t size = held->queued.batch_size;
    /* No region has this id, so the target refuses the command, and still gives any answer. */
    if (held->condition && held->condition->status != FAR_OK)
        ((struct command *)(void *)(kept + sizeof(struct message)))->region = MAX_REGIONS;
    if (held->gap_count == 0) {
        net_send(lane->context->job, lane->process, (void *)kept, size);
        return;
    }
    char *batch = allocate_or_wait(size);
    size_t at = 0;
    /* In a user's build, ThreadSanitizer sees memcpy but not the atomics that order it. */
    tsan_ignore_begin();
    for (const struct gap *gap = held->gaps; gap < held->gaps + held->gap_count; gap++) {
        memcpy(batch + at, kept, gap->offset - at);
        kept += gap->offset - at;
        copy_strided(batch + gap->offset, gap->block, gap->source, gap->stride, gap->block,
                     gap->count);
        at = gap->offset + gap_size(gap);
    }
    memcpy(batch + at, kept, size - at);
    tsan_ignore_end();
    net_send(lane->context->job, lane->process, (void *)batch, size);
    free(batch);
}

static void free_batch(struct lane *lane, struct queued *batch)
{
    struct held_batch *held = CONTAINER_OF(batch, struct held_batch, queued);
    if (!held->is_paced) {
        atomic_fetch_sub(&lane->held_batches, 1);
        atomic_fetch_sub(&lane->context->job->batch_pool.waiting, batch->batch_size);
    }
    free(held);
}

uint64_t lane_queue_released(const struct lane *lane)
{
    if (list_is_empty(&lane->queue) || transfer_at(lane, lane->queue.next))
        return lane->sent;
    return CONTAINER_OF(lane->queue.next, struct held_batch, queued.in_lane)->begin;
}

void lane_queue_advance(struct lane *lane)
{
    if (lane->route.follows)
        return;
    LIST_EACH (item, &lane->queue) {
        struct lane_transfer *transfer = transfer_at(lane, item);
        if (transfer && transfer->state != TRANSFER_WAITS)
            continue;
        if (transfer) {
            if (!may_start(lane, transfer))
                return;
            transfer->state = TRANSFER_STARTED;
            card_start(&transfer->card);
            continue;
        }
        struct held_batch *held = CONTAINER_OF(item, struct held_batch, queued.in_lane);
        if (!may_leave(lane, held))
            return;
        send_held(lane, held);
        list_remove(item);
        free_batch(lane, &held->queued);
    }
}

static bool has_callback_up_to(const struct lane *lane, uint64_t position)
{
    for (const struct pending *at = lane->pendings; at && at->position <= position; at = at->next)
        if (at->is_report && at->completion.callback)
            return true;
    return false;
}

/* Only the progressing thread runs callbacks, since no peer may be served while one runs. */
static void leave_reports(struct lane *lane)
{
    far_job *job = lane->context->job;
    if (lane->is_to_report)
        return;
    lane->is_to_report = true;
    lane->next_to_report = atomic_load(&job->network->lanes_to_report);
    while (
        !atomic_compare_exchange_weak(&job->network->lanes_to_report, &lane->next_to_report, lane))
        continue;
    doorbell_wake_agent(&job->inbox->doorbell);
}

/* Transfers may end in any order and on any thread, but a lane completes in the order of posting.
 * Reports drop the lock, so a transfer heads the queue until it has been reported. That holds back
 * batches, whose replies would complete the lane further, and stops other threads in this loop. */
static void report_ended(struct lane *lane)
{
    for (struct lane_transfer *first;
         (first = transfer_at(lane, lane->queue.next)) && first->state == TRANSFER_DONE;) {
        if (this_thread.ends_own_transfers && has_callback_up_to(lane, first->end)) {
            leave_reports(lane);
            break;
        }
        first->state = TRANSFER_REPORTING;
        key_release(first->key);
        lane_complete_to(lane, first->end);
        list_remove(&first->queued.in_lane);
        free(first);
    }
    lane_queue_advance(lane);
    lane_notice_death(lane);
}

static void end_transfer(struct transfer_token *token, int status)
{
    struct lane_transfer *transfer = CONTAINER_OF(token, struct lane_transfer, card.token);
    struct lane *lane = transfer->lane;
    spin_lock(&lane->context->lock);
    card_ended(&transfer->card, status);
    if (status == FAR_OK)
        transfer->state = TRANSFER_DONE;
    report_ended(lane);
    spin_unlock(&lane->context->lock);
}

int lane_queues_report(far_job *job)
{
    if (LIKELY(!job->network || !atomic_load(&job->network->lanes_to_report)))
        return 0;
    for (struct lane *next, *lane = atomic_exchange(&job->network->lanes_to_report, NULL); lane;
         lane = next) {
        spin_lock(&lane->context->lock);
        next = lane->next_to_report;
        lane->is_to_report = false;
        report_ended(lane);
        spin_unlock(&lane->context->lock);
    }
    return 1;
}

void lane_queue_transfer(struct lane *lane, struct lane_transfer *transfer,
                         const struct pending *report)
{
    transfer->begin = lane_skip(lane, TRANSFER_WEIGHT, report);
    transfer->end = lane->posted;
    transfer->lane = lane;
    transfer->card.token.end = end_transfer;
    transfer->follows_fence = lane->is_fenced;
    lane->is_fenced = false;
    this_thread.card_ports |= (uint8_t)(1 << transfer->card.port);
    list_append(&lane->queue, &transfer->queued.in_lane);
    lane_queue_advance(lane);
    lane_notice_death(lane);
}

void lane_queue_batch(struct lane *lane, const struct message *batch, size_t size)
{
    size_t gap_count = lane->gaps ? lane->gaps->count : 0;
    size_t kept_size = size;
    for (size_t i = 0; i < gap_count; i++)
        kept_size -= gap_size(&lane->gaps->each[i]);
    struct held_batch *held =
        allocate_or_wait(sizeof *held + gap_count * sizeof *held->gaps + kept_size);
    *held = (struct held_batch){.queued.batch_size = size,
                                .is_paced = lane->gaps != NULL,
                                .begin = lane->sent,
                                .condition = lane->gaps ? lane->gaps->condition : NULL,
                                .gap_count = gap_count};
    char *kept = (char *)(held->gaps + gap_count);
    size_t at = 0;
    for (size_t i = 0; i < gap_count; i++) {
        held->gaps[i] = lane->gaps->each[i];
        kept = mempcpy(kept, (const char *)batch + at, held->gaps[i].offset - at);
        at = held->gaps[i].offset + gap_size(&held->gaps[i]);
    }
    memcpy(kept, (const char *)batch + at, size - at);
    list_append(&lane->queue, &held->queued.in_lane);
    if (held->is_paced) {
        free(lane->gaps);
        lane->gaps = NULL;
        lane_queue_advance(lane);
    } else {
        atomic_fetch_add(&lane->held_batches, 1);
        atomic_fetch_add(&lane->context->job->batch_pool.waiting, size);
    }
}

struct lane_transfer *lane_queue_last_transfer(const struct lane *lane, uint64_t position)
{
    struct lane_transfer *last = transfer_at(lane, lane->queue.previous);
    return last && last->end == position && last->state != TRANSFER_REPORTING ? last : NULL;
}

bool lane_queue_can_abandon(const struct lane *lane)
{
    LIST_EACH (item, &lane->queue) {
        const struct lane_transfer *transfer = transfer_at(lane, item);
        if (transfer && !card_can_abandon(&transfer->card))
            return false;
    }
    return true;
}

void lane_queue_abandon(struct lane *lane)
{
    free(lane->gaps);
    lane->gaps = NULL;
    LIST_EACH (item, &lane->queue) {
        struct lane_transfer *transfer = transfer_at(lane, item);
        list_remove(item);
        if (transfer) {
            key_release(transfer->key);
            card_abandon(&transfer->card);
        } else {
            free_batch(lane, CONTAINER_OF(item, struct queued, in_lane));
        }
    }
}
