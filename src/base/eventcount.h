/* An eventcount lets a thread sleep until a condition holds, without missing a wakeup. It may live
 * in shared memory, and starts as zero. */
#ifndef FARSIDE_BASE_EVENTCOUNT_H
#define FARSIDE_BASE_EVENTCOUNT_H

#include "base/compiler.h"
#include "base/order.h"
#include "base/sleep.h"

/* The state is odd while a thread intends to sleep. It only increases, so a later sleeper's
 * eventcount_prepare cannot hide a signal from an earlier sleeper. */
struct eventcount {
    _Atomic uint32_t state;
};

/* A sleeper calls this, checks its condition again, and passes the result to eventcount_wait. */
static inline uint32_t eventcount_prepare(struct eventcount *event)
{
    uint32_t armed = atomic_fetch_or(&event->state, 1) | 1;
    order_doorbell();
    return armed;
}

static inline void eventcount_wait(struct eventcount *event, uint32_t armed, int64_t ns)
{
    sleep_on(&event->state, armed, ns);
}

static inline bool eventcount_is_armed(const struct eventcount *event)
{
    return atomic_load(&event->state) & 1;
}

/* Returns true to exactly one caller, which must then wake the sleepers. */
static inline bool eventcount_disarm(struct eventcount *event)
{
    uint32_t state = atomic_load(&event->state);
    return UNLIKELY(state & 1) && atomic_compare_exchange_strong(&event->state, &state, state + 1);
}

/* The caller first makes the condition true, and then executes order_doorbell or a seq_cst
 * read-modify-write. */
static inline void eventcount_signal(struct eventcount *event)
{
    if (eventcount_disarm(event))
        wake_sleepers(&event->state);
}

#endif
