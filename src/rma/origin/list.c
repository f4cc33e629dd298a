/* Puts and gets of lists of pieces, and the notification that may follow them. */
#include "core/observer.h"
#include "core/strides.h"
#include "memory/cuda/copy.h"
#include "net/rendezvous.h"
#include "rma/origin/observed.h"
#include "rma/origin/transfer.h"

/* Shorter pieces are quicker in batches, because the kernel's cost for each outweighs a copy. */
enum { LEAST_AVERAGE = 512 };

static bool may_use_rendezvous(const struct operation *operation, const far_region *region)
{
    return rendezvous_takes_lists(operation->job, operation->process) &&
           !region_part(region, operation->rank)->is_device &&
           (operation->completion || !completion_in_callback());
}

/* Returns how many of the pieces one rendezvous could move, and their size. */
static size_t count_run(const struct operation *operation, const far_piece *pieces, size_t count,
                        size_t *size)
{
    size_t largest = rendezvous_piece_size(operation->job, operation->process, SIZE_MAX);
    size_t run = 0;
    *size = 0;
    while (run < min_size(count, MOST_LISTED_BLOCKS) && pieces[run].size <= largest - *size &&
           !is_on_device(pieces[run].local))
        *size += pieces[run++].size;
    return run;
}

/* False if the pieces have to go one by one after all. */
static bool start_rendezvous(struct operation *operation, far_region *region,
                             enum direction direction, const far_piece *pieces, size_t count)
{
    struct exposed_buffer exposed;
    struct reply_buffer reply_buffer = {
        .rendezvous = rendezvous_expose_list(operation->job, operation->process, pieces, count,
                                             direction == GET, &exposed)};
    if (!reply_buffer.rendezvous)
        return false;
    operation->fetches = true;
    struct command command = {
        .kind = direction == PUT ? COMMAND_RENDEZVOUS_PUT : COMMAND_RENDEZVOUS_GET,
        .op = RENDEZVOUS_LIST,
        .size = (uint16_t)(EXPOSED_BUFFER_HEAD + count * sizeof(struct command_block))};
    struct command_block *blocks =
        mempcpy(operation_command(operation, region, operation->rank, command, &reply_buffer),
                &exposed, EXPOSED_BUFFER_HEAD);
    for (size_t i = 0; i < count; i++)
        blocks[i] = (struct command_block){pieces[i].offset, pieces[i].size};
    return true;
}

static void transfer_pieces(struct operation *operation, far_region *region,
                            enum direction direction, const far_piece *pieces, size_t count)
{
    bool has_runs = count > 1 && may_use_rendezvous(operation, region);
    for (size_t run; count > 0; pieces += run, count -= run) {
        size_t size = 0;
        run = has_runs ? max_size(count_run(operation, pieces, count, &size), 1) : count;
        if (run > 1 && size >= run * LEAST_AVERAGE && size >= operation->job->settings.wire_min &&
            start_rendezvous(operation, region, direction, pieces, run))
            continue;
        for (const far_piece *piece = pieces; piece < pieces + run; piece++)
            transfer_bytes(operation, region, direction, piece->offset, piece->local, piece->size);
    }
}

/* `notice` is the value of the notification, or NULL for none. */
static int transfer_slowly(far_context *context, far_region *region, int rank,
                           const far_piece *pieces, size_t count, const uint64_t *notice,
                           const far_completion *completion, enum direction direction)
{
    struct operation operation;
    TRY(operation_begin(&operation, context, region, rank, completion, direction == GET));
    if (UNLIKELY(notice && !region_part(region, rank)->takes_notifications))
        return fail(FAR_ERR_STATE, "member %d gave the region no queue for notifications", rank);
    operation.has_parts = count > 1 || (notice && count > 0 && pieces->size > 0);
    for (size_t i = 0; i < count; i++)
        TRY(transfer_check(&operation, region, direction, pieces[i].offset, pieces[i].local,
                           pieces[i].size));
    operation.needs_lane |= notice != NULL;
    TRY(operation_start(&operation));
    transfer_pieces(&operation, region, direction, pieces, count);
    if (notice && operation.failure == FAR_OK)
        operation_command(&operation, region, rank,
                          (struct command){.kind = COMMAND_NOTIFY, .offset = *notice}, NULL);
    return operation_finish(&operation);
}

static int transfer_list(far_context *context, far_region *region, int rank,
                         const far_piece *pieces, size_t count, const uint64_t *notice,
                         const far_completion *completion, enum direction direction)
{
    if (UNLIKELY(!pieces && count > 0))
        return fail(FAR_ERR_ARGUMENT, "the list of pieces is NULL");
    OBSERVE_POSTING(region, direction == PUT ? POSTING_PUT : POSTING_GET, context, .rank = rank,
                    .pieces = pieces, .count = count, .notice = notice, .completion = completion);
    size_t lowest;
    size_t extent;
    char *remote =
        !notice && !completion_reports(completion) && pieces_extent(pieces, count, &lowest, &extent)
            ? operation_quick(region, rank, lowest, extent, direction)
            : NULL;
    if (!remote)
        return transfer_slowly(context, region, rank, pieces, count, notice, completion, direction);
    for (size_t i = 0; i < count; i++)
        copy_in(direction, remote + (pieces[i].offset - lowest), pieces[i].local, pieces[i].size);
    order_after_flag();
    return FAR_OK;
}

int far_put_list(far_context *context, far_region *region, int rank, const far_piece *pieces,
                 size_t count, const far_completion *completion)
{
    return transfer_list(context, region, rank, pieces, count, NULL, completion, PUT);
}

int far_get_list(far_context *context, far_region *region, int rank, const far_piece *pieces,
                 size_t count, const far_completion *completion)
{
    return transfer_list(context, region, rank, pieces, count, NULL, completion, GET);
}

int far_put_list_notify(far_context *context, far_region *region, int rank, const far_piece *pieces,
                        size_t count, uint64_t value, const far_completion *completion)
{
    return transfer_list(context, region, rank, pieces, count, &value, completion, PUT);
}

int far_get_list_notify(far_context *context, far_region *region, int rank, const far_piece *pieces,
                        size_t count, uint64_t value, const far_completion *completion)
{
    return transfer_list(context, region, rank, pieces, count, &value, completion, GET);
}

int far_put_notify(far_context *context, far_region *region, int rank, size_t offset,
                   const void *source, size_t size, uint64_t value,
                   const far_completion *completion)
{
    OBSERVE_POSTING(region, POSTING_PUT, context, .rank = rank, .offset = offset, .size = size,
                    .local = source, .notice = &value, .completion = completion);
    return transfer_slowly(context, region, rank, &(far_piece){(void *)source, offset, size}, 1,
                           &value, completion, PUT);
}
