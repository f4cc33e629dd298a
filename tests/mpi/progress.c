/* Programs that end only if operations need no help, and if the host keeps moving meanwhile. */
#include "cases.h"
#include <sched.h>

enum { SIZE = 3 * PAGE, INCREMENTS = 1000 };

static long fetch_and_op(const struct arena *arena, MPI_Aint offset, MPI_Op op, long operand)
{
    long old;
    MPI_Fetch_and_op(&operand, &old, MPI_LONG, 0, arena->at[0] + offset, op, arena->win);
    MPI_Win_flush_local(0, arena->win);
    return old;
}

static void spinning_on_its_own_counter(const struct arena *arena, MPI_Aint offset)
{
    long one = 1;
    long total = (long)INCREMENTS * (ranks - 1);
    for (int i = 0; i < INCREMENTS && me != 0; i++) {
        MPI_Accumulate(&one, 1, MPI_LONG, 0, arena->at[0] + offset, 1, MPI_LONG, MPI_SUM,
                       arena->win);
        MPI_Win_flush_local(0, arena->win);
    }
    while (fetch_and_op(arena, offset, MPI_NO_OP, 0) < total)
        continue;
    settle(arena->win);
    CHECK_EQUAL(fetch_and_op(arena, offset, MPI_NO_OP, 0), total);
}

static void target_stays_out_of_mpi(const struct arena *arena)
{
    const long *counter = (long *)arena->base + 1;
    while (me == 0 && __atomic_load_n(counter, __ATOMIC_ACQUIRE) < ranks - 1)
        sched_yield();
    if (me != 0)
        CHECK(fetch_and_op(arena, 8, MPI_SUM, 1) < ranks - 1);
    settle(arena->win);
}

static void spin_lock_by_get_accumulate(const struct arena *arena)
{
    enum { LOCK = 16, TOTAL = 24, TURNS = 50 };
    MPI_Aint at = arena->at[0];
    for (int turn = 0; turn < repeats(TURNS); turn++) {
        long one = 1;
        long total;
        for (long was_held = 1; was_held; MPI_Win_flush(0, arena->win))
            MPI_Get_accumulate(&one, 1, MPI_LONG, &was_held, 1, MPI_LONG, 0, at + LOCK, 1, MPI_LONG,
                               MPI_REPLACE, arena->win);
        MPI_Get(&total, 1, MPI_LONG, 0, at + TOTAL, 1, MPI_LONG, arena->win);
        MPI_Win_flush(0, arena->win);
        total++;
        MPI_Put(&total, 1, MPI_LONG, 0, at + TOTAL, 1, MPI_LONG, arena->win);
        MPI_Win_flush(0, arena->win);
        CHECK_EQUAL(fetch_and_op(arena, LOCK, MPI_REPLACE, 0), 1);
    }
    settle(arena->win);
    CHECK_EQUAL(fetch_and_op(arena, TOTAL, MPI_NO_OP, 0), repeats(TURNS) * ranks);
}

enum poll { BY_SYNC, BY_FLUSH, BY_FENCE, POLLS };

/* Rank 1 raises a flag only once rank 0, which makes nothing but one-sided calls, has taken its
 * synchronous message. */
static void host_moves_meanwhile(const struct arena *arena, enum poll poll)
{
    MPI_Aint offset = 32 + 8 * (MPI_Aint)poll;
    const long *flag = (long *)((char *)arena->base + offset);
    MPI_Request request = MPI_REQUEST_NULL;
    int message = 0;
    if (me == 0)
        MPI_Irecv(&message, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    meet();
    if (me == 1) {
        usleep(2000);
        MPI_Ssend(&me, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    if (poll == BY_FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, arena->win);
    else if (me == 1)
        fetch_and_op(arena, offset, MPI_REPLACE, 1);
    while (me == 0 && poll == BY_SYNC && !__atomic_load_n(flag, __ATOMIC_ACQUIRE))
        MPI_Win_sync(arena->win);
    while (me == 0 && poll == BY_FLUSH && !fetch_and_op(arena, offset, MPI_NO_OP, 0))
        continue;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(message, me == 0);
}

static void lock_all_while_peers_are_in_a_barrier(const struct arena *arena)
{
    if (me == 1) {
        MPI_Win_lock_all(0, arena->win);
        CHECK_EQUAL(fetch_and_op(arena, 8, MPI_NO_OP, 0), ranks - 1);
        MPI_Win_unlock_all(arena->win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

void test_progress(void)
{
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct arena arena = arena_open(flavor, SIZE);
        MPI_Win_lock_all(0, arena.win);
        spinning_on_its_own_counter(&arena, 0);
        spinning_on_its_own_counter(&arena, PAGE + 64);
        target_stays_out_of_mpi(&arena);
        spin_lock_by_get_accumulate(&arena);
        host_moves_meanwhile(&arena, BY_SYNC);
        host_moves_meanwhile(&arena, BY_FLUSH);
        MPI_Win_unlock_all(arena.win);
        host_moves_meanwhile(&arena, BY_FENCE);
        lock_all_while_peers_are_in_a_barrier(&arena);
        arena_close(&arena);
    }
}
