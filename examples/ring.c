/* A token goes round a ring of PEs, and each adds its number to it.
 *
 *     oshcc ring.c -o ring && oshrun -n 4 ./ring
 */
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>

enum { LAPS = 1000 };

/* Static variables are symmetric: every PE has its own, and can reach those of the others. */
static long token;
static uint64_t arrivals;

int main(void)
{
    shmem_init();
    int me = shmem_my_pe();
    int pes = shmem_n_pes();

    for (uint64_t lap = 1; lap <= LAPS; lap++) {
        /* PE 0 starts each lap, and the others wait for their turn. */
        if (me != 0)
            shmem_signal_wait_until(&arrivals, SHMEM_CMP_EQ, lap);
        /* The signal never overtakes the data, so whoever sees it can read the token. */
        long passed = token + me;
        shmem_long_put_signal(&token, &passed, 1, &arrivals, 1, SHMEM_SIGNAL_ADD, (me + 1) % pes);
        if (me == 0)
            shmem_signal_wait_until(&arrivals, SHMEM_CMP_EQ, lap);
    }
    shmem_finalize();

    if (me != 0)
        return 0;
    long expected = (long)LAPS * pes * (pes - 1) / 2;
    printf("After %d laps of %d PEs the token is %ld: %s\n", LAPS, pes, token,
           token == expected ? "correct" : "WRONG");
    return token != expected;
}
