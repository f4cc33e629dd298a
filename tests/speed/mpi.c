/* The quick paths of the MPI layer, for one rank that is its own target. */
#include "paths.h"
#include <mpi.h>

enum { BLOCKS = 4, STRIDE = 2, BLOCK_SIZE = 65536 };

static MPI_Win window;
static MPI_Datatype column, scatter;
static const long row[BLOCKS] = {1, 2, 3, 4};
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

PATH(mpi_put_vector)
{
    MPI_Put(row, BLOCKS, MPI_LONG, 0, 0, 1, column, window);
}

PATH(mpi_put_block)
{
    MPI_Put(row, BLOCKS, MPI_LONG, 0, 0, BLOCKS, MPI_LONG, window);
}

PATH(mpi_put_indexed)
{
    MPI_Put(row, BLOCKS, MPI_LONG, 0, 0, 1, scatter, window);
}

PATH(mpi_alloc_free_mem)
{
    void *block;
    MPI_Alloc_mem(BLOCK_SIZE, MPI_INFO_NULL, &block);
    MPI_Free_mem(block);
}

PATH(mpi_put_fence)
{
    MPI_Put(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
    MPI_Win_fence(0, window);
}

PATH(mpi_lock_unlock)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Win_unlock(0, window);
}

int main(void)
{
    long *word;
    MPI_Init(NULL, NULL);
    MPI_Win_allocate(STRIDE * sizeof row, sizeof *word, MPI_INFO_NULL, MPI_COMM_WORLD, &word,
                     &window);
    MPI_Win_lock_all(0, window);
    RUN(mpi_put_flush);
    RUN(mpi_get_flush);
    CHECK_EQUAL(fetched, 1);
    RUN(mpi_fetch_and_op_flush);
    CHECK_EQUAL(fetched, RUNS);
    RUN(mpi_put_block);
    CHECK_EQUAL(word[BLOCKS - 1], row[BLOCKS - 1]);
    MPI_Type_vector(BLOCKS, 1, STRIDE, MPI_LONG, &column);
    MPI_Type_commit(&column);
    RUN(mpi_put_vector);
    CHECK_EQUAL(word[(BLOCKS - 1) * STRIDE], row[BLOCKS - 1]);
    MPI_Type_free(&column);
    MPI_Type_create_indexed_block(BLOCKS, 1, (int[]){5, 0, 3, 1}, MPI_LONG, &scatter);
    MPI_Type_commit(&scatter);
    RUN(mpi_put_indexed);
    CHECK_EQUAL(word[1], row[BLOCKS - 1]);
    MPI_Type_free(&scatter);
    MPI_Win_unlock_all(window);
    RUN(mpi_lock_unlock);
    RUN(mpi_alloc_free_mem);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    RUN(mpi_put_fence);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
