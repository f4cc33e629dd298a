/* A user's program, in the common part of C and C++: each PE greets the next. */
#include <shmem.h>
#include <stdio.h>

#ifndef GREETING
#define GREETING "hello"
#endif

static int sender = -1;

int main(void)
{
    shmem_init();
    int me = shmem_my_pe();
    shmem_int_p(&sender, me, (me + 1) % shmem_n_pes());
    shmem_barrier_all();
    printf("%s from %d to %d\n", GREETING, sender, me);
    shmem_finalize();
    return 0;
}
