/* A request for a lock waits for good only for a holder that conflicts with it. For four ranks. */
#include "cases.h"
#include <unistd.h>

enum { LOCK_ALL = -1, REPEATS = 200, QUEUEING_US = 20000 };

struct lock {
    int kind, rank;
};

static struct arena arena;

static long take(struct lock lock)
{
    long value;
    if (lock.kind == LOCK_ALL)
        MPI_Win_lock_all(0, arena.win);
    else
        MPI_Win_lock(lock.kind, lock.rank, 0, arena.win);
    MPI_Get(&value, 1, MPI_LONG, lock.rank, 0, 1, MPI_LONG, arena.win);
    MPI_Win_flush(lock.rank, arena.win);
    return value;
}

static void release(struct lock lock)
{
    if (lock.kind == LOCK_ALL)
        MPI_Win_unlock_all(arena.win);
    else
        MPI_Win_unlock(lock.rank, arena.win);
}

/* Rank 0 holds its lock until rank 1 has had another many times, while two more wait for rank 0. */
static void overtake(struct lock held, struct lock blocked, struct lock compatible)
{
    if (me == 0)
        take(held);
    meet();
    if (me == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        release(held);
    } else if (me == 1) {
        usleep(QUEUEING_US);
        for (int i = 0; i < repeats(REPEATS); i++) {
            take(compatible);
            release(compatible);
        }
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    } else {
        take(blocked);
        release(blocked);
    }
    meet();
}

/* Each reader holds one lock and wants the other's, while a writer waits for each. */
static void cross(void)
{
    struct lock own = {me < 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, me % 2};
    struct lock other = {MPI_LOCK_SHARED, !me};
    if (me < 2)
        take(own);
    meet();
    if (me < 2) {
        usleep(QUEUEING_US);
        take(other);
        release(other);
    } else {
        take(own);
    }
    release(own);
    meet();
}

/* The others overlap, and hold their locks for longer than a waiter keeps its place at first. */
static void outlast(struct lock hog, struct lock waiter)
{
    static long round;
    round++;
    if (me == 0) {
        usleep(QUEUEING_US);
        take(waiter);
        for (int rank = 1; rank < ranks; rank++)
            if (waiter.kind == LOCK_ALL || rank == waiter.rank)
                MPI_Accumulate(&round, 1, MPI_LONG, rank, 0, 1, MPI_LONG, MPI_REPLACE, arena.win);
        release(waiter);
    }
    usleep(2000 * (unsigned)me);
    for (long seen = 0; me != 0 && seen != round;) {
        seen = take(hog);
        usleep(6000);
        release(hog);
    }
    meet();
}

void test_locks(void)
{
    const struct lock all = {LOCK_ALL, 1};
    const struct lock shared = {MPI_LOCK_SHARED, 1};
    const struct lock exclusive = {MPI_LOCK_EXCLUSIVE, 1};
    CHECK_EQUAL(ranks, 4);
    arena = arena_open(ALLOCATE, PAGE);
    cross();
    overtake(shared, exclusive, shared);
    overtake(shared, exclusive, all);
    overtake(all, exclusive, shared);
    overtake(all, exclusive, all);
    overtake(shared, exclusive, (struct lock){MPI_LOCK_EXCLUSIVE, 2});
    overtake(exclusive, all, (struct lock){MPI_LOCK_EXCLUSIVE, 2});
    outlast(shared, exclusive);
    outlast(all, exclusive);
    outlast((struct lock){MPI_LOCK_EXCLUSIVE, me}, all);
    arena_close(&arena);
}
