/* Passive-target synchronisation: locks, flushes and sync. */
#include "base/order.h"
#include "mpi/global_lock.h"
#include "mpi/window.h"

/* A process takes the global lock once, however many ranks it locks. Otherwise it could queue
 * behind a lock-all that is waiting for it. Returns a status of the core's. */
static NOINLINE int count_exclusive(struct window *window, int change)
{
    int status = FAR_OK;
    if (layer.is_concurrent)
        pthread_mutex_lock(&window->exclusive_mutex);
    if (window->exclusive_locks == 0)
        status = global_lock_attempt(window->window_team, PARTY_EXCLUSIVE);
    if (status == FAR_OK && (window->exclusive_locks += change) == 0) {
        if (window->has_bypassed)
            global_lock_set_flag(window->window_team, false);
        else
            status = global_lock_leave(window->window_team, PARTY_EXCLUSIVE);
        window->has_bypassed = false;
    }
    if (layer.is_concurrent)
        pthread_mutex_unlock(&window->exclusive_mutex);
    return status;
}

static ALWAYS_INLINE bool change_opening(struct target *target, uint8_t from, uint8_t to)
{
    if (layer.is_concurrent)
        return atomic_compare_exchange_strong(&target->opening, &from, to);
    if (PEEK(target->opening) != from)
        return false;
    POKE(target->opening, to);
    return true;
}

struct wanted {
    struct window *window;
    int rank;
};

/* A writer that backs off also releases the global lock, so that it does not block lock-alls. */
static int attempt_exclusive(void *argument)
{
    const struct wanted *wanted = argument;
    struct window *window = wanted->window;
    int status = count_exclusive(window, 1);
    if (status != FAR_OK)
        return status;
    status = layer.job->ops->lock_attempt(layer.context, window->region, wanted->rank,
                                          FAR_LOCK_EXCLUSIVE);
    if (status != FAR_OK)
        (void)count_exclusive(window, -1);
    return status;
}

static ALWAYS_INLINE int take_lock(struct window *window, int rank, int mode)
{
    return from_core(mode == FAR_LOCK_SHARED ? far_lock(layer.context, window->region, rank, mode)
                                             : backoff_persist(window->team, attempt_exclusive,
                                                               &(struct wanted){window, rank}));
}

static int lock(struct window *window, int kind, int rank, int assertions)
{
    if (kind != MPI_LOCK_EXCLUSIVE && kind != MPI_LOCK_SHARED)
        return refuse(MPI_ERR_LOCKTYPE, "%d is no type of lock", kind);
    REQUIRE(check_assertions(assertions, MPI_MODE_NOCHECK));
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    REQUIRE(window_check_rank(window, rank));
    if (PEEK(window->epoch) > AFTER_FENCE)
        return window_refuse_epoch(window);
    struct target *target = &window->targets[rank];
    REQUIRE(window_target(window, target));
    if (!change_opening(target, CLOSED, BEING_LOCKED))
        return refuse(MPI_ERR_RMA_SYNC, "this process has locked rank %d already", rank);
    if (PEEK(window->epoch) == AFTER_FENCE)
        window_set_epoch(window, NO_EPOCH);
    layer_count(&window->locks, 1);
    if (assertions & MPI_MODE_NOCHECK) {
        POKE(target->opening, LOCKED_UNCHECKED);
        return MPI_SUCCESS;
    }
    bool is_exclusive = kind == MPI_LOCK_EXCLUSIVE;
    int mode = is_exclusive ? FAR_LOCK_EXCLUSIVE : FAR_LOCK_SHARED;
    REQUIRE(LAYER_OBSERVE(take_lock(window, rank, mode), EVENT_LOCK, .region = window->region,
                          .rank = rank, .mode = mode));
    POKE(target->opening, is_exclusive ? LOCKED_EXCLUSIVE : LOCKED_SHARED);
    return MPI_SUCCESS;
}

/* With concurrent threads the flag stays set: another may post an operation during the flush. */
static void end_loans(struct target *target)
{
    if (!layer.is_concurrent && PEEK(target->has_borrowed))
        POKE(target->has_borrowed, false);
}

static int unlock(struct window *window, int rank)
{
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    REQUIRE(window_check_rank(window, rank));
    struct target *target = &window->targets[rank];
    uint8_t opening = PEEK(target->opening);
    if (opening < LOCKED_UNCHECKED || !change_opening(target, opening, CLOSED))
        return refuse(MPI_ERR_RMA_SYNC, "this process has not locked rank %d", rank);
    layer_count(&window->locks, -1);
    /* far_unlock completes the operations of one context, on the member whose lock it is. */
    int error = MPI_SUCCESS;
    if (opening == LOCKED_UNCHECKED || layer.is_concurrent ||
        UNLIKELY(layer.observers && target->member != rank))
        error = window_complete(window, target->member);
    if (opening != LOCKED_UNCHECKED) {
        int mode = opening == LOCKED_EXCLUSIVE ? FAR_LOCK_EXCLUSIVE : FAR_LOCK_SHARED;
        int unlocked = from_core(far_unlock(layer.context, window->region, rank, mode));
        error = error != MPI_SUCCESS ? error : unlocked;
    }
    if (opening == LOCKED_EXCLUSIVE)
        REQUIRE_CORE(count_exclusive(window, -1));
    REQUIRE(error);
    return layer_poll(window->team);
}

#define OBSERVE_LOCK_ALL(call, kind)                                                \
    LAYER_OBSERVE(from_core(call), kind, .region = window->region, .rank = FAR_ALL, \
                  .mode = FAR_LOCK_SHARED)

static int attempt_lock_all(void *window_team)
{
    return global_lock_attempt(window_team, PARTY_LOCK_ALL);
}

static int lock_all(struct window *window, int assertions)
{
    REQUIRE(check_assertions(assertions, MPI_MODE_NOCHECK));
    REQUIRE(window_check_closed(window, AFTER_FENCE));
    if (!(assertions & MPI_MODE_NOCHECK))
        REQUIRE(OBSERVE_LOCK_ALL(
            backoff_persist(window->team, attempt_lock_all, window->window_team), EVENT_LOCK));
    window_set_epoch(window, assertions & MPI_MODE_NOCHECK ? IN_LOCK_ALL_UNCHECKED : IN_LOCK_ALL);
    return MPI_SUCCESS;
}

static int unlock_all(struct window *window)
{
    uint8_t epoch = PEEK(window->epoch);
    if (epoch < IN_LOCK_ALL_UNCHECKED)
        return refuse(MPI_ERR_RMA_SYNC, "no MPI_Win_lock_all came before it");
    int error = window_complete(window, FAR_ALL);
    window_set_epoch(window, NO_EPOCH);
    if (epoch == IN_LOCK_ALL)
        REQUIRE(
            OBSERVE_LOCK_ALL(global_lock_leave(window->window_team, PARTY_LOCK_ALL), EVENT_UNLOCK));
    REQUIRE(error);
    return layer_poll(window->team);
}

static ALWAYS_INLINE bool is_locked(const struct window *window, int rank)
{
    return (unsigned)rank < window->size &&
           (PEEK(window->epoch) >= IN_LOCK_ALL_UNCHECKED ||
            PEEK(window->targets[rank].opening) >= LOCKED_UNCHECKED);
}

static ALWAYS_INLINE int flush(struct window *window, int rank, bool only_locally)
{
    if (UNLIKELY(!is_locked(window, rank))) {
        if (rank == MPI_PROC_NULL)
            return MPI_SUCCESS;
        REQUIRE(window_check_rank(window, rank));
        return refuse(MPI_ERR_RMA_SYNC, "this process has not locked rank %d", rank);
    }
    struct target *target = &window->targets[rank];
    if (target->is_all_direct) {
        if (!only_locally)
            order_completion();
    } else if (!only_locally || PEEK(target->has_borrowed)) {
        end_loans(target);
        REQUIRE(window_complete(window, window_member(window, rank)));
    }
    return layer_poll(window->team);
}

static int flush_all(struct window *window, bool only_locally)
{
    if (PEEK(window->epoch) < IN_LOCK_ALL_UNCHECKED && PEEK(window->locks) == 0)
        return refuse(MPI_ERR_RMA_SYNC, "this process has locked no rank");
    if (!only_locally || PEEK(window->has_borrowed)) {
        if (!layer.is_concurrent)
            POKE(window->has_borrowed, false);
        REQUIRE(window_complete(window, FAR_ALL));
    }
    return layer_poll(window->team);
}

static NOINLINE int rest_of_lock(int kind, int rank, int assertions, MPI_Win win)
{
    struct window *window = window_find(win);
    return window ? ANSWER_AS(window, "MPI_Win_lock", lock(window, kind, rank, assertions))
                  : HOST(Win_lock)(kind, rank, assertions, win);
}

static NOINLINE int rest_of_unlock(int rank, MPI_Win win)
{
    struct window *window = window_find(win);
    return window ? ANSWER_AS(window, "MPI_Win_unlock", unlock(window, rank))
                  : HOST(Win_unlock)(rank, win);
}

/* Returns the target if locking it takes only its ticket, and otherwise NULL. Where bypassing is
 * allowed all ranks map each other, so no request for the lock is queued at an agent. */
static ALWAYS_INLINE struct target *find_quick_lock(const struct window *window, int rank)
{
    if (UNLIKELY(!window || (unsigned)rank >= window->size || !window->may_bypass ||
                 !window->targets[rank].lock || !job_is_at_rest(layer.job)))
        return NULL;
    return &window->targets[rank];
}

static ALWAYS_INLINE bool try_bypass(struct window *window, struct target *target)
{
    global_lock_set_flag(window->window_team, true);
    if (LIKELY(ticket_try_exclusive(target->lock))) {
        if (LIKELY(global_lock_is_clear(window->window_team)))
            return true;
        ticket_return(target->lock, FAR_LOCK_EXCLUSIVE);
    }
    global_lock_set_flag(window->window_team, false);
    return false;
}

INTERPOSE(Win_lock, int kind, int rank, int assertions, MPI_Win win)
{
    struct window *window = window_find(win);
    struct target *target = find_quick_lock(window, rank);
    if (UNLIKELY(!target || kind != MPI_LOCK_EXCLUSIVE || assertions != 0 ||
                 PEEK(window->locks) != 0 || PEEK(window->epoch) != NO_EPOCH ||
                 !try_bypass(window, target)))
        return rest_of_lock(kind, rank, assertions, win);
    window->has_bypassed = true;
    window->exclusive_locks = 1;
    POKE(window->locks, 1);
    POKE(target->opening, LOCKED_EXCLUSIVE);
    return MPI_SUCCESS;
}

INTERPOSE(Win_unlock, int rank, MPI_Win win)
{
    struct window *window = window_find(win);
    struct target *target = find_quick_lock(window, rank);
    if (UNLIKELY(!target || !window->has_bypassed || PEEK(window->locks) != 1 ||
                 PEEK(target->opening) != LOCKED_EXCLUSIVE || layer_pause_is_due()))
        return rest_of_unlock(rank, win);
    layer_thread.polls++;
    POKE(target->opening, CLOSED);
    POKE(window->locks, 0);
    window->exclusive_locks = 0;
    window->has_bypassed = false;
    ticket_return(target->lock, FAR_LOCK_EXCLUSIVE);
    order_completion_after_atomic();
    global_lock_set_flag(window->window_team, false);
    return MPI_SUCCESS;
}

DEFINE_ON_WINDOW(Win_lock_all, (int assertions, MPI_Win win), (assertions, win),
                 lock_all(window, assertions))
DEFINE_ON_WINDOW(Win_unlock_all, (MPI_Win win), (win), unlock_all(window))

static NOINLINE int rest_of_flush(int rank, MPI_Win win)
{
    struct window *window = window_find(win);
    return window ? ANSWER_AS(window, "MPI_Win_flush", flush(window, rank, false))
                  : HOST(Win_flush)(rank, win);
}

static NOINLINE int flush_in_core(const struct window *window, int rank)
{
    end_loans(&window->targets[rank]);
    return ANSWER_AS(window, "MPI_Win_flush", window_complete(window, window_member(window, rank)));
}

INTERPOSE(Win_flush, int rank, MPI_Win win)
{
    const struct window *window = window_find(win);
    if (UNLIKELY(!window || !is_locked(window, rank) || layer_pause_is_due()))
        return rest_of_flush(rank, win);
    layer_thread.polls++;
    if (UNLIKELY(!job_is_at_rest(layer.job) && !window->targets[rank].is_all_direct))
        return flush_in_core(window, rank);
    if (layer_thread.is_fenced)
        order_completion_after_atomic();
    else
        order_completion();
    return MPI_SUCCESS;
}

DEFINE_ON_WINDOW(Win_flush_local, (int rank, MPI_Win win), (rank, win), flush(window, rank, true))
DEFINE_ON_WINDOW(Win_flush_all, (MPI_Win win), (win), flush_all(window, false))
DEFINE_ON_WINDOW(Win_flush_local_all, (MPI_Win win), (win), flush_all(window, true))

INTERPOSE(Win_sync, MPI_Win win)
{
    struct window *window = window_find(win);
    if (!window)
        return HOST(Win_sync)(win);
    order_completion();
    return ANSWER(window, layer_poll(window->team));
}
