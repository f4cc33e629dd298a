/* A tool sees each of the program's calls, inline ones too, and none of the library's own. */
#include "shmem/profiler.h"
#include "shmem/suite.h"

int main(void)
{
    static long word;
    static long lock;
    join_job();
    long *counter = symmetric(sizeof *counter);
    for (long i = 0; i < 10; i++) {
        shmem_long_p(&word, i, right);
        shmem_fence();
        CHECK_EQUAL(shmem_long_atomic_fetch_add(counter, 1, right), i);
    }
    shmem_p(&word, 10, right);
    shmem_quiet();
    shmem_set_lock(&lock);
    shmem_clear_lock(&lock);
    shmem_barrier_all();
    CHECK_EQUAL(word, 10);
    shmem_free(counter);
    shmem_finalize();

    CHECK_EQUAL(profile.puts, 11);
    CHECK_EQUAL(profile.atomics, 10);
    CHECK_EQUAL(profile.quiets, 1);
    CHECK_EQUAL(profile.barriers, 1);
    return 0;
}
