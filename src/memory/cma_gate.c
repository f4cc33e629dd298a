/* The list of this process's own CMA gates. */
#include "memory/cma_gate.h"

#include "base/sleep.h"
#include "memory/backing.h"
#include "memory/process.h"

#define LONGEST_COPY (2 * SECOND)

static struct link gates = {&gates, &gates};

static struct cma_gate *gate_of(struct link *item)
{
    return CONTAINER_OF(item, struct cma_gate, in_process);
}

void cma_gate_add(struct cma_gate *gate)
{
    gate->pid = getpid();
    gate->forbids_cma = process_under_valgrind(); /* it would not see bytes being initialised */
    backing_lock();
    list_append(&gates, &gate->in_process);
    backing_unlock();
}

void cma_gate_remove(struct cma_gate *gate)
{
    backing_lock();
    if (gate->pid == getpid()) /* a forked child shares its parent's gate */
        list_remove(&gate->in_process);
    backing_unlock();
}

static bool close_gate(struct cma_gate *gate)
{
    int64_t deadline = clock_ns() + LONGEST_COPY;
    while (atomic_fetch_or(&gate->state, GATE_CLOSED) & ~GATE_CLOSED) {
        if (clock_ns() > deadline)
            return false;
        sleep_for(20 * MICROSECOND);
    }
    return true;
}

bool cma_gates_close(void)
{
    LIST_EACH (item, &gates)
        if (!close_gate(gate_of(item)))
            return false;
    return true;
}

void cma_gates_open(void)
{
    LIST_EACH (item, &gates)
        atomic_fetch_and(&gate_of(item)->state, ~GATE_CLOSED);
}

/* A stopped copier must not hold up allocations and the agent, so the wait is outside the lock.
 * Opening needs the lock, since an adoption may have closed the gate too. */
bool cma_gate_drain(struct cma_gate *gate)
{
    if ((atomic_load(&gate->state) & ~GATE_CLOSED) == 0)
        return true;
    bool is_empty = close_gate(gate);
    backing_lock();
    cma_gates_open();
    backing_unlock();
    return is_empty;
}

bool cma_gates_are_bypassed(void)
{
    LIST_EACH (item, &gates)
        if (gate_of(item)->is_bypassed)
            return true;
    return false;
}

void cma_gates_reset_in_child(void)
{
    list_init(&gates);
}
