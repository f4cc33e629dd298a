/* The limits of the pool's two shares. */
#include "rma/origin/batch_pool.h"

#include "net/messages.h"

#define MAX_BUFFERS (4 * MIB)
/* A lane whose own batches wait stops at the lower limit. Even if every buffer then turns into a
 * waiting batch for one stalled peer, room is left for the others. An open batch is never refused,
 * so the batches that wait may exceed either limit by MAX_BUFFERS. */
#define MAX_WAITING_IF_STALLED (4 * MIB)
#define MAX_WAITING (12 * MIB)

bool batch_pool_admits(const far_job *job, int process, bool lane_holds_batches)
{
    size_t waiting = atomic_load(&job->batch_pool.waiting);
    return waiting < MAX_WAITING_IF_STALLED ||
           (waiting < MAX_WAITING && !lane_holds_batches && !net_is_backlogged(job, process));
}

bool batch_pool_take(far_job *job, size_t size)
{
    size_t used = atomic_load(&job->batch_pool.buffers);
    while (used + size <= MAX_BUFFERS)
        if (atomic_compare_exchange_weak(&job->batch_pool.buffers, &used, used + size))
            return true;
    return false;
}

void batch_pool_give_back(far_job *job, size_t size)
{
    atomic_fetch_sub(&job->batch_pool.buffers, size);
}
