/* Regions: the memory that each member of a team exposes, and how this process reaches it. */
#ifndef FARSIDE_CORE_REGION_H
#define FARSIDE_CORE_REGION_H

#include "core/context.h"
#include "core/device_ops.h"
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
    bool is_read_only : 1;
};

/* How this process reaches a member's part. */
struct region_peer {
    /* For each direction: `direct_size`, or zero while operations must take the slow path. */
    _Atomic size_t quick_size[2];
    size_t direct_offset, direct_size;
    char *pointer;                /* where `direct_offset` is mapped */
    struct region_header *header; /* NULL on another node, or if it could not be mapped */
    uint64_t base;                /* the address of offset zero in the target's own process */
    size_t unreported_ns;         /* see traffic.h */
    struct region_peer *next;
    int process;
    share_reason reason;
    bool by_xpmem; /* what is not in its pool is mapped by XPMEM */
};

struct far_region {
    struct region_peer unused; /* all zeros; it must come first, so that an empty slot leads here */
    far_job *job;
    far_team *team;
    unsigned members;
    /* `members`, or zero if any part is read-only. The quick path of a stream of writes checks a
     * rank against this, and so needs no check of its own for such parts. */
    unsigned stream_members;
    /* There is a slot for each rank from the first on this node to the last. From the member's
     * first use on, it holds the distance from this structure to the member's region_peer. */
    unsigned first_slot, slot_count;
    _Atomic uintptr_t *slots;
    /* The mask is zero if `own_part` stands for all. Otherwise the table is the node's. */
    unsigned part_mask;
    const struct region_part *parts;
    bool locks_atomics, has_gpu_atomics, is_dynamic;
    bool all_direct;     /* every member can map all of every other's memory from its pool */
    bool allows_routing; /* its team is the job, and every member can forward to its neighbours */
    bool adopts_late;
    bool is_connected_locally; /* by a Unix socket */
    bool is_updated_by_word;   /* it is connected, and its publisher has exclusive atomics */
    bool has_devices;          /* some member's part is device memory */
    uint64_t serial;           /* unique in this process */
    uint64_t key;              /* the same on every member */

    /* This member's part. */
    char *base;
    size_t size;
    bool is_allocated, has_id;
    uint32_t id;
    struct region_part own_part;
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
    struct region_peer *peers;   /* those that are mapped; the job's lock guards the list */
    struct region_peer unmapped; /* stands for all the members that only commands reach */
};

/* A job's header table holds the address of each region's header, by the region's id. */
int header_table_open(far_job *job);
void header_table_close(far_job *job);

int region_peers_open(far_region *region);
void region_peers_close(far_region *region);
/* Maps a neighbour's part. If that fails, the neighbour is left to commands for good. */
int region_map_peer(far_region *region, int rank);
COLD struct region_peer *region_first_use(const far_region *region, int rank);

static ALWAYS_INLINE int region_process(const far_region *region, int rank)
{
    return team_process(region->team, rank);
}

/* Whether far_region_connect has made it. */
static inline bool region_is_connected(const far_region *region)
{
    return job_is_outsider(region->job, region_process(region, 0));
}

static inline int region_forbid_connected(const far_region *region, const char *what)
{
    return region_is_connected(region)
               ? fail(FAR_ERR_UNSUPPORTED, "%s is not possible on a connected region", what)
               : FAR_OK;
}

static ALWAYS_INLINE const struct region_part *region_part(const far_region *region, int rank)
{
    return &region->parts[(unsigned)rank & region->part_mask];
}

static ALWAYS_INLINE bool region_has_slot(const far_region *region, int rank)
{
    return (unsigned)rank - region->first_slot < region->slot_count;
}

/* An operation that writes no byte, such as a bare notification, is allowed on any part. */
static inline bool region_refuses(const far_region *region, int rank, enum direction direction,
                                  size_t size)
{
    return direction == PUT && UNLIKELY(region_part(region, rank)->is_read_only) && size > 0;
}

/* The caller of these two holds the job's lock. */
static inline void region_peer_enter_quick_path(struct region_peer *peer,
                                                const struct region_part *part)
{
    atomic_store(&peer->quick_size[PUT], part->is_read_only ? 0 : peer->direct_size);
    atomic_store(&peer->quick_size[GET], peer->direct_size);
}

static inline void region_peer_leave_quick_path(struct region_peer *peer)
{
    atomic_store(&peer->quick_size[PUT], 0);
    atomic_store(&peer->quick_size[GET], 0);
}

/* For a rank that has a slot. Before its first use, nothing of it is mapped. Acquire pairs with the
 * store in region_peer.c. */
static ALWAYS_INLINE struct region_peer *region_mapped_peer(const far_region *region, int rank)
{
    _Atomic uintptr_t *slot = &region->slots[(unsigned)rank - region->first_slot];
    return (void *)((uintptr_t)region + atomic_load_explicit(slot, memory_order_acquire));
}

/* Maps a neighbour on its first use, which waits for no other process. */
static ALWAYS_INLINE struct region_peer *region_peer(const far_region *region, int rank)
{
    if (!region_has_slot(region, rank))
        return (struct region_peer *)&region->unmapped;
    struct region_peer *peer = region_mapped_peer(region, rank);
    return LIKELY(peer != &region->unused) ? peer : region_first_use(region, rank);
}

/* Checks a command for a stream, and sets its region. Returns the member's process, or -1 if the
 * range is wrong, or some of the member's memory is or may become direct. */
static ALWAYS_INLINE int region_aim(const far_region *region, int rank, struct command *command)
{
    const struct region_part *part = region_part(region, rank);
    command->region = part->id;
    if (UNLIKELY(!range_fits(command->offset, command->size, part->size)))
        return -1;
    if (!region_has_slot(region, rank))
        return region_process(region, rank);
    const struct region_peer *peer = region_mapped_peer(region, rank);
    if (LIKELY(peer->header))
        return peer->direct_size == 0 ? peer->process : -1;
    int process = region_process(region, rank);
    return peer == &region->unused && is_neighbour(&region->job->peers, process) ? -1 : process;
}

/* A card takes no lock. Exclusive atomics also need words that no detach can take away. */
static inline enum card_atomics region_card_atomics(const far_region *region)
{
    enum card_atomics kind = region->job->card_atomics;
    return kind == CARD_ATOMICS_NONE || region->locks_atomics || region->team->on_one_node ||
                   (region->is_dynamic && kind == CARD_ATOMICS_EXCLUSIVE)
               ? CARD_ATOMICS_NONE
               : kind;
}

/* If so, an origin must not update its words directly: see rma/target/loopback.h. Narrower elements
 * stay the processor's, since a card would rewrite the bytes beside them. */
static inline bool region_has_exclusive_atomics(const far_region *region)
{
    return UNLIKELY(region_card_atomics(region) == CARD_ATOMICS_EXCLUSIVE);
}

/* Returns where the bytes are mapped, or NULL if the slow path is needed, as for any error. */
static ALWAYS_INLINE char *region_quick(far_region *region, int rank, size_t offset, size_t size,
                                        enum direction direction)
{
    if (UNLIKELY(!region || !region_has_slot(region, rank)))
        return NULL;
    const struct region_peer *target = region_mapped_peer(region, rank);
    size_t quick_size = atomic_load_explicit(&target->quick_size[direction], memory_order_relaxed);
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

/* Frees a member's lock for atomics if a process has died while it held it. */
void region_unlock_if_holder_died(const far_job *job, struct region_header *header);
/* Sends operations on a dead process to the slow path, which refuses them. */
void regions_forget(far_job *job, int process);
/* Posts an event for each dead member to its region's notification queue, and returns how many it
 * posted. Clears the job's `has_deaths_to_announce`, unless a queue was full. */
int regions_announce_deaths(far_job *job);

#endif
