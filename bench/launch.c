/* The shortest job that uses a neighbour: it starts, does one atomic and ends. */
#include <shmem.h>

int main(void)
{
    static long word;
    shmem_init();
    shmem_long_atomic_inc(&word, (shmem_my_pe() + 1) % shmem_n_pes());
    shmem_finalize();
    return word != 1;
}
