/* Handing out the lanes' buffers, taking them back, and limiting the batches that wait. */
#include "rma/origin/batch_pool.h"

#include "base/allocate.h"
#include "net/messages.h"

enum { FIRST_CAPACITY = 512, REFILL_DIVISOR = 8 };
#define MAX_BUFFERS (4 * MIB)
/* A lane whose own batches wait stops at the lower limit. Even if every buffer then turns into a
 * waiting batch for one stalled peer, room is left for the others. */
#define MAX_WAITING_IF_STALLED (4 * MIB)
#define MAX_WAITING (12 * MIB)

bool batch_pool_admits(const struct lane *lane)
{
    const far_job *job = lane->context->job;
    size_t waiting = atomic_load(&job->batch_pool.waiting);
    return waiting < MAX_WAITING_IF_STALLED ||
           (waiting < MAX_WAITING && atomic_load(&lane->held_batches) == 0 &&
            !net_is_backlogged(job, lane->process));
}

/* The oldest buffers go first, since their batches have had the most time to fill. */
static void shrink_to(far_context *context, size_t size)
{
    size_t before = context->buffered;
    while (context->buffered > size) {
        struct lane *lane = CONTAINER_OF(context->buffered_lanes.next, struct lane, in_buffered);
        if (lane->length)
            lane_send(lane, false);
        list_remove(&lane->in_buffered);
        context->buffered -= lane->capacity;
        free(lane->batch);
        lane->batch = NULL;
        lane->capacity = 0;
    }
    atomic_fetch_sub(&context->job->batch_pool.buffers, before - context->buffered);
}

/* Each context gives back the same fraction, so one that has fallen idle soon holds nothing. */
static COLD void refill(far_job *job)
{
    for (far_context *context = atomic_load(&job->contexts); context; context = context->older) {
        spin_lock(&context->lock);
        shrink_to(context, context->buffered - context->buffered / REFILL_DIVISOR);
        spin_unlock(&context->lock);
    }
}

static bool take(far_job *job, size_t size)
{
    size_t used = atomic_load(&job->batch_pool.buffers);
    while (used + size <= MAX_BUFFERS)
        if (atomic_compare_exchange_weak(&job->batch_pool.buffers, &used, used + size))
            return true;
    return false;
}

bool batch_pool_enlarge(struct lane *lane, size_t length)
{
    far_context *context = lane->context;
    size_t capacity = max_size(2 * lane->capacity, FIRST_CAPACITY);
    capacity = min_size(max_size(capacity, length), MAX_MESSAGE);
    if (!take(context->job, capacity - lane->capacity)) {
        spin_unlock(&context->lock);
        refill(context->job);
        spin_lock(&context->lock);
        return false;
    }
    struct message *batch = allocate_or_wait(capacity);
    if (lane->length)
        memcpy(batch, lane->batch, lane->length);
    if (!lane->batch)
        list_append(&context->buffered_lanes, &lane->in_buffered);
    free(lane->batch);
    context->buffered += capacity - lane->capacity;
    lane->batch = batch;
    lane->capacity = capacity;
    return true;
}

void batch_pool_release(far_context *context)
{
    shrink_to(context, 0);
}
