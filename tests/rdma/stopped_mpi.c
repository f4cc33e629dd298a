/* After first use, puts and gets on each kind of MPI window finish while their target is stopped.
 */
#include "support/stop.h"
#include <mpi.h>

enum { WORDS = 1 << 16, SIZE = WORDS * sizeof(long) };

static long copy[WORDS];
static int rank, target;

static void put_and_get(MPI_Win window, MPI_Aint place, int count, long round)
{
    for (int i = 0; i < count; i++)
        copy[i] = round + i;
    MPI_Put(copy, count, MPI_LONG, 1, place, count, MPI_LONG, window);
    MPI_Win_flush(1, window);
    memset(copy, 0, sizeof copy);
    MPI_Get(copy, count, MPI_LONG, 1, place, count, MPI_LONG, window);
    MPI_Win_flush(1, window);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(copy[i], round + i);
}

static void use(MPI_Win window, MPI_Aint place, const long *own)
{
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        put_and_get(window, place, WORDS, 100);
        stop_process(target);
        put_and_get(window, place, WORDS, 200);
        put_and_get(window, place, 1, 300);
        resume_process();
        MPI_Win_unlock(1, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rank == 0 || (own[0] == 300 && own[1] == 201));
}

int main(int count, char **arguments)
{
    MPI_Win window;
    MPI_Aint place;
    long *own;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    target = getpid();
    MPI_Bcast(&target, 1, MPI_INT, 1, MPI_COMM_WORLD);

    MPI_Win_allocate(SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &window);
    use(window, 0, own);
    MPI_Win_free(&window);

    own = calloc(1, SIZE);
    MPI_Win_create(own, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    use(window, 0, own);
    MPI_Win_free(&window);

    memset(own, 0, SIZE);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, own, SIZE);
    MPI_Get_address(own, &place);
    MPI_Bcast(&place, 1, MPI_AINT, 1, MPI_COMM_WORLD);
    use(window, place, own);
    MPI_Win_detach(window, own);
    MPI_Win_free(&window);
    free(own);
    MPI_Finalize();
    return 0;
}
