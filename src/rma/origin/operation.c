/* Choosing the way for each part of an operation, and seeing it through to its completion. */
#include "rma/origin/operation.h"

#include "core/attachment.h"
#include "core/liveness.h"
#include "core/queue.h"
#include "net/messages.h"
#include "progress/events.h"
#include "progress/wait.h"
#include "rma/origin/context.h"
#include "rma/origin/flush.h"
#include "rma/origin/keys.h"

static const struct span everything_by_command = {0, SIZE_MAX, NULL};

int operation_set_up(struct operation *operation, far_context *context, far_region *region,
                     int rank, const far_completion *completion, bool fetches)
{
    TRY(team_check_rank(region->team, rank));
    far_job *job = region->job;
    int process = region_process(region, rank);
    if (UNLIKELY(job_is_dead(job, process)))
        return liveness_fail(job, process);
    TRY(context_resolve(job, &context));
    operation->context = context;
    operation->job = job;
    operation->rank = rank;
    operation->process = process;
    operation->completion = completion;
    operation->fetches = fetches;
    operation->needs_lane = operation->keeps_order = false;
    operation->has_commands = operation->holds_lock = false;
    operation->has_parts = operation->is_unchecked = false;
    operation->has_invalidated = NULL;
    operation->is_staging = false;
    operation->failure = FAR_OK;
    operation->locked = NULL;
    operation->lane = NULL;
    operation->report = NULL;
    return FAR_OK;
}

void operation_lock(struct operation *operation)
{
    if (!operation->holds_lock)
        spin_lock(&operation->context->lock);
    operation->holds_lock = true;
}

void operation_unlock(struct operation *operation)
{
    if (operation->holds_lock)
        spin_unlock(&operation->context->lock);
    operation->holds_lock = false;
}

static int ask_target(far_region *region, int rank, size_t address, bool may_wait,
                      struct attachment_record *record)
{
    if (attachments_read_published(region_peer(region, rank)->header, address, record))
        return FAR_OK;
    if (!may_wait)
        return FAR_ERR_BUSY;
    struct operation question;
    TRY(operation_begin(&question, NULL, region, rank, NULL, true));
    question.needs_lane = true;
    TRY(operation_start(&question));
    operation_command(
        &question, region, rank,
        (struct command){.kind = COMMAND_LOOK_UP, .size = sizeof *record, .offset = address},
        &(struct reply_buffer){.local = (char *)record});
    return operation_finish(&question);
}

static int ask_self(far_region *region, size_t address, struct attachment_record *record)
{
    attachments_lock(region);
    bool is_attached = attachments_describe(region, address, record);
    attachments_unlock(region);
    record->direct_base = record->base;
    record->direct_size = record->size;
    record->is_late = record->allows_xpmem = false;
    return is_attached ? FAR_OK : FAR_ERR_RANGE;
}

static NOINLINE int find_attachment(far_region *region, int rank, size_t address, uint64_t detaches,
                                    bool may_wait, struct span *span)
{
    if (attachments_recall(region, rank, address, detaches, span))
        return FAR_OK;
    struct attachment_record record = {0};
    bool is_self = region_process(region, rank) == region->job->rank;
    int status = is_self ? ask_self(region, address, &record)
                         : ask_target(region, rank, address, may_wait, &record);
    if (status == FAR_ERR_RANGE)
        return fail(status, "member %d has attached nothing at address %#zx", rank, address);
    TRY(status);
    /* A direct operation must not overtake the commands that went before the adoption. */
    if (record.is_late && region->adopts_late)
        TRY(may_wait ? contexts_complete(region->job, region_process(region, rank), true)
                     : FAR_ERR_BUSY);
    else if (record.is_late)
        record.direct_size = 0;
    attachments_learn(region, rank, &record, detaches, address, span);
    return FAR_OK;
}

static int find_dynamic(struct operation *operation, far_region *region, int rank, size_t address,
                        struct span *span)
{
    const struct region_peer *target = region_peer(region, rank);
    uint64_t detaches = atomic_load(target->header ? &target->header->detaches
                                                   : attachments_generation(region, rank));
    far_context *own;
    TRY(context_own(region->job, &own));
    struct recent_span *recent = recent_span_for(own, rank, address);
    if (recent->region_serial != region->serial || recent->rank != rank ||
        recent->detaches != detaches || address < recent->span.begin ||
        address >= recent->span.end) {
        operation_unlock(operation);
        int status =
            find_attachment(region, rank, address, detaches, operation_may_wait(operation), span);
        if (status == FAR_ERR_BUSY) { /* it cannot wait to ask, so the target checks */
            operation->is_unchecked = true;
            *span = everything_by_command;
            return FAR_OK;
        }
        TRY(status);
        *recent = (struct recent_span){region->serial, detaches, rank, *span};
    }
    *span = recent->span;
    return FAR_OK;
}

static struct span find_fixed(const far_region *region, int rank, size_t offset)
{
    const struct region_peer *target = region_peer(region, rank);
    size_t direct_end = target->direct_offset + target->direct_size;
    if (offset < target->direct_offset)
        return (struct span){0, target->direct_offset, NULL};
    if (offset >= direct_end)
        return (struct span){direct_end, region_part(region, rank)->size, NULL};
    return (struct span){target->direct_offset, direct_end, target->pointer};
}

/* Detaches on another node are not visible here. The target refuses a command that is out of range,
 * but an operation of several commands must not take effect in part, so it drops the cache and asks
 * the target again. Returns true if this call dropped the cache. */
static bool invalidate_cache(struct operation *operation, far_region *region, int rank)
{
    if (region_peer(region, rank)->header || operation->has_invalidated == region)
        return false;
    operation->has_invalidated = region;
    atomic_fetch_add(attachments_generation(region, rank), 1);
    return true;
}

int operation_check(struct operation *operation, far_region *region, int rank, size_t offset,
                    size_t size, enum direction direction)
{
    if (region_refuses(region, rank, direction, size))
        return fail(FAR_ERR_READ_ONLY, "the part of member %d is read-only", rank);
    struct region_peer *target = region_peer(region, rank);
    if (!region->is_dynamic) {
        if (region->adopts_late && !target->pointer && target->header &&
            UNLIKELY(atomic_load(&target->header->adopted_size)) && job_is_at_rest(region->job))
            region_map_adopted(region, rank);
        if (UNLIKELY(!range_fits(offset, size, region_part(region, rank)->size)))
            return fail(FAR_ERR_RANGE,
                        "%zu bytes at offset %zu lie outside the %zu that member %d exposes", size,
                        offset, region_part(region, rank)->size, rank);
        if (size > 0 && !range_fits(offset - target->direct_offset, size, target->direct_size))
            operation->needs_lane = true;
        return FAR_OK;
    }
    if (UNLIKELY(size > SIZE_MAX - offset))
        return fail(FAR_ERR_RANGE, "%zu bytes at address %#zx run past the end of memory", size,
                    offset);
    /* A detach could still turn this fetch into a command, which a callback cannot wait for. */
    if (operation->fetches && !operation->completion)
        TRY(completion_forbid_in_callback("a fetch with no completion"));
    if (UNLIKELY(size > 0 && !target->header) && keys_cover(region, rank, offset, size)) {
        operation->needs_lane = true;
        return FAR_OK;
    }
    if (operation->has_parts || size > MAX_COMMAND_SIZE)
        invalidate_cache(operation, region, rank);
    struct span span = everything_by_command;
    for (size_t at = offset; at < offset + size; at = span.end) {
        if (at != offset && invalidate_cache(operation, region, rank))
            at = offset;
        TRY(find_dynamic(operation, region, rank, at, &span));
        /* An element across two attachments takes a command, even if both are direct. */
        if (!span.pointer || at != offset)
            operation->needs_lane = true;
    }
    return FAR_OK;
}

bool operation_has_outstanding(struct operation *operation)
{
    far_context *context = operation->context;
    if (!atomic_load_explicit(&context->is_busy, memory_order_acquire))
        return false;
    operation_lock(operation);
    const struct lane *lane = lane_of(context, operation->process);
    bool is_outstanding = lane && !lane_is_complete(lane);
    operation_unlock(operation);
    return is_outstanding;
}

static int find_lane(struct operation *operation)
{
    operation_lock(operation);
    int status = lane_find(operation->context, operation->process, &operation->lane);
    if (status != FAR_OK)
        operation_unlock(operation);
    return status;
}

/* A caller may answer FAR_ERR_BUSY by waiting on its queue, so an event must be due there. */
static bool may_be_refused(const far_completion *completion)
{
    return !completion->queue || queue_has_event_due(completion->queue);
}

static ALWAYS_INLINE int start(struct operation *operation)
{
    if (UNLIKELY(operation->job->ordered)) {
        operation->keeps_order = operation->needs_lane =
            operation->needs_lane || operation_has_outstanding(operation);
        order_completion();
    }
    if (operation->needs_lane) {
        if (!atomic_load_explicit(&operation->context->is_busy, memory_order_relaxed))
            net_prepare_to_send(operation->job, operation->process); /* a lone one leaves at once */
        if (operation->fetches && !operation->completion)
            TRY(completion_forbid_in_callback("a fetch with no completion"));
        TRY(find_lane(operation));
    }
    if (!completion_reports(operation->completion))
        return FAR_OK;
    bool is_refused = operation->lane && operation_is_no_wait(operation) &&
                      !lane_admits(operation->lane) && may_be_refused(operation->completion);
    operation_unlock(operation); /* it may wait for room in the queue */
    if (is_refused)
        return fail(FAR_ERR_BUSY, "member %d has not caught up with the operations posted to it",
                    operation->rank);
    return completion_prepare(operation->job, operation->completion);
}

int operation_start(struct operation *operation)
{
    liveness_hold_outsider(operation->job, operation->process);
    int status = start(operation);
    if (UNLIKELY(status != FAR_OK))
        liveness_release_outsider(operation->job, operation->process);
    return status;
}

struct span operation_route(struct operation *operation, far_region *region, int rank,
                            size_t offset)
{
    struct span span = everything_by_command;
    if (!region->is_dynamic)
        span = find_fixed(region, rank, offset);
    else if (find_dynamic(operation, region, rank, offset, &span) != FAR_OK)
        span = everything_by_command; /* detached since the check: the target will refuse it */
    if (operation->keeps_order)
        span.pointer = NULL;
    if (span.pointer)
        operation_unlock(operation);
    return span;
}

int operation_address(far_region *region, int rank, size_t offset, size_t size,
                      enum direction direction, char **mapped)
{
    *mapped = operation_quick(region, rank, offset, size, direction);
    if (*mapped)
        return FAR_OK;
    struct operation operation;
    TRY(operation_begin(&operation, NULL, region, rank, NULL, false));
    TRY(operation_check(&operation, region, rank, offset, size, direction));
    if (size > 0 && !operation.needs_lane) {
        struct span span = operation_route(&operation, region, rank, offset);
        *mapped = span.pointer ? span.pointer + (offset - span.begin) : NULL;
    }
    return FAR_OK;
}

int far_region_address(far_region *region, int rank, size_t offset, size_t size, void **pointer)
{
    char *mapped;
    TRY(operation_address(region, rank, offset, size, GET, &mapped));
    if (pointer) /* the mappings here are writable, even those of a read-only part */
        *pointer = region_part(region, rank)->is_read_only ? NULL : mapped;
    return FAR_OK;
}

bool operation_find_direct(far_region *region, int rank, size_t offset, struct direct_range *range)
{
    if (!operation_quick(region, rank, offset, 1, PUT))
        return false;
    const struct region_peer *target = region_peer(region, rank);
    *range = (struct direct_range){target->direct_offset, target->direct_size, target->pointer,
                                   target->header, 0};
    if (region->is_dynamic) {
        const struct recent_span *recent = recent_span_for(this_thread.own.context, rank, offset);
        range->offset = recent->span.begin;
        range->size = recent->span.end - recent->span.begin;
        range->pointer = recent->span.pointer;
        range->detaches = recent->detaches;
    }
    return true;
}

static NOINLINE void make_report(struct operation *operation)
{
    far_completion arrival = {.counter = &operation->arrival};
    if (!operation->completion)
        operation->arrival = (far_counter){.job = operation->job};
    operation->report = lane_new_report(
        operation->lane, operation->completion ? operation->completion : &arrival, operation->rank);
}

void operation_use_lane(struct operation *operation)
{
    /* The lane is missing only if a dynamic region has changed since operation_check. */
    while (UNLIKELY(!operation->lane) && find_lane(operation) != FAR_OK)
        sleep_for(MILLISECOND);
    operation_lock(operation);
    if (!operation->report &&
        (operation->completion ? completion_reports(operation->completion) : operation->fetches))
        make_report(operation);
    operation->has_commands = true;
}

void *operation_command(struct operation *operation, far_region *region, int rank,
                        struct command command, const struct reply_buffer *reply_buffer)
{
    traffic_count(region, rank, command.offset,
                  (size_t)command.size / BYTES_PER_NS +
                      (job_is_at_rest(operation->job) ? ROUND_TRIP_NS : STREAMED_NS));
    operation_use_lane(operation);
    command.region = region_part(region, rank)->id;
    if (reply_buffer)
        command.flags =
            reply_buffer->rendezvous ? COMMAND_ANSWERED : COMMAND_ANSWERED | COMMAND_FETCHES;
    else if (operation->report && (region->is_dynamic || region_part(region, rank)->is_device))
        command.flags = COMMAND_ANSWERED; /* only there can the target refuse it */
    /* A notification or a signal must not announce data that the target has refused. */
    if (UNLIKELY(operation->is_unchecked) && operation->has_parts && operation->report &&
        (command.kind == COMMAND_NOTIFY || command.kind == COMMAND_ACCUMULATE)) {
        command.flags = COMMAND_ANSWERED;
        lane_make_conditional(operation->lane, &command, operation->report);
    }
    return lane_append(operation->lane, &command, reply_buffer, operation->report);
}

static NOINLINE int wait_for_arrival(struct operation *operation)
{
    struct waiter waiter = {
        .job = operation->job, .what = "fetched data", .peer_plus_one = 1 + operation->process};
    wait_expect_answer(&waiter);
    lane_commit(operation->lane, operation->report, true);
    operation_unlock(operation);
    /* The report points into this stack, so the wait cannot be abandoned. A death also ends it. */
    while (atomic_load(&operation->arrival.count) == 0)
        (void)wait_step(&waiter);
    wait_end(&waiter);
    return counter_failure(&operation->arrival);
}

/* The progressing thread owns the report's `status` until the commands are answered, so the
 * origin's failure goes in a field of its own. */
static COLD int finish_failed(struct operation *operation)
{
    int failure = operation->failure;
    if (operation->report && !operation->completion)
        return first_failure_of(wait_for_arrival(operation), failure);
    if (operation->report)
        operation->report->origin_failure = failure;
    bool is_reported = operation->report != NULL;
    lane_commit(operation->lane, operation->report, false);
    operation_unlock(operation);
    return is_reported ? FAR_OK : failure;
}

static ALWAYS_INLINE int finish(struct operation *operation)
{
    order_after_flag(); /* a direct part may have read a flag */
    if (operation->keeps_order && completion_reports(operation->completion))
        operation_use_lane(operation); /* even an empty operation completes in order */
    if (!operation->has_commands) {
        operation_unlock(operation);
        if (!completion_reports(operation->completion))
            return operation->failure;
        completion_report(operation->completion, operation->rank, operation->process,
                          operation->failure);
        return FAR_OK;
    }
    operation_lock(operation);
    if (UNLIKELY(operation->failure != FAR_OK))
        return finish_failed(operation);
    if (operation->report && !operation->completion)
        return wait_for_arrival(operation);
    lane_commit(operation->lane, operation->report, false);
    operation_unlock(operation);
    return FAR_OK;
}

int operation_finish(struct operation *operation)
{
    int status = finish(operation);
    liveness_release_outsider(operation->job, operation->process);
    return status;
}
