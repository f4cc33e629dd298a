/* A report names the offset of one operation, so the reports are a sample of the traffic. Each is
 * credited to the memory that it names. */
#include "job/late_adoption.h"

#include "core/attachment.h"
#include "memory/adopt/earned.h"

static void credit(far_region *region)
{
    struct region_header *header = region->header;
    int64_t ns = atomic_exchange(&header->reported_ns, 0);
    uintptr_t address = (uintptr_t)region->base + atomic_load(&header->reported_offset);
    if (region->is_dynamic) {
        attachments_credit(region, address, ns);
    } else if (share_earn(&region->share, range_at(region->base, region->size), address, ns)) {
        header->adopted_offset = (size_t)(region->share.begin - region->base);
        atomic_store(&header->adopted_size, region->share.size);
    }
}

/* The list is read without its lock, since only the calling thread changes it. Holding the lock
 * could block the agent, for which adoption waits. */
void regions_adopt_earned(far_job *job)
{
    atomic_store(&job->inbox->has_traffic, false);
    LIST_EACH (item, &job->objects.region_list) {
        far_region *region = CONTAINER_OF(item, far_region, in_job);
        if (region->adopts_late && !region->device && atomic_load(&region->header->reported_ns) > 0)
            credit(region);
    }
}
