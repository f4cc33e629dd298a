/* The quick paths of the MPI layer, for one rank that is its own target. */
#include "paths.h"
#include <mpi.h>

static MPI_Win window;
static const long one = 1;
static long fetched;

PATH(mpi_put_flush)
{
    MPI_Put(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
    MPI_Win_flush(0, window);
}

PATH(mpi_get_flush)
{
    MPI_Get(&fetched, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
    MPI_Win_flush(0, window);
}

PATH(mpi_fetch_and_op_flush)
{
    MPI_Fetch_and_op(&one, &fetched, MPI_LONG, 0, 0, MPI_SUM, window);
    MPI_Win_flush(0, window);
}

int main(void)
{
    long *word;
    MPI_Init(NULL, NULL);
    MPI_Win_allocate(sizeof *word, sizeof *word, MPI_INFO_NULL, MPI_COMM_WORLD, &word, &window);
    MPI_Win_lock_all(0, window);
    RUN(mpi_put_flush);
    RUN(mpi_get_flush);
    CHECK_EQUAL(fetched, 1);
    RUN(mpi_fetch_and_op_flush);
    CHECK_EQUAL(fetched, RUNS);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
