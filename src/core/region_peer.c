/* Mapping a neighbour's part of a region. The neighbour takes no part: its inbox says where its
 * header table is, the table where the region's header is, and the header where the memory is. */
#include "core/region.h"

#include "base/allocate.h"
#include "memory/pool.h"
#include <sys/mman.h>

#define HEADER_TABLE_SIZE (MAX_REGIONS * sizeof(uint64_t))
/* A longer table of slots is mapped, so that only the pages in use take memory. */
enum { MOST_ALLOCATED_SLOTS = 512 };

int header_table_open(far_job *job)
{
    void *table;
    TRY(pool_reserve(HEADER_TABLE_SIZE, 0, &table));
    job->header_table = table;
    job->inbox->header_table = (uintptr_t)table;
    return FAR_OK;
}

void header_table_close(far_job *job)
{
    if (job->header_table)
        pool_release((void *)job->header_table, HEADER_TABLE_SIZE);
}

int region_peers_open(far_region *region)
{
    const far_team *team = region->team;
    region->first_slot = (unsigned)team_local_member(team, 0);
    size_t count =
        (unsigned)team_local_member(team, team->nodes.local_size - 1) - region->first_slot + 1;
    void *slots = count <= MOST_ALLOCATED_SLOTS
                      ? allocate_apart(count * sizeof *region->slots)
                      : mmap(NULL, count * sizeof *region->slots, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!slots || slots == MAP_FAILED)
        return fail_memory("a region");
    if (count > MOST_ALLOCATED_SLOTS)
        (void)madvise(slots, count * sizeof *region->slots, MADV_NOHUGEPAGE);
    region->slots = slots;
    region->slot_count = (unsigned)count;
    return FAR_OK;
}

static void free_peer(far_job *job, struct region_peer *peer)
{
    if (peer->pointer)
        job_unmap(job, peer->process, peer->pointer);
    if (peer->header)
        job_unmap(job, peer->process, (char *)peer->header);
    free(peer);
}

void region_peers_close(far_region *region)
{
    for (struct region_peer *peer = region->peers, *next; peer; peer = next) {
        next = peer->next;
        /* The mapping outlives the region, and its owner may now free the pages. */
        if (peer->pointer && peer->process != region->job->rank && !peer->by_xpmem)
            pool_announce_change(peer->pointer, peer->direct_size);
        free_peer(region->job, peer);
    }
    if (region->slot_count > MOST_ALLOCATED_SLOTS)
        munmap((void *)region->slots, region->slot_count * sizeof *region->slots);
    else
        free((void *)region->slots);
}

static int map_header(const far_region *region, int rank, struct region_peer *peer)
{
    far_job *job = region->job;
    const struct inbox *inbox = &job->peers.inboxes[neighbour_of(&job->peers, peer->process)];
    char *mapped;
    TRY(job_map(job, peer->process,
                inbox->header_table + region_part(region, rank)->id * sizeof(uint64_t),
                sizeof(uint64_t), &mapped));
    uint64_t address = atomic_load((_Atomic uint64_t *)(void *)mapped);
    job_unmap(job, peer->process, mapped);
    if (address != 0) {
        TRY(job_map(job, peer->process, address, sizeof *peer->header, &mapped));
        peer->header = (void *)mapped;
    }
    return FAR_OK;
}

static int map_memory(const far_region *region, int rank, const struct region_extent *extent,
                      struct region_peer *peer)
{
    far_job *job = region->job;
    const struct region_part *part = region_part(region, rank);
    bool is_self = peer->process == job->rank;
    uint64_t direct_base = is_self ? extent->base : extent->direct_base;
    size_t direct_size = is_self ? part->size : extent->direct_size;
    peer->base = extent->base;
    peer->reason = extent->reason;
    if (part->is_device || job->settings.way == WAY_AGENT)
        return FAR_OK;
    if (region->is_dynamic) {
        peer->by_xpmem = job->peers.neighbours[neighbour_of(&job->peers, peer->process)].xpmem;
    } else if (extent->reason == SHARE_XPMEM &&
               job_map_by_xpmem(job, peer->process, extent->base, part->size, &peer->pointer)) {
        peer->by_xpmem = true;
        direct_base = extent->base;
        direct_size = part->size;
    } else if (direct_size > 0) {
        TRY(job_map(job, peer->process, direct_base, direct_size, &peer->pointer));
    }
    peer->direct_offset = direct_size > 0 ? direct_base - extent->base : 0;
    peer->direct_size = direct_size;
    return FAR_OK;
}

static int map_peer(const far_region *region, int rank, struct region_peer *peer)
{
    TRY(map_header(region, rank, peer));
    /* After a death, a survivor may have given the region up already, and reused its id. */
    struct region_extent extent = peer->header ? peer->header->extent : (struct region_extent){0};
    if (!peer->header || extent.key != region->key)
        return fail(FAR_ERR_PEER, "member %d has given the region up", rank);
    return map_memory(region, rank, &extent, peer);
}

/* The first thread to finish settles the way for all, so that no direct operation can overtake a
 * command. The lock also keeps out those who clear `quick_size`, after a death or when CUDA
 * starts. */
static bool settle(far_region *region, int rank, struct region_peer *peer)
{
    far_job *job = region->job;
    _Atomic uintptr_t *slot = &region->slots[(unsigned)rank - region->first_slot];
    pthread_mutex_lock(&job->objects.lock);
    bool is_first = atomic_load(slot) == 0;
    if (is_first && peer) {
        if (job_allows_direct(job, UNLESS_ORDERED | UNLESS_OBSERVED | UNLESS_DEVICES) &&
            !job_is_dead(job, peer->process) && !region_has_exclusive_atomics(region))
            region_peer_enter_quick_path(peer, region_part(region, rank));
        /* The clean-up after an earlier death did not reach this lock, and its owner may be
         * stopped. */
        region_unlock_if_holder_died(job, peer->header);
        peer->next = region->peers;
        region->peers = peer;
    }
    if (is_first)
        atomic_store(slot, (uintptr_t)(peer ? peer : &region->unmapped) - (uintptr_t)region);
    pthread_mutex_unlock(&job->objects.lock);
    return is_first;
}

int region_map_peer(far_region *region, int rank)
{
    struct region_peer *peer = allocate_apart(sizeof *peer);
    if (peer)
        peer->process = region_process(region, rank);
    int status = peer ? map_peer(region, rank, peer) : fail_memory("a region");
    bool is_kept = settle(region, rank, status == FAR_OK ? peer : NULL) && status == FAR_OK;
    if (peer && !is_kept)
        free_peer(region->job, peer);
    return status;
}

struct region_peer *region_first_use(const far_region *region, int rank)
{
    if (!is_neighbour(&region->job->peers, region_process(region, rank)))
        return (struct region_peer *)&region->unmapped;
    (void)region_map_peer((far_region *)region, rank); /* after a failure, commands do the work */
    return region_mapped_peer(region, rank);
}
