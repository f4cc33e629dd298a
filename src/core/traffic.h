/* Late adoption at the origin: counting what direct access to a neighbour would have saved. */
#ifndef FARSIDE_CORE_TRAFFIC_H
#define FARSIDE_CORE_TRAFFIC_H

#include "base/sleep.h"
#include "core/region.h"

/* Low estimates of the time that an operation loses by not being direct. */
enum { ROUND_TRIP_NS = 500, STREAMED_NS = 20, BYTES_PER_NS = 16 };

/* An origin reports to the target each time that it has counted this much. */
#define TRAFFIC_PER_REPORT (250 * MICROSECOND)

static __attribute__((unused)) COLD void traffic_report(const far_job *job,
                                                        struct region_peer *target, size_t offset)
{
    atomic_store(&target->header->reported_offset, offset);
    atomic_fetch_add(&target->header->reported_ns, (int64_t)target->unreported_ns);
    target->unreported_ns = 0;
    atomic_store(&job->peers.inboxes[neighbour_of(&job->peers, target->process)].has_traffic, true);
}

/* `offset` is where the operation goes. Only regions that have one calling thread count. */
static ALWAYS_INLINE void traffic_count(far_region *region, int rank, size_t offset, size_t ns)
{
    if (!region->adopts_late || !region_has_slot(region, rank))
        return;
    struct region_peer *target = region_mapped_peer(region, rank);
    if (target->header && (target->unreported_ns += ns) >= TRAFFIC_PER_REPORT)
        traffic_report(region->job, target, offset);
}

#endif
