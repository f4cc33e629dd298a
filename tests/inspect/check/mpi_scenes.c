/* Mistakes in MPI, and correct programs that look like them. Each is for three ranks. */
#include "inspect/check/scenes.h"
#include <mpi.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

static MPI_Win window;
static int me, value;

static void one_fence_epoch(void)
{
    MPI_Win_fence(0, window);
    if (me == 0)
        MPI_Put(&value, 1, MPI_INT, 1, 2, 1, MPI_INT, window); /* @mpi_put */
    if (me == 2)
        MPI_Get(&value, 1, MPI_INT, 1, 2, 1, MPI_INT, window); /* @mpi_get */
    MPI_Win_fence(0, window);
}

static void put_under(int kind)
{
    MPI_Win_lock(kind, 1, 0, window);
    MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window); /* @mpi_locked_put */
    MPI_Win_unlock(1, window);
}

static void shared_locks(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (me != 1)
        put_under(MPI_LOCK_SHARED);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void in_order(void)
{
    MPI_Request request;
    int sum;
    if (me > 0)
        MPI_Recv(NULL, 0, MPI_INT, me - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    put_under(MPI_LOCK_SHARED);
    if (me < 2)
        MPI_Send(NULL, 0, MPI_INT, me + 1, 0, MPI_COMM_WORLD);
    for (int turn = 0; turn < 6; turn++) {
        if (turn % 2) {
            MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        } else {
            MPI_Ibarrier(MPI_COMM_WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        if (me == turn % 3)
            put_under(MPI_LOCK_SHARED);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (me > 0) {
        put_under(MPI_LOCK_EXCLUSIVE);
        return;
    }
    MPI_Win_lock_all(0, window);
    MPI_Get(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    MPI_Win_unlock_all(window);
}

static void barrier_under_a_lock(void)
{
    if (me == 0)
        MPI_Win_lock_all(0, window); /* @mpi_holder */
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 1)
        put_under(MPI_LOCK_EXCLUSIVE);
    MPI_Barrier(MPI_COMM_WORLD); /* @mpi_barrier */
}

/* Rank 1 stops rank 0, as a debugger would, before it sends what that waits for. */
static void stopped_in_a_receive(void)
{
    int process = getpid();
    MPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (me == 0) {
        timer_t timer;
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
        struct timespec period = {.tv_sec = 3};
        if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
            timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL) != 0)
            MPI_Abort(MPI_COMM_WORLD, 1);
        MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (me == 1) {
        MPI_Request request;
        usleep(300000);
        kill(process, SIGSTOP);
        MPI_Isend(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    MPI_Win_fence(0, window);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {SCENE(one_fence_epoch) SCENE(shared_locks) SCENE(
        in_order) SCENE(barrier_under_a_lock) SCENE(stopped_in_a_receive){0}};
    int *base;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Win_allocate(16 * sizeof *base, sizeof *base, MPI_INFO_NULL, MPI_COMM_WORLD, &base,
                     &window);
    play_scene(scenes, argv[1]);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
