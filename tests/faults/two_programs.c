/* Built twice, with different values of PROGRAM. Even PEs run one and odd PEs the other. */
#include "support/check.h"
#include <shmem.h>

static long variable = PROGRAM;
static const long constant = PROGRAM;

int main(void)
{
    shmem_init();
    int me = shmem_my_pe();
    long *block = shmem_malloc(sizeof *block);
    *block = PROGRAM;
    shmem_barrier_all();
    for (int pe = 0; pe < shmem_n_pes(); pe++) {
        int is_same = pe % 2 == me % 2;
        CHECK_EQUAL(shmem_addr_accessible(block, pe), 1);
        CHECK_EQUAL(shmem_long_g(block, pe) == PROGRAM, is_same);
        CHECK_EQUAL(shmem_pe_accessible(pe), is_same);
        CHECK_EQUAL(shmem_addr_accessible(&variable, pe), is_same);
        CHECK_EQUAL(shmem_addr_accessible(&constant, pe), is_same);
        CHECK(is_same ? shmem_long_g(&variable, pe) == PROGRAM : !shmem_ptr(&variable, pe));
    }
    shmem_finalize();
    return 0;
}
