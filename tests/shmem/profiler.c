/* A tool that counts some calls, and passes them on by their pshmem_ names. */
#include "shmem/profiler.h"
#include <pshmem.h>

struct profile profile;

void shmem_long_p(long *dest, long value, int pe)
{
    profile.puts++;
    pshmem_long_p(dest, value, pe);
}

long shmem_long_atomic_fetch_add(long *dest, long value, int pe)
{
    profile.atomics++;
    return pshmem_long_atomic_fetch_add(dest, value, pe);
}

void shmem_quiet(void)
{
    profile.quiets++;
    pshmem_quiet();
}

void shmem_barrier_all(void)
{
    profile.barriers++;
    pshmem_barrier_all();
}
