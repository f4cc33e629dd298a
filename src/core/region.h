/* Regions: the memory that each member of a team exposes, and how this process reaches it. */
#ifndef FARSIDE_CORE_REGION_H
#define FARSIDE_CORE_REGION_H

#include "core/context.h"
#include "core/message.h"
#include "core/team.h"
#include "memory/adopt/share.h"

/* What every member knows of one member's part of a region. */
struct region_part {
    size_t size;
    uint16_t id;              /* the member's own number for the region */
    uint8_t misalignment : 3; /* of its base address */
    bool takes_notifications : 1;
    bool is_device : 1;
};

/* How this process reaches a member's part. */
struct region_peer {
    /* This equals `direct_size`, or is zero while operations must take the slow path. */
    _Atomic size_t quick_size;
    size_t direct_offset, direct_size;
    char *pointer;                /* where `direct_offset` is mapped */
    uint64_t base;                /* the address of offset zero in the target's own process */
    struct region_header *header; /* NULL on another node */
    /* A remote target's detach count cannot be read here. Incrementing this invalidates its cached
     * attachments. */
    _Atomic uint64_t cache_generation;
    void *known_attachments; /* a tsearch tree; see attachment.c */
    size_t unreported_ns;    /* see traffic.h */
    struct region_part part;
    int process;
    share_reason reason;
    bool by_xpmem; /* what is not in its pool is mapped by XPMEM */
};

struct far_region {
    far_job *job;
    far_team *team;
    unsigned members;
    bool locks_atomics, has_gpu_atomics, is_dynamic;
    bool all_direct; /* every member maps all of every other's memory from its pool */
    bool adopts_late;
    uint64_t serial; /* unique in this process */

    /* This member's part. */
    char *base;
    size_t size;
    bool is_allocated, has_id;
    uint32_t id;
    struct share_request request;
    struct share share;
    struct region_header *header;
    far_queue *notifications;
    bool *is_announced; /* for each member: the queue has had the event of its death */
    struct attachments *attachments;
    _Atomic int transfers; /* the rendezvous transfers that are reading or writing it */
    struct device *device; /* NULL if the part is host memory */

    /* Two tsearch trees: the keys to other members' pieces, and this member's registered pieces. */
    void *keys, *grants;
    struct spinlock keys_lock;
    _Atomic int grant_suspensions;

    struct device_views *device_views;
    struct proxy_region *_Atomic proxy;
    /* A hook for a face whose kernels cannot return errors. `number` is the failed request's rank,
     * or else the number of the alarm that a kernel raised. */
    void (*on_kernel_failure)(int status, int number, const void *address);

    struct link in_job;
    struct region_peer targets[];
};

static ALWAYS_INLINE int region_process(const far_region *region, int rank)
{
    return region->targets[rank].process;
}

static ALWAYS_INLINE const struct region_part *region_part(const far_region *region, int rank)
{
    return &region->targets[rank].part;
}

static ALWAYS_INLINE struct region_peer *region_peer(const far_region *region, int rank)
{
    return (struct region_peer *)&region->targets[rank];
}

/* The same for a member of which the caller has already found some memory to be mapped. */
static ALWAYS_INLINE struct region_peer *region_mapped_peer(const far_region *region, int rank)
{
    return (struct region_peer *)&region->targets[rank];
}

/* Returns where the bytes are mapped, or NULL if the slow path is needed, as for any error. */
static ALWAYS_INLINE char *region_quick(far_region *region, int rank, size_t offset, size_t size)
{
    if (UNLIKELY(!region || (unsigned)rank >= region->members))
        return NULL;
    const struct region_peer *target = &region->targets[rank];
    size_t quick_size = atomic_load_explicit(&target->quick_size, memory_order_relaxed);
    size_t at = offset - target->direct_offset;
    if (UNLIKELY(at >= quick_size || size > quick_size - at))
        return NULL;
    if (!target->pointer)
        __builtin_unreachable();
    return target->pointer + at;
}

/* Maps the part of a neighbour's memory that it has adopted since the region was made. The caller
 * is the region's one thread, and has no command outstanding that a direct operation could
 * overtake. */
void region_map_adopted(far_region *region, int rank);

/* Checks a range of this member's own part, and gives its address. */
int region_own_address(far_region *region, size_t offset, size_t size, char **address);

/* Sends operations on a dead process to the slow path, which refuses them. */
void regions_forget(far_job *job, int process);
/* Posts an event for each dead member to its region's notification queue, and returns how many it
 * posted. Clears the job's `has_deaths_to_announce`, unless a queue was full. */
int regions_announce_deaths(far_job *job);

#endif
