/* Farside inside CUDA kernels. The host gets a region's handle from far_region_for_kernels.
 *
 * Memory that is mapped for this GPU takes loads and stores. All else, and every atomic, goes
 * through a ring to a thread of the host. Calls return FAR_OK or a FAR_ERR_ code. A call returns
 * once its buffer is the caller's again, and a write is sure to be visible only after a flush. */
#ifndef FARSIDE_DEVICE_H
#define FARSIDE_DEVICE_H

#include "farside/device_requests.h"

/* Who makes a call: all threads of a warp or a block make it together, with the same arguments. */
typedef enum far_group { FAR_THREAD, FAR_WARP, FAR_BLOCK } far_group;

/* ---- Helpers, which are no part of the interface ---- */

FAR_GPU unsigned far_gpu_index(far_group group)
{
    if (group == FAR_THREAD)
        return 0;
    return group == FAR_WARP ? far_gpu_thread() % FAR_GPU_WARP_SIZE : far_gpu_thread();
}

FAR_GPU unsigned far_gpu_count(far_group group)
{
    if (group != FAR_WARP)
        return group == FAR_THREAD ? 1 : far_gpu_threads();
    unsigned from_here = far_gpu_threads() - (far_gpu_thread() - far_gpu_index(FAR_WARP));
    return from_here < FAR_GPU_WARP_SIZE ? from_here : FAR_GPU_WARP_SIZE;
}

/* What any thread of the group did before this is ordered before what any does after. A release
 * is cumulative, so one thread's then publishes the writes of all; an acquire likewise. */
FAR_GPU int far_gpu_meet(far_group group, int status)
{
    __asm__ volatile("" : : : "memory"); /* the copies ignore the buffers' types */
    if (group == FAR_THREAD)
        return status;
    return group == FAR_WARP ? far_gpu_meet_warp(far_gpu_count(group), status)
                             : far_gpu_meet_block(status);
}

FAR_GPU int far_gpu_check(const far_device_region *region, int rank, size_t offset, size_t size)
{
    if (rank < 0 || rank >= region->members)
        return FAR_ERR_RANK;
    uint64_t limit = region->targets[rank].size;
    return offset <= limit && size <= limit - offset ? FAR_OK : FAR_ERR_RANGE;
}

FAR_GPU int far_gpu_check_signal(const far_device_region *region, int rank, size_t offset)
{
    int status = far_gpu_check(region, rank, offset, sizeof(uint64_t));
    if (status != FAR_OK || !region->targets[rank].pointer)
        return status;
    uintptr_t address = (uintptr_t)region->targets[rank].pointer + offset;
    return address % sizeof(uint64_t) == 0 ? FAR_OK : FAR_ERR_ALIGNMENT;
}

FAR_GPU int far_gpu_transfer(far_group group, far_device_region *region, int is_put, int rank,
                             size_t offset, char *local, size_t size)
{
    int status = far_gpu_check(region, rank, offset, size);
    if (status != FAR_OK || (!local && size > 0))
        return status != FAR_OK ? status : FAR_ERR_ARGUMENT;
    char *mapped = region->targets[rank].pointer;
    far_gpu_meet(group, FAR_OK); /* every thread has finished with the buffer */
    if (mapped)
        far_gpu_copy(is_put ? mapped + offset : local, is_put ? local : mapped + offset, size,
                     far_gpu_index(group), far_gpu_count(group));
    else if (far_gpu_index(group) == 0)
        status = far_ring_transfer(region, is_put, rank, offset, local, size);
    return far_gpu_meet(group, status); /* and now every thread may use it again */
}

FAR_GPU int far_gpu_update(far_device_region *region, unsigned kind, int rank, size_t offset,
                           far_type type, far_op op, const void *operand, const void *expected,
                           void *old)
{
    if ((unsigned)type > FAR_DOUBLE)
        return FAR_ERR_UNSUPPORTED;
    if ((unsigned)op > (type < FAR_FLOAT ? FAR_LOGICAL_XOR : FAR_MAX) ||
        (op != FAR_READ && !operand))
        return FAR_ERR_ARGUMENT;
    size_t size = type < FAR_FLOAT ? 1U << (unsigned)type % 4 : type == FAR_FLOAT ? 4U : 8U;
    int status = far_gpu_check(region, rank, offset, size);
    if (status != FAR_OK)
        return status;
    return far_ring_update(region, kind, rank, offset, type, op, operand, expected, old, size);
}

FAR_GPU int far_gpu_compares(uint64_t seen, far_comparison comparison, uint64_t value)
{
    if (seen == value)
        return comparison == FAR_EQ || comparison == FAR_LE || comparison == FAR_GE;
    if (seen < value)
        return comparison == FAR_NE || comparison == FAR_LT || comparison == FAR_LE;
    return comparison == FAR_NE || comparison == FAR_GT || comparison == FAR_GE;
}

/* ---- The calls ---- */

/* Where a member's memory is mapped for this GPU, or NULL. */
FAR_GPU void *far_device_pointer(const far_device_region *region, int rank)
{
    return rank >= 0 && rank < region->members ? region->targets[rank].pointer : NULL;
}

FAR_GPU int far_device_put(far_group group, far_device_region *region, int rank, size_t offset,
                           const void *source, size_t size)
{
    return far_gpu_transfer(group, region, 1, rank, offset, (char *)source, size);
}

FAR_GPU int far_device_get(far_group group, far_device_region *region, int rank, size_t offset,
                           void *destination, size_t size)
{
    return far_gpu_transfer(group, region, 0, rank, offset, (char *)destination, size);
}

/* A put and then, once its data is visible, an update of the uint64_t at `signal_offset`. On mapped
 * memory FAR_REPLACE is a store: quick, but not atomic with the word's other kinds of update. */
FAR_GPU int far_device_put_signal(far_group group, far_device_region *region, int rank,
                                  size_t offset, const void *source, size_t size,
                                  size_t signal_offset, far_op op, uint64_t value)
{
    int status = (unsigned)op > FAR_LOGICAL_XOR ? FAR_ERR_ARGUMENT
                                                : far_gpu_check_signal(region, rank, signal_offset);
    if (status == FAR_OK)
        status = far_device_put(group, region, rank, offset, source, size);
    if (status != FAR_OK || far_gpu_index(group) != 0)
        return status;
    char *mapped = region->targets[rank].pointer;
    if (!mapped || op != FAR_REPLACE)
        return far_ring_update(region, FAR_RING_SIGNAL, rank, signal_offset, FAR_UINT64, op, &value,
                               NULL, NULL, sizeof value);
    /* Release pairs with far_device_wait_signal, and publishes the stores of the whole group. */
    far_gpu_store_release((uint64_t *)(void *)(mapped + signal_offset), value);
    return FAR_OK;
}

/* As far_atomic and far_compare_swap, with which they are atomic, for types up to FAR_DOUBLE. */
FAR_GPU int far_device_atomic(far_device_region *region, int rank, size_t offset, far_type type,
                              far_op op, const void *operand, void *old)
{
    return far_gpu_update(region, FAR_RING_ATOMIC, rank, offset, type, op, operand, NULL, old);
}

FAR_GPU int far_device_compare_swap(far_device_region *region, int rank, size_t offset,
                                    far_type type, const void *expected, const void *desired,
                                    void *old)
{
    if (!expected)
        return FAR_ERR_ARGUMENT;
    return far_gpu_update(region, FAR_RING_COMPARE_SWAP, rank, offset, type, FAR_REPLACE, desired,
                          expected, old);
}

/* Waits until this member's uint64_t at `offset` compares as asked. Fails if a member dies first.
 * `seen` may be NULL. */
FAR_GPU int far_device_wait_signal(far_device_region *region, size_t offset,
                                   far_comparison comparison, uint64_t value, uint64_t *seen)
{
    int status = (unsigned)comparison > FAR_GE ? FAR_ERR_ARGUMENT
                                               : far_gpu_check_signal(region, region->rank, offset);
    const char *own = region->targets[region->rank].pointer;
    uint64_t latest = 0;
    for (unsigned looks = 1; status == FAR_OK; looks++) {
        /* Read first, so that a signal which was sent before the death still counts. */
        int is_last = (!own || looks % 256 == 0) && far_gpu_load_acquire(&region->ring->has_deaths);
        /* Acquire pairs with the signal's release. It also drops what this SM has cached, which
         * a copy engine's writes would otherwise leave stale. */
        if (own)
            latest = far_gpu_load_acquire((const uint64_t *)(const void *)(own + offset));
        else
            status = far_device_atomic(region, region->rank, offset, FAR_UINT64, FAR_READ, NULL,
                                       &latest);
        if (status != FAR_OK || far_gpu_compares(latest, comparison, value))
            break;
        if (is_last)
            status = FAR_ERR_PEER;
        far_gpu_nap(32);
    }
    if (seen)
        *seen = latest;
    return status;
}

/* Completes this thread's operations on the region, and those of threads that it has met since.
 * Fails if any of the region's has, and the host has not yet been told by far_region_flush. */
FAR_GPU int far_device_flush(far_device_region *region)
{
    /* Orders stores to mapped members before all that follows, loads included. */
    far_gpu_fence();
    /* Acquire pairs with the fence before the raise below. */
    uint64_t flushed = far_gpu_load_acquire(&region->flushed);
    if (flushed >= far_gpu_load_acquire(&region->tickets))
        return FAR_OK;
    uint64_t ticket;
    struct far_ring_request *request = far_ring_begin(region, FAR_RING_FLUSH, 0, 0, 0, &ticket);
    int status = far_ring_ask(region, request, ticket, 1, NULL, 0);
    if (status == FAR_OK) {
        far_gpu_fence(); /* whoever skips the ring on this word's say must see what this one does */
        far_gpu_raise(&region->flushed, ticket + 1);
    }
    return status;
}

/* At each member, this thread's earlier writes take effect before its later ones. */
FAR_GPU int far_device_fence(far_device_region *region)
{
    /* A store can overtake a request, so requests have to be complete. */
    return far_device_flush(region);
}

#endif
