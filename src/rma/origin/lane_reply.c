/* Completing a lane, after a reply, a transfer's end or its target's death. */
#include "core/completion.h"
#include "core/tsan.h"
#include "memory/cuda/copy.h"
#include "net/ports.h"
#include "net/rendezvous.h"
#include "rma/origin/lane_queue.h"

enum { FAST_STREAM = 1024 };

struct answers {
    const char *next, *end; /* NULL if the target has died */
};

static COLD int copy_answer_to_device(const struct reply_buffer *buffer, const char *data,
                                      size_t size)
{
    size_t block = buffer->block ? buffer->block : size;
    return device_copy_for_agent(NULL, (struct copy){buffer->local, data, block, size / block,
                                                     buffer->stride, (ptrdiff_t)block});
}

static int copy_answer(const struct pending *pending, struct answers *answers)
{
    int64_t status;
    size_t length = sizeof status + round_up(pending->size, 8);
    if (!answers->next)
        return FAR_ERR_PEER;
    if (length > (size_t)(answers->end - answers->next))
        return FAR_ERR_SYSTEM;
    memcpy(&status, answers->next, sizeof status);
    const char *data = answers->next + sizeof status;
    const struct reply_buffer *buffer = &pending->reply_buffer;
    answers->next += length;
    if (status == FAR_OK && pending->size > 0 && is_on_device(buffer->local))
        return copy_answer_to_device(buffer, data, pending->size);
    if (status == FAR_OK && buffer->block == 0)
        copy_bytes(buffer->local, data, pending->size);
    else if (status == FAR_OK)
        copy_strided(buffer->local, buffer->stride, data, (ptrdiff_t)buffer->block, buffer->block,
                     pending->size / buffer->block);
    return (int)status;
}

/* Delivers answers and reports. Returns the first failure that no completion has reported. */
static int finish(const struct lane *lane, struct pending *pendings, struct answers *answers)
{
    int unreported = FAR_OK;
    for (struct pending *pending = pendings; pending; pending = pending->next) {
        if (pending->is_report) {
            completion_report(&pending->completion, pending->rank, lane->process,
                              answers->next
                                  ? first_failure_of(pending->status, pending->origin_failure)
                                  : FAR_ERR_PEER);
            continue;
        }
        /* In a user's build, ThreadSanitizer sees memcpy but not the atomics that order it. */
        tsan_ignore_begin();
        int status = copy_answer(pending, answers);
        tsan_ignore_end();
        if (pending->reply_buffer.rendezvous)
            rendezvous_withdraw(pending->reply_buffer.rendezvous, answers->next != NULL);
        int *first = pending->report ? &pending->report->status : &unreported;
        if (*first == FAR_OK)
            *first = status;
    }
    return unreported;
}

/* The caller holds the context's lock. It is dropped around callbacks, because they may post. */
static void complete_to(struct lane *lane, uint64_t position, struct answers answers, int failure)
{
    far_context *context = lane->context;
    struct pending *done = lane->pendings;
    struct pending *last = NULL;
    lane->answered = position;
    for (struct pending *at = done; at && at->position <= position; at = at->next)
        last = at;
    if (last) {
        lane->pendings = last->next;
        if (!last->next)
            lane->pendings_end = &lane->pendings;
        last->next = NULL;
        spin_unlock(&context->lock);
        int unreported = finish(lane, done, &answers);
        failure = first_failure_of(failure, unreported);
        spin_lock(&context->lock);
        last->next = context->spare_pendings;
        context->spare_pendings = done;
    }
    if (lane->failure == FAR_OK)
        lane->failure = failure;
    /* Release pairs with a flush's acquire: data has arrived, and completions are reported. */
    atomic_store_explicit(&lane->completed, position, memory_order_release);
    if (UNLIKELY(!list_is_empty(&lane->queue)))
        lane_queue_advance(lane);
    if (lane->route.targets)
        route_advance(lane);
    if (lane->asked <= position) {
        lane->asked = position;
        /* In a fast stream, waking for each reply would cost more than the sending, and would
         * keep the batches small. */
        if (lane->length > FAST_STREAM && !is_neighbour(&context->job->peers, lane->process))
            network_relieve_agent(context->job);
        if (lane->sent != lane->posted)
            lane_send(lane, true);
    }
    lane_settle(lane);
}

void lane_complete_to(struct lane *lane, uint64_t position)
{
    static const char none;
    complete_to(lane, position, (struct answers){&none, &none}, FAR_OK);
}

void lane_take_reply(far_job *job, const struct message *reply, size_t size)
{
    struct lane *lane = table_find(job->lanes, reply->lane);
    if (!lane || lane->process != (int)reply->from)
        return;
    spin_lock(&lane->context->lock);
    /* A reply to a batch that is still held would give back buffers that the batch has yet to read.
     */
    if (reply->tag > atomic_load(&lane->completed) && reply->tag <= lane_queue_released(lane))
        complete_to(lane, reply->tag,
                    (struct answers){(const char *)(reply + 1), (const char *)reply + size},
                    reply->status);
    spin_unlock(&lane->context->lock);
}

void lane_fail(struct lane *lane)
{
    spin_lock(&lane->context->lock);
    if (!lane_is_complete(lane) && lane_queue_can_abandon(lane)) {
        lane_queue_abandon(lane);
        lane->sent = lane->posted;
        lane_end_batch(lane);
        bool has_unreported = lane->unreported_end > atomic_load(&lane->completed);
        complete_to(lane, lane->posted, (struct answers){0},
                    has_unreported ? FAR_ERR_PEER : FAR_OK);
    }
    spin_unlock(&lane->context->lock);
}
