/* A window's global lock makes MPI_Win_lock_all and exclusive locks exclude each other, so that a
 * lock-all need not lock every rank. It is the two-group ticket lock at rank 0 of the window's
 * team. These functions return the core's statuses, not MPI's. */
#ifndef FARSIDE_MPI_GLOBAL_LOCK_H
#define FARSIDE_MPI_GLOBAL_LOCK_H

#include "base/order.h"
#include "job/face.h"
#include "mpi/layer.h"
#include "mpi/window_team.h"

enum party { PARTY_LOCK_ALL = LOCK_GROUP_A, PARTY_EXCLUSIVE = LOCK_GROUP_B };

int global_lock_attempt_slowly(const struct window_team *team, enum party party);
int global_lock_await_flags(const struct window_team *team);

/* Returns FAR_ERR_BUSY, without the lock, if the caller should back off and try again. */
static ALWAYS_INLINE int global_lock_attempt(const struct window_team *team, enum party party)
{
    if (UNLIKELY(!team->is_small || !ticket_try_group(team->first_header, (int)party)))
        return global_lock_attempt_slowly(team, party);
    return party == PARTY_LOCK_ALL ? global_lock_await_flags(team) : FAR_OK;
}

/* The process's operations must be complete. In a small team no agent has waiters to tell. */
static ALWAYS_INLINE int global_lock_leave(const struct window_team *team, enum party party)
{
    if (!team->is_small)
        return layer.job->ops->lock_release(layer.context, team->region, 0, (int)party);
    ticket_return(team->first_header, (int)party);
    return FAR_OK;
}

/* In a small team an exclusive locker may bypass the global lock, which saves an atomic, if no
 * lock-all holds it or waits for it. The locker sets its flag, takes the target's lock with an
 * atomic, and then checks this. A lock-all takes its ticket, and then waits for all flags to
 * clear. */
static inline bool global_lock_is_clear(const struct window_team *team)
{
    order_completion_after_atomic();
    return !ticket_is_out(team->first_header, PARTY_LOCK_ALL);
}

/* Release pairs with the loads in flags_are_down. */
static inline void global_lock_set_flag(const struct window_team *team, bool is_up)
{
    atomic_store_explicit(&team->first->bypasses[team->rank].is_up, is_up, memory_order_release);
}

#endif
