/* When a put or get goes by cross-memory attach, and how a waiting target shares the copy. */
#include "rma/origin/by_cma.h"

#include "rma/origin/transfer.h"

/* A call costs as much as sending some kilobytes through the ring, and each block costs more. */
#define LEAST_SIZE (16 * KIB)
#define LEAST_BLOCK KIB
/* Up to this size, two copies through the ring are quicker than one by the kernel, provided that
 * the target is polling and has no other origin to serve. */
#define LARGEST_BY_RING (128 * KIB)
/* This bounds how long a target waits to close its gate, or spends on its half. */
#define LARGEST_PIECE (2 * MIB)
/* A small copy is quicker than waking an agent, but a stream is quicker in batches. */
enum { SMALL_COPIES_PER_WAIT = 8 };
enum { CALL_NS = 1000 }; /* a low estimate, as in traffic.h */

static bool pays(struct operation *operation, const struct inbox *inbox, const far_strides *strides)
{
    const struct doorbell *doorbell = &inbox->doorbell;
    size_t size = strides->block * strides->count;
    if (strides->count > 1 && strides->block < LEAST_BLOCK)
        return false;
    if (size >= LEAST_SIZE)
        return size > LARGEST_BY_RING || atomic_load(&doorbell->pollers) == 0 ||
               ring_serves_another(inbox, operation->job->rank);
    if (this_thread.small_copies == SMALL_COPIES_PER_WAIT || atomic_load(&doorbell->stands_back) ||
        operation_has_outstanding(operation) || atomic_load(&doorbell->pollers) != 0)
        return false;
    this_thread.small_copies++;
    return true;
}

/* `help` becomes an operation of its own, so that its failure is not the caller's. */
static bool ask_for_help(struct operation *help, const struct operation *operation,
                         far_region *region, enum direction direction, size_t offset,
                         struct command_buffer buffer)
{
    if (operation_begin(help, operation->context, region, operation->rank, NULL, true) != FAR_OK ||
        operation_has_outstanding(help))
        return false;
    help->needs_lane = true;
    if (operation_start(help) != FAR_OK)
        return false;
    struct command command = {.kind = direction == PUT ? COMMAND_CMA_PUT : COMMAND_CMA_GET,
                              .flags = COMMAND_ANSWERED,
                              .offset = offset};
    memcpy(operation_command(help, region, help->rank, command, NULL), &buffer, sizeof buffer);
    lane_commit(help->lane, NULL, true);
    operation_unlock(help);
    return true;
}

size_t transfer_by_cma(struct operation *operation, far_region *region, enum direction direction,
                       size_t offset, char *local, far_strides strides)
{
    far_job *job = operation->job;
    const struct region_peer *target = region_peer(region, operation->rank);
    struct inbox *inbox = &job->peers.inboxes[neighbour_of(&job->peers, operation->process)];
    if (!target->header || operation->keeps_order ||
        region_part(region, operation->rank)->is_device || job->observer ||
        job->settings.way == WAY_AGENT || !pays(operation, inbox, &strides))
        return 0;
    strides.block = min_size(strides.block, LARGEST_PIECE);
    strides.count =
        min_size(min_size(strides.count, CMA_MAX_BLOCKS), LARGEST_PIECE / strides.block);

    /* Nobody else checks the bounds, so the attachment must be known, and stay until the end. */
    struct cma_condition attached = {&target->header->detaches, 0};
    if (region->is_dynamic) {
        attached.expected = atomic_load(attached.word);
        struct span span = operation_route(operation, region, operation->rank, offset);
        if (span.end == SIZE_MAX || blocks_within(span, offset, &strides) < strides.count)
            return 0;
    }
    operation_unlock(operation);

    /* The target helps one origin at a time, or it would be the bottleneck of many. */
    size_t size = strides.block * strides.count;
    size_t half = round_down(size / 2, 4 * KIB);
    struct operation help;
    bool has_turn = strides.count == 1 && size >= LEAST_SHARED_COPY &&
                    operation_may_wait(operation) && atomic_load(&inbox->doorbell.pollers) != 0 &&
                    !atomic_exchange(&inbox->is_helping, true);
    bool is_helped =
        has_turn && ask_for_help(&help, operation, region, direction, offset + half,
                                 (struct command_buffer){(uintptr_t)local + half, size - half});
    if (is_helped)
        strides.block = half;
    bool is_copied = cma_copy(job, operation->process, direction, target->base + offset, local,
                              &strides, region->is_dynamic ? &attached : NULL);
    if (is_helped && operation_finish(&help) != FAR_OK)
        size = half;
    if (has_turn)
        atomic_store(&inbox->is_helping, false);
    if (is_copied)
        traffic_count(region, operation->rank, offset, CALL_NS + size / BYTES_PER_NS);
    return is_copied ? size : 0;
}
