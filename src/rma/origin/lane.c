/* Filling, sending and completing a lane's batches. */
#include "rma/origin/lane.h"

#include "base/allocate.h"
#include "core/completion.h"
#include "core/tsan.h"
#include "memory/cuda/copy.h"
#include "net/messages.h"
#include "net/rendezvous.h"
#include "net/setup.h"
#include "progress/agent.h"
#include "progress/wait.h"
#include "rma/origin/batch_pool.h"
#include "rma/origin/context.h"
#include "rma/origin/lane_queue.h"

enum { FIRST_CAPACITY = 512, REFILL_DIVISOR = 8 };
enum { FAST_STREAM = 1024, BATCH_WEIGHT = 256, PENDING_WEIGHT = 64 };
#define NODE_WINDOW (RING_SIZE / 2)
#define NETWORK_WINDOW MIB

/* A context takes the port of the first thread that sends over the network with it. */
static uint16_t port_of(far_context *context)
{
    far_context *own;
    if (context->port_plus_one == 0 && context_own(context->job, &own) == FAR_OK) {
        if (own->port_plus_one == 0)
            own->port_plus_one = 1 + network_pick_port(context->job);
        context->port_plus_one = own->port_plus_one;
    }
    return context->port_plus_one ? (uint16_t)(context->port_plus_one - 1) : 0;
}

static COLD int make_lane(far_context *context, int process)
{
    far_job *job = context->job;
    TRY(agent_start(job)); /* replies must be taken while the application is away */
    struct lane **slot = sparse_get(&context->lanes, process, malloc);
    struct lane *lane = slot ? allocate_apart(sizeof *lane) : NULL;
    if (!lane)
        return fail_memory("a context's commands");
    lane->context = context;
    lane->process = process;
    lane->port = is_neighbour(&job->peers, process) ? 0 : port_of(context);
    lane->window = is_neighbour(&job->peers, process) ? NODE_WINDOW : NETWORK_WINDOW;
    lane->waits_at_last_send = this_thread.waits - 1;
    lane->pendings_end = &lane->pendings;
    list_init(&lane->in_busy);
    list_init(&lane->queue);
    int status = table_insert(job->lanes, lane, &lane->id);
    if (status != FAR_OK) {
        free(lane);
        return status;
    }
    *slot = lane;
    return FAR_OK;
}

int lane_find(far_context *context, int process, struct lane **lane)
{
    if (UNLIKELY(!lane_of(context, process)))
        TRY(make_lane(context, process));
    *lane = lane_of(context, process);
    return FAR_OK;
}

/* Call this before `posted` advances. */
static void mark_busy(struct lane *lane)
{
    far_context *context = lane->context;
    if (context->may_route && lane_is_complete(lane))
        route_follow(lane);
    if (!list_is_empty(&lane->in_busy))
        return;
    list_append(&context->busy_lanes, &lane->in_busy);
    if (context->busy_count++ == 0) {
        atomic_store_explicit(&context->is_busy, true, memory_order_relaxed);
        atomic_fetch_add(&context->job->busy_contexts, 1);
    }
}

void lane_settle(struct lane *lane)
{
    far_context *context = lane->context;
    if (!lane_is_complete(lane) || lane->failure != FAR_OK || lane->awaits_flush ||
        list_is_empty(&lane->in_busy))
        return;
    list_remove(&lane->in_busy);
    if (--context->busy_count == 0) {
        /* Release: a flush that finds nothing to do must still see what was fetched. */
        atomic_store_explicit(&context->is_busy, false, memory_order_release);
        atomic_fetch_sub(&context->job->busy_contexts, 1);
    }
}

void lane_notice_death(const struct lane *lane)
{
    far_job *job = lane->context->job;
    if (UNLIKELY(lane_is_broken(lane))) {
        /* The cleanup after this death may have passed this lane already, so trigger another. */
        atomic_fetch_add(&job->liveness.deaths, 1);
        doorbell_wake_agent(&job->inbox->doorbell);
    }
}

void lane_send(struct lane *lane, bool wants_reply)
{
    far_job *job = lane->context->job;
    struct message empty;
    struct message *batch = lane->length ? lane->batch : &empty;
    wants_reply =
        wants_reply || lane->batch_needs_reply || lane->posted - lane->asked > lane->window / 4;
    *batch = (struct message){.kind = MESSAGE_BATCH,
                              .tag = lane->posted,
                              .lane = lane->id,
                              .port = lane->port,
                              .is_ordered = job->ordered,
                              .wants_reply = wants_reply};
    if (LIKELY(list_is_empty(&lane->queue) && !lane->route.follows))
        net_send(job, lane->process, batch, max_size(lane->length, sizeof empty));
    else
        lane_queue_batch(lane, batch, max_size(lane->length, sizeof empty));
    lane->sent = lane->posted;
    if (wants_reply)
        lane->asked = lane->posted;
    lane->length = lane->reply_length = 0;
    lane->batch_needs_reply = false;
    lane_notice_death(lane);
}

void lane_ask(struct lane *lane)
{
    if (lane->asked != lane->posted)
        lane_send(lane, true);
}

static void free_pendings(struct pending *pending)
{
    for (struct pending *next; pending; pending = next) {
        next = pending->next;
        free(pending);
    }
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
    batch_pool_give_back(context->job, before - context->buffered);
}

/* Each context gives back the same fraction, so one that has fallen idle soon holds nothing. */
static COLD void refill_pool(far_job *job)
{
    for (far_context *context = atomic_load(&job->contexts); context; context = context->older) {
        spin_lock(&context->lock);
        shrink_to(context, context->buffered - context->buffered / REFILL_DIVISOR);
        spin_unlock(&context->lock);
    }
}

/* If the pool is empty, this drops the lock to refill it, and returns false. */
static bool enlarge(struct lane *lane, size_t length)
{
    far_context *context = lane->context;
    size_t capacity = max_size(2 * lane->capacity, FIRST_CAPACITY);
    capacity = min_size(max_size(capacity, length), MAX_MESSAGE);
    if (!batch_pool_take(context->job, capacity - lane->capacity)) {
        spin_unlock(&context->lock);
        refill_pool(context->job);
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

void lanes_shed_memory(far_context *context)
{
    shrink_to(context, 0);
    free_pendings(context->spare_pendings);
    context->spare_pendings = NULL;
}

static bool has_room(const struct lane *lane, uint64_t posted)
{
    const far_job *job = lane->context->job;
    uint64_t completed = atomic_load_explicit(&lane->completed, memory_order_relaxed);
    return (posted <= completed + lane->window &&
            batch_pool_admits(job, lane->process, atomic_load(&lane->held_batches) != 0)) ||
           job_is_dead(job, lane->process);
}

/* Flow control. Callbacks may not wait, but the completions that run them bound their posts. */
static void wait_for_room(struct lane *lane)
{
    uint64_t posted = lane->posted;
    if (has_room(lane, posted) || completion_in_callback())
        return;
    lane_ask(lane);
    spin_unlock(&lane->context->lock);
    int status;
    WAIT_UNTIL(status, has_room(lane, posted), .job = lane->context->job, .holding_back = true,
               .what = "a target to catch up");
    (void)status;
    spin_lock(&lane->context->lock);
}

uint64_t lane_skip(struct lane *lane, uint64_t weight)
{
    wait_for_room(lane);
    lane_ask(lane);
    mark_busy(lane);
    lane->sent = lane->asked = lane->posted += weight;
    return lane->posted - weight;
}

static bool fits(const struct lane *lane, size_t length, size_t answer_length)
{
    return lane->length + length <= MAX_MESSAGE && lane->reply_length + answer_length <= MAX_BODY;
}

NOINLINE void lane_make_room(struct lane *lane, size_t length, size_t answer_length)
{
    size_t needed;
    do {
        if (!fits(lane, length, answer_length))
            lane_send(lane, false);
        wait_for_room(lane);
        if (!fits(lane, length, answer_length)) /* another thread has posted meanwhile */
            lane_send(lane, false);
        needed = max_size(lane->length, sizeof(struct message)) + length;
    } while (needed > lane->capacity && !enlarge(lane, needed));
    if (lane->length == 0) {
        mark_busy(lane);
        lane->length = sizeof(struct message);
        lane->posted += BATCH_WEIGHT;
    }
}

static struct pending *new_pending(far_context *context)
{
    struct pending *pending = context->spare_pendings;
    if (!pending)
        return allocate_or_wait(sizeof *pending);
    context->spare_pendings = pending->next;
    return pending;
}

static void await(struct lane *lane, struct pending *pending)
{
    lane->posted += PENDING_WEIGHT;
    pending->position = lane->posted;
    pending->next = NULL;
    *lane->pendings_end = pending;
    lane->pendings_end = &pending->next;
    lane->batch_needs_reply = true;
}

struct pending *lane_new_report(struct lane *lane, const far_completion *completion, int rank)
{
    struct pending *report = new_pending(lane->context);
    report->is_report = true;
    report->completion = *completion;
    report->rank = rank;
    report->status = report->origin_failure = FAR_OK;
    return report;
}

void *lane_append(struct lane *lane, const struct command *command,
                  const struct reply_buffer *buffer, struct pending *report)
{
    size_t length = command_length(command);
    size_t answer_length = command_answer_length(command);
    if (UNLIKELY(!lane_has_space(lane, length) || lane->reply_length + answer_length > MAX_BODY))
        lane_make_room(lane, length, answer_length);
    void *payload = lane_write_command(lane, command, length);
    lane->posted += answer_length;
    if (answer_length) {
        struct pending *answer = new_pending(lane->context);
        answer->is_report = false;
        answer->size = command->flags & COMMAND_FETCHES ? command->size : 0;
        answer->reply_buffer = buffer ? *buffer : (struct reply_buffer){0};
        answer->report = report;
        lane->reply_length += answer_length;
        await(lane, answer);
    }
    return payload;
}

void lane_commit(struct lane *lane, struct pending *report, bool is_urgent)
{
    if (report) {
        struct lane_transfer *last = lane_queue_last_transfer(lane, lane->posted);
        mark_busy(lane);
        await(lane, report);
        if (last) { /* its end stands in for a reply */
            last->end = lane->sent = lane->asked = lane->posted;
            lane->batch_needs_reply = false;
        }
    }
    if (lane->sent == lane->posted)
        return;
    if (!is_urgent && lane->asked > atomic_load_explicit(&lane->completed, memory_order_relaxed)) {
        this_thread.left_batch_open = true;
        return;
    }
    /* A reply costs a message. Ask for one if a flush followed last time, or if this operation is
     * part of a stream, so that later ones are batched until the reply comes. */
    bool is_in_stream = lane->waits_at_last_send == this_thread.waits;
    lane_send(lane, is_in_stream || lane->flush_follows);
    lane->waits_at_last_send = this_thread.waits;
    lane->flush_follows = false;
}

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
    if (reply->tag > atomic_load(&lane->completed) && reply->tag <= lane->sent)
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
        lane->length = lane->reply_length = 0;
        complete_to(lane, lane->posted, (struct answers){0}, FAR_ERR_PEER);
    }
    spin_unlock(&lane->context->lock);
}

void lanes_free(far_context *context)
{
    SPARSE_EACH (process, &context->lanes) {
        struct lane *lane = lane_of(context, process);
        if (!lane)
            continue;
        free_pendings(lane->pendings);
        free(lane->batch);
        free(lane);
    }
    free_pendings(context->spare_pendings);
    sparse_free(&context->lanes);
    sparse_free(&context->forwarders);
}
