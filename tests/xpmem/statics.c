/* OpenSHMEM's static data is direct by XPMEM where it is not adopted. */
#include "support/check.h"
#include "xpmem/lend.h"
#include <shmem.h>
#include <stdint.h>

static long room[2 * LENT / sizeof(long)];

int main(void)
{
    shmem_init();
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    long *words = &room[LENT / sizeof(long)];
    words += -(uintptr_t)words % page / sizeof(long);
    lend(words, page);
    shmem_barrier_all();

    int next = (shmem_my_pe() + 1) % shmem_n_pes();
    long *mapped = shmem_ptr(words, next);
    CHECK(mapped);
    mapped[1] = next + 1;
    shmem_long_p(&words[2], next + 2, next);
    shmem_long_atomic_inc(words, 0);
    shmem_set_lock(&words[4]);
    shmem_long_p(&words[3], shmem_long_g(&words[3], 0) + 1, 0);
    shmem_clear_lock(&words[4]);
    shmem_barrier_all();
    CHECK(words[1] == shmem_my_pe() + 1 && words[2] == shmem_my_pe() + 2);
    CHECK_EQUAL(shmem_long_g(&words[0], 0), shmem_n_pes());
    CHECK_EQUAL(shmem_long_g(&words[3], 0), shmem_n_pes());
    shmem_finalize();
    return 0;
}
