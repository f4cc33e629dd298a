/* Collectives at every size, back to back, and with reproducible floating-point results. */
#include "shmem/suite.h"
#include <math.h>

static void barriers_complete_puts(void)
{
    static long sync[SHMEM_BARRIER_SYNC_SIZE];
    static long marks[2];
    for (size_t i = 0; i < COUNT(sync); i++)
        sync[i] = SHMEM_SYNC_VALUE;
    shmem_sync_all();
    /* The even and the odd PEs meet apart, with the same array every time. */
    int size = (pes - me % 2 + 1) / 2;
    int next = me + 2 < pes ? me + 2 : me % 2;
    for (long round = 1; round <= 200; round++) {
        shmem_long_p(&marks[round % 2], round, next);
        if (round % 3 == 0) {
            shmem_quiet();
            shmem_sync(me % 2, 1, size, sync);
        } else {
            shmem_barrier(me % 2, 1, size, sync);
        }
        CHECK_EQUAL(marks[round % 2], round);
    }
    shmem_barrier_all();
    for (size_t i = 0; i < COUNT(sync); i++)
        CHECK_EQUAL(sync[i], SHMEM_SYNC_VALUE);
}

static void exchange(char *dest, char *source, size_t bytes)
{
    int root = (int)(bytes % (size_t)pes);
    fill_bytes(source, bytes, me);
    shmem_sync_all();
    CHECK_EQUAL(shmem_broadcastmem(SHMEM_TEAM_WORLD, dest, source, bytes, root), 0);
    CHECK(holds_bytes(dest, bytes, root));

    shmem_sync_all();
    CHECK_EQUAL(shmem_fcollectmem(SHMEM_TEAM_WORLD, dest, source, bytes), 0);
    for (int pe = 0; pe < pes; pe++)
        CHECK(holds_bytes(dest + (size_t)pe * bytes, bytes, pe));

    shmem_sync_all();
    CHECK_EQUAL(shmem_collectmem(SHMEM_TEAM_WORLD, dest, source, bytes >> me), 0);
    size_t at = 0;
    for (int pe = 0; pe < pes; at += bytes >> pe++)
        CHECK(holds_bytes(dest + at, bytes >> pe, pe));

    for (int pe = 0; pe < pes; pe++)
        fill_bytes(source + (size_t)pe * bytes, bytes, me * pes + pe);
    shmem_sync_all();
    CHECK_EQUAL(shmem_alltoallmem(SHMEM_TEAM_WORLD, dest, source, bytes), 0);
    for (int pe = 0; pe < pes; pe++)
        CHECK(holds_bytes(dest + (size_t)pe * bytes, bytes, pe * pes + me));
}

static void exchanges_of_every_size(void)
{
    const size_t most = 700 * KIB;
    char *dest = symmetric(most * (size_t)pes);
    char *source = symmetric(most * (size_t)pes);
    for (size_t bytes = 0; bytes <= most; bytes = 2 * bytes + 1 + bytes % 3)
        exchange(dest, source, bytes);
    shmem_free(source);
    shmem_free(dest);
}

static void sum(uint64_t *dest, uint64_t *source, size_t count)
{
    int (*const calls[])(shmem_team_t, uint64_t *, const uint64_t *, size_t) = {
        shmem_uint64_sum_exscan, shmem_uint64_sum_inscan, shmem_uint64_sum_reduce};
    const int members[] = {me, me + 1, pes};
    for (size_t call = 0; call < COUNT(calls); call++) {
        for (size_t i = 0; i < count; i++)
            source[i] = mix(0, i) << me;
        shmem_sync_all();
        CHECK_EQUAL(calls[call](SHMEM_TEAM_WORLD, dest, source, count), 0);
        for (size_t i = 0; i < count; i++)
            CHECK_EQUAL(dest[i], mix(0, i) * ((1U << members[call]) - 1));
    }
}

static void sums_of_every_size(void)
{
    const size_t most = 150000;
    uint64_t *dest = symmetric(most * sizeof *dest);
    uint64_t *source = symmetric(most * sizeof *source);
    for (size_t count = 0; count <= most; count = 2 * count + 1 + count % 3) {
        sum(dest, source, count);
        sum(source, source, count);
    }
    shmem_free(source);
    shmem_free(dest);
}

/* Nothing holds a quick PE back here, so it may be several collectives ahead of a slow one. */
static void back_to_back(void)
{
    enum { ROUNDS = 300 };
    static long news[ROUNDS];
    static long sums[ROUNDS];
    static long source;
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 100 == me)
            sleep_ms(2);
        source = round + me;
        CHECK_EQUAL(
            shmem_long_broadcast(SHMEM_TEAM_WORLD, &news[round], &source, 1, round / 50 % pes), 0);
        if (round % 40 > 30) {
            CHECK_EQUAL(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sums[round], &source, 1), 0);
            CHECK_EQUAL(sums[round], round * pes + pes * (pes - 1) / 2);
        }
        CHECK_EQUAL(news[round], round + round / 50 % pes);
    }
}

/* Magnitudes vary so much that another order of summation gives other bits. */
static double rough_value(int pe, size_t index)
{
    uint64_t bits = mix(pe, index);
    return ldexp((double)(int64_t)bits, (int)(bits % 20) - 83);
}

static void sums_have_the_same_bits_everywhere(void)
{
    const size_t most = 40000;
    double *source = symmetric(3 * most * sizeof *source);
    double *result = source + most;
    double *first = result + most;
    for (size_t i = 0; i < most; i++)
        source[i] = rough_value(me, i);
    for (size_t count = 4; count <= most; count *= 10) {
        for (int late = 0; late < pes; late++) {
            if (me == late)
                sleep_ms(1);
            CHECK_EQUAL(shmem_double_sum_reduce(SHMEM_TEAM_WORLD, result, source, count), 0);
            shmem_sync_all();
            if (late == 0)
                shmem_double_get(first, result, count, 0);
            CHECK(memcmp((void *)result, (void *)first, count * sizeof *result) == 0);
            shmem_sync_all();
        }
        for (size_t i = 0; i < count; i++) {
            long double exact = 0;
            for (int pe = 0; pe < pes; pe++)
                exact += rough_value(pe, i);
            CHECK(fabsl(result[i] - exact) < 1e-14);
        }
    }
    shmem_free(source);
}

static void exchange_overlapping(char *dest, char *source, size_t block)
{
    fill_bytes(source, block, me);
    shmem_sync_all();
    CHECK_EQUAL(shmem_fcollectmem(SHMEM_TEAM_WORLD, dest, source, block), 0);
    for (int pe = 0; pe < pes; pe++)
        CHECK(holds_bytes(dest + (size_t)pe * block, block, pe));
    for (int pe = 0; pe < pes; pe++)
        fill_bytes(source + (size_t)pe * block, block, me * pes + pe);
    shmem_sync_all();
    CHECK_EQUAL(shmem_alltoallmem(SHMEM_TEAM_WORLD, dest, source, block), 0);
    for (int pe = 0; pe < pes; pe++)
        CHECK(holds_bytes(dest + (size_t)pe * block, block, pe * pes + me));
}

static void arrays_may_overlap(void)
{
    for (size_t block = 24; block < MIB; block *= 100) {
        char *memory = symmetric((size_t)(pes + 1) * block);
        exchange_overlapping(memory, memory, block);
        exchange_overlapping(memory, memory + block / 2, block);
        exchange_overlapping(memory + block / 2, memory, block);
        shmem_free(memory);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(barriers_complete_puts), CASE(exchanges_of_every_size),
        CASE(sums_of_every_size),     CASE(back_to_back),
        CASE(arrays_may_overlap),     CASE(sums_have_the_same_bits_everywhere),
    };
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
