/* The request-based operations, in every wait and test call, beside ordinary requests. */
#include "cases.h"
#include <sched.h>

enum { CELLS = 40000, REQUESTS = 6, MANY = 5000 };
enum style {
    WAIT,
    WAIT_ALL,
    WAIT_ANY,
    WAIT_SOME,
    TEST,
    TEST_ALL,
    TEST_ANY,
    TEST_SOME,
    PEEK,
    STYLES
};

/* One call. Returns how many requests it has finished. */
static int finish_some(enum style style, MPI_Request *requests, int finished)
{
    MPI_Status statuses[REQUESTS];
    int indices[REQUESTS];
    int count = 1;
    int is_done = 1;
    switch (style) {
    case WAIT:
        MPI_Wait(&requests[finished], statuses);
        return 1;
    case WAIT_ALL:
        MPI_Waitall(REQUESTS, requests, statuses);
        return REQUESTS;
    case WAIT_ANY:
        MPI_Waitany(REQUESTS, requests, indices, statuses);
        return 1;
    case WAIT_SOME:
        MPI_Waitsome(REQUESTS, requests, &count, indices, statuses);
        return count;
    case TEST:
        MPI_Test(&requests[finished], &is_done, statuses);
        return is_done;
    case TEST_ALL:
        MPI_Testall(REQUESTS, requests, &is_done, statuses);
        return is_done ? REQUESTS : 0;
    case TEST_ANY:
        MPI_Testany(REQUESTS, requests, indices, &is_done, statuses);
        return is_done;
    case TEST_SOME:
        MPI_Testsome(REQUESTS, requests, &count, indices, statuses);
        return count;
    default:
        MPI_Request_get_status(requests[finished], &is_done, statuses);
        if (is_done)
            MPI_Wait(&requests[finished], MPI_STATUS_IGNORE);
        return is_done;
    }
}

static void beside_ordinary_requests(const struct arena *arena, enum style style)
{
    static int source[CELLS];
    static int fetched[CELLS];
    MPI_Request requests[REQUESTS];
    MPI_Aint at = arena->at[next];
    MPI_Aint counter = at + 2 * (MPI_Aint)sizeof source;
    int *own = arena->base;
    int message = 0;
    int one = 1;
    int old = -1;
    for (int i = 0; i < CELLS; i++)
        source[i] = own[CELLS + i] = i + (int)style;
    own[2 * CELLS] = 0;
    settle(arena->win);
    MPI_Irecv(&message, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Rput(source, CELLS, MPI_INT, next, at, CELLS, MPI_INT, arena->win, &requests[1]);
    MPI_Rget(fetched, CELLS, MPI_INT, next, at + (MPI_Aint)sizeof source, CELLS, MPI_INT,
             arena->win, &requests[2]);
    MPI_Raccumulate(&one, 1, MPI_INT, next, counter, 1, MPI_INT, MPI_SUM, arena->win, &requests[3]);
    MPI_Rget_accumulate(&one, 1, MPI_INT, &old, 1, MPI_INT, next, counter, 1, MPI_INT, MPI_SUM,
                        arena->win, &requests[4]);
    MPI_Isend(&one, 1, MPI_INT, next, 0, MPI_COMM_WORLD, &requests[5]);
    for (int finished = 0; finished < REQUESTS; sched_yield())
        finished += finish_some(style, requests, finished);
    for (int i = 0; i < REQUESTS; i++)
        CHECK(requests[i] == MPI_REQUEST_NULL);
    CHECK(message == 1 && old == 1 && memcmp(fetched, source, sizeof source) == 0);
    memset(source, 0, sizeof source);
    settle(arena->win);
    CHECK(memcmp(own, fetched, sizeof fetched) == 0 && own[2 * CELLS] == 2);
}

static void thousands_outstanding(const struct arena *arena)
{
    static MPI_Request requests[MANY];
    static MPI_Status statuses[MANY];
    static int fetched[MANY];
    int *own = arena->base;
    for (int i = 0; i < MANY; i++)
        own[i] = i * ranks + me;
    settle(arena->win);
    for (int i = 0; i < MANY; i++)
        MPI_Rget(&fetched[i], 1, MPI_INT, next, arena->at[next] + 4 * (MPI_Aint)i, 1, MPI_INT,
                 arena->win, &requests[i]);
    MPI_Waitall(MANY, requests, statuses);
    for (int i = 0; i < MANY; i++)
        CHECK_EQUAL(fetched[i], i * ranks + next);

    int one = 1;
    MPI_Aint counter = arena->at[next] + 4 * (MPI_Aint)MANY;
    own[MANY] = 0;
    settle(arena->win);
    for (int i = 0; i < MANY; i++)
        MPI_Rget_accumulate(&one, 1, MPI_INT, &fetched[i], 1, MPI_INT, next, counter, 1, MPI_INT,
                            MPI_SUM, arena->win, &requests[i]);
    MPI_Waitall(MANY, requests, statuses);
    for (int i = 0; i < MANY; i++)
        CHECK_EQUAL(fetched[i], i);
}

/* The standard forbids it, but both hosts allow it. The freed ones must not finish a later one. */
static void freed_while_under_way(const struct arena *arena)
{
    enum { FREED = 8, PART = MANY / FREED };
    static int fetched[FREED + 1][PART];
    MPI_Request request;
    memset(fetched, -1, sizeof fetched);
    for (int i = 0; i <= FREED; i++) {
        MPI_Rget(fetched[i], PART, MPI_INT, next, arena->at[next], PART, MPI_INT, arena->win,
                 &request);
        if (i < FREED)
            MPI_Request_free(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(fetched[FREED][PART - 1], (PART - 1) * ranks + next);
    MPI_Win_flush(next, arena->win);
    for (int i = 0; i < FREED; i++)
        CHECK(memcmp(fetched[i], fetched[FREED], sizeof fetched[i]) == 0);
}

/* The data comes while this process stays out of MPI. */
static void overlaps_with_computation(const struct arena *arena)
{
    static volatile int fetched;
    MPI_Request request;
    fetched = -1;
    MPI_Rget((int *)&fetched, 1, MPI_INT, next, arena->at[next], 1, MPI_INT, arena->win, &request);
    while (fetched == -1)
        sched_yield();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(fetched, next);
}

static void outlive_their_window(struct arena *arena)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int fetched[2] = {-1, -1};
    MPI_Rget(&fetched[0], 1, MPI_INT, next, arena->at[next], 1, MPI_INT, arena->win, &requests[0]);
    MPI_Rget(&fetched[1], 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, arena->win, &requests[1]);
    MPI_Win_unlock_all(arena->win);
    CHECK(fetched[0] == next && fetched[1] == -1);
    arena_close(arena);
    CHECK(requests[0] != MPI_REQUEST_NULL && requests[1] != MPI_REQUEST_NULL);
    MPI_Waitall(2, requests, statuses);
}

void test_requests(void)
{
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct arena arena = arena_open(flavor, (2 * CELLS + 1) * sizeof(int));
        MPI_Win_lock_all(0, arena.win);
        for (enum style style = 0; style < STYLES; style++)
            beside_ordinary_requests(&arena, style);
        thousands_outstanding(&arena);
        freed_while_under_way(&arena);
        overlaps_with_computation(&arena);
        outlive_their_window(&arena);
    }
}
