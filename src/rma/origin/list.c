/* Puts and gets of lists of pieces, and the notification that may follow them. */
#include "core/observer.h"
#include "core/strides.h"
#include "rma/origin/observed.h"
#include "rma/origin/transfer.h"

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
    for (size_t i = 0; i < count; i++)
        transfer_bytes(&operation, region, direction, pieces[i].offset, pieces[i].local,
                       pieces[i].size);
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
