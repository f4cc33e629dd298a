/* Each kind of epoch keeps out what it must, and lets in the rest. */
#include "cases.h"

enum { SIZE = 3 * PAGE, CELL = PAGE + 64, ROUNDS = 20 };

static long *cell_of(const struct arena *arena)
{
    return (long *)((char *)arena->base + CELL);
}

static long read_cell(const struct arena *arena, int rank, int index)
{
    long value;
    MPI_Get(&value, 1, MPI_LONG, rank, arena->at[rank] + CELL + 8 * (MPI_Aint)index, 1, MPI_LONG,
            arena->win);
    MPI_Win_flush_local(rank, arena->win);
    return value;
}

static void write_cell(const struct arena *arena, int rank, int index, const long *value)
{
    MPI_Put(value, 1, MPI_LONG, rank, arena->at[rank] + CELL + 8 * (MPI_Aint)index, 1, MPI_LONG,
            arena->win);
}

static void fences(const struct arena *arena)
{
    for (long round = 1; round <= ROUNDS; round++) {
        *cell_of(arena) = 0;
        MPI_Win_fence(MPI_MODE_NOPRECEDE, arena->win);
        write_cell(arena, next, 0, &round);
        MPI_Win_fence(MPI_MODE_NOSTORE | (round % 2 ? MPI_MODE_NOSUCCEED : 0), arena->win);
        CHECK_EQUAL(*cell_of(arena), round);
    }
}

static void post_start_complete_wait(const struct arena *arena)
{
    MPI_Group origin = group_of(previous);
    MPI_Group target = group_of(next);
    for (long round = 1; round <= ROUNDS; round++) {
        int assertion = round % 20 == 0 ? MPI_MODE_NOCHECK : 0;
        *cell_of(arena) = 0;
        MPI_Win_post(origin, assertion, arena->win);
        if (assertion)
            meet();
        MPI_Win_start(target, assertion, arena->win);
        write_cell(arena, next, 0, &round);
        MPI_Win_complete(arena->win);
        int is_over = 0;
        while (round % 2 && !is_over)
            MPI_Win_test(arena->win, &is_over);
        if (!is_over)
            MPI_Win_wait(arena->win);
        CHECK_EQUAL(*cell_of(arena), round);
    }
    MPI_Win_post(MPI_GROUP_EMPTY, 0, arena->win);
    MPI_Win_start(MPI_GROUP_EMPTY, 0, arena->win);
    MPI_Win_complete(arena->win);
    MPI_Win_wait(arena->win);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

/* A writer changes two cells one at a time, so a reader that overlapped it would see them differ.
 */
static void locks_exclude(const struct arena *arena)
{
    MPI_Win win = arena->win;
    cell_of(arena)[0] = cell_of(arena)[1] = 0;
    meet();
    int turns = is_direct && arena->flavor == ALLOCATE ? 100 * ROUNDS : ROUNDS;
    for (int round = 0; round < 3 * turns; round++) {
        int last = ranks - 1;
        int role = (round + me) % 3;
        if (role == 0)
            MPI_Win_lock_all(0, win);
        else
            MPI_Win_lock(role == 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, last, 0, win);
        long value = read_cell(arena, last, 0);
        CHECK_EQUAL(read_cell(arena, last, 1), value++);
        for (int index = 0; index < 2 && role == 2; index++) {
            write_cell(arena, last, index, &value);
            MPI_Win_flush(last, win);
        }
        if (role == 0)
            MPI_Win_unlock_all(win);
        else
            MPI_Win_unlock(last, win);
    }
    meet();
    MPI_Win_lock(MPI_LOCK_SHARED, me, MPI_MODE_NOCHECK, win);
    CHECK_EQUAL(*cell_of(arena), me == ranks - 1 ? turns * ranks : 0);
    MPI_Win_unlock(me, win);
}

/* Taken in one order they cannot deadlock, whatever lock-alls come between. */
static void several_exclusive_locks(const struct arena *arena)
{
    for (int round = 0; round < ROUNDS; round++) {
        for (int rank = ranks - 1; rank >= 0 && me % 2; rank--)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, arena->win);
        if (me % 2 == 0)
            MPI_Win_lock_all(0, arena->win);
        long value = read_cell(arena, 0, 2);
        CHECK_EQUAL(read_cell(arena, ranks - 1, 2), value++);
        for (int rank = 0; rank < ranks && me % 2; rank++) {
            write_cell(arena, rank, 2, &value);
            MPI_Win_unlock(rank, arena->win);
        }
        if (me % 2 == 0)
            MPI_Win_unlock_all(arena->win);
    }
    meet();
}

/* Readers that poll, and so nearly always overlap, do not starve the writer that they wait for. */
static void locks_are_fair(const struct arena *arena)
{
    long one = 1;
    if (me == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, arena->win);
        write_cell(arena, 0, 3, &one);
        MPI_Win_unlock(0, arena->win);
    }
    for (long seen = 0; !seen;) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, arena->win);
        seen = read_cell(arena, 0, 3);
        MPI_Win_unlock(0, arena->win);
    }
    meet();
}

static void shared_locks_overlap(const struct arena *arena)
{
    if (me % 2)
        MPI_Win_lock_all(0, arena->win);
    else
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, arena->win);
    CHECK_EQUAL(read_cell(arena, 0, 3), 1);
    meet();
    if (me % 2)
        MPI_Win_unlock_all(arena->win);
    else
        MPI_Win_unlock(0, arena->win);
    meet();
}

static void flush_local_frees_the_source(enum flavor flavor)
{
    enum { LARGE = 300 * 1000 };
    static char source[LARGE];
    struct arena arena = arena_open(flavor, LARGE);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, arena.win);
    memset(source, 1, LARGE);
    MPI_Put(source, LARGE, MPI_BYTE, next, arena.at[next], LARGE, MPI_BYTE, arena.win);
    MPI_Win_flush_local(next, arena.win);
    memset(source, 2, LARGE);
    settle(arena.win);
    CHECK(!memchr(arena.base, 0, LARGE) && !memchr(arena.base, 2, LARGE));
    MPI_Win_unlock_all(arena.win);
    arena_close(&arena);
}

void test_epochs(void)
{
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct arena arena = arena_open(flavor, SIZE);
        fences(&arena);
        post_start_complete_wait(&arena);
        locks_exclude(&arena);
        several_exclusive_locks(&arena);
        locks_are_fair(&arena);
        shared_locks_overlap(&arena);
        arena_close(&arena);
        flush_local_frees_the_source(flavor);
    }
}
