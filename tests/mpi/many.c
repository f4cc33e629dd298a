/* What a rank pays for the others. Only one rank of a node gathers at start-up, and a window learns
 * of a rank on first use, if there are more than the core maps when it makes a region. */
#include "support/census.h"
#include <dlfcn.h>
#include <mpi.h>

enum { WORDS = 4096 };

static int me, ranks, far, node_size;

static int gathers;

int PMPI_Allgather(const void *mine, int count, MPI_Datatype type, void *all, int each,
                   MPI_Datatype all_type, MPI_Comm comm)
{
    __typeof__(&PMPI_Allgather) real;
    *(void **)&real = dlsym(RTLD_NEXT, "PMPI_Allgather");
    gathers++;
    return real(mine, count, type, all, each, all_type, comm);
}

static void one_rank_of_a_node_has_gathered(void)
{
    int nodes = (ranks + node_size - 1) / node_size;
    int all;
    MPI_Allreduce(&gathers, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(all, nodes > 1 ? nodes : 0);
}

static long count_shared_mappings(void)
{
    return census_mappings("/memfd:farside");
}

/* Odd ranks count in words, and even ones in bytes. */
static int unit_of(int rank)
{
    return rank % 2 ? sizeof(long) : 1;
}

static void put_in_each_kind_of_epoch(MPI_Win win, const long *own)
{
    long value = 100 + me;
    int from = (me + ranks / 2) % ranks;
    MPI_Aint word = (MPI_Aint)sizeof value / unit_of(far);
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, MPI_LONG, far, word, 1, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_EQUAL(own[1], 100 + from);

    MPI_Group world;
    MPI_Group partner;
    MPI_Win_get_group(win, &world);
    MPI_Group_incl(world, 1, &far, &partner);
    MPI_Win_post(partner, 0, win);
    MPI_Win_start(partner, 0, win);
    MPI_Accumulate(&value, 1, MPI_LONG, far, 2 * word, 1, MPI_LONG, MPI_SUM, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    CHECK_EQUAL(own[2], 100 + from);
    MPI_Group_free(&partner);
    MPI_Group_free(&world);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, far, 0, win);
    MPI_Get(&value, 1, MPI_LONG, far, 2 * word, 1, MPI_LONG, win);
    MPI_Win_unlock(far, win);
    CHECK_EQUAL(value, 100 + me);
}

static void only_used_ranks_are_mapped(void)
{
    long *own;
    long value = 0;
    MPI_Win win;
    MPI_Win_allocate((WORDS + me) * (MPI_Aint)sizeof *own, unit_of(me), MPI_INFO_NULL,
                     MPI_COMM_WORLD, &own, &win);
    own[1] = own[2] = 0;
    put_in_each_kind_of_epoch(win, own);

    long before = count_shared_mappings();
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int rank = 0; rank < ranks; rank++) {
        MPI_Aint word = (MPI_Aint)sizeof value / unit_of(rank);
        MPI_Aint end = (WORDS + rank) * word;
        CHECK(MPI_Get(&value, 1, MPI_LONG, rank, end, 1, MPI_LONG, win) != MPI_SUCCESS);
        CHECK(MPI_Get(&value, 1, MPI_LONG, rank, end - word, 1, MPI_LONG, win) == MPI_SUCCESS);
        MPI_Win_flush(rank, win);
    }
    MPI_Win_unlock_all(win);
    /* The collectives have mapped a few neighbours, and the last rank is a leaf of their trees. */
    if (node_size >= ranks && me == ranks - 1)
        CHECK(count_shared_mappings() - before >= ranks / 2);
    MPI_Win_free(&win);
}

static void a_shared_window_is_contiguous(void)
{
    char *own;
    MPI_Win win;
    MPI_Win_allocate_shared(me, me + 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    char *first = own - me * (me - 1) / 2;
    for (int i = -1; i < ranks; i++) {
        int rank = i < 0 ? 1 : i;
        char *base;
        MPI_Aint size;
        int unit;
        MPI_Win_shared_query(win, i < 0 ? MPI_PROC_NULL : rank, &size, &unit, &base);
        CHECK(size == rank && unit == rank + 1 && base == first + rank * (rank - 1) / 2);
    }
    MPI_Win_free(&win);
}

int main(void)
{
    const char *setting = getenv("FARSIDE_NODE_SIZE");
    CHECK(setting);
    node_size = (int)strtol(setting, NULL, 10);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(ranks % 2 == 0);
    far = (me + ranks / 2) % ranks;
    one_rank_of_a_node_has_gathered();
    only_used_ranks_are_mapped();
    if (node_size >= ranks)
        a_shared_window_is_contiguous();
    MPI_Finalize();
    return 0;
}
