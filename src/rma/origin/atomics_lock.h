/* An origin's use of a neighbour's lock for atomics, which core/atomics_lock.h defines. */
#ifndef FARSIDE_RMA_ORIGIN_ATOMICS_LOCK_H
#define FARSIDE_RMA_ORIGIN_ATOMICS_LOCK_H

#include "core/atomics_lock.h"
#include "rma/origin/operation.h"

/* Returns with the lock taken. */
COLD void atomics_wait_for_lock(far_job *job, struct region_header *header);
int atomics_start_locked(struct operation *operation, far_region *region, int rank);

/* These stand for operation_start and operation_finish in an operation that updates `region`. With
 * FAR_NO_WAIT it holds the lock in between, so that no later part waits for it. If the lock is
 * taken, the operation goes by commands, which the target defers until it is free. */
static inline int atomics_start(struct operation *operation, far_region *region, int rank)
{
    return UNLIKELY(region->locks_atomics && operation_is_no_wait(operation))
               ? atomics_start_locked(operation, region, rank)
               : operation_start(operation);
}

static inline int atomics_finish(struct operation *operation)
{
    if (UNLIKELY(operation->locked))
        atomics_unlock(operation->locked);
    return operation_finish(operation);
}

#endif
