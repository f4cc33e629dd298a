/* An ordinary MPI program, with one window for Farside and one for the host. With an argument, it
 * makes a fatal mistake. */
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Win wins[2];
    MPI_Info info;
    int *cells[2];
    int one = 1;
    MPI_Init(&argc, &argv);
    MPI_Info_create(&info);
    MPI_Win_allocate(64, 1, info, MPI_COMM_WORLD, &cells[0], &wins[0]);
    MPI_Info_set(info, "farside_serve", "false");
    MPI_Win_allocate(64, 1, info, MPI_COMM_WORLD, &cells[1], &wins[1]);
    MPI_Info_free(&info);
    MPI_Win_fence(0, wins[0]);
    MPI_Put(&one, 1, MPI_INT, 0, argc > 1 ? 62 : 0, 1, MPI_INT, wins[0]);
    MPI_Win_fence(0, wins[0]);
    MPI_Win_free(&wins[1]);
    MPI_Win_free(&wins[0]);
    MPI_Finalize();
    return 0;
}
