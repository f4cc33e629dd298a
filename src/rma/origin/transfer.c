/* Put and get: contiguous and strided. */
#include "rma/origin/transfer.h"

#include "core/observer.h"
#include "core/strides.h"
#include "net/messages.h"
#include "net/rendezvous.h"
#include "progress/events.h"
#include "rma/origin/by_card.h"
#include "rma/origin/by_cma.h"
#include "rma/origin/lone.h"
#include "rma/origin/observed.h"

/* A stream takes a put's batches straight from its buffer, and that spares a rendezvous's extra
 * round trip. So a put whose caller waits in either case needs this many times FARSIDE_WIRE_MIN. */
enum { BLOCKING_PUT_FACTOR = 8 };

int transfer_check(struct operation *operation, far_region *region, enum direction direction,
                   size_t offset, const void *local, size_t size)
{
    if (UNLIKELY(!local && size > 0))
        return fail(FAR_ERR_ARGUMENT, "the local buffer of %zu bytes is NULL", size);
    return operation_check(operation, region, operation->rank, offset, size, direction);
}

static size_t rendezvous_size(const struct operation *operation, enum direction direction,
                              size_t size)
{
    const far_job *job = operation->job;
    size_t piece = rendezvous_piece_size(job, operation->process, size);
    return piece > 0 && direction == PUT && !operation->completion &&
                   size / BLOCKING_PUT_FACTOR < job->settings.wire_min &&
                   net_is_stream(job, operation->process)
               ? 0
               : piece;
}

/* False if the bytes have to go in commands after all. */
static NOINLINE bool start_rendezvous(struct operation *operation, far_region *region,
                                      enum direction direction, size_t offset, void *local,
                                      size_t size)
{
    struct exposed_buffer exposed;
    struct reply_buffer reply_buffer = {.local = local};
    if (operation->is_staging || region_part(region, operation->rank)->is_device ||
        (!operation->completion && completion_in_callback()))
        return false;
    reply_buffer.rendezvous = rendezvous_expose(operation->job, operation->process,
                                                range_at(local, size), direction == GET, &exposed);
    if (!reply_buffer.rendezvous)
        return false;
    operation->fetches = true;
    struct command command = {.kind = direction == PUT ? COMMAND_RENDEZVOUS_PUT
                                                       : COMMAND_RENDEZVOUS_GET,
                              .size = (uint16_t)(EXPOSED_BUFFER_HEAD + exposed.remote.key_size),
                              .offset = offset};
    memcpy(operation_command(operation, region, operation->rank, command, &reply_buffer), &exposed,
           command.size);
    return true;
}

/* Returns how many of the bytes it has taken. Commands that need answers are left to the caller. */
static NOINLINE size_t put_uncopied(struct operation *operation, far_region *region, size_t offset,
                                    const void *source, size_t size)
{
    const struct region_part *part = region_part(region, operation->rank);
    operation_use_lane(operation);
    if (operation->is_staging || (operation->report && (region->is_dynamic || part->is_device)))
        return 0;
    struct command command = {.kind = COMMAND_PUT, .region = part->id, .offset = offset};
    return lane_append_uncopied(operation->lane, command, source, size, operation->report);
}

/* Moves the first of the bytes in commands, and returns how many. */
static size_t command_bytes(struct operation *operation, far_region *region,
                            enum direction direction, size_t offset, char *local, size_t size)
{
    size_t part = direction == PUT && size > MAX_COMMAND_SIZE
                      ? put_uncopied(operation, region, offset, local, size)
                      : 0;
    if (part > 0)
        return part;
    part = min_size(size, MAX_COMMAND_SIZE);
    struct command command = {.kind = direction == PUT ? COMMAND_PUT : COMMAND_GET,
                              .size = (uint16_t)part,
                              .offset = offset};
    void *payload =
        operation_command(operation, region, operation->rank, command,
                          direction == GET ? &(struct reply_buffer){.local = local} : NULL);
    if (direction == PUT)
        operation_fill(operation, payload, local, 0, part, 1);
    return part;
}

void transfer_bytes(struct operation *operation, far_region *region, enum direction direction,
                    size_t offset, const void *local, size_t size)
{
    int rank = operation->rank;
    if (devices_in_use() &&
        operation->job->device_ops->transfer(operation, region, direction, offset, (void *)local,
                                             &(far_strides){.block = size, .count = 1}))
        return;
    bool tries_card = card_is_candidate(operation, region);
    bool tries_rendezvous = !tries_card; /* until this buffer is refused once */
    size_t by_card =
        tries_card ? transfer_by_card(operation, region, direction, offset, (char *)local, size)
                   : 0;
    for (size_t done = by_card, part; done < size; done += part) {
        size_t at = offset + done;
        char *here = (char *)local + done;
        struct span span = operation_route(operation, region, rank, at);
        part = min_size(size - done, span.end - at);
        if (span.pointer) {
            copy_in(direction, span.pointer + (at - span.begin), here, part);
            continue;
        }
        size_t by_cma = cma_is_candidate(operation, part)
                            ? transfer_by_cma(operation, region, direction, at, here,
                                              (far_strides){.block = part, .count = 1})
                            : 0;
        if (by_cma > 0) {
            part = by_cma;
            continue;
        }
        size_t by_rendezvous = tries_rendezvous ? rendezvous_size(operation, direction, part) : 0;
        if (by_rendezvous > 0)
            tries_rendezvous =
                start_rendezvous(operation, region, direction, at, here, by_rendezvous);
        part = by_rendezvous > 0 && tries_rendezvous
                   ? by_rendezvous
                   : command_bytes(operation, region, direction, at, here, part);
    }
}

static NOINLINE int transfer(far_context *context, far_region *region, int rank, size_t offset,
                             const void *local, size_t size, const far_completion *completion,
                             enum direction direction)
{
    char *remote = operation_quick(region, rank, offset, size, direction);
    if (remote && local && !completion_reports(completion)) {
        copy_in(direction, remote, local, size);
        order_after_flag();
        return FAR_OK;
    }
    if (remote && local) {
        TRY(completion_prepare(region->job, completion));
        copy_in(direction, remote, local, size);
        completion_report(completion, rank, region_process(region, rank), FAR_OK);
        return FAR_OK;
    }
    struct operation operation;
    TRY(operation_begin(&operation, context, region, rank, completion, direction == GET));
    TRY(transfer_check(&operation, region, direction, offset, local, size));
    TRY(operation_start(&operation));
    transfer_bytes(&operation, region, direction, offset, local, size);
    return operation_finish(&operation);
}

static ALWAYS_INLINE bool put_in_stream(far_context *context, far_region *region, int rank,
                                        size_t offset, const void *source, size_t size)
{
    struct command command = {.kind = COMMAND_PUT, .size = (uint16_t)size, .offset = offset};
    return operation_join_stream(context, region, rank, command, source);
}

/* A longer transfer may be quicker by cross-memory attach. */
static bool is_word(const void *local, size_t size)
{
    return local && size > 0 && size <= sizeof(uint64_t);
}

/* These take exactly their callers' arguments, so the quick path needs no stack frame. */
static NOINLINE int put_slowly(far_context *context, far_region *region, int rank, size_t offset,
                               const void *source, size_t size, const far_completion *completion)
{
    OBSERVE_POSTING(region, POSTING_PUT, context, .rank = rank, .offset = offset, .size = size,
                    .local = source, .completion = completion);
    /* With a constant size, the usual put of one word needs no arithmetic on lengths. */
    if (!completion_reports(completion) &&
        (size == sizeof(uint64_t)
             ? put_in_stream(context, region, rank, offset, source, sizeof(uint64_t))
             : size <= LARGEST_QUICK_PAYLOAD &&
                   put_in_stream(context, region, rank, offset, source, size)))
        return FAR_OK;
    struct command command = {.kind = COMMAND_PUT, .size = (uint16_t)size, .offset = offset};
    if (!completion_reports(completion) && is_word(source, size) &&
        lone_post(context, region, rank, command, source, NULL))
        return FAR_OK;
    return transfer(context, region, rank, offset, source, size, completion, PUT);
}

static NOINLINE int get_slowly(far_context *context, far_region *region, int rank, size_t offset,
                               void *destination, size_t size, const far_completion *completion)
{
    OBSERVE_POSTING(region, POSTING_GET, context, .rank = rank, .offset = offset, .size = size,
                    .local = destination, .completion = completion);
    struct command command = {.kind = COMMAND_GET, .size = (uint16_t)size, .offset = offset};
    if (completion == FAR_BY_FLUSH && is_word(destination, size) &&
        lone_post(context, region, rank, command, NULL, destination))
        return FAR_OK;
    return transfer(context, region, rank, offset, destination, size, completion, GET);
}

static NOINLINE int put_dynamically(far_context *context, far_region *region, int rank,
                                    size_t offset, const void *source, size_t size,
                                    const far_completion *completion)
{
    char *remote = operation_quick(region, rank, offset, size, PUT);
    if (UNLIKELY(!remote || !source || completion_reports(completion)))
        return put_slowly(context, region, rank, offset, source, size, completion);
    copy_bytes(remote, source, size);
    return FAR_OK;
}

int far_put(far_context *context, far_region *region, int rank, size_t offset, const void *source,
            size_t size, const far_completion *completion)
{
    char *remote = region_quick(region, rank, offset, size, PUT);
    if (UNLIKELY(!remote) && region && region->is_dynamic)
        return put_dynamically(context, region, rank, offset, source, size, completion);
    if (UNLIKELY(!remote || !source || completion_reports(completion)))
        return put_slowly(context, region, rank, offset, source, size, completion);
    copy_bytes(remote, source, size);
    return FAR_OK;
}

int far_get(far_context *context, far_region *region, int rank, size_t offset, void *destination,
            size_t size, const far_completion *completion)
{
    char *remote = region_quick(region, rank, offset, size, GET);
    if (UNLIKELY(!remote || !destination || completion_reports(completion)))
        return get_slowly(context, region, rank, offset, destination, size, completion);
    copy_bytes(destination, remote, size);
    order_after_flag();
    return FAR_OK;
}

static void copy_blocks(enum direction direction, char *remote, char *local,
                        const far_strides *strides, size_t count)
{
    if (direction == PUT)
        copy_strided(remote, strides->remote_stride, local, strides->local_stride, strides->block,
                     count);
    else
        copy_strided(local, strides->local_stride, remote, strides->remote_stride, strides->block,
                     count);
}

size_t blocks_within(struct span span, size_t at, const far_strides *strides)
{
    if (strides->block > span.end - at)
        return 0;
    if (strides->remote_stride == 0)
        return SIZE_MAX;
    size_t room = strides->remote_stride > 0 ? span.end - at - strides->block : at - span.begin;
    return 1 + room / stride_magnitude(strides->remote_stride);
}

static void command_blocks(struct operation *operation, far_region *region,
                           enum direction direction, size_t at, char *local,
                           const far_strides *strides, size_t count)
{
    struct command command = {.kind = direction == PUT ? COMMAND_PUT_STRIDED : COMMAND_GET_STRIDED,
                              .size = (uint16_t)(count * strides->block),
                              .offset = at};
    struct reply_buffer reply_buffer = {local, strides->local_stride, strides->block, NULL};
    struct command_strides *payload = operation_command(operation, region, operation->rank, command,
                                                        direction == GET ? &reply_buffer : NULL);
    *payload = (struct command_strides){strides->remote_stride, strides->block};
    if (direction == PUT)
        operation_fill(operation, payload + 1, local, strides->local_stride, strides->block, count);
}

void transfer_blocks(struct operation *operation, far_region *region, enum direction direction,
                     size_t offset, char *local, const far_strides *strides)
{
    if (devices_in_use() &&
        operation->job->device_ops->transfer(operation, region, direction, offset, local, strides))
        return;
    for (size_t done = 0, count; done < strides->count; done += count) {
        size_t at = offset + done * (size_t)strides->remote_stride;
        char *here = local + (ptrdiff_t)done * strides->local_stride;
        struct span span = operation_route(operation, region, operation->rank, at);
        count = min_size(strides->count - done, blocks_within(span, at, strides));
        /* A block that is large by itself goes to transfer_bytes. */
        if (!span.pointer && count > 0 && strides->block < LEAST_SHARED_COPY &&
            cma_is_candidate(operation, strides->block)) {
            far_strides within = *strides;
            within.count = count;
            size_t by_cma = transfer_by_cma(operation, region, direction, at, here, within);
            if (by_cma > 0) {
                count = by_cma / strides->block;
                continue;
            }
        }
        if (!span.pointer)
            count = min_size(count, MAX_COMMAND_SIZE / strides->block);
        if (count == 0) {
            transfer_bytes(operation, region, direction, at, here, strides->block);
            count = 1;
        } else if (span.pointer) {
            copy_blocks(direction, span.pointer + (at - span.begin), here, strides, count);
        } else {
            command_blocks(operation, region, direction, at, here, strides, count);
        }
    }
}

int check_dynamic_blocks(struct operation *operation, far_region *region, enum direction direction,
                         size_t offset, const far_strides *strides)
{
    operation->has_parts = strides->count > 1;
    for (size_t done = 0; done < strides->count;) {
        size_t at = offset + done * (size_t)strides->remote_stride;
        TRY(operation_check(operation, region, operation->rank, at, strides->block, direction));
        size_t count =
            blocks_within(operation_route(operation, region, operation->rank, at), at, strides);
        done += min_size(max_size(count, 1), strides->count - done);
    }
    return FAR_OK;
}

static int transfer_strided(far_context *context, far_region *region, int rank, size_t offset,
                            const void *local, const far_strides *strides,
                            const far_completion *completion, enum direction direction)
{
    size_t lowest;
    size_t extent;
    if (UNLIKELY(!strides))
        return fail(FAR_ERR_ARGUMENT, "the strides are NULL");
    OBSERVE_POSTING(region, direction == PUT ? POSTING_PUT : POSTING_GET, context, .rank = rank,
                    .offset = offset, .local = local, .strides = strides, .completion = completion);
    if (strides->block == 0 || strides->count == 0)
        return transfer(context, region, rank, 0, NULL, 0, completion, direction);
    if (UNLIKELY(!local))
        return fail(FAR_ERR_ARGUMENT, "the local buffer is NULL");
    if (UNLIKELY(!strides_extent(offset, strides->remote_stride, strides->block, strides->count,
                                 &lowest, &extent)))
        return fail(FAR_ERR_RANGE,
                    "%zu blocks at offset %zu with a stride of %td run out of any region",
                    strides->count, offset, strides->remote_stride);
    char *remote = operation_quick(region, rank, lowest, extent, direction);
    if (remote && !completion_reports(completion)) {
        copy_blocks(direction, remote + (offset - lowest), (char *)local, strides, strides->count);
        order_after_flag();
        return FAR_OK;
    }
    struct operation operation;
    TRY(operation_begin(&operation, context, region, rank, completion, direction == GET));
    TRY(region->is_dynamic ? check_dynamic_blocks(&operation, region, direction, offset, strides)
                           : operation_check(&operation, region, rank, lowest, extent, direction));
    TRY(operation_start(&operation));
    transfer_blocks(&operation, region, direction, offset, (char *)local, strides);
    return operation_finish(&operation);
}

int far_put_strided(far_context *context, far_region *region, int rank, size_t offset,
                    const void *source, const far_strides *strides,
                    const far_completion *completion)
{
    return transfer_strided(context, region, rank, offset, source, strides, completion, PUT);
}

int far_get_strided(far_context *context, far_region *region, int rank, size_t offset,
                    void *destination, const far_strides *strides, const far_completion *completion)
{
    return transfer_strided(context, region, rank, offset, destination, strides, completion, GET);
}
