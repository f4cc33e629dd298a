/* Part of farside_device.h: the kernels' end of the ring, and copies by a group of threads. */
#ifndef FARSIDE_DEVICE_REQUESTS_H
#define FARSIDE_DEVICE_REQUESTS_H

#include "device_primitives.h"
#include "device_ring.h"
#include <string.h>

/* Each look at the ring crosses PCIe, and thousands of threads may be looking. */
FAR_GPU void far_ring_back_off(unsigned *nanoseconds)
{
    far_gpu_nap(*nanoseconds);
    *nanoseconds = *nanoseconds < 4096 ? 2 * *nanoseconds + 64 : *nanoseconds;
}

/* Acquire pairs with the release by which the request's last owner handed it over: after VACANT it
 * has finished reading, and after ANSWERED the answer and all that was fetched are visible. */
FAR_GPU struct far_ring_request *far_ring_await(far_device_region *region, uint64_t ticket,
                                                unsigned phase)
{
    struct far_ring_request *request = &region->ring->requests[ticket % FAR_RING_REQUESTS];
    unsigned nanoseconds = 0;
    while (far_gpu_load_acquire(&request->turn) != ticket * FAR_RING_PHASES + phase)
        far_ring_back_off(&nanoseconds);
    return request;
}

/* Waits while the ring is full. That cannot last: the lowest ticket's thread is running, and waits
 * only for the host. The ticket may be relaxed, since one counter has one order for all threads. */
FAR_GPU struct far_ring_request *far_ring_begin(far_device_region *region, unsigned kind, int rank,
                                                size_t offset, size_t size, uint64_t *ticket)
{
    *ticket = far_gpu_fetch_add(&region->tickets, 1);
    struct far_ring_request *request = far_ring_await(region, *ticket, FAR_RING_VACANT);
    request->kind = (uint8_t)kind;
    request->rank = rank;
    request->offset = offset;
    request->size = size;
    return request;
}

/* Returns once the answer has come, if one is wanted, and copies `size` bytes of it. */
FAR_GPU int far_ring_ask(far_device_region *region, struct far_ring_request *request,
                         uint64_t ticket, int wants_answer, void *answer, size_t size)
{
    request->wants_answer = (uint8_t)wants_answer;
    /* The doorbell. Release pairs with the courier's acquire, and publishes the request together
     * with all that this thread has written or seen written. */
    far_gpu_store_release(&request->turn, ticket * FAR_RING_PHASES + FAR_RING_ASKED);
    if (!wants_answer)
        return FAR_OK;
    far_ring_await(region, ticket, FAR_RING_ANSWERED);
    int status = request->status;
    if (status == FAR_OK && size > 0)
        memcpy(answer, request->bytes, size);
    /* Release: the next owner must not overwrite the answer while it is being read. */
    far_gpu_store_release(&request->turn, (ticket + FAR_RING_REQUESTS) * FAR_RING_PHASES);
    return status;
}

/* What is small travels in the ring, and so does what no copy engine can reach. */
FAR_GPU int far_ring_transfer(far_device_region *region, int is_put, int rank, size_t offset,
                              char *local, size_t size)
{
    uint64_t ticket;
    if (size > FAR_RING_BYTES && far_gpu_is_global(local)) {
        struct far_ring_request *request = far_ring_begin(
            region, is_put ? FAR_RING_PUT_AT : FAR_RING_GET_AT, rank, offset, size, &ticket);
        request->local = (uintptr_t)local;
        return far_ring_ask(region, request, ticket, 1, NULL, 0);
    }
    int status = FAR_OK;
    for (size_t done = 0; done < size && status == FAR_OK; done += FAR_RING_BYTES) {
        size_t part = size - done < FAR_RING_BYTES ? size - done : (size_t)FAR_RING_BYTES;
        struct far_ring_request *request = far_ring_begin(
            region, is_put ? FAR_RING_PUT : FAR_RING_GET, rank, offset + done, part, &ticket);
        if (is_put)
            memcpy(request->bytes, local + done, part);
        status = far_ring_ask(region, request, ticket, !is_put, local + done, part);
    }
    return status;
}

FAR_GPU int far_ring_update(far_device_region *region, unsigned kind, int rank, size_t offset,
                            far_type type, far_op op, const void *operand, const void *expected,
                            void *old, size_t size)
{
    uint64_t ticket;
    struct far_ring_request *request = far_ring_begin(region, kind, rank, offset, size, &ticket);
    request->type = (uint8_t)type;
    request->op = (uint8_t)op;
    if (op != FAR_READ)
        memcpy(request->bytes, operand, size);
    if (expected)
        memcpy(request->bytes + sizeof(uint64_t), expected, size);
    return far_ring_ask(region, request, ticket, old != NULL, old, size);
}

struct __attribute__((aligned(16))) far_gpu_pair {
    uint64_t low, high;
};

#define FAR_GPU_COPY_AS(type)                                                   \
    for (size_t at = head + index * unit; at < head + body; at += count * unit) \
    *(type *)(void *)(to + at) = *(const type *)(const void *)(from + at)

/* In the widest unit that both sides can be aligned to. Thread `index` of `count` takes every
 * count-th one, so that a warp's accesses coalesce. */
FAR_GPU void far_gpu_copy(char *to, const char *from, size_t size, size_t index, size_t count)
{
    size_t unit = sizeof(struct far_gpu_pair);
    while (unit > 1 && (unit > size || (((uintptr_t)to ^ (uintptr_t)from) & (unit - 1)) != 0))
        unit /= 2;
    size_t head = (0 - (uintptr_t)to) & (unit - 1);
    size_t body = (size - head) & ~(unit - 1);
    if (unit == sizeof(struct far_gpu_pair))
        FAR_GPU_COPY_AS(struct far_gpu_pair);
    else if (unit == sizeof(uint64_t))
        FAR_GPU_COPY_AS(uint64_t);
    else if (unit == sizeof(uint32_t))
        FAR_GPU_COPY_AS(uint32_t);
    else
        body = 0;
    for (size_t left = index; left < size - body; left += count) {
        size_t at = left < head ? left : left + body;
        to[at] = from[at];
    }
}

#endif
