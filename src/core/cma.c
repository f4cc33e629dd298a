/* Copies by the kernel between neighbours. */
#include "core/cma.h"

#include "core/liveness.h"
#include <errno.h>
#include <sys/uio.h>

/* A dead process's id may be given to a stranger, so an id is trusted only for this long. */
#define PID_LIFETIME MILLISECOND

static pid_t pid_of(far_job *job, int index)
{
    struct neighbour *neighbour = &job->peers.neighbours[index];
    int64_t now = clock_ns();
    if (now - atomic_load(&neighbour->pid_checked_ns) > PID_LIFETIME) {
        pid_t pid = liveness_find_pid(job, index);
        atomic_store(&neighbour->pid, pid > 0 ? pid : -1);
        atomic_store(&neighbour->pid_checked_ns, now);
    }
    return atomic_load(&neighbour->pid);
}

static bool call_kernel(far_job *job, int index, enum direction direction, uint64_t address,
                        char *local, const far_strides *strides)
{
    struct iovec here[CMA_MAX_BLOCKS];
    struct iovec there[CMA_MAX_BLOCKS];
    size_t count = strides->count;
    size_t size = count * strides->block;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        uint64_t block = address + (uint64_t)(i * strides->remote_stride);
        here[i] = (struct iovec){local + i * strides->local_stride, strides->block};
        there[i] = (struct iovec){(void *)(uintptr_t)block, strides->block};
    }
    /* The kernel pins the pages of each remote block by itself, so adjoining blocks are merged. */
    bool is_dense = strides->remote_stride == (ptrdiff_t)strides->block;
    if (is_dense)
        there[0].iov_len = size;
    pid_t pid = pid_of(job, index);
    if (pid <= 0)
        return false;
    /* The MPI layer's own process_vm_writev would wait at a gate that closes behind this thread. */
    long copied = syscall(direction == PUT ? SYS_process_vm_writev : SYS_process_vm_readv,
                          (long)pid, here, count, there, is_dense ? 1 : count, 0L);
    /* Those two errors are about this memory or this moment, and the others about the process. */
    if (copied < 0 && errno != EFAULT && errno != ENOMEM)
        atomic_store(&job->peers.neighbours[index].pid, -1);
    return copied == (long)size;
}

bool cma_copy(far_job *job, int process, enum direction direction, uint64_t address, void *local,
              const far_strides *strides, const struct cma_condition *condition)
{
    if (!cma_may_work(job, process))
        return false;
    int index = neighbour_of(&job->peers, process);
    struct cma_gate *gate = &job->peers.inboxes[index].gate;
    if (gate->forbids_cma || !cma_gate_try_enter(gate))
        return false;
    /* Pairs with cma_drain: the owner sees this thread inside, or its change is seen here. */
    order_completion_after_atomic();
    /* After a death, a region's owner may destroy it while others still use it. */
    bool is_copied = !liveness_any_death_seen(job) &&
                     (!condition || atomic_load(condition->word) == condition->expected) &&
                     call_kernel(job, index, direction, address, local, strides);
    cma_gate_leave(gate);
    return is_copied;
}

/* A process that dies inside the gate never leaves it. One that is only stopped is waited for. */
void cma_drain(far_job *job)
{
    struct cma_gate *gate = &job->inbox->gate;
    while (!gate->holds_dead_process && !cma_gate_drain(gate)) {
        liveness_poll_now(job);
        gate->holds_dead_process = liveness_any_death_seen(job);
    }
}
