/* Taking the global lock, and waiting for the exclusive lockers that have bypassed it. */
#include "mpi/global_lock.h"

/* The loads pair with global_lock_set_flag. */
static bool flags_are_down(const struct window_team *team)
{
    for (int i = 0; i < team->size; i++)
        if (atomic_load(&team->first->bypasses[i].is_up))
            return false;
    return true;
}

static int wait_is_over(void *argument)
{
    const struct window_team *team = argument;
    return flags_are_down(team) || backoff_is_due(&team->first->stalled_since_ns);
}

int global_lock_await_flags(const struct window_team *team)
{
    if (UNLIKELY(!flags_are_down(team))) {
        int status = far_wait(team->core, wait_is_over, (void *)team, FAR_FOREVER);
        if (status != FAR_OK || !flags_are_down(team)) {
            (void)global_lock_leave(team, PARTY_LOCK_ALL);
            return status != FAR_OK ? status : FAR_ERR_BUSY;
        }
    }
    backoff_end_stall(&team->first->stalled_since_ns);
    return FAR_OK;
}

int global_lock_attempt_slowly(const struct window_team *team, enum party party)
{
    int status = layer.job->ops->lock_attempt(layer.context, team->region, 0, (int)party);
    return status == FAR_OK && party == PARTY_LOCK_ALL && team->is_small
               ? global_lock_await_flags(team)
               : status;
}
