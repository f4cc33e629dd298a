/* Addresses in this member's part of a region, and what a death does to regions. */
#include "core/region.h"

#include "base/allocate.h"
#include "core/attachment.h"
#include "core/queue.h"

int region_own_address(far_region *region, size_t offset, size_t size, char **address)
{
    if (region->is_dynamic) {
        attachments_lock(region);
        bool is_attached = attachments_cover(region, offset, size);
        attachments_unlock(region);
        *address = (char *)offset;
        return is_attached ? FAR_OK
                           : fail(FAR_ERR_RANGE, "the %zu bytes at address %#zx are not attached",
                                  size, offset);
    }
    if (!range_fits(offset, size, region->size))
        return fail(FAR_ERR_RANGE, "%zu bytes at offset %zu lie outside this member's %zu", size,
                    offset, region->size);
    *address = region->base + offset;
    return FAR_OK;
}

void region_map_adopted(far_region *region, int rank)
{
    struct region_peer *target = region_peer(region, rank);
    far_job *job = region->job;
    size_t size = atomic_load(&target->header->adopted_size);
    size_t offset = target->header->adopted_offset;
    char *pointer;
    if (job_map(job, region_process(region, rank), target->base + offset, size, &pointer) !=
        FAR_OK) {
        region->adopts_late = false; /* commands still work, and trying again would be slow */
        return;
    }
    /* The lock keeps out those who clear `quick_size`, after a death or when CUDA starts. */
    pthread_mutex_lock(&job->objects.lock);
    target->pointer = pointer;
    target->direct_offset = offset;
    target->direct_size = size;
    if (job_allows_direct(job, UNLESS_DEVICES | UNLESS_DEATHS) &&
        !region_has_exclusive_atomics(region))
        region_peer_enter_quick_path(target, region_part(region, rank));
    pthread_mutex_unlock(&job->objects.lock);
}

void region_unlock_if_holder_died(const far_job *job, struct region_header *header)
{
    uint32_t holder = atomic_load(&header->atomics_lock);
    if (holder != 0 && job_is_dead(job, (int)holder - 1))
        atomic_compare_exchange_strong(&header->atomics_lock, &holder, 0);
}

void regions_forget(far_job *job, int process)
{
    pthread_mutex_lock(&job->objects.lock);
    LIST_EACH (item, &job->objects.region_list) {
        far_region *region = CONTAINER_OF(item, far_region, in_job);
        region_unlock_if_holder_died(job, region->header);
        for (struct region_peer *peer = region->peers; peer; peer = peer->next) {
            if (peer->process == process)
                region_peer_leave_quick_path(peer);
            region_unlock_if_holder_died(job, peer->header);
        }
    }
    pthread_mutex_unlock(&job->objects.lock);
}

static int announce_deaths(far_region *region)
{
    int announced = 0;
    for (int rank = 0; rank < region->team->size; rank++) {
        if (!job_is_dead(region->job, region_process(region, rank)))
            continue;
        if (!region->is_announced)
            region->is_announced = allocate_zeroed(region->members);
        if (region->is_announced[rank])
            continue;
        if (!queue_try_reserve(region->notifications)) {
            region->job->progress.has_deaths_to_announce = true;
            break;
        }
        queue_push(region->notifications,
                   &(far_event){0, rank, FAR_ERR_PEER, FAR_EVENT_NOTIFICATION});
        region->is_announced[rank] = true;
        announced++;
    }
    return announced;
}

int regions_announce_deaths(far_job *job)
{
    int announced = 0;
    job->progress.has_deaths_to_announce = false;
    pthread_mutex_lock(&job->objects.lock);
    LIST_EACH (item, &job->objects.region_list) {
        far_region *region = CONTAINER_OF(item, far_region, in_job);
        if (region->notifications)
            announced += announce_deaths(region);
    }
    pthread_mutex_unlock(&job->objects.lock);
    return announced;
}
