/* Mistakes that must end the job with a message: mistakes one|all|before|after CASE.
 * PE 1 or all PEs make it, or it comes before init or after finalize. */
#include "shmem/suite.h"

static long words[8];
static long *heap, *freed;
static shmem_ctx_t alone;

static void pe_too_high(void)
{
    shmem_long_p(heap, 1, pes);
}

static void pe_negative(void)
{
    shmem_getmem(words, heap, 8, -1);
}

static void pe_outside_team(void)
{
    shmem_ctx_long_atomic_inc(alone, words, 1);
}

static void stack_address(void)
{
    long own = 0;
    shmem_long_p(&own, 1, 0);
}

static void malloc_address(void)
{
    long *own = calloc(1, sizeof *own);
    shmem_long_atomic_fetch_add(own, 1, 0);
    free(own);
}

static void null_address(void)
{
    shmem_long_get(words, NULL, 1, 0);
}

static void constant_address(void)
{
    static const long constant = 1;
    shmem_long_p((long *)&constant, 2, 0);
}

static void relocated_address(void)
{
    static long *const constant = words;
    shmem_long_atomic_inc((long *)&constant, 0);
}

static void signal_address(void)
{
    uint64_t own = 0;
    shmem_putmem_signal(heap, words, 8, &own, 1, SHMEM_SIGNAL_SET, 0);
}

static void past_the_heap(void)
{
    words[0] = shmem_long_g(heap + 8 * MIB, 0);
}

static void length_past_the_heap(void)
{
    shmem_putmem(heap, heap, 64 * MIB, 0);
}

static void stride_past_the_heap(void)
{
    shmem_long_iput(heap, words, 8 * MIB, 1, 2, 0);
}

static void length_overflows(void)
{
    shmem_long_put(heap, words, SIZE_MAX / sizeof(long) + 2, 0);
}

static void bad_comparison(void)
{
    shmem_long_wait_until(words, 99, 0);
}

static void bad_root(void)
{
    shmem_long_broadcast(SHMEM_TEAM_WORLD, heap, words, 1, pes);
}

static void free_of_static(void)
{
    shmem_free(words);
}

static void free_inside_block(void)
{
    shmem_free(heap + 2);
}

static void free_twice(void)
{
    shmem_free(freed);
}

static void realloc_of_freed(void)
{
    shmem_realloc(freed, 100);
}

static void put_outside_job(void)
{
    shmem_long_p(words, 1, 0);
}

static void malloc_outside_job(void)
{
    shmem_malloc(8);
}

static void barrier_outside_job(void)
{
    shmem_barrier_all();
}

static void prepare(void)
{
    shmem_team_t team;
    join_job();
    heap = symmetric(sizeof words);
    freed = symmetric(sizeof words);
    shmem_free(freed);
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 1, 1, NULL, 0, &team), 0);
    if (me == 1)
        CHECK_EQUAL(shmem_team_create_ctx(team, 0, &alone), 0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(pe_too_high),         CASE(pe_negative),          CASE(pe_outside_team),
        CASE(stack_address),       CASE(malloc_address),       CASE(null_address),
        CASE(constant_address),    CASE(relocated_address),    CASE(signal_address),
        CASE(past_the_heap),       CASE(length_past_the_heap), CASE(stride_past_the_heap),
        CASE(length_overflows),    CASE(bad_comparison),       CASE(bad_root),
        CASE(free_of_static),      CASE(free_inside_block),    CASE(free_twice),
        CASE(realloc_of_freed),    CASE(put_outside_job),      CASE(malloc_outside_job),
        CASE(barrier_outside_job),
    };
    CHECK(argc == 3);
    bool before = strcmp(argv[1], "before") == 0;
    bool after = strcmp(argv[1], "after") == 0;
    if (!before)
        prepare();
    if (after)
        shmem_finalize();
    if (me == 1 || strcmp(argv[1], "one") != 0)
        run_bare_case(argv[2], cases, COUNT(cases));
    if (!before && !after)
        shmem_finalize();
    return 0;
}
