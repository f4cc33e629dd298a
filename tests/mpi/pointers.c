/* Windows whose memory the ranks also reach by pointer. The checker can see less once a pointer is
 * out, so this group runs last. */
#include "cases.h"
#include <sched.h>

/* The ranks take turns to put to one cell, and pass the turn on by a store. */
static void turns_pass_by_pointer(void)
{
    struct arena arena = arena_open(ALLOCATE, PAGE);
    long *cells;
    long value = me;
    MPI_Aint size;
    int unit;
    MPI_Win_shared_query(arena.win, 0, &size, &unit, &cells);
    CHECK_EQUAL(size, PAGE);
    MPI_Win_lock_all(0, arena.win);
    while (__atomic_load_n(&cells[0], __ATOMIC_ACQUIRE) != me)
        sched_yield();
    MPI_Put(&value, 1, MPI_LONG, 0, 64, 1, MPI_LONG, arena.win);
    MPI_Win_flush(0, arena.win);
    __atomic_store_n(&cells[0], me + 1, __ATOMIC_RELEASE);
    settle(arena.win);
    CHECK_EQUAL(cells[64 / sizeof(long)], ranks - 1);
    MPI_Win_unlock_all(arena.win);
    arena_close(&arena);
}

static void unlock_completes_on_a_shared_window(void)
{
    MPI_Win win;
    long *cell;
    long value = me + 1;
    MPI_Win_allocate_shared(sizeof *cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
    CHECK(is_served(win));
    for (int origin = 0; origin < ranks; origin++) {
        if (me == origin) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
            MPI_Put(&value, 1, MPI_LONG, next, 0, 1, MPI_LONG, win);
            MPI_Win_unlock(next, win);
        }
        meet();
        MPI_Win_sync(win);
        CHECK(previous != origin || *cell == origin + 1);
    }
    MPI_Win_free(&win);
}

void test_pointers(void)
{
    CHECK(is_direct);
    turns_pass_by_pointer();
    unlock_completes_on_a_shared_window();
}
