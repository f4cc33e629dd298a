/* Checking and executing one command. Nothing that a peer sends is trusted. */
#include "rma/target/command.h"

#include "base/word.h"
#include "core/attachment.h"
#include "core/cma.h"
#include "core/queue.h"
#include "core/strides.h"
#include "core/ticket.h"
#include "core/update.h"
#include "net/rendezvous.h"
#include "rma/target/device_command.h"
#include "rma/target/loopback.h"

static bool is_well_formed_rendezvous(const struct command *command)
{
    if (command->size < EXPOSED_BUFFER_HEAD)
        return false;
    size_t rest = command->size - EXPOSED_BUFFER_HEAD;
    uint64_t key_size =
        ((const struct exposed_buffer *)(const void *)(command + 1))->remote.key_size;
    if (command->op != RENDEZVOUS_LIST)
        return rest == key_size && key_size <= MAX_KEY;
    return key_size == 0 && rest > 0 && rest % sizeof(struct command_block) == 0 &&
           rest / sizeof(struct command_block) <= MOST_LISTED_BLOCKS;
}

static bool is_well_formed(const struct command *command)
{
    const struct command_strides *strides = (const void *)(command + 1);
    bool fetches = command->flags & COMMAND_FETCHES;
    if (command->flags == COMMAND_FORWARDED)
        return command->kind == COMMAND_PUT ||
               (command->kind == COMMAND_ACCUMULATE && element_has_op(command->type, command->op) &&
                command->op != FAR_READ && command->size == element_size(command->type));
    if (command->flags > (COMMAND_ANSWERED | COMMAND_FETCHES) || command->flags == COMMAND_FETCHES)
        return false;
    switch (command->kind) {
    case COMMAND_PUT:
    case COMMAND_GET:
        return fetches == (command->kind == COMMAND_GET);
    case COMMAND_PUT_STRIDED:
    case COMMAND_GET_STRIDED:
        return fetches == (command->kind == COMMAND_GET_STRIDED) && strides->block > 0 &&
               command->size > 0 && command->size % strides->block == 0;
    case COMMAND_ACCUMULATE:
        return element_has_op(command->type, command->op) &&
               command->size % element_size(command->type) == 0;
    case COMMAND_ACCUMULATE_STRIDED:
        return element_has_op(command->type, command->op) && strides->block > 0 &&
               strides->block % element_size(command->type) == 0 && command->size > 0 &&
               command->size % strides->block == 0;
    case COMMAND_COMPARE_SWAP:
        return command->type < TYPE_COUNT && command->size == element_size(command->type);
    case COMMAND_LOOK_UP:
        return fetches && command->size == sizeof(struct attachment_record);
    case COMMAND_RENDEZVOUS_PUT:
    case COMMAND_RENDEZVOUS_GET:
        return !fetches && is_well_formed_rendezvous(command);
    case COMMAND_NOTIFY:
    case COMMAND_CMA_PUT:
    case COMMAND_CMA_GET:
        return !fetches;
    case COMMAND_LOCK:
    case COMMAND_UNLOCK:
        return !fetches && command->op < LOCK_MODES;
    default:
        return false;
    }
}

/* A stream is mostly commands of one word each, which differ only in their offsets and words. */
enum { WORD_COMMAND = sizeof(struct command) + sizeof(uint64_t), AHEAD = 16 * WORD_COMMAND };

static bool is_word_command(const struct command *command)
{
    return (command->kind == COMMAND_PUT || command->kind == COMMAND_ACCUMULATE) &&
           (command->flags & ~COMMAND_FORWARDED) == 0 && command_length(command) == WORD_COMMAND;
}

/* Whether the `room` bytes at `bytes` begin with a command that differs only in offset and word. */
static bool is_alike(const struct command *command, const char *bytes, size_t room)
{
    if (room < WORD_COMMAND)
        return false;
    /* A forwarder's own commands lie scattered among its neighbours', and must not end the run. */
    const struct command ignored = {.flags = command->flags & COMMAND_FORWARDED};
    return ((word_from(bytes, 8) ^ word_from(command, 8)) & ~word_from(&ignored, 8)) == 0;
}

bool batch_is_well_formed(const struct message *batch, size_t size)
{
    size_t reply_length = 0;
    for (size_t at = sizeof *batch; at < size;) {
        const struct command *command = (const void *)((const char *)batch + at);
        if (size - at < sizeof *command || size - at < command_length(command) ||
            !is_well_formed(command))
            return false;
        reply_length += command_answer_length(command);
        at += command_length(command);
        if (is_word_command(command))
            while (is_alike(command, (const char *)batch + at, size - at))
                at += WORD_COMMAND;
    }
    return reply_length <= MAX_BODY;
}

static bool holds(const far_region *region, size_t offset, size_t size)
{
    return region->is_dynamic ? attachments_cover(region, offset, size)
                              : range_fits(offset, size, region->size);
}

/* Only what is known to read is allowed on a read-only part. */
static bool only_reads(const struct command *command)
{
    switch (command->kind) {
    case COMMAND_GET:
    case COMMAND_GET_STRIDED:
    case COMMAND_RENDEZVOUS_GET:
    case COMMAND_CMA_GET:
    case COMMAND_LOOK_UP:
        return true;
    case COMMAND_ACCUMULATE:
    case COMMAND_ACCUMULATE_STRIDED:
        return command->op == FAR_READ;
    default:
        return false;
    }
}

static int check_permission(const far_region *region, const struct command *command)
{
    return UNLIKELY(region->own_part.is_read_only) && !only_reads(command) ? FAR_ERR_READ_ONLY
                                                                           : FAR_OK;
}

static char *address_of(const far_region *region, size_t offset)
{
    return (char *)((uintptr_t)region->base + offset);
}

/* `distances` is the elements' address, with the bits of any stride added. */
static int check_lock_free(far_type type, uintptr_t distances)
{
    size_t each = element_size(type);
    if (each > LARGEST_LOCK_FREE)
        return FAR_ERR_UNSUPPORTED;
    return distances & (each - 1) ? FAR_ERR_ALIGNMENT : FAR_OK;
}

static int accumulate_blocks(far_region *region, const struct command *command, char *fetched)
{
    const struct command_strides *payload = (const void *)(command + 1);
    ptrdiff_t packed = (ptrdiff_t)payload->block;
    struct update_strides strides = {
        {payload->block, command->size / payload->block, packed, payload->stride}, packed};
    struct update update = {command->type, command->op, (const char *)(payload + 1), NULL,
                            command->flags & COMMAND_FETCHES ? fetched : NULL};
    char *first = address_of(region, command->offset);
    struct region_header *header = region->locks_atomics ? region->header : NULL;
    if (region->device) /* origins send a device one command for each block */
        return FAR_ERR_UNSUPPORTED;
    if (!header)
        TRY(check_lock_free(update.type, (uintptr_t)first | (uintptr_t)payload->stride));
    else if (!atomics_try_lock(header, region->job->rank))
        return FAR_ERR_BUSY;
    update_blocks(header, command->offset, first, &update, &strides);
    if (header)
        atomics_unlock(header);
    return FAR_OK;
}

/* An origin that could not ask what is attached sends blocks of several attachments together. */
static bool holds_each(const far_region *region, size_t offset,
                       const struct command_strides *strides, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!holds(region, offset + i * (size_t)strides->stride, strides->block))
            return false;
    return true;
}

static int run_strided(far_region *region, const struct command *command, char *fetched)
{
    const struct command_strides *strides = (const void *)(command + 1);
    size_t block = strides->block;
    size_t count = command->size / block;
    size_t lowest;
    size_t extent;
    if (!strides_extent(command->offset, strides->stride, block, count, &lowest, &extent) ||
        !(holds(region, lowest, extent) || holds_each(region, command->offset, strides, count)))
        return FAR_ERR_RANGE;
    if (command->kind == COMMAND_ACCUMULATE_STRIDED)
        return accumulate_blocks(region, command, fetched);
    char *first = address_of(region, command->offset);
    if (UNLIKELY(region->device))
        return command->kind == COMMAND_PUT_STRIDED
                   ? device_command_write(region, first, strides->stride, strides + 1, block, count)
                   : device_command_read(region, first, strides->stride, fetched, block, count);
    if (command->kind == COMMAND_PUT_STRIDED)
        copy_strided(first, strides->stride, strides + 1, (ptrdiff_t)block, block, count);
    else
        copy_strided(fetched, (ptrdiff_t)block, first, strides->stride, block, count);
    return FAR_OK;
}

static struct update update_of(const struct command *command, char *fetched)
{
    const char *payload = (const char *)(command + 1);
    struct update update = {command->type, command->op, payload, NULL,
                            command->flags & COMMAND_FETCHES ? fetched : NULL};
    if (command->kind == COMMAND_COMPARE_SWAP) {
        update.expected = payload;
        update.operands = payload + command->size;
    }
    return update;
}

static int run_atomic(far_region *region, const struct command *command, char *fetched)
{
    char *elements = address_of(region, command->offset);
    struct update update = update_of(command, fetched);
    if (UNLIKELY(region->device))
        return device_command_update(region, elements, &update, command->size);
    if (region->locks_atomics && !update_needs_no_lock(region->header, command->offset, elements,
                                                       update.type, command->size)) {
        if (!atomics_try_lock(region->header, region->job->rank))
            return FAR_ERR_BUSY;
        update_locked(region->header, command->offset, elements, &update, command->size);
        atomics_unlock(region->header);
        return FAR_OK;
    }
    TRY(check_lock_free(update.type, (uintptr_t)elements));
    update_lock_free(elements, &update, command->size);
    return FAR_OK;
}

static int notify(far_region *region, int origin, uint64_t value)
{
    if (!region->notifications)
        return FAR_ERR_STATE;
    /* Once the job is being left, nobody will read the queue again. */
    if (!queue_try_reserve(region->notifications))
        return atomic_load(&region->job->leaving) ? FAR_OK : FAR_ERR_BUSY;
    int rank =
        job_is_outsider(region->job, origin) ? FAR_OUTSIDE : team_rank_of(region->team, origin);
    queue_push(region->notifications, &(far_event){value, rank, FAR_OK, FAR_EVENT_NOTIFICATION});
    return FAR_OK;
}

static int look_up(const far_region *region, size_t address, char *fetched)
{
    struct attachment_record record;
    if (!region->is_dynamic || !attachments_describe(region, address, &record))
        return FAR_ERR_RANGE;
    memcpy(fetched, &record, sizeof record);
    return FAR_OK;
}

static int run_on_device(far_region *region, const struct command *command, char *fetched)
{
    char *address = address_of(region, command->offset);
    if (command->size == 0)
        return FAR_OK;
    if (command->kind == COMMAND_PUT)
        return device_command_write(region, address, 0, command + 1, command->size, 1);
    if (command->kind == COMMAND_GET)
        return device_command_read(region, address, 0, fetched, command->size, 1);
    return run_atomic(region, command, fetched);
}

static int run_cma(far_region *region, int origin, const struct command *command)
{
    const struct command_buffer *buffer = (const void *)(command + 1);
    if (!holds(region, command->offset, buffer->size))
        return FAR_ERR_RANGE;
    bool is_copied = !region->device &&
                     cma_copy(region->job, origin, command->kind == COMMAND_CMA_PUT ? GET : PUT,
                              buffer->address, address_of(region, command->offset),
                              &(far_strides){.block = buffer->size, .count = 1}, NULL);
    return is_copied ? FAR_OK : FAR_ERR_UNSUPPORTED;
}

static int run_on_memory(far_region *region, const struct command *command, char *fetched)
{
    if (command->kind == COMMAND_LOOK_UP)
        return look_up(region, command->offset, fetched);
    if (command->kind == COMMAND_PUT_STRIDED || command->kind == COMMAND_GET_STRIDED ||
        command->kind == COMMAND_ACCUMULATE_STRIDED)
        return run_strided(region, command, fetched);
    if (!holds(region, command->offset, command->size))
        return FAR_ERR_RANGE;
    if (UNLIKELY(region->device))
        return run_on_device(region, command, fetched);
    if (command->kind == COMMAND_PUT)
        copy_bytes(address_of(region, command->offset), command + 1, command->size);
    else if (command->kind == COMMAND_GET)
        copy_bytes(fetched, address_of(region, command->offset), command->size);
    else
        return run_atomic(region, command, fetched);
    return FAR_OK;
}

/* For a command that may be forwarded or not. Returns NULL wherever region_quick does. */
static ALWAYS_INLINE char *mapped_address(far_region *region, const struct command *command)
{
    int is_forwarded = command->flags == COMMAND_FORWARDED;
    if (UNLIKELY(!is_forwarded & (command->offset != forwarded_offset(command))))
        return NULL;
    return region_quick(region, region->team->rank + is_forwarded * forwarded_distance(command),
                        forwarded_offset(command), command->size, PUT);
}

static NOINLINE size_t run_forwarded_words(far_region *region, const struct command *first,
                                           size_t room)
{
    const struct command like = *first;
    const char *bytes = (const char *)first;
    size_t done = 0;
    if (!region->allows_routing)
        return 0;
    (void)region_peer(region, region->team->rank); /* region_quick needs this first use */
    for (; is_alike(&like, bytes + done, room - done); done += WORD_COMMAND) {
        const struct command *command = (const void *)(bytes + done);
        char *element = mapped_address(region, command);
        if (room - done >= AHEAD + WORD_COMMAND)
            __builtin_prefetch(mapped_address(region, (const void *)(bytes + done + AHEAD)), 1);
        order_payload_before_flag(); /* as in command_run */
        if (element && like.kind == COMMAND_PUT)
            copy_bytes(element, command + 1, like.size);
        else if (element && update_can_be_lock_free(element, like.type))
            atomic_element_update(element, like.type, like.op, command + 1, NULL);
        else
            break;
    }
    return done;
}

size_t command_run_words(far_region *region, const struct command *first, size_t room)
{
    const struct command like = *first;
    bool is_put = like.kind == COMMAND_PUT;
    if (like.flags == COMMAND_FORWARDED)
        return is_word_command(&like) ? run_forwarded_words(region, first, room) : 0;
    if (!is_word_command(&like) || region->is_dynamic || region->device ||
        region->own_part.is_read_only ||
        (!is_put && (region->locks_atomics || command_is_for_card(region, &like) ||
                     like.size != element_size(like.type))))
        return 0;
    const char *bytes = (const char *)first;
    size_t done = 0;
    for (; is_alike(&like, bytes + done, room - done); done += WORD_COMMAND) {
        const struct command *command = (const void *)(bytes + done);
        if (!range_fits(command->offset, like.size, region->size))
            break;
        char *element = region->base + command->offset;
        /* If the commands ahead differ, this prefetches a wrong address, which is harmless. */
        if (room - done >= AHEAD + WORD_COMMAND)
            command_prefetch(region, (const void *)(bytes + done + AHEAD));
        order_payload_before_flag(); /* as in command_run */
        if (is_put)
            copy_bytes(element, command + 1, like.size);
        else if (update_can_be_lock_free(element, like.type))
            atomic_element_update(element, like.type, like.op, command + 1, NULL);
        else
            break;
    }
    return done;
}

static int map_forwarded(far_region *region, int rank, size_t offset, size_t size, char **address)
{
    if (!region->allows_routing || team_check_rank(region->team, rank) != FAR_OK ||
        !is_neighbour(&region->job->peers, region_process(region, rank)))
        return FAR_ERR_ARGUMENT;
    if (!range_fits(offset, size, region_part(region, rank)->size))
        return FAR_ERR_RANGE;
    const struct region_peer *target = region_peer(region, rank);
    if (!target->pointer || !range_fits(offset - target->direct_offset, size, target->direct_size))
        return FAR_ERR_MEMORY;
    *address = target->pointer + (offset - target->direct_offset);
    return FAR_OK;
}

int command_run_forwarded(far_region *region, const struct command *command)
{
    char *address;
    TRY(map_forwarded(region, region->team->rank + forwarded_distance(command),
                      forwarded_offset(command), command->size, &address));
    order_payload_before_flag(); /* as in command_run */
    if (command->kind == COMMAND_PUT) {
        copy_bytes(address, command + 1, command->size);
        return FAR_OK;
    }
    TRY(check_lock_free(command->type, (uintptr_t)address));
    atomic_element_update(address, command->type, command->op, command + 1, NULL);
    return FAR_OK;
}

static bool holds_all(const far_region *region, const struct command_block *blocks, size_t count,
                      size_t total)
{
    for (const struct command_block *block = blocks; block < blocks + count; block++)
        if (!holds(region, block->offset, block->size) ||
            __builtin_sub_overflow(total, block->size, &total))
            return false;
    return total == 0;
}

static int start_rendezvous(far_region *region, int origin, const struct command *command,
                            struct rendezvous_transfer **transfer)
{
    bool is_get = command->kind == COMMAND_RENDEZVOUS_GET;
    struct exposed_buffer exposed;
    if (command->op != RENDEZVOUS_LIST) {
        memcpy(&exposed, command + 1, command->size);
        if (!holds(region, command->offset, exposed.remote.size))
            return FAR_ERR_RANGE;
        return rendezvous_start(region->job, &region->transfers, origin, is_get,
                                address_of(region, command->offset), &exposed, transfer);
    }
    memcpy(&exposed, command + 1, EXPOSED_BUFFER_HEAD);
    const struct command_block *blocks =
        (const void *)((const char *)(command + 1) + EXPOSED_BUFFER_HEAD);
    size_t count = (command->size - EXPOSED_BUFFER_HEAD) / sizeof *blocks;
    if (!holds_all(region, blocks, count, exposed.remote.size))
        return FAR_ERR_RANGE;
    return rendezvous_start_list(region->job, &region->transfers, origin, is_get,
                                 (uintptr_t)region->base, blocks, count, &exposed, transfer);
}

int command_run_rendezvous(far_region *region, int origin, const struct command *command,
                           struct rendezvous_transfer **transfer)
{
    if (region->device)
        return FAR_ERR_ARGUMENT;
    TRY(check_permission(region, command));
    /* The lock is held until the transfer is listed, so that a detach finds it and waits. */
    if (region->is_dynamic && !attachments_try_lock(region))
        return FAR_ERR_BUSY;
    order_payload_before_flag();
    int status = start_rendezvous(region, origin, command, transfer);
    if (region->is_dynamic)
        attachments_unlock(region);
    return status;
}

int command_run_by_card(far_region *region, const struct command *command, char *fetched,
                        struct loopback **loopback)
{
    struct update update = update_of(command, fetched);
    if (command->kind == COMMAND_ACCUMULATE_STRIDED || command->size != CARD_WORD)
        return FAR_ERR_UNSUPPORTED; /* origins send one command for each word */
    TRY(check_permission(region, command));
    if (!holds(region, command->offset, CARD_WORD))
        return FAR_ERR_RANGE;
    TRY(check_lock_free(update.type, (uintptr_t)address_of(region, command->offset)));
    order_payload_before_flag();
    return loopback_update(region, command->offset, &update, loopback);
}

int command_run(far_region *region, int origin, const struct command *command, char *fetched)
{
    /* Origins send no command for a fence, so every command acts as if a fence preceded it. */
    order_payload_before_flag();
    if (command->kind == COMMAND_NOTIFY)
        return notify(region, origin, command->offset);
    TRY(check_permission(region, command));
    if (region->is_dynamic && !attachments_try_lock(region))
        return FAR_ERR_BUSY;
    int status = command->kind == COMMAND_CMA_PUT || command->kind == COMMAND_CMA_GET
                     ? run_cma(region, origin, command)
                     : run_on_memory(region, command, fetched);
    if (region->is_dynamic)
        attachments_unlock(region);
    return status;
}
