/* A CMA gate keeps neighbours' calls of process_vm_writev and process_vm_readv out of a process
 * while its pages move. Such a call pins a page and then copies, so a move in between would lose a
 * write, or let a read find zeros. */
#ifndef FARSIDE_MEMORY_CMA_GATE_H
#define FARSIDE_MEMORY_CMA_GATE_H

#include "base/list.h"
#include <stdatomic.h>
#include <sys/types.h>

#define GATE_CLOSED (UINT32_C(1) << 31)

/* It lies in shared memory, and starts as zero. */
struct cma_gate {
    _Atomic uint32_t state;   /* the number of copiers inside, and GATE_CLOSED */
    _Atomic bool is_bypassed; /* the host MPI may write to the process without passing the gate */
    bool forbids_cma;         /* the library's own copies stay out for good */
    pid_t pid;
    /* Only the owner uses these two. */
    _Atomic bool holds_dead_process;
    struct link in_process;
};

/* Fails while the gate is closed. Acquire: pairs with cma_gates_open. */
static inline bool cma_gate_try_enter(struct cma_gate *gate)
{
    uint32_t state = atomic_load_explicit(&gate->state, memory_order_relaxed);
    while (!(state & GATE_CLOSED))
        if (atomic_compare_exchange_weak_explicit(&gate->state, &state, state + 1,
                                                  memory_order_acquire, memory_order_relaxed))
            return true;
    return false;
}

/* Release: pairs with cma_gates_close. */
static inline void cma_gate_leave(struct cma_gate *gate)
{
    atomic_fetch_sub_explicit(&gate->state, 1, memory_order_release);
}

/* Each job of this process adds its gate. */
void cma_gate_add(struct cma_gate *gate);
void cma_gate_remove(struct cma_gate *gate);

/* Waits for the copiers that are inside to leave. Returns false if one stays for long. */
bool cma_gate_drain(struct cma_gate *gate);

/* These need the backing's lock. Closing waits for the copiers inside, and returns false if one
 * stays, as a process that has died does. The caller opens the gates again in either case. */
bool cma_gates_close(void);
void cma_gates_open(void);
bool cma_gates_are_bypassed(void);
void cma_gates_reset_in_child(void);

#endif
