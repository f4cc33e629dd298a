/* Taking a neighbour's lock for atomics when it is contended. */
#include "rma/origin/atomics_lock.h"

#include "core/liveness.h"
#include "progress/wait.h"
#include <sched.h>

/* A holder that is running updates one element in far less time. */
enum { ATTEMPTS = 256 };

void atomics_wait_for_lock(far_job *job, struct region_header *header)
{
    /* Take the lock only after the wait, because wait_end may run callbacks that need it too. */
    do {
        int status;
        WAIT_UNTIL(status, atomic_load_explicit(&header->atomics_lock, memory_order_relaxed) == 0,
                   .job = job, .what = "a target's lock for atomics");
        /* A callback may not wait, so it spins. The holder is in one update, and never waits. */
        if (status != FAR_OK) {
            liveness_poll(job, clock_ns()); /* progress cannot run inside a callback */
            region_unlock_if_holder_died(job, header);
            sched_yield();
        }
    } while (!atomics_try_lock(header, job->rank));
}

static bool try_briefly(far_job *job, struct region_header *header)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (atomic_load_explicit(&header->atomics_lock, memory_order_relaxed) == 0 &&
            atomics_try_lock(header, job->rank))
            return true;
        cpu_relax();
    }
    return false;
}

int atomics_start_locked(struct operation *operation, far_region *region, int rank)
{
    const struct region_peer *target = region_peer(region, rank);
    if (!target->header || !(target->pointer || region->is_dynamic) ||
        region->job->settings.way == WAY_AGENT)
        return operation_start(operation);
    operation_unlock(operation);
    if (!try_briefly(region->job, target->header)) {
        operation->keeps_order = operation->needs_lane = true;
        return operation_start(operation);
    }
    int status = operation_start(operation);
    if (status == FAR_OK)
        operation->locked = target->header;
    else
        atomics_unlock(target->header);
    return status;
}
