/* The quick paths of OpenSHMEM, for one PE that is its own target. */
#include "paths.h"
#include <shmem.h>

static long *word;
static long fetched[2];
static int pe;

PATH(shmem_long_p)
{
    shmem_long_p(word, 1, pe);
}

PATH(shmem_long_g)
{
    fetched[0] = shmem_long_g(word, pe);
}

PATH(shmem_long_atomic_fetch_add)
{
    fetched[0] = shmem_long_atomic_fetch_add(word, 1, pe);
}

PATH(shmem_long_atomic_add)
{
    shmem_long_atomic_add(word, 1, pe);
}

PATH(shmem_long_put_nbi)
{
    shmem_long_put_nbi(word, fetched, 1, pe);
}

PATH(shmem_long_get_nbi)
{
    shmem_long_get_nbi(fetched, word, 1, pe);
}

PATH(shmem_putmem_16)
{
    shmem_putmem(word, fetched, sizeof fetched, pe);
}

PATH(shmem_quiet)
{
    shmem_quiet();
}

int main(void)
{
    shmem_init();
    pe = shmem_my_pe();
    word = shmem_calloc(2, sizeof *word);
    CHECK(word);
    RUN(shmem_long_p);
    RUN(shmem_long_g);
    CHECK_EQUAL(fetched[0], 1);
    RUN(shmem_long_atomic_fetch_add);
    CHECK_EQUAL(*word, 1 + RUNS);
    RUN(shmem_putmem_16);
    RUN(shmem_quiet);
    CHECK_EQUAL(*word, RUNS);
    RUN(shmem_long_atomic_add);
    RUN(shmem_long_get_nbi);
    shmem_quiet();
    CHECK_EQUAL(fetched[0], 2 * RUNS);
    fetched[0] = -1;
    RUN(shmem_long_put_nbi);
    shmem_quiet();
    CHECK_EQUAL(*word, -1);
    shmem_finalize();
    return 0;
}
