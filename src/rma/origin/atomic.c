/* Atomics at their origin: single elements, accumulates, and the signal after a put. The quick
 * paths ask for memory that can be written, so a read of a read-only part takes the slow one. */
#include "rma/origin/atomic.h"

#include "base/allocate.h"
#include "core/device_atomic.h"
#include "core/observer.h"
#include "core/update.h"
#include "memory/cuda/copy.h"
#include "rma/origin/atomics_lock.h"
#include "rma/origin/by_card.h"
#include "rma/origin/lone.h"
#include "rma/origin/observed.h"
#include "rma/origin/transfer.h"

static ALWAYS_INLINE void update_directly(far_region *region, int rank, size_t offset,
                                          char *elements, const struct update *update, size_t size)
{
    struct region_header *header = region_mapped_peer(region, rank)->header;
    if (!region->locks_atomics ||
        update_needs_no_lock(header, offset, elements, update->type, size)) {
        update_lock_free(elements, update, size);
        return;
    }
    if (UNLIKELY(!atomics_try_lock(header, region->job->rank)))
        atomics_wait_for_lock(region->job, header);
    update_locked(header, offset, elements, update, size);
    atomics_unlock(header);
}

static void update_mapped(const struct operation *operation, far_region *region, int rank,
                          size_t offset, char *elements, const struct update *update, size_t size)
{
    if (operation->locked)
        update_locked(operation->locked, offset, elements, update, size);
    else
        update_directly(region, rank, offset, elements, update, size);
}

static ALWAYS_INLINE struct command command_for(const struct update *update, size_t offset,
                                                size_t size)
{
    return (struct command){.kind = update->expected ? COMMAND_COMPARE_SWAP : COMMAND_ACCUMULATE,
                            .type = (uint8_t)update->type,
                            .op = (uint8_t)update->op,
                            .size = (uint16_t)size,
                            .offset = offset};
}

static void update_by_command(struct operation *operation, far_region *region, int rank,
                              size_t offset, const struct update *update, size_t size)
{
    struct command command = command_for(update, offset, size);
    char *payload =
        operation_command(operation, region, rank, command,
                          update->old ? &(struct reply_buffer){.local = update->old} : NULL);
    if (update->expected) {
        copy_bytes(payload, update->expected, size);
        payload += size;
    }
    if (update->op != FAR_READ)
        operation_fill(operation, payload, update->operands, 0, size, 1);
}

/* Stages buffers that may be device memory on the host, and then updates directly, by the GPU or by
 * a command. A command's answer needs no staging, because the lane copies it to the device. */
static COLD int update_staged(struct operation *operation, far_region *region, int rank,
                              size_t offset, char *elements, struct update update, size_t size)
{
    char *staged = allocate_or_wait(3 * size);
    char *old = update.old;
    int status = FAR_OK;
    operation_unlock(operation);
    if (update.op != FAR_READ)
        status = device_copy(NULL, copy_of(staged, update.operands, size));
    if (update.expected && status == FAR_OK)
        status = device_copy(NULL, copy_of(staged + size, update.expected, size));
    update.operands = staged;
    update.expected = update.expected ? staged + size : NULL;
    bool is_by_gpu = region->has_gpu_atomics && !operation->keeps_order;
    if (status == FAR_OK && (elements || is_by_gpu)) {
        update.old = old ? staged + 2 * size : NULL;
        if (elements)
            update_mapped(operation, region, rank, offset, elements, &update, size);
        else
            status = device_atomic(region, rank, offset, &update, size);
        if (status == FAR_OK && old)
            status = device_copy(NULL, copy_of(old, update.old, size));
    } else if (status == FAR_OK) {
        operation->is_staging = true;
        update_by_command(operation, region, rank, offset, &update, size);
        operation->is_staging = false;
    }
    free(staged);
    return status;
}

static bool needs_staging(const far_region *region, const struct update *update)
{
    return devices_in_use() && (region->has_gpu_atomics || is_on_device(update->operands) ||
                                is_on_device(update->expected) || is_on_device(update->old));
}

/* Unless the origin's card takes such an update, it is a command for each word, even to this
 * process. So is a read, which must not overtake those commands. */
static bool is_for_card_only(const far_region *region, far_type type)
{
    return (region_has_exclusive_atomics(region) || region->is_updated_by_word) &&
           element_size(type) == CARD_WORD;
}

static void update_parts(struct operation *operation, far_region *region, int rank, size_t offset,
                         struct update update, size_t size)
{
    size_t each = element_size(update.type);
    bool is_staged = needs_staging(region, &update);
    for (size_t part; size > 0 && operation->failure == FAR_OK; size -= part, offset += part) {
        struct span span = is_for_card_only(region, update.type)
                               ? (struct span){offset, offset + each, NULL}
                               : operation_route(operation, region, rank, offset);
        part = round_down(min_size(size, span.end - offset), each);
        if (UNLIKELY(is_staged)) {
            char *elements = span.pointer && part > 0 ? span.pointer + (offset - span.begin) : NULL;
            part = min_size(max_size(part, each), MAX_COMMAND_SIZE);
            operation->failure =
                update_staged(operation, region, rank, offset, elements, update, part);
        } else if (span.pointer && part > 0) {
            update_mapped(operation, region, rank, offset, span.pointer + (offset - span.begin),
                          &update, part);
        } else {
            part = min_size(max_size(part, each), MAX_COMMAND_SIZE);
            update_by_command(operation, region, rank, offset, &update, part);
        }
        update_advance(&update, part);
    }
}

static int check_elements(const far_region *region, int rank, size_t offset,
                          const struct update *update, size_t count, size_t *size)
{
    if (!element_has_op(update->type, update->op))
        return element_refuse_op("an atomic", update->type, update->op);
    size_t each = element_size(update->type);
    if (__builtin_mul_overflow(each, count, size))
        return fail(FAR_ERR_RANGE, "%zu elements are more than any region holds", count);
    if (count > 0 && update->op != FAR_READ && !update->operands)
        return fail(FAR_ERR_ARGUMENT, "the operand is NULL");
    if (!region->locks_atomics && each > LARGEST_LOCK_FREE)
        return fail(FAR_ERR_UNSUPPORTED,
                    "atomics on elements of %zu bytes need FAR_REGION_LOCKED_ATOMICS", each);
    if (!region->locks_atomics && count > 0 &&
        ((region_part(region, rank)->misalignment + offset) & (each - 1)) != 0)
        return fail(FAR_ERR_ALIGNMENT,
                    "the element of %zu bytes at offset %zu of member %d is not aligned", each,
                    offset, rank);
    return FAR_OK;
}

static int check_update(struct operation *operation, far_region *region, int rank, size_t offset,
                        const struct update *update, size_t count, size_t *size)
{
    TRY(check_elements(region, rank, offset, update, count, size));
    operation->needs_lane |= count > 0 && is_for_card_only(region, update->type);
    return operation_check(operation, region, rank, offset, *size, direction_of(update->op));
}

static NOINLINE int update_slowly(far_context *context, far_region *region, int rank, size_t offset,
                                  const struct update *update, size_t count,
                                  const far_completion *completion)
{
    OBSERVE_POSTING(region, POSTING_UPDATE, context, .rank = rank, .offset = offset,
                    .local = update->operands, .count = count, .type = update->type,
                    .op = update->op, .expected = update->expected, .old = update->old,
                    .completion = completion);
    struct operation operation;
    size_t size;
    TRY(operation_begin(&operation, context, region, rank, completion, update->old != NULL));
    TRY(check_update(&operation, region, rank, offset, update, count, &size));
    TRY(atomics_start(&operation, region, rank));
    if (count != 1 || needs_staging(region, update) ||
        !update_by_card(&operation, region, offset, update))
        update_parts(&operation, region, rank, offset, *update, size);
    return atomics_finish(&operation);
}

static NOINLINE bool join_stream(far_context *context, far_region *region, int rank, size_t offset,
                                 const struct update *update)
{
    size_t size = element_size(update->type);
    return !update->old && !update->expected && update->op != FAR_READ &&
           size <= LARGEST_LOCK_FREE && region && (unsigned)rank < region->members &&
           !observer_is_due(region->job) &&
           ((region_part(region, rank)->misalignment + offset) & (size - 1)) == 0 &&
           operation_join_stream(context, region, rank, command_for(update, offset, size),
                                 update->operands);
}

static ALWAYS_INLINE int update_one(far_context *context, far_region *region, int rank,
                                    size_t offset, const struct update *update,
                                    const far_completion *completion)
{
    if (LIKELY(element_has_op(update->type, update->op) && !completion_reports(completion) &&
               (update->operands || update->op == FAR_READ))) {
        size_t size = element_size(update->type);
        char *element = operation_quick(region, rank, offset, size, PUT);
        if (LIKELY(element &&
                   (region->locks_atomics || update_can_be_lock_free(element, update->type)))) {
            update_directly(region, rank, offset, element, update, size);
            return FAR_OK;
        }
        if (!element && join_stream(context, region, rank, offset, update))
            return FAR_OK;
    }
    return update_slowly(context, region, rank, offset, update, 1, completion);
}

static NOINLINE int update_any(far_context *context, far_region *region, int rank, size_t offset,
                               far_type type, far_op op, const void *operand, void *old,
                               const far_completion *completion)
{
    return update_one(context, region, rank, offset, &(struct update){type, op, operand, NULL, old},
                      completion);
}

/* Under a lock, a word needs no alignment, and no card updates it. */
static ALWAYS_INLINE bool post_lone(far_context *context, far_region *region, int rank,
                                    size_t offset, const struct update *update,
                                    const far_completion *completion)
{
    return region && region->locks_atomics && (completion == FAR_BY_FLUSH || !update->old) &&
           lone_post(context, region, rank, command_for(update, offset, word_size(update->type)),
                     update->op == FAR_READ ? NULL : update->operands, update->old);
}

static NOINLINE int update_unmapped(far_context *context, far_region *region, int rank,
                                    size_t offset, far_type type, far_op op, const void *operand,
                                    void *old, const far_completion *completion)
{
    struct update update = {type, op, operand, NULL, old};
    if ((!old && join_stream(context, region, rank, offset, &update)) ||
        post_lone(context, region, rank, offset, &update, completion))
        return FAR_OK;
    return update_slowly(context, region, rank, offset, &update, 1, completion);
}

int far_atomic(far_context *context, far_region *region, int rank, size_t offset, far_type type,
               far_op op, const void *operand, void *old, const far_completion *completion)
{
    size_t size = word_size(type);
    if (size > 0 && op <= FAR_SUM && (operand || op == FAR_READ) &&
        !completion_reports(completion)) {
        char *word = operation_quick(region, rank, offset, size, PUT);
        if (UNLIKELY(!word))
            return update_unmapped(context, region, rank, offset, type, op, operand, old,
                                   completion);
        if (word_update(size,
                        region->locks_atomics ? region_mapped_peer(region, rank)->header : NULL,
                        region->job->rank, offset, word, op, operand, NULL, old) != WORD_REFUSED)
            return FAR_OK;
    }
    return update_any(context, region, rank, offset, type, op, operand, old, completion);
}

int far_compare_swap(far_context *context, far_region *region, int rank, size_t offset,
                     far_type type, const void *expected, const void *desired, void *old,
                     const far_completion *completion)
{
    if (UNLIKELY(!expected))
        return fail(FAR_ERR_ARGUMENT, "the expected value is NULL");
    return update_one(context, region, rank, offset,
                      &(struct update){type, FAR_REPLACE, desired, expected, old}, completion);
}

int far_accumulate(far_context *context, far_region *region, int rank, size_t offset, far_type type,
                   far_op op, const void *operands, void *old, size_t count,
                   const far_completion *completion)
{
    if (count == 1)
        return far_atomic(context, region, rank, offset, type, op, operands, old, completion);
    return update_slowly(context, region, rank, offset,
                         &(struct update){type, op, operands, NULL, old}, count, completion);
}

static void update_blocks_directly(far_region *region, int rank, size_t offset, char *first,
                                   const struct update *update,
                                   const struct update_strides *strides)
{
    struct region_header *header =
        region->locks_atomics ? region_mapped_peer(region, rank)->header : NULL;
    if (header && UNLIKELY(!atomics_try_lock(header, region->job->rank)))
        atomics_wait_for_lock(region->job, header);
    update_blocks(header, offset, first, update, strides);
    if (header)
        atomics_unlock(header);
}

static void update_blocks_by_command(struct operation *operation, far_region *region, size_t offset,
                                     const struct update *update,
                                     const struct update_strides *strides)
{
    const far_strides *blocks = &strides->blocks;
    struct command command = {.kind = COMMAND_ACCUMULATE_STRIDED,
                              .type = (uint8_t)update->type,
                              .op = (uint8_t)update->op,
                              .size = (uint16_t)(blocks->count * blocks->block),
                              .offset = offset};
    struct reply_buffer reply_buffer = {update->old, strides->old_stride, blocks->block, NULL};
    struct command_strides *payload = operation_command(operation, region, operation->rank, command,
                                                        update->old ? &reply_buffer : NULL);
    *payload = (struct command_strides){blocks->remote_stride, blocks->block};
    if (update->op != FAR_READ)
        operation_fill(operation, payload + 1, update->operands, blocks->local_stride,
                       blocks->block, blocks->count);
}

/* Takes together the blocks that go the same way. One that does not fit a span or a command goes
 * alone, as do all that may involve a device or a card. */
static void route_blocks(struct operation *operation, far_region *region, size_t offset,
                         const struct update *update, const struct update_strides *strides)
{
    int rank = operation->rank;
    const far_strides *blocks = &strides->blocks;
    bool go_alone = is_for_card_only(region, update->type) || devices_in_use() ||
                    region_part(region, rank)->is_device;
    struct update_strides some = *strides;
    for (size_t done = 0; done < blocks->count; done += max_size(some.blocks.count, 1)) {
        size_t at = offset + done * (size_t)blocks->remote_stride;
        struct update rest = update_from_block(*update, strides, done);
        struct span span = operation_route(operation, region, rank, at);
        size_t count = min_size(blocks->count - done, blocks_within(span, at, blocks));
        if (!span.pointer)
            count = min_size(count, MAX_COMMAND_SIZE / blocks->block);
        some.blocks.count = go_alone ? 0 : count;
        if (some.blocks.count == 0)
            update_parts(operation, region, rank, at, rest, blocks->block);
        else if (span.pointer)
            update_blocks_directly(region, rank, at, span.pointer + (at - span.begin), &rest,
                                   &some);
        else
            update_blocks_by_command(operation, region, at, &rest, &some);
    }
}

int accumulate_strided(far_context *context, far_region *region, int rank, size_t offset,
                       far_type type, far_op op, const void *operands, void *old,
                       const struct update_strides *strides, const far_completion *completion)
{
    const far_strides *blocks = &strides->blocks;
    struct update update = {type, op, operands, NULL, old};
    size_t lowest;
    size_t extent;
    if (!strides_extent(offset, blocks->remote_stride, blocks->block, blocks->count, &lowest,
                        &extent))
        return fail(FAR_ERR_RANGE, "%zu blocks at offset %zu run out of any region", blocks->count,
                    offset);
    char *mapped = operation_quick(region, rank, lowest, extent, PUT);
    if (mapped && region->locks_atomics && !completion_reports(completion)) {
        update_blocks_directly(region, rank, offset, mapped + (offset - lowest), &update, strides);
        return FAR_OK;
    }
    struct operation operation;
    size_t each;
    TRY(operation_begin(&operation, context, region, rank, completion, old != NULL));
    TRY(check_elements(region, rank, offset, &update, 1, &each));
    if (blocks->count > 1) /* the second block shows whether the stride is aligned */
        TRY(check_elements(region, rank, offset + (size_t)blocks->remote_stride, &update, 1,
                           &each));
    TRY(region->is_dynamic
            ? check_dynamic_blocks(&operation, region, direction_of(op), offset, blocks)
            : operation_check(&operation, region, rank, lowest, extent, direction_of(op)));
    TRY(operation_start(&operation));
    route_blocks(&operation, region, offset, &update, strides);
    return operation_finish(&operation);
}

int accumulate_list(far_context *context, far_region *region, int rank, far_type type, far_op op,
                    const far_piece *pieces, size_t count, const far_completion *completion)
{
    size_t lowest;
    size_t extent;
    char *mapped = region->locks_atomics && !completion_reports(completion) &&
                           pieces_extent(pieces, count, &lowest, &extent)
                       ? operation_quick(region, rank, lowest, extent, PUT)
                       : NULL;
    if (mapped) {
        struct region_header *header = region_mapped_peer(region, rank)->header;
        if (UNLIKELY(!atomics_try_lock(header, region->job->rank)))
            atomics_wait_for_lock(region->job, header);
        update_pieces(header, lowest, extent, mapped, type, op, pieces, count);
        atomics_unlock(header);
        return FAR_OK;
    }
    struct operation operation;
    size_t size;
    TRY(operation_begin(&operation, context, region, rank, completion, false));
    operation.has_parts = count > 1;
    for (const far_piece *piece = pieces; piece < pieces + count; piece++)
        TRY(check_update(&operation, region, rank, piece->offset,
                         &(struct update){type, op, piece->local, NULL, NULL},
                         piece->size / element_size(type), &size));
    TRY(operation_start(&operation));
    for (const far_piece *piece = pieces; piece < pieces + count; piece++)
        update_parts(&operation, region, rank, piece->offset,
                     (struct update){type, op, piece->local, NULL, NULL}, piece->size);
    return operation_finish(&operation);
}

int far_put_signal(far_context *context, far_region *region, int rank, size_t offset,
                   const void *source, size_t size, const far_signal *signal,
                   const far_completion *completion)
{
    struct operation operation;
    TRY(operation_begin(&operation, context, region, rank, completion, false));
    if (UNLIKELY(!signal))
        return fail(FAR_ERR_ARGUMENT, "the signal is NULL");
    OBSERVE_POSTING(region, POSTING_PUT, context, .rank = rank, .offset = offset, .size = size,
                    .local = source, .signal = signal, .completion = completion);
    far_region *signal_region = signal->region ? signal->region : region;
    int signal_rank = signal_region->team == region->team
                          ? rank
                          : team_rank_of(signal_region->team, operation.process);
    if (UNLIKELY(signal_region->job != region->job || signal_rank < 0))
        return fail(FAR_ERR_RANK, "member %d has no part in the signal's region", rank);
    struct update update = {
        .type = FAR_UINT64, .op = signal->op, .operands = (const char *)&signal->value};
    size_t signal_size;
    operation.has_parts = size > 0;
    TRY(transfer_check(&operation, region, PUT, offset, source, size));
    TRY(check_update(&operation, signal_region, signal_rank, signal->offset, &update, 1,
                     &signal_size));
    TRY(atomics_start(&operation, signal_region, signal_rank));
    transfer_bytes(&operation, region, PUT, offset, source, size);
    /* If the data went by command, so must the signal. Either way the update is a release. */
    operation.keeps_order = operation.keeps_order || operation.has_commands;
    update_parts(&operation, signal_region, signal_rank, signal->offset, update, signal_size);
    return atomics_finish(&operation);
}
