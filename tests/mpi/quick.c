/* The short cuts that the layer takes once a program has shown its habits. */
#include "cases.h"

enum { SIZE = 4 * PAGE, AT = 2 * PAGE, REPEATS = 100 };

static void counters_beside_bulk_sums(enum flavor flavor)
{
    enum { COUNT = 32, COUNTER = 5, SWAPPED = 9 };
    struct arena arena = arena_open(flavor, SIZE);
    MPI_Win win = arena.win;
    MPI_Aint at = arena.at[0] + AT;
    int ones[COUNT];
    int latest = -1;
    for (int i = 0; i < COUNT; i++)
        ones[i] = 1;
    MPI_Win_lock_all(0, win);
    for (int turn = 1; turn <= REPEATS; turn++) {
        int old;
        MPI_Fetch_and_op(ones, &old, MPI_INT, 0, at + COUNTER * (MPI_Aint)sizeof old, MPI_SUM, win);
        MPI_Win_flush(0, win);
        CHECK(old > latest);
        latest = old;
        if (turn % 25 == 0)
            MPI_Accumulate(ones, COUNT, MPI_INT, 0, at, COUNT, MPI_INT, MPI_SUM, win);
    }
    settle(win);
    for (int done = 0, guess = 0; done < REPEATS;) {
        int desired = guess + 1;
        int old;
        MPI_Compare_and_swap(&desired, &guess, &old, MPI_INT, 0,
                             at + SWAPPED * (MPI_Aint)sizeof old, win);
        MPI_Win_flush(0, win);
        done += old == guess;
        guess = old == guess ? desired : old;
    }
    settle(win);
    const int *sums = (int *)((char *)arena.base + AT);
    for (int i = 0; i < COUNT && me == 0; i++)
        CHECK_EQUAL(sums[i], ranks * (REPEATS / 25 + (i == COUNTER || i == SWAPPED ? REPEATS : 0)));
    MPI_Win_unlock_all(win);
    arena_close(&arena);
}

/* The last bytes of the window take the short cut, and one byte further is refused. */
static void a_few_words_stay_within_bounds(enum flavor flavor)
{
    struct arena arena = arena_open(flavor, SIZE);
    MPI_Win win = arena.win;
    char sent[PAGE];
    char back[PAGE];
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int size = 9; size < PAGE / 4; size += 7) {
        MPI_Aint at = arena.at[next] + SIZE - size;
        for (int i = 0; i < size; i++)
            sent[i] = (char)(size + i);
        CHECK_EQUAL(MPI_Put(sent, size, MPI_BYTE, next, at, size, MPI_BYTE, win), MPI_SUCCESS);
        MPI_Win_flush(next, win);
        CHECK_EQUAL(MPI_Get(back, size, MPI_BYTE, next, at, size, MPI_BYTE, win), MPI_SUCCESS);
        MPI_Win_flush(next, win);
        CHECK(memcmp(sent, back, (size_t)size) == 0);
        UNLESS_CHECKED(CHECK_EQUAL(MPI_Put(sent, size, MPI_BYTE, next, at + 1, size, MPI_BYTE, win),
                                   MPI_ERR_RMA_RANGE));
    }
    MPI_Win_unlock_all(win);
    arena_close(&arena);
}

static int put_and_flush(const struct arena *arena, long value)
{
    int error = MPI_Put(&value, 1, MPI_LONG, next, arena->at[next] + AT, 1, MPI_LONG, arena->win);
    return error == MPI_SUCCESS ? MPI_Win_flush(next, arena->win) : error;
}

static void a_detach_ends_the_short_cut(void)
{
    struct arena arena = arena_open(DYNAMIC, SIZE);
    const long *word = (long *)((char *)arena.base + AT);
    MPI_Win_set_errhandler(arena.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, arena.win);
    for (long round = 1; round <= 2; round++) {
        for (int i = 0; i < REPEATS; i++)
            CHECK_EQUAL(put_and_flush(&arena, round), MPI_SUCCESS);
        settle(arena.win);
        MPI_Win_detach(arena.win, arena.base);
        meet();
        UNLESS_CHECKED(CHECK_EQUAL(put_and_flush(&arena, -1), MPI_ERR_RMA_RANGE));
        settle(arena.win);
        CHECK_EQUAL(*word, round);
        MPI_Win_attach(arena.win, arena.base, SIZE);
        meet();
    }
    MPI_Win_unlock_all(arena.win);
    arena_close(&arena);
}

/* Rank 0 is in each of these while the others' operations arrive. */
enum host_call { BARRIER, BARRIER_OF_A_COPY, RECEIVE, WAIT_FOR_ALL, HOST_CALLS };

static void host_calls_keep_their_meaning(const struct arena *arena, MPI_Comm copy,
                                          enum host_call call)
{
    long one = 1;
    long old;
    for (int i = 0; i < 10 && me != 0; i++) {
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, arena->at[0], MPI_SUM, arena->win);
        MPI_Win_flush(0, arena->win);
    }
    int words[MOST_RANKS][2] = {{me, me}};
    MPI_Request requests[MOST_RANKS];
    MPI_Status statuses[MOST_RANKS];
    if (call == BARRIER || call == BARRIER_OF_A_COPY) {
        MPI_Barrier(call == BARRIER ? MPI_COMM_WORLD : copy);
    } else if (me != 0) {
        MPI_Send(words[0], 1, MPI_INT, 0, (int)call, copy);
    } else {
        for (int i = 1; i < ranks && call == RECEIVE; i++)
            MPI_Recv(words[i], 2, MPI_INT, i, MPI_ANY_TAG, copy, &statuses[i]);
        for (int i = 1; i < ranks && call == WAIT_FOR_ALL; i++)
            MPI_Irecv(words[i], 2, MPI_INT, i, MPI_ANY_TAG, copy, &requests[i]);
        if (call == WAIT_FOR_ALL)
            MPI_Waitall(ranks - 1, requests + 1, statuses + 1);
        for (int i = 1, count; i < ranks; i++) {
            MPI_Get_count(&statuses[i], MPI_INT, &count);
            CHECK(words[i][0] == i && count == 1 && statuses[i].MPI_TAG == (int)call);
        }
    }
    MPI_Win_sync(arena->win);
    CHECK(me != 0 || *(long *)arena->base == 10L * (ranks - 1) * (call + 1));
    meet();
}

/* No other communicator's handler, each of which is fatal, hears of it. */
static void a_receive_fails_on_its_communicator(MPI_Comm comm)
{
    int words[2] = {0};
    int error;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (me == 1)
        MPI_Send(words, 2, MPI_INT, 0, 0, comm);
    if (me == 0) {
        MPI_Error_class(MPI_Recv(words, 1, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE), &error);
        CHECK_EQUAL(error, MPI_ERR_TRUNCATE);
    }
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
}

static void a_receive_from_nobody_says_so(void)
{
    int count;
    MPI_Status status;
    MPI_Recv(&count, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && count == 0);
}

static void waiting_in_the_host(void)
{
    struct arena arena = arena_open(ALLOCATE, SIZE);
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Win_lock_all(0, arena.win);
    for (enum host_call call = 0; call < HOST_CALLS; call++)
        host_calls_keep_their_meaning(&arena, copy, call);
    a_receive_fails_on_its_communicator(copy);
    a_receive_fails_on_its_communicator(MPI_COMM_WORLD);
    a_receive_from_nobody_says_so();
    MPI_Win_unlock_all(arena.win);
    arena_close(&arena);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy);
}

static void a_hint_forbids_adoption(void)
{
    struct arena arena = arena_open_with(CREATE, SIZE, "farside_adopt", "false");
    MPI_Aint size;
    int unit;
    void *base;
    CHECK(has_info(arena.win, "farside_adopt", "false"));
    MPI_Win_shared_query(arena.win, next, &size, &unit, &base);
    CHECK_EQUAL(size, 0);
    arena_close(&arena);
}

void test_quick(void)
{
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        counters_beside_bulk_sums(flavor);
        a_few_words_stay_within_bounds(flavor);
    }
    a_detach_ends_the_short_cut();
    waiting_in_the_host();
    a_hint_forbids_adoption();
}
