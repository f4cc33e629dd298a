/* Wrong calls that do no harm: slips CASE. The job goes on, and only the checker reports them. */
#include "shmem/suite.h"

static long words[8];

static void odd_alignment(void)
{
    CHECK(!shmem_align(3, 50));
    /* One PE's slip must not leave the others waiting. */
    CHECK(!shmem_align(me == 0 ? 0 : 64, 50));
}

static void default_context_destroyed(void)
{
    shmem_ctx_destroy(SHMEM_CTX_DEFAULT);
}

static void world_destroyed(void)
{
    shmem_team_destroy(SHMEM_TEAM_WORLD);
    CHECK_EQUAL(shmem_team_sync(SHMEM_TEAM_WORLD), 0);
}

static void no_such_thread_level(void)
{
    int provided = -1;
    CHECK_EQUAL(shmem_init_thread(99, &provided), 0);
    CHECK_EQUAL(provided, SHMEM_THREAD_MULTIPLE);
    shmem_finalize();
}

static void nothing_for_nobody(void)
{
    shmem_long_put(words, words, 0, pes);
    shmem_getmem(words, words, 0, -1);
    shmem_long_iput(words, words, 1, 1, 0, -1);
}

static void private_source(void)
{
    static long sum;
    static long first;
    long own = me + 1;
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &own, 1);
    shmem_long_broadcast(SHMEM_TEAM_WORLD, &first, &own, 1, 0);
    CHECK_EQUAL(sum, pes * (pes + 1) / 2);
    CHECK_EQUAL(first, 1);
}

static void after_finalizing(void)
{
    shmem_team_t team = reversed_team();
    shmem_ctx_t context;
    CHECK_EQUAL(shmem_ctx_create(0, &context), 0);
    void *block = symmetric(8);
    shmem_finalize();
    shmem_free(block);
    shmem_ctx_destroy(context);
    shmem_team_destroy(team);
    CHECK_EQUAL(shmem_my_pe(), me);
    CHECK_EQUAL(shmem_n_pes(), pes);
    shmem_init();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(odd_alignment),        CASE(default_context_destroyed), CASE(world_destroyed),
        CASE(no_such_thread_level), CASE(nothing_for_nobody),        CASE(private_source),
        CASE(after_finalizing),
    };
    join_job();
    for (size_t i = 0; i < COUNT(cases); i++)
        if (argc > 1 ? strcmp(argv[1], cases[i].name) == 0 : true)
            cases[i].run();
    shmem_long_p(words, me + 1, right);
    shmem_barrier_all();
    CHECK_EQUAL(words[0], left + 1);
    if (me == 0)
        puts("went on");
    shmem_finalize();
    return 0;
}
