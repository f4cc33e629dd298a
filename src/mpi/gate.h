/* The gate keeps MPI_Win_lock_all apart from exclusive locks, at one rank instead of at each. Any
 * number of processes of one party are inside at once, and they enter in the order of asking. */
#ifndef FARSIDE_MPI_GATE_H
#define FARSIDE_MPI_GATE_H

#include "base/order.h"
#include "mpi/crew.h"

enum party { PARTY_LOCK_ALL, PARTY_EXCLUSIVE };

enum { GATE_ARRIVALS, GATE_DEPARTURES /* plus the party */, GATE_WORDS = 3 };

int gate_enter(const struct crew *crew, enum party party);
/* The process's operations must be complete. */
int gate_leave(const struct crew *crew, enum party party);

/* In a small crew an exclusive locker can slip in with no ticket, and no atomic of its own, while
 * no lock-all is inside or waiting. It raises its flag, makes the atomic of the lock that it wants,
 * and looks at the gate; a lock-all takes its ticket and then waits for every flag to fall. */
static inline bool gate_is_clear(const struct crew *crew)
{
    const _Atomic uint64_t *gate = crew->first->gate;
    order_completion_after_atomic();
    uint64_t gone = atomic_load(&gate[GATE_DEPARTURES + PARTY_LOCK_ALL]);
    return (uint32_t)(atomic_load(&gate[GATE_ARRIVALS]) - gone) == 0;
}

/* Release pairs with the lock-all's look at the flags. */
static inline void gate_set_flag(const struct crew *crew, bool is_up)
{
    atomic_store_explicit(&crew->first->has_slipped_in[crew->rank], is_up, memory_order_release);
}

#endif
