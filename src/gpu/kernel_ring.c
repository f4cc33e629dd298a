/* Making a region's ring, and carrying out its requests in the order of their tickets. */
#include "gpu/kernel_ring.h"

#include "base/element.h"
#include "core/completion.h"
#include "core/device_views.h"
#include "core/liveness.h"
#include "gpu/notice.h"
#include "memory/cuda/isolation.h"
#include "progress/wait.h"
#include <farside/device_ring.h>
#include <stdlib.h>
#include <string.h>

enum { REQUESTS_IN_A_ROUND = 64 }; /* then other regions and the streams have their turn */

struct kernel_ring {
    struct device *device;
    struct far_ring *shared;
    far_device_region *handle;
    _Atomic uint64_t next; /* the ticket to be served; those before it are posted */
};

static int update(far_region *region, const struct far_ring_request *asked, void *answer)
{
    void *old = asked->wants_answer ? answer : NULL;
    if (asked->type >= TYPE_COUNT || element_size(asked->type) > sizeof(uint64_t))
        return fail(FAR_ERR_UNSUPPORTED, "a kernel has no atomics on far_type %d", asked->type);
    if (asked->kind == FAR_RING_COMPARE_SWAP)
        return far_compare_swap(NULL, region, asked->rank, asked->offset, asked->type,
                                asked->bytes + sizeof(uint64_t), asked->bytes, old, NULL);
    if (asked->kind == FAR_RING_SIGNAL)
        TRY(far_fence(NULL, region->job));
    return far_atomic(NULL, region, asked->rank, asked->offset, asked->type, asked->op,
                      asked->bytes, old, NULL);
}

static int carry_out(struct proxy_region *served, const struct far_ring_request *asked,
                     void *answer)
{
    far_region *region = served->region;
    bool is_inline = asked->kind == FAR_RING_PUT || asked->kind == FAR_RING_GET;
    void *local = (void *)(uintptr_t)asked->local;
    if (is_inline && asked->size > FAR_RING_BYTES)
        return fail(FAR_ERR_ARGUMENT, "a kernel has overwritten its ring");
    switch (asked->kind) {
    case FAR_RING_PUT:
    case FAR_RING_PUT_AT:
        return far_put(NULL, region, asked->rank, asked->offset, is_inline ? asked->bytes : local,
                       asked->size, NULL);
    case FAR_RING_GET:
    case FAR_RING_GET_AT:
        return far_get(NULL, region, asked->rank, asked->offset, is_inline ? answer : local,
                       asked->size, NULL);
    case FAR_RING_FLUSH:
        TRY(far_flush(NULL, region->team, FAR_ALL));
        return atomic_load(&served->failure);
    default:
        return update(region, asked, answer);
    }
}

/* The driver does not know memory from a kernel's own malloc, and may fail to copy it. On
 * FAR_ERR_UNSUPPORTED the kernel resends the bytes through the ring, where other errors recur. */
static int serve(struct proxy_region *served, const struct far_ring_request *asked, void *answer)
{
    bool is_by_address = asked->kind == FAR_RING_PUT_AT || asked->kind == FAR_RING_GET_AT;
    if (is_by_address && device_ask((void *)(uintptr_t)asked->local).kind == PAGEABLE)
        return FAR_ERR_UNSUPPORTED;
    int status = carry_out(served, asked, answer);
    if (is_by_address && status == FAR_ERR_SYSTEM)
        return FAR_ERR_UNSUPPORTED;
    if (status != FAR_OK && served->region->on_kernel_failure)
        served->region->on_kernel_failure(status, asked->rank,
                                          served->region->base + asked->offset);
    return proxy_record_failure(served, status);
}

static struct far_ring_request *request_of(const struct kernel_ring *ring, uint64_t ticket)
{
    return &ring->shared->requests[ticket % FAR_RING_REQUESTS];
}

/* Acquire pairs with far_ring_ask. It makes the request visible, with all that its thread wrote
 * before, including its source buffer and its stores to mapped members. */
static bool is_asked(const struct kernel_ring *ring, uint64_t ticket)
{
    return __atomic_load_n(&request_of(ring, ticket)->turn, __ATOMIC_ACQUIRE) ==
           ticket * FAR_RING_PHASES + FAR_RING_ASKED;
}

int kernel_ring_serve(struct proxy_region *served)
{
    struct kernel_ring *ring = atomic_load(&served->ring);
    uint64_t ticket = atomic_load(&ring->next);
    int count = 0;
    for (; count < REQUESTS_IN_A_ROUND && is_asked(ring, ticket); count++) {
        struct far_ring_request *request = request_of(ring, ticket);
        struct far_ring_request asked = *request;
        request->status = serve(served, &asked, request->bytes);
        uint64_t turn = asked.wants_answer ? ticket * FAR_RING_PHASES + FAR_RING_ANSWERED
                                           : (ticket + FAR_RING_REQUESTS) * FAR_RING_PHASES;
        /* Release pairs with far_ring_await: the answer is there, or the request has been read. */
        __atomic_store_n(&request->turn, turn, __ATOMIC_RELEASE);
        atomic_store(&ring->next, ++ticket);
    }
    uint64_t alarm = __atomic_load_n(&ring->shared->alarm, __ATOMIC_RELAXED);
    if (alarm != 0 && served->region->on_kernel_failure)
        served->region->on_kernel_failure((int32_t)alarm, (int32_t)(alarm >> 32), NULL);
    /* Look for deaths here too, because the job may have no agent. */
    far_job *job = served->region->job;
    liveness_poll(job, clock_ns());
    if (atomic_load(&job->liveness.deaths) != 0 &&
        liveness_check_team(served->region->team) != FAR_OK)
        __atomic_store_n(&ring->shared->has_deaths, 1, __ATOMIC_RELEASE);
    return count;
}

/* This waits for the requests that are filled in, up to one whole ring, and not for every ticket
 * that is taken, because a kernel that has crashed never fills in its requests. */
int kernel_ring_await(struct proxy_region *served)
{
    const struct kernel_ring *ring = atomic_load(&served->ring);
    uint64_t first = atomic_load(&ring->next);
    uint64_t goal = first;
    while (goal < first + FAR_RING_REQUESTS &&
           __atomic_load_n(&request_of(ring, goal)->turn, __ATOMIC_ACQUIRE) >
               goal * FAR_RING_PHASES + FAR_RING_VACANT)
        goal++;
    int status;
    WAIT_UNTIL(status, atomic_load(&ring->next) >= goal, .job = served->region->job,
               .what = "the requests of kernels");
    return status;
}

void kernel_ring_free(struct kernel_ring *ring)
{
    if (!ring)
        return;
    device_free(ring->device, ring->handle);
    device_free_pinned(ring->device, ring->shared);
    free(ring);
}

/* Kernels store through any pointer that they have, so a read-only part goes through the ring. They
 * may access this member's own memory even if everything else goes by the agent. */
static char *pointer_for_kernels(const far_region *region, int rank)
{
    if (region_part(region, rank)->is_read_only)
        return NULL;
    return rank == region->team->rank && region->device ? region->base
                                                        : region_device_pointer(region, rank);
}

static int describe(const far_region *region, struct kernel_ring *ring)
{
    size_t size = sizeof(far_device_region) + region->members * sizeof(struct far_ring_target);
    void *handle;
    TRY(device_allocate(ring->device, size, &handle));
    ring->handle = handle;
    far_device_region *draft = calloc(1, size);
    if (!draft)
        return fail_memory("a region's description for kernels");
    *draft = (far_device_region){.ring = ring->shared,
                                 .targets = (const void *)(ring->handle + 1),
                                 .rank = region->team->rank,
                                 .members = region->team->size,
                                 .has_gpu_atomics = region->has_gpu_atomics};
    struct far_ring_target *targets = (void *)(draft + 1);
    for (int rank = 0; rank < region->team->size; rank++)
        targets[rank] = (struct far_ring_target){
            pointer_for_kernels(region, rank),
            region->is_dynamic ? UINT64_MAX : region_part(region, rank)->size};
    int status = device_copy(ring->device, copy_of(handle, draft, size));
    free(draft);
    return status;
}

static int init_ring(const far_region *region, struct kernel_ring *ring)
{
    void *shared;
    ring->device = region->device_views ? region->device_views->device : region->device;
    if (!ring->device)
        TRY(device_current(true, &ring->device));
    if (!region->has_gpu_atomics)
        device_isolate_copies(ring->device);
    TRY(device_allocate_pinned(ring->device, sizeof *ring->shared, &shared));
    ring->shared = shared;
    for (uint64_t ticket = 0; ticket < FAR_RING_REQUESTS; ticket++)
        request_of(ring, ticket)->turn = ticket * FAR_RING_PHASES + FAR_RING_VACANT;
    return describe(region, ring);
}

static int make_ring(struct proxy_region *served)
{
    struct kernel_ring *ring = calloc(1, sizeof *ring);
    int status = ring ? init_ring(served->region, ring) : fail_memory("a ring for kernels");
    if (status != FAR_OK ||
        !atomic_compare_exchange_strong(&served->ring, &(struct kernel_ring *){NULL}, ring))
        kernel_ring_free(ring);
    proxy_wake();
    return status;
}

int far_region_for_kernels(far_region *region, far_device_region **handle)
{
    struct proxy_region *served;
    if (!region || !handle)
        return fail(FAR_ERR_ARGUMENT,
                    "far_region_for_kernels needs a region, and somewhere to answer");
    TRY(completion_forbid_in_callback("far_region_for_kernels"));
    TRY(region_forbid_connected(region, "far_region_for_kernels"));
    TRY(regions_notice_devices(region->job, true));
    TRY(proxy_open(region, &served));
    if (!atomic_load(&served->ring))
        TRY(make_ring(served));
    *handle = atomic_load(&served->ring)->handle;
    return FAR_OK;
}
