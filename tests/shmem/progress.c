/* Operations finish, and stay atomic, whatever their target and their origin do meanwhile. */
#include "shmem/suite.h"
#include <sched.h>

enum { INCREMENTS = 1000 };

static void spin_on_own_counter(long *counter)
{
    long total = (long)INCREMENTS * (pes - 1);
    for (int i = 0; i < INCREMENTS && me != 0; i++)
        shmem_long_atomic_inc(counter, 0);
    while (me == 0 && shmem_long_atomic_fetch(counter, 0) < total)
        continue;
    shmem_barrier_all();
    CHECK_EQUAL(*counter, me == 0 ? total : 0);
}

static void the_target_spins_on_a_fetch(void)
{
    static long counter;
    long *heap = symmetric(sizeof *heap);
    spin_on_own_counter(&counter);
    spin_on_own_counter(heap);
    shmem_free(heap);
}

/* After its one atomic, a PE makes no call at all until the baton has come round. */
static void nobody_calls_the_library(void)
{
    static long baton;
    for (long lap = 1; lap <= 10; lap++) {
        if (me == 0)
            shmem_long_atomic_set(&baton, lap, right);
        /* Pairs with the atomic set by the left neighbour. */
        while (__atomic_load_n(&baton, __ATOMIC_ACQUIRE) < lap)
            sched_yield();
        if (me != 0)
            shmem_long_atomic_set(&baton, lap, right);
    }
    CHECK_EQUAL(baton, 10);
}

/* The owner's own atomics race with everybody else's, at both widths. */
static void contended_atomics_lose_nothing(void)
{
    static int narrow;
    static long wide;
    static uint64_t bits;
    uint64_t my_bit = UINT64_C(1) << (63 - me);
    for (int i = 0; i < 200; i++) {
        for (int old = 0, seen;
             (seen = shmem_int_atomic_compare_swap(&narrow, old, old + 1, 0)) != old;)
            old = seen;
        for (long old = 0, seen;
             (seen = shmem_long_atomic_compare_swap(&wide, old, old + 1, 0)) != old;)
            old = seen;
        shmem_int_atomic_add(&narrow, 2, 0);
        shmem_long_atomic_add(&wide, 1L << 32, 0);
        CHECK(!(shmem_uint64_atomic_fetch_or(&bits, my_bit, 0) & my_bit));
        CHECK(shmem_uint64_atomic_fetch_and(&bits, ~my_bit, 0) & my_bit);
    }
    shmem_barrier_all();
    CHECK_EQUAL(shmem_int_g(&narrow, 0), 3 * 200 * pes);
    CHECK_EQUAL(shmem_long_g(&wide, 0), ((1L << 32) + 1) * 200 * pes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(the_target_spins_on_a_fetch),
        CASE(nobody_calls_the_library),
        CASE(contended_atomics_lose_nothing),
    };
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
