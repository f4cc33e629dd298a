/* Failing and resetting every context's lane to one outsider. */
#include "rma/origin/outside_lanes.h"

void outside_lanes_fail(far_job *job, int process)
{
    for (far_context *context = atomic_load(&job->contexts); context; context = context->older) {
        spin_lock(&context->lock);
        struct lane *lane = lane_of(context, process);
        spin_unlock(&context->lock);
        if (lane)
            lane_fail(lane);
    }
}

bool outside_lanes_reset(far_job *job, int process)
{
    bool are_complete = true;
    for (far_context *context = atomic_load(&job->contexts); context; context = context->older) {
        spin_lock(&context->lock);
        struct lane *lane = lane_of(context, process);
        if (lane) {
            are_complete &= lane_is_complete(lane);
            lane->failure = FAR_OK;
            lane_settle(lane);
        }
        spin_unlock(&context->lock);
    }
    return are_complete;
}
