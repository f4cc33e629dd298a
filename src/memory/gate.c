/* The gate: one word that counts the threads inside, with a bit for "closed". */
#include "memory/gate.h"

#include "base/sleep.h"
#include <pthread.h>

#define CLOSED (UINT32_C(1) << 31)

static _Alignas(CACHE_PAIR) _Atomic uint32_t gate;
static _Atomic int agents;
static pthread_mutex_t closer = PTHREAD_MUTEX_INITIALIZER;
static FAST_THREAD_LOCAL unsigned depth;

/* Private futexes go by address, so a sleeper is still found after its page was adopted. */
static void sleep_while(uint32_t state)
{
    syscall(SYS_futex, &gate, FUTEX_WAIT_PRIVATE, state, NULL, NULL, 0);
}

static void wake_all(void)
{
    syscall(SYS_futex, &gate, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

bool gate_try_enter(void)
{
    if (depth == 0) {
        uint32_t state = atomic_load_explicit(&gate, memory_order_relaxed);
        do {
            if (state & CLOSED)
                return false;
            /* Acquire: pairs with gate_open. */
        } while (!atomic_compare_exchange_weak_explicit(
            &gate, &state, state + 1, memory_order_acquire, memory_order_relaxed));
    }
    depth++;
    return true;
}

void gate_enter(void)
{
    while (!gate_try_enter()) {
        uint32_t state = atomic_load_explicit(&gate, memory_order_relaxed);
        if (state & CLOSED)
            sleep_while(state);
    }
}

void gate_leave(void)
{
    /* Release: pairs with gate_close, whose caller copies what was written inside. */
    if (--depth == 0 && atomic_fetch_sub_explicit(&gate, 1, memory_order_release) == (CLOSED | 1))
        wake_all();
}

bool gate_is_inside(void)
{
    return depth > 0;
}

void gate_close(void)
{
    pthread_mutex_lock(&closer);
    atomic_fetch_or_explicit(&gate, CLOSED, memory_order_relaxed);
    uint32_t state;
    /* Acquire: pairs with gate_leave. */
    while ((state = atomic_load_explicit(&gate, memory_order_acquire)) != CLOSED)
        sleep_while(state);
}

void gate_open(void)
{
    /* Release: pairs with gate_try_enter. */
    atomic_store_explicit(&gate, 0, memory_order_release);
    wake_all();
    pthread_mutex_unlock(&closer);
}

void gate_count_agent(int change)
{
    /* From inside, which orders it and keeps the count still for a closer. */
    gate_enter();
    atomic_fetch_add_explicit(&agents, change, memory_order_relaxed);
    gate_leave();
}

int gate_agents(void)
{
    return atomic_load_explicit(&agents, memory_order_relaxed);
}

void gate_reset_in_child(void)
{
    atomic_store_explicit(&gate, depth > 0, memory_order_relaxed);
    atomic_store_explicit(&agents, 0, memory_order_relaxed);
    closer = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
