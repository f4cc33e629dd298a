/* With the card's atomics, an update of mapped memory is a command, which a flush must wait for. */
#include "support/check.h"
#include <mpi.h>

enum { ROUNDS = 50 };

int main(int count, char **arguments)
{
    const long one = 1;
    int size;
    long *own;
    MPI_Info info;
    MPI_Win window;
    MPI_Init(&count, &arguments);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    MPI_Win_allocate(sizeof *own, sizeof *own, info, MPI_COMM_WORLD, &own, &window);
    MPI_Info_free(&info);
    *own = 0;
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Win_lock_all(0, window);
    for (long round = 0, previous = -1; round < ROUNDS; round++) {
        long old = -1;
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, 0, MPI_SUM, window);
        (round % 2 ? MPI_Win_flush : MPI_Win_flush_local)(0, window);
        CHECK(old > previous);
        previous = old;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    long total = 0;
    MPI_Fetch_and_op(NULL, &total, MPI_LONG, 0, 0, MPI_NO_OP, window);
    MPI_Win_unlock_all(window);
    CHECK_EQUAL(total, size * ROUNDS);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
