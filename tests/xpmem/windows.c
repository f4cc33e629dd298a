/* A created and a dynamic window over a stack, for a report that must name XPMEM. */
#include "support/check.h"
#include "xpmem/lend.h"
#include <mpi.h>
#include <stdint.h>

static void add_one(MPI_Win window, int target, MPI_Aint displacement)
{
    MPI_Win_fence(0, window);
    MPI_Accumulate(&(long){1}, 1, MPI_LONG, target, displacement, 1, MPI_LONG, MPI_SUM, window);
    MPI_Win_fence(0, window);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long frame[2 * LENT / sizeof(long)] = {0};
    long *words = frame + -(uintptr_t)frame % LENT / sizeof(long);
    lend(words, LENT);

    MPI_Win_create(&words[1], sizeof(long), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    add_one(window, 1 - rank, 0);
    MPI_Win_free(&window);
    CHECK_EQUAL(words[1], 1);

    MPI_Aint addresses[2];
    MPI_Get_address(&words[1], &addresses[rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, addresses, 1, MPI_AINT, MPI_COMM_WORLD);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, &words[1], sizeof(long));
    add_one(window, 1 - rank, addresses[1 - rank]);
    MPI_Win_detach(window, &words[1]);
    MPI_Win_free(&window);
    CHECK(words[0] == 0 && words[1] == 2 && words[2] == 0);
    MPI_Finalize();
    return 0;
}
