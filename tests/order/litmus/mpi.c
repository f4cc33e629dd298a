/* The litmus tests through MPI, in one passive epoch. Its only fence is a flush. An argument names
 * a hint to set. */
#include "litmus.h"
#include <mpi.h>
#include <string.h>

static MPI_Win window;
static uint64_t *words;

static void put(int rank, size_t at, const uint64_t *source, size_t count)
{
    MPI_Put(source, (int)count, MPI_UINT64_T, rank, (MPI_Aint)at, (int)count, MPI_UINT64_T, window);
}

static void get(int rank, size_t at, uint64_t *destination, size_t count)
{
    MPI_Get(destination, (int)count, MPI_UINT64_T, rank, (MPI_Aint)at, (int)count, MPI_UINT64_T,
            window);
    MPI_Win_flush_local(rank, window);
}

static void set(int rank, size_t at, uint64_t value)
{
    MPI_Accumulate(&value, 1, MPI_UINT64_T, rank, (MPI_Aint)at, 1, MPI_UINT64_T, MPI_REPLACE,
                   window);
    MPI_Win_flush_local(rank, window);
}

static void increment(int rank, size_t at)
{
    static const uint64_t one = 1;
    MPI_Accumulate(&one, 1, MPI_UINT64_T, rank, (MPI_Aint)at, 1, MPI_UINT64_T, MPI_SUM, window);
}

static uint64_t fetch(int rank, size_t at)
{
    uint64_t old;
    MPI_Fetch_and_op(NULL, &old, MPI_UINT64_T, rank, (MPI_Aint)at, MPI_NO_OP, window);
    MPI_Win_flush_local(rank, window);
    return old;
}

static void flush_last(void)
{
    int ranks;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Win_flush(ranks - 1, window);
}

static void flush_all(void)
{
    MPI_Win_flush_all(window);
}

static void wait_for(size_t at, uint64_t value)
{
    while (*(volatile uint64_t *)&words[at] < value)
        MPI_Win_sync(window);
    MPI_Win_sync(window);
}

static void gather(uint64_t *all, const uint64_t *mine, size_t count)
{
    MPI_Allgather(mine, (int)count, MPI_UINT64_T, all, (int)count, MPI_UINT64_T, MPI_COMM_WORLD);
}

int main(int count, char **arguments)
{
    MPI_Info hints;
    struct subject subject = {.name = "a window",
                              .orders_atomics = true,
                              .put = put,
                              .get = get,
                              .set = set,
                              .increment = increment,
                              .fetch = fetch,
                              .fence = flush_last,
                              .flush = flush_all,
                              .wait = wait_for,
                              .gather = gather};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &subject.me);
    MPI_Comm_size(MPI_COMM_WORLD, &subject.members);
    MPI_Info_create(&hints);
    if (count > 1)
        MPI_Info_set(hints, arguments[1], "true");
    MPI_Win_allocate(LITMUS_WORDS * sizeof *words, sizeof *words, hints, MPI_COMM_WORLD, &words,
                     &window);
    MPI_Info_free(&hints);
    memset(words, 0, LITMUS_WORDS * sizeof *words);
    subject.own = words;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window);
    litmus_run(&subject);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
