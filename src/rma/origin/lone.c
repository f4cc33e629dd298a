/* Posting one small command to a neighbour, with none of an operation's state. */
#include "rma/origin/lone.h"

#include "core/traffic.h"
#include "net/messages.h"
#include "rma/origin/lane.h"

/* False too if the member has adopted memory that this process has yet to map. */
static bool is_by_command(const far_region *region, const struct region_peer *target, size_t offset,
                          size_t size)
{
    if (target->direct_size > 0)
        return offset + size <= target->direct_offset ||
               offset >= target->direct_offset + target->direct_size;
    return !region->adopts_late || atomic_load(&target->header->adopted_size) == 0;
}

bool lone_post(far_context *context, far_region *region, int rank, struct command command,
               const void *payload, void *fetched)
{
    if (!region || (unsigned)rank >= region->stream_members || !region_has_slot(region, rank) ||
        region->is_dynamic || region->has_devices)
        return false;
    far_job *job = region->job;
    const struct region_peer *target = region_mapped_peer(region, rank);
    const struct region_part *part = region_part(region, rank);
    if (!context && this_thread.own.job_serial == job->serial)
        context = this_thread.own.context;
    if (!target->header || !context || context->job != job ||
        atomic_load_explicit(&context->is_destroyed, memory_order_relaxed) ||
        !job_allows_direct(job,
                           UNLESS_ORDERED | UNLESS_OBSERVED | UNLESS_DEVICES | UNLESS_DEATHS) ||
        !range_fits(command.offset, command.size, part->size) ||
        !is_by_command(region, target, command.offset, command.size))
        return false;
    if (!atomic_load_explicit(&context->is_busy, memory_order_relaxed))
        net_prepare_to_send(job, target->process);
    command.region = part->id;
    command.flags = fetched ? COMMAND_ANSWERED | COMMAND_FETCHES : 0;
    int ns = job_is_at_rest(job) ? ROUND_TRIP_NS : STREAMED_NS;
    spin_lock(&context->lock);
    struct lane *lane = lane_of(context, target->process);
    if (LIKELY(lane)) {
        void *place = lane_append(lane, &command, &(struct reply_buffer){.local = fetched}, NULL);
        if (payload)
            copy_bytes(place, payload, command.size);
        lane_commit(lane, NULL, false);
    }
    spin_unlock(&context->lock);
    if (LIKELY(lane))
        traffic_count(region, rank, command.offset, (size_t)ns);
    return lane != NULL;
}
