/* Cross-memory attach (CMA): process_vm_readv and process_vm_writev on a neighbour's memory. The
 * kernel may refuse them, and the neighbour may forbid them for a while, so a caller always has
 * another way. */
#ifndef FARSIDE_CORE_CMA_H
#define FARSIDE_CORE_CMA_H

#include "core/device_ops.h"
#include "core/job.h"

/* Whether `process` is another on this node, to which the kernel has refused no copy. */
static inline bool cma_may_work(const far_job *job, int process)
{
    int neighbour = neighbour_of(&job->peers, process);
    return neighbour >= 0 && process != job->rank &&
           atomic_load_explicit(&job->peers.neighbours[neighbour].pid, memory_order_relaxed) >= 0;
}

enum { CMA_MAX_BLOCKS = 64 };

/* The copy is made only if `*word` is still `expected` inside the neighbour's CMA gate. */
struct cma_condition {
    const _Atomic uint64_t *word;
    uint64_t expected;
};

/* Copies blocks to or from `address` in the process. If it returns false, some may have been
 * copied. `condition` may be NULL. */
bool cma_copy(far_job *job, int process, enum direction direction, uint64_t address, void *local,
              const far_strides *strides, const struct cma_condition *condition);
/* Returns once the neighbours' copies that had begun on this process's memory have ended. */
void cma_drain(far_job *job);

#endif
