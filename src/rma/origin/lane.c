/* Filling and sending a lane's batches. */
#include "rma/origin/lane.h"

#include "base/allocate.h"
#include "core/completion.h"
#include "core/liveness.h"
#include "net/messages.h"
#include "net/setup.h"
#include "progress/agent.h"
#include "progress/wait.h"
#include "rma/origin/batch_pool.h"
#include "rma/origin/context.h"
#include "rma/origin/lane_queue.h"

enum { FIRST_CAPACITY = 512, REFILL_DIVISOR = 8 };
enum { BATCH_WEIGHT = 256, PENDING_WEIGHT = 64 };
#define NODE_WINDOW (RING_SIZE / 2)
#define NETWORK_WINDOW MIB
/* In a stream of shorter puts, copying them into one system call costs less than a call for each.
 */
enum { LEAST_UNCOPIED_IN_STREAM = 3 };
enum { UNCOPIED_WEIGHT = BATCH_WEIGHT + sizeof(struct command) + MAX_COMMAND_SIZE };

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
    bool is_outsider = job_is_outsider(job, process);
    struct lane **slot = is_outsider
                             ? sparse_get(&context->outside_lanes, process - job->size, malloc)
                             : sparse_get(&context->lanes, process, malloc);
    struct lane *lane = slot ? allocate_apart(sizeof *lane) : NULL;
    if (!lane)
        return fail_memory("a context's commands");
    lane->context = context;
    lane->process = process;
    lane->port = is_outsider || is_neighbour(&job->peers, process) ? 0 : port_of(context);
    lane->window = is_neighbour(&job->peers, process) ? NODE_WINDOW : NETWORK_WINDOW;
    lane->is_stream = net_is_stream(job, process);
    lane->takes_runs = net_takes_runs(job, process);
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
    /* The cleanup after this death may have passed this lane already. */
    if (UNLIKELY(lane_is_broken(lane)))
        liveness_ask_for_cleanup(lane->context->job, lane->process);
}

static NOINLINE void send_after_uncopied(const struct lane *lane, struct message *batch,
                                         size_t size)
{
    const struct uncopied *uncopied = &lane->uncopied;
    struct {
        struct message header;
        struct command command;
    } heads[LONGEST_RUN];
    struct split_message run[LONGEST_RUN];
    for (int i = 0; i < uncopied->count; i++) {
        size_t done = (size_t)i * MAX_COMMAND_SIZE;
        heads[i].header = *batch;
        heads[i].header.tag = lane->sent + (uint64_t)(i + 1) * UNCOPIED_WEIGHT;
        heads[i].header.wants_reply = false;
        heads[i].command = uncopied->command;
        heads[i].command.offset += done;
        run[i] = (struct split_message){&heads[i], uncopied->source + done, sizeof heads[i],
                                        MAX_COMMAND_SIZE};
    }
    run[uncopied->count] = (struct split_message){.head = batch, .head_size = size};
    net_send_run(lane->context->job, lane->process, run, uncopied->count + 1);
}

static bool sends_at_once(const struct lane *lane)
{
    return list_is_empty(&lane->queue) && !lane->route.follows && !lane->gaps;
}

/* A corked batch may stay in this process until the lane's next, so it does not count as asking. */
static void send_batch(struct lane *lane, bool wants_reply, bool may_cork)
{
    far_job *job = lane->context->job;
    struct message empty;
    struct message *batch = lane->length ? lane->batch : &empty;
    size_t size = max_size(lane->length, sizeof empty);
    bool is_reply_due = wants_reply || lane->gaps || lane->posted - lane->asked > lane->window / 4;
    wants_reply = is_reply_due || lane->batch_needs_reply;
    *batch = (struct message){.kind = MESSAGE_BATCH,
                              .tag = lane->posted,
                              .lane = lane->id,
                              .port = lane->port,
                              .is_ordered = job->ordered,
                              .wants_reply = wants_reply};
    if (UNLIKELY(lane->uncopied.count > 0)) {
        send_after_uncopied(lane, batch, size);
    } else if (UNLIKELY(!sends_at_once(lane))) {
        lane_queue_batch(lane, batch, size);
    } else if (may_cork && !is_reply_due) {
        net_send_corked(job, lane->process, batch, size);
        wants_reply = false;
    } else {
        net_send(job, lane->process, batch, size);
    }
    lane->sent = lane->posted;
    if (wants_reply)
        lane->asked = lane->posted;
    lane_end_batch(lane);
    lane_notice_death(lane);
}

void lane_send(struct lane *lane, bool wants_reply)
{
    send_batch(lane, wants_reply, false);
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

static bool is_within_limits(const struct lane *lane, uint64_t outstanding)
{
    return outstanding <= lane->window && batch_pool_admits(lane->context->job, lane->process,
                                                            atomic_load(&lane->held_batches) != 0);
}

static bool has_room(const struct lane *lane, uint64_t posted)
{
    uint64_t completed = atomic_load_explicit(&lane->completed, memory_order_relaxed);
    return is_within_limits(lane, posted > completed ? posted - completed : 0) ||
           job_is_dead(lane->context->job, lane->process);
}

/* This goes by `answered`, because a caller that has had its last report expects no other. An idle
 * lane needs nothing of the pool: its batches can be paced. */
bool lane_admits(struct lane *lane)
{
    uint64_t outstanding = lane->posted - lane->answered;
    if (is_within_limits(lane, outstanding) ||
        (outstanding == 0 && !net_is_backlogged(lane->context->job, lane->process)))
        return true;
    lane_ask(lane);
    return false;
}

static void pace(struct lane *lane)
{
    if (lane->gaps)
        return;
    lane->gaps = allocate_or_wait(sizeof *lane->gaps);
    lane->gaps->count = 0;
    lane->gaps->condition = NULL;
}

/* Flow control for a poster that may not wait: beyond the limits, the next batch is paced. */
static void pace_if_full(struct lane *lane)
{
    if (lane->gaps || is_within_limits(lane, lane->posted - lane->answered))
        return;
    lane_ask(lane);
    pace(lane);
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

static bool may_wait(const struct pending *report)
{
    return !report || !(report->completion.flags & FAR_NO_WAIT);
}

uint64_t lane_skip(struct lane *lane, uint64_t weight, const struct pending *report)
{
    if (may_wait(report))
        wait_for_room(lane);
    lane_ask(lane);
    mark_busy(lane);
    lane->sent = lane->asked = lane->posted += weight;
    if (!report)
        lane->unreported_end = lane->posted;
    return lane->posted - weight;
}

/* A publisher drops a client that runs far ahead of its lanes' windows, as a callback could. */
static bool is_paced(const struct lane *lane, const struct pending *report)
{
    return !may_wait(report) ||
           (job_is_outsider(lane->context->job, lane->process) && completion_in_callback());
}

static bool fits(const struct lane *lane, size_t length, size_t answer_length)
{
    return lane->length + length <= MAX_MESSAGE && lane->reply_length + answer_length <= MAX_BODY;
}

NOINLINE void lane_make_room(struct lane *lane, size_t length, size_t answer_length,
                             const struct pending *report)
{
    size_t needed;
    do {
        if (!fits(lane, length, answer_length))
            send_batch(lane, false, lane->is_stream);
        if (is_paced(lane, report))
            pace_if_full(lane);
        else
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

size_t lane_append_uncopied(struct lane *lane, struct command command, const void *source,
                            size_t size, const struct pending *report)
{
    size_t count = min_size((size - 1) / MAX_COMMAND_SIZE, LONGEST_RUN - 1);
    if (!lane->takes_runs || count < (lane_is_complete(lane) ? 1 : LEAST_UNCOPIED_IN_STREAM) ||
        network_is_left_to_agent(lane->context->job))
        return 0;
    if (!is_paced(lane, report))
        wait_for_room(lane);
    mark_busy(lane);
    if (!sends_at_once(lane) || !is_within_limits(lane, lane->posted - lane->answered))
        return 0;
    if (lane->sent != lane->posted)
        lane_send(lane, false);
    command.size = MAX_COMMAND_SIZE;
    lane->uncopied = (struct uncopied){command, source, (int)count};
    lane->posted += count * UNCOPIED_WEIGHT;
    if (!report)
        lane->unreported_end = lane->posted;
    return count * MAX_COMMAND_SIZE;
}

/* The loop repeats if another thread has posted while the lock was dropped. */
void lane_make_conditional(struct lane *lane, const struct command *command,
                           const struct pending *report)
{
    do {
        lane_ask(lane);
        lane_make_room(lane, command_length(command), command_answer_length(command), report);
    } while (lane->length != sizeof(struct message) || lane->asked != lane->sent);
    pace(lane);
    lane->gaps->condition = report;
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
        lane_make_room(lane, length, answer_length, report);
    if (report)
        lane->reported_length += length;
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
        if (UNLIKELY(lane->uncopied.count > 0))
            lane_send(lane, false);
        else
            this_thread.left_batch_open = true;
        return;
    }
    /* A reply costs a message. Ask for one if a flush followed last time, or if this operation is
     * part of a stream, so that later ones are batched until the reply comes. A thread
     * that spins on its own memory never waits, but shows by sending once for each batch that
     * comes. */
    uint32_t batches = network_batches(lane->context->job);
    bool is_in_stream =
        lane->waits_at_last_send == this_thread.waits && batches != lane->batches_at_last_send + 1;
    lane->batches_at_last_send = batches;
    lane_send(lane, is_in_stream || lane->flush_follows);
    lane->waits_at_last_send = this_thread.waits;
    lane->flush_follows = false;
}

static void free_lanes(struct sparse *lanes)
{
    SPARSE_EACH (index, lanes) {
        struct lane *lane = sparse_find_pointer(lanes, index);
        if (!lane)
            continue;
        free_pendings(lane->pendings);
        free(lane->batch);
        free(lane->gaps);
        free(lane);
    }
    sparse_free(lanes);
}

void lanes_free(far_context *context)
{
    free_lanes(&context->lanes);
    free_lanes(&context->outside_lanes);
    free_pendings(context->spare_pendings);
    sparse_free(&context->forwarders);
}
