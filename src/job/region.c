/* Making, describing and destroying regions. */
#include "job/region.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "core/attachment.h"
#include "core/cma.h"
#include "core/observer.h"
#include "core/queue.h"
#include "gpu/notice.h"
#include "gpu/region.h"
#include "job/region_parts.h"
#include "memory/alloc.h"
#include "progress/agent.h"
#include "progress/progress.h"
#include "progress/tagged.h"
#include "progress/wait.h"
#include "rma/origin/flush.h"
#include "rma/origin/keys.h"
#include "rma/origin/observed.h"
#include "rma/target/grant.h"

enum {
    KNOWN_FLAGS = FAR_REGION_LOCKED_ATOMICS | FAR_REGION_ADOPT | FAR_REGION_NO_ADOPT |
                  FAR_REGION_UNDISTURBED | FAR_REGION_ON_DEVICE | FAR_REGION_GPU_ATOMICS |
                  FAR_REGION_READ_ONLY
};

enum kind { ALLOCATED, EXPOSED, RESERVED, DYNAMIC };

/* A first use that fails to map a neighbour falls back on that neighbour's agent. A team on one
 * node with at most this many members maps them all when the region is made, and so needs none. */
enum { MOST_MAPPED_AT_ONCE = 16 };

static int take_options(far_region *region, const far_region_options *options)
{
    const struct settings *settings = &region->job->settings;
    uint64_t flags = options->flags;
    TRY(check_reserved("far_region_options", options->reserved, sizeof options->reserved));
    if (flags & ~(uint64_t)KNOWN_FLAGS)
        return fail(FAR_ERR_ARGUMENT, "far_region_options.flags has unknown bits");
    if (flags & FAR_REGION_ADOPT && flags & FAR_REGION_NO_ADOPT)
        return fail(FAR_ERR_ARGUMENT,
                    "FAR_REGION_ADOPT and FAR_REGION_NO_ADOPT exclude each other");
    if (flags & FAR_REGION_LOCKED_ATOMICS && flags & FAR_REGION_GPU_ATOMICS)
        return fail(FAR_ERR_ARGUMENT,
                    "FAR_REGION_LOCKED_ATOMICS and FAR_REGION_GPU_ATOMICS exclude each other");
    if (options->notifications && options->notifications->job != region->job)
        return fail(FAR_ERR_ARGUMENT, "the region's queue belongs to another job");

    region->locks_atomics = flags & FAR_REGION_LOCKED_ATOMICS;
    region->notifications = options->notifications;
    if (region->notifications)
        atomic_fetch_add(&region->notifications->regions, 1);
    /* Only the program can know that no device or asynchronous I/O writes to the pages. */
    bool is_asked =
        flags & (FAR_REGION_ADOPT | FAR_REGION_UNDISTURBED) || settings->adopt == ADOPT_ALWAYS;
    bool is_allowed = !(flags & FAR_REGION_NO_ADOPT) && settings->adopt != ADOPT_NEVER &&
                      region->team->nodes.local_size > 1 && settings->way != WAY_AGENT;
    region->adopts_late = is_allowed && region->job->face.adopts_late;
    region->request = (struct share_request){
        .may_adopt = is_allowed && is_asked,
        .needs = flags & FAR_REGION_READ_ONLY         ? NEEDS_READING
                 : region->job->face.allows_read_only ? NEEDS_MAPPING
                                                      : NEEDS_WRITING,
        .smallest =
            flags & FAR_REGION_ADOPT || settings->adopt == ADOPT_ALWAYS ? 0 : settings->adopt_min,
        .others = {flags & FAR_REGION_UNDISTURBED, .bystanders = region->job->face.bystanders},
    };
    return FAR_OK;
}

static int take_memory(far_region *region, enum kind kind, void *base, size_t size, bool on_device)
{
    if (on_device && kind != ALLOCATED)
        return fail(FAR_ERR_ARGUMENT, "FAR_REGION_ON_DEVICE is for far_region_allocate only");
    TRY(regions_notice_devices(region->job, on_device));
    if (size > 0 && on_device)
        return region_allocate_on_device(region, size);
    if (size > 0 && is_on_device(base))
        return region_expose_on_device(region, base, size, kind == RESERVED);
    if (kind == DYNAMIC) {
        region->is_dynamic = true;
        return attachments_open(region);
    }
    if (kind == ALLOCATED) {
        TRY(far_alloc(size, &base));
        region->is_allocated = true;
    } else if (size > 0 && (!base || size > UINTPTR_MAX - (uintptr_t)base)) {
        return fail(FAR_ERR_ARGUMENT, "there are no %zu bytes at address %p to expose", size, base);
    }
    region->base = base;
    region->size = size;
    if (kind == ALLOCATED || size == 0) {
        region->share = (struct share){.begin = base, .size = size};
        return FAR_OK;
    }
    return share_acquire(base, size, &region->request, &region->share);
}

/* Every member gets the same answer. */
static bool maps_on_first_use(const far_region *region)
{
    return region->is_dynamic || !region->team->on_one_node ||
           region->job->settings.way == WAY_AGENT || region->members > MOST_MAPPED_AT_ONCE;
}

/* XPMEM does not spare the agent, since a neighbour may fail to attach. A post with FAR_NO_WAIT
 * that meets a held lock for atomics becomes a command. */
static bool needs_agent(const far_region *region)
{
    return maps_on_first_use(region) || region->notifications || region->device ||
           (region->locks_atomics && !region->job->face.posts_may_wait) ||
           (region->share.size != region->size && region->members > 1);
}

static int prepare(far_region *region, enum kind kind, void *base, size_t size,
                   const far_region_options *options)
{
    static const far_region_options defaults;
    void *header;
    TRY(take_options(region, options ? options : &defaults));
    TRY(region_peers_open(region));
    TRY(alloc_essential(sizeof *region->header, &header));
    region->header = header;
    TRY(take_memory(region, kind, base, size, options && options->flags & FAR_REGION_ON_DEVICE));
    if (needs_agent(region))
        TRY(agent_start(region->job));
    region->own_part =
        (struct region_part){.size = region->size,
                             .misalignment = (uintptr_t)region->base & 7,
                             .takes_notifications = region->notifications != NULL,
                             .is_device = region->device != NULL,
                             .is_read_only = options && options->flags & FAR_REGION_READ_ONLY};
    region->header->extent =
        (struct region_extent){region->key, (uintptr_t)region->base, (uintptr_t)region->share.begin,
                               region->share.size, region->share.reason};
    return region_take_id(region, 0);
}

static int map_all(far_region *region)
{
    for (int rank = 0; rank < region->team->size; rank++)
        TRY(region_map_peer(region, rank));
    return FAR_OK;
}

static far_region *new_region(far_team *team)
{
    static _Atomic uint64_t regions_made;
    far_region *region = allocate_apart(sizeof *region);
    if (!region)
        return NULL;
    region->job = team->job;
    region->team = team;
    region->members = (unsigned)team->size;
    region->serial = atomic_fetch_add(&regions_made, 1) + 1;
    region->key = hash_add(team->id, team->regions_made);
    region->parts = &region->own_part;
    list_init(&region->in_job);
    atomic_fetch_add(&team->regions, 1);
    return region;
}

static int create(far_team *team, enum kind kind, void *base, size_t size,
                  const far_region_options *options, far_region **result)
{
    if (!team)
        return fail(FAR_ERR_ARGUMENT, "the team is NULL");
    TRY(completion_forbid_in_callback("making a region"));
    OBSERVE(team->job, create(team, kind, base, size, options, result), EVENT_COLLECTIVE,
            COLLECTIVE_EXPOSE, .team = team, .size = size);
    team->regions_made++;
    far_region *region = result && allocate_reserve() ? new_region(team) : NULL;
    int status;
    if (region)
        status = prepare(region, kind, base, size, options);
    else
        status = result ? fail_memory("a region")
                        : fail(FAR_ERR_ARGUMENT, "the region has nowhere to go");
    status = region_parts_open(team, region, status);
    if (status == FAR_OK && region && !maps_on_first_use(region))
        status = tagged_agree(team, map_all(region));
    if (status == FAR_OK && region)
        status = region_map_devices(region, options && options->flags & FAR_REGION_GPU_ATOMICS);
    if (status != FAR_OK || !region) {
        region_free(region);
        return status;
    }
    pthread_mutex_lock(&team->job->objects.lock);
    list_append(&team->job->objects.region_list, &region->in_job);
    if (devices_in_use()) /* another thread may have noticed them meanwhile */
        region_leave_quick_path(region);
    pthread_mutex_unlock(&team->job->objects.lock);
    *result = region;
    return FAR_OK;
}

int far_region_allocate(far_team *team, size_t size, const far_region_options *options, void **base,
                        far_region **region)
{
    TRY(create(team, ALLOCATED, NULL, size, options, region));
    if (base)
        *base = (*region)->base;
    return FAR_OK;
}

int far_region_expose(far_team *team, void *base, size_t size, const far_region_options *options,
                      far_region **region)
{
    return create(team, EXPOSED, base, size, options, region);
}

int region_expose_reservation(far_team *team, void *base, size_t size,
                              const far_region_options *options, far_region **region)
{
    return create(team, RESERVED, base, size, options, region);
}

int far_region_dynamic(far_team *team, const far_region_options *options, far_region **region)
{
    return create(team, DYNAMIC, NULL, 0, options, region);
}

void region_free(far_region *region)
{
    if (!region)
        return;
    far_job *job = region->job;
    (void)region_leave_devices(region);
    pthread_mutex_lock(&job->objects.lock);
    list_remove(&region->in_job);
    pthread_mutex_unlock(&job->objects.lock);
    if (region->has_id) {
        region_drop_id(region);
        /* After a death, the others' commands may not all have been completed. */
        progress_let_finish(job);
        if (atomic_load(&job->liveness.deaths) != 0)
            cma_drain(job);
        int status;
        WAIT_UNTIL(status, !job->network || atomic_load(&region->transfers) == 0, .job = job,
                   .what = "transfers to end");
        (void)status;
    }
    /* After a death, a survivor may not have reached the end of the region yet. */
    if (atomic_load(&job->liveness.deaths) != 0)
        grants_suspend(region, (struct range){0, SIZE_MAX});
    grants_close(region);
    keys_free(region);
    attachments_close(region);
    region_peers_close(region);
    region_parts_close(region);
    if (region->is_allocated && region->device)
        device_free(region->device, region->base);
    else if (region->is_allocated)
        (void)far_free(region->base);
    else if (region->share.size > 0)
        share_release(&region->share);
    if (region->header)
        (void)far_free(region->header);
    if (region->notifications)
        atomic_fetch_add(&region->notifications->regions, -1);
    atomic_fetch_sub(&region->team->regions, 1);
    free(region->is_announced);
    free(region);
}

int far_region_destroy(far_region *region)
{
    if (!region)
        return fail(FAR_ERR_ARGUMENT, "the region is NULL");
    if (region_is_connected(region))
        return fail(FAR_ERR_ARGUMENT, "a connected region is ended by far_region_disconnect");
    TRY(completion_forbid_in_callback("far_region_destroy"));
    TRY(far_region_withdraw(region));
    if (observer_is_due(region->job))
        observer_imply_flush_of_all(region->job);
    OBSERVE(region->job, far_region_destroy(region), EVENT_COLLECTIVE, COLLECTIVE_WITHDRAW,
            .team = region->team, .region = region);
    int left = region_leave_devices(region);
    int status = tagged_agree(
        region->team, first_failure_of(contexts_complete(region->job, FAR_ALL, true), left));
    region_free(region);
    return status;
}

static const char *explain(const far_region *region, int rank)
{
    const struct region_peer *target = region_peer(region, rank);
    if (region_is_connected(region))
        return "it is outside the job";
    if (!is_neighbour(&region->job->peers, region_process(region, rank)))
        return "it is on another node";
    if (region->job->settings.way == WAY_AGENT)
        return "FARSIDE_WAY is agent";
    if (region_part(region, rank)->is_device)
        return "it is device memory";
    if (!target->header)
        return "this process failed to map it";
    if (region->is_dynamic)
        return target->by_xpmem ? "each attachment is mapped on first use"
                                : "the way is chosen for each attachment";
    return target->direct_size == region_part(region, rank)->size
               ? NULL
               : share_reason_text(target->reason);
}

int far_region_query(far_region *region, int rank, far_region_info *info)
{
    if (!region || !info)
        return fail(FAR_ERR_ARGUMENT, "far_region_query needs a region, and somewhere to answer");
    TRY(team_check_rank(region->team, rank));
    const struct region_peer *target = region_peer(region, rank);
    *info = (far_region_info){
        .size = region_part(region, rank)->size,
        .way = region->is_connected_locally ||
                       is_neighbour(&region->job->peers, region_process(region, rank))
                   ? FAR_WAY_AGENT
                   : FAR_WAY_WIRE,
        .pointer = target->pointer,
        .direct_offset = target->direct_offset,
        .direct_size = target->direct_size,
        .reason = explain(region, rank),
        .memory_kind = region_part(region, rank)->is_device ? FAR_MEMORY_CUDA : FAR_MEMORY_HOST,
        .device_pointer = region_device_pointer(region, rank),
        .has_gpu_atomics = region->has_gpu_atomics,
        .is_read_only = region_part(region, rank)->is_read_only,
    };
    if (target->pointer || !info->reason)
        info->way = FAR_WAY_DIRECT;
    if (info->is_read_only) { /* the mappings here are writable */
        info->pointer = info->device_pointer = NULL;
        info->direct_offset = info->direct_size = 0;
    }
    return FAR_OK;
}
