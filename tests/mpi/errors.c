/* Wrong use reaches the window's handler once, with its class and cause, and changes nothing. */
#include "cases.h"

enum { SIZE = 3 * PAGE };

static int calls, latest;
static char text[MPI_MAX_ERROR_STRING];

static void on_error(MPI_Win *win, int *code, ...) /* NOLINT(readability-non-const-parameter) */
{
    int length;
    (void)win;
    calls++;
    MPI_Error_class(*code, &latest);
    MPI_Error_string(*code, text, &length);
}

#define REFUSED(call, error_class, cause)             \
    do {                                              \
        calls = 0;                                    \
        CHECK_EQUAL(call, error_class);               \
        CHECK(calls == 1 && latest == error_class);   \
        if (!strstr(text, cause))                     \
            FAIL("\"%s\" lacks \"%s\"", text, cause); \
    } while (0)

static void wrong_epochs(const struct arena *arena)
{
    MPI_Win win = arena->win;
    MPI_Aint at = arena->at[next];
    MPI_Group self = group_of(me);
    int value = 1;
    REFUSED(MPI_Put(&value, 1, MPI_INT, next, at, 1, MPI_INT, win), MPI_ERR_RMA_SYNC,
            "MPI_Put: no access epoch");
    REFUSED(MPI_Win_unlock(next, win), MPI_ERR_RMA_SYNC, "has not locked");
    REFUSED(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC, "no MPI_Win_lock_all");
    REFUSED(MPI_Win_flush(next, win), MPI_ERR_RMA_SYNC, "has not locked");
    REFUSED(MPI_Win_flush_local_all(win), MPI_ERR_RMA_SYNC, "locked no rank");
    REFUSED(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "no MPI_Win_start");
    REFUSED(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "no MPI_Win_post");
    REFUSED(MPI_Win_lock(-7, next, 0, win), MPI_ERR_LOCKTYPE, "-7");
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, ranks, 0, win), MPI_ERR_RANK, "not in a window");
    REFUSED(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT, "assertion");
    REFUSED(MPI_Win_post(MPI_GROUP_NULL, 0, win), MPI_ERR_GROUP, "group");

    MPI_Win_lock(MPI_LOCK_SHARED, me, 0, win);
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, me, 0, win), MPI_ERR_RMA_SYNC, "already");
    REFUSED(MPI_Put(&value, 1, MPI_INT, next, at, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "epoch");
    REFUSED(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock)");
    REFUSED(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC, "another epoch");
    REFUSED(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "another epoch");
    MPI_Win_unlock(me, win);

    MPI_Win_post(self, 0, win);
    REFUSED(MPI_Win_post(self, 0, win), MPI_ERR_RMA_SYNC, "awaits its MPI_Win_wait");
    REFUSED(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC, "awaits its MPI_Win_wait");
    MPI_Win_start(self, 0, win);
    REFUSED(MPI_Put(&value, 1, MPI_INT, next, at, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "epoch");
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, me, 0, win), MPI_ERR_RMA_SYNC, "MPI_Win_complete");
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Group_free(&self);

    MPI_Win_fence(0, win);
    MPI_Get(&value, 1, MPI_INT, next, at, 1, MPI_INT, win);
    REFUSED(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC, "next fence");
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    REFUSED(MPI_Get(&value, 1, MPI_INT, next, at, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "epoch");
}

static void wrong_ranges(const struct arena *arena)
{
    MPI_Win win = arena->win;
    MPI_Aint at = arena->at[next];
    const char *outside = arena->flavor == DYNAMIC ? "attached nothing" : "lie outside";
    int values[3] = {1, 2, 3};
    MPI_Datatype straying;
    MPI_Request request;
    MPI_Type_create_hindexed(2, (int[]){2, 1}, (MPI_Aint[]){0, SIZE}, MPI_INT, &straying);
    REFUSED(MPI_Put(values, 3, MPI_INT, next, at, 1, straying, win), MPI_ERR_TYPE, "committed");
    MPI_Type_commit(&straying);
    REFUSED(MPI_Put(values, 3, MPI_INT, next, at, 1, straying, win), MPI_ERR_RMA_RANGE, outside);
    REFUSED(MPI_Accumulate(values, 3, MPI_INT, next, at, 1, straying, MPI_SUM, win),
            MPI_ERR_RMA_RANGE, outside);
    REFUSED(MPI_Fetch_and_op(values, values, straying, next, at, MPI_SUM, win), MPI_ERR_TYPE,
            "predefined");
    MPI_Type_free(&straying);
    REFUSED(MPI_Put(values, 2, MPI_INT, next, at + SIZE - 4, 2, MPI_INT, win), MPI_ERR_RMA_RANGE,
            outside);
    REFUSED(MPI_Rget(values, 1, MPI_INT, next, at + SIZE, 1, MPI_INT, win, &request),
            MPI_ERR_RMA_RANGE, outside);
    CHECK(request == MPI_REQUEST_NULL);
    REFUSED(MPI_Compare_and_swap(values, values, values + 1, MPI_INT, next, at + SIZE - 3, win),
            MPI_ERR_RMA_RANGE, outside);
    CHECK_EQUAL(MPI_Put(NULL, 0, MPI_INT, next, at + 2 * SIZE, 0, MPI_INT, win), MPI_SUCCESS);
    if (arena->flavor == DYNAMIC) {
        REFUSED(MPI_Win_attach(win, arena->base, 8), MPI_ERR_RMA_ATTACH, "overlaps");
        REFUSED(MPI_Win_detach(win, values), MPI_ERR_BASE, "nothing is attached");
    } else {
        REFUSED(MPI_Put(values, 1, MPI_INT, next, -4, 1, MPI_INT, win), MPI_ERR_DISP, "negative");
        REFUSED(MPI_Win_attach(win, values, 4), MPI_ERR_RMA_FLAVOR, "not dynamic");
    }
}

static void wrong_arguments(const struct arena *arena)
{
    MPI_Win win = arena->win;
    MPI_Aint at = arena->at[next];
    long values[2] = {1, 2};
    REFUSED(MPI_Put(values, 1, MPI_INT, ranks, at, 1, MPI_INT, win), MPI_ERR_RANK,
            "not in a window");
    REFUSED(MPI_Put(values, -1, MPI_INT, next, at, -1, MPI_INT, win), MPI_ERR_COUNT, "negative");
    REFUSED(MPI_Put(NULL, 1, MPI_INT, next, at, 1, MPI_INT, win), MPI_ERR_BUFFER, "NULL");
    REFUSED(MPI_Put(values, 2, MPI_INT, next, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE, "do not fit");
    REFUSED(MPI_Get(values, 1, MPI_DATATYPE_NULL, next, at, 1, MPI_INT, win), MPI_ERR_TYPE, "NULL");
    REFUSED(MPI_Accumulate(values, 1, MPI_INT, next, at, 1, MPI_FLOAT, MPI_SUM, win), MPI_ERR_TYPE,
            "same predefined type");
    REFUSED(MPI_Accumulate(values, 1, MPI_FLOAT, next, at, 1, MPI_FLOAT, MPI_BXOR, win), MPI_ERR_OP,
            "not defined");
    REFUSED(MPI_Accumulate(values, 1, MPI_INT, next, at, 1, MPI_INT, MPI_MAXLOC, win), MPI_ERR_OP,
            "not defined");
    REFUSED(MPI_Accumulate(values, 1, MPI_INT, next, at, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP,
            "MPI_NO_OP");
    REFUSED(MPI_Accumulate(values, 1, MPI_INT, next, at, 1, MPI_INT, MPI_OP_NULL, win), MPI_ERR_OP,
            "predefined operation");
    REFUSED(MPI_Compare_and_swap(values, values, values + 1, MPI_DOUBLE, next, at, win),
            MPI_ERR_TYPE, "only integers");
#ifdef MPI_REAL16
    /* The host would compute this one. */
    if (MPI_REAL16 != MPI_DATATYPE_NULL)
        REFUSED(MPI_Accumulate(values, 1, MPI_REAL16, next, at, 1, MPI_REAL16, MPI_BAND, win),
                MPI_ERR_OP, "not defined");
#endif
}

static void misaligned_with_no_lock(MPI_Errhandler handler)
{
    struct arena arena = arena_open_with(ALLOCATE, SIZE, "acc_single_intrinsic", "true");
    int ones[2] = {1, 1};
    MPI_Datatype askew;
    MPI_Type_create_hvector(2, 1, 10, MPI_INT, &askew);
    MPI_Type_commit(&askew);
    MPI_Win_set_errhandler(arena.win, handler);
    MPI_Win_lock_all(0, arena.win);
    REFUSED(MPI_Accumulate(ones, 1, MPI_INT, next, 2, 1, MPI_INT, MPI_SUM, arena.win), MPI_ERR_ARG,
            "aligned");
    REFUSED(MPI_Accumulate(ones, 2, MPI_INT, next, 0, 1, askew, MPI_SUM, arena.win), MPI_ERR_ARG,
            "aligned");
    settle(arena.win);
    CHECK_EQUAL(*(long *)arena.base, 0);
    MPI_Win_unlock_all(arena.win);
    MPI_Type_free(&askew);
    arena_close(&arena);
}

static void one_rank_passes_nonsense(MPI_Aint size, int unit, int error_class)
{
    MPI_Comm comm;
    MPI_Win win;
    void *base;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK_EQUAL(
        MPI_Win_allocate_shared(me ? 8 : size, me ? 1 : unit, MPI_INFO_NULL, comm, &base, &win),
        error_class);
    if (error_class == MPI_SUCCESS)
        MPI_Win_free(&win);
    MPI_Comm_free(&comm);
}

/* The numbers are IEEE binary128, whose lower halves are zero here. */
static void wide_reals_are_summed_or_refused(MPI_Errhandler handler, MPI_Datatype type,
                                             const char *name)
{
    const uint64_t one = UINT64_C(0x3fff) << 48;
    const uint64_t two = UINT64_C(0x4000) << 48;
    _Alignas(16) uint64_t more[4] = {0, one};
    if (type == MPI_DATATYPE_NULL)
        return;
    struct arena arena = arena_open(ALLOCATE, SIZE);
    uint64_t *cell = memcpy(arena.base, more, sizeof more);
    MPI_Win_set_errhandler(arena.win, handler);
    MPI_Win_fence(0, arena.win);
    int error = MPI_Accumulate(more, 1, type, next, 0, 1, type, MPI_SUM, arena.win);
    MPI_Win_fence(0, arena.win);
    /* Open MPI 5 can declare such a type and not have it. */
    CHECK(error == MPI_SUCCESS || error == MPI_ERR_TYPE ||
          (error == MPI_ERR_OP && strstr(text, name)));
    CHECK(cell[0] == 0 && cell[1] == (error == MPI_SUCCESS ? two : one));
    arena_close(&arena);
}

/* Not every host has them. */
static void made_wide_reals_are_summed_or_refused(MPI_Errhandler handler)
{
    MPI_Datatype type;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (MPI_Type_create_f90_real(33, MPI_UNDEFINED, &type) == MPI_SUCCESS)
        wide_reals_are_summed_or_refused(handler, type, "MPI_Type_create_f90_real");
    if (MPI_Type_create_f90_complex(33, MPI_UNDEFINED, &type) == MPI_SUCCESS)
        wide_reals_are_summed_or_refused(handler, type, "MPI_Type_create_f90_complex");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

/* An origin on another node still knows the attachment, so only the answer brings the error. */
static void late_failure_is_raised(void)
{
    struct arena arena = arena_open(DYNAMIC, PAGE);
    MPI_Win_set_errhandler(arena.win, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, arena.win);
    for (int is_detached = 0; is_detached < 2; is_detached++) {
        int word;
        MPI_Request request;
        if (is_detached)
            MPI_Win_detach(arena.win, arena.base);
        meet();
        int error =
            MPI_Rget(&word, 1, MPI_INT, next, arena.at[next], 1, MPI_INT, arena.win, &request);
        if (error == MPI_SUCCESS)
            error = MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(error != MPI_SUCCESS, is_detached);
        meet();
    }
    MPI_Win_unlock_all(arena.win);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    arena_close(&arena);
}

void test_errors(void)
{
    late_failure_is_raised();
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(on_error, &handler);
    one_rank_passes_nonsense(-1, 1, MPI_ERR_SIZE);
    one_rank_passes_nonsense(8, -1, MPI_ERR_DISP);
#ifdef OPEN_MPI
    one_rank_passes_nonsense(8, 0, MPI_SUCCESS);
#else
    one_rank_passes_nonsense(8, 0, MPI_ERR_DISP);
#endif
#if defined(MPI_REAL16) && defined(MPI_COMPLEX32)
    wide_reals_are_summed_or_refused(handler, MPI_REAL16, "MPI_REAL16");
    wide_reals_are_summed_or_refused(handler, MPI_COMPLEX32, "MPI_COMPLEX32");
#endif
    made_wide_reals_are_summed_or_refused(handler);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct arena arena = arena_open(flavor, SIZE);
        MPI_Win_set_errhandler(arena.win, handler);
        wrong_epochs(&arena);
        MPI_Win_lock_all(0, arena.win);
        wrong_ranges(&arena);
        wrong_arguments(&arena);
        calls = 0;
        settle(arena.win);
        for (int i = 0; i < SIZE; i++)
            CHECK_EQUAL(((char *)arena.base)[i], 0);
        MPI_Win_unlock_all(arena.win);
        arena_close(&arena);
        CHECK_EQUAL(calls, 0);
    }
    misaligned_with_no_lock(handler);
    MPI_Errhandler_free(&handler);
}
