/* Rank 1 alone fails to write the job's directory, after the exchange in which all have reported
 * success. Every rank must then leave its windows to the host. */
#include "support/check.h"
#include <dlfcn.h>
#include <errno.h>
#include <mpi.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>

static bool is_rank_one, has_refused;

int PMPI_Comm_rank(MPI_Comm comm, int *rank)
{
    __typeof__(&PMPI_Comm_rank) real;
    *(void **)&real = dlsym(RTLD_NEXT, "PMPI_Comm_rank");
    int error = real(comm, rank);
    is_rank_one = is_rank_one || *rank == 1;
    return error;
}

static bool is_directory(int file)
{
    char path[64];
    char name[256] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return readlink(path, name, sizeof name - 1) > 0 && strstr(name, "farside-directory");
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset)
{
    if (!is_rank_one || !is_directory(file))
        return syscall(SYS_pwrite64, file, bytes, size, offset);
    has_refused = true;
    errno = ENOSPC;
    return -1;
}

int main(void)
{
    int me;
    int ranks;
    int *own;
    MPI_Win win;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK_EQUAL(has_refused, me == 1);
    /* MPICH 4.0 misplaces a put in a window whose size is not a multiple of 16. */
    MPI_Win_allocate(64, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&me, 1, MPI_INT, (me + 1) % ranks, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK_EQUAL(*own, (me + ranks - 1) % ranks);
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
