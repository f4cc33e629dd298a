/* Collectives back to back with members out of step, on several teams from several threads. */
#include "cases.h"
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 3, LARGEST = 6000, CALLS_IN_ALL = 3000 };

static far_job *job;
static far_team *world;
static int rank, members, calls;

/* Now and then for long enough that the others fall asleep. */
static void dawdle(uint64_t key)
{
    uint64_t choice = scramble(key << 16 | (uint64_t)rank) % (100 * (uint64_t)members);
    if (choice < 4)
        usleep(choice == 0 ? 3000 : 50);
}

static far_team *rotated_team(int by, uint64_t tag)
{
    int *ranks = malloc((size_t)members * sizeof *ranks);
    for (int i = 0; i < members; i++)
        ranks[i] = (i + by) % members;
    far_team *team;
    CHECK_OK(far_team_create(world, ranks, members, tag, &team));
    free(ranks);
    return team;
}

static void *run_stream(void *argument)
{
    int thread = *(int *)argument;
    far_team *team = rotated_team(thread, (uint64_t)thread);
    struct buffers buffers;
    buffers_create(&buffers, team, LARGEST);
    for (int i = 0; i < calls; i++) {
        unsigned seed = (unsigned)(i * THREADS + thread);
        uint64_t common = scramble(seed);
        uint64_t own = scramble(common + (uint64_t)rank);
        struct test_case test = {
            .call = (enum call)(common % (CALLS + 1)),
            .size = (common >> 8) % (common >> 62 ? 130 : LARGEST),
            .seed = seed,
            .source_mappable = own & 1,
            .destination_mappable = own & 2,
            .in_place = own & 4,
        };
        dawdle(seed);
        if (test.call == CALLS)
            CHECK_OK(far_barrier(team));
        else
            run_case(team, &buffers, &test);
    }
    buffers_destroy(&buffers);
    CHECK_OK(far_team_destroy(team));
    return NULL;
}

/* After barrier i every member has written i, and none has gone on beyond i + 1. */
static void check_barriers_hold(void)
{
    void *base;
    far_region *region;
    CHECK_OK(far_region_allocate(world, sizeof(uint64_t), NULL, &base, &region));
    for (uint64_t round = 1; round <= (uint64_t)calls; round++) {
        dawdle(round);
        atomic_store_explicit((_Atomic uint64_t *)base, round, memory_order_relaxed);
        CHECK_OK(far_barrier(world));
        int other = (int)(scramble(round + (uint64_t)rank) % (uint64_t)members);
        uint64_t seen;
        CHECK_OK(far_atomic(NULL, region, other, 0, FAR_UINT64, FAR_READ, &round, &seen, NULL));
        CHECK(seen == round || seen == round + 1);
    }
    CHECK_OK(far_region_destroy(region));
}

/* The root returns at once from each, and may not lap the slowest reader. */
static void check_a_run_of_broadcasts(void)
{
    for (int i = 0; i < 10 * calls; i++) {
        int value = rank == members - 1 ? i : -1;
        if (rank == 0 && i % 500 == 0)
            usleep(500);
        CHECK_OK(far_broadcast(world, &value, &value, sizeof value, members - 1));
        CHECK_EQUAL(value, i);
    }
}

static void check_many_teams(void)
{
    static far_team *teams[CALLS_IN_ALL];
    int count = calls / members / 2 + 2;
    for (int i = 0; i < count; i++)
        teams[i] = rotated_team(i, 0);
    for (int i = 0; i < 2 * count; i++) {
        int sum = i + rank;
        CHECK_OK(far_reduce(teams[i % count], &sum, &sum, 1, FAR_INT32, FAR_SUM));
        CHECK_EQUAL(sum, i * members + members * (members - 1) / 2);
    }
    for (int i = 0; i < count; i++)
        CHECK_OK(far_team_destroy(teams[i]));
}

/* The agent keeps the rounding mode that it began with, and takes a late member's messages. */
static void check_the_callers_rounding(void)
{
    enum { COUNT = 40000 };
    static double source[COUNT];
    static double sum[COUNT];
    for (int i = 0; i < COUNT; i++)
        source[i] = rank == 0 ? 1 : rank == members - 1 ? DBL_EPSILON / 4 : 0;
    CHECK_EQUAL(fesetround(FE_UPWARD), 0);
    for (int round = 0; round < 4; round++) {
        if (rank == round % members)
            usleep(10000);
        CHECK_OK(far_reduce(world, sum, source, COUNT, FAR_DOUBLE, FAR_SUM));
        for (int i = 0; i < COUNT; i++)
            CHECK(sum[i] == 1 + DBL_EPSILON);
    }
    CHECK_EQUAL(fesetround(FE_TONEAREST), 0);
}

int main(void)
{
    job = join_or_skip();
    world = far_job_team(job);
    rank = far_team_rank(world);
    members = far_team_size(world);
    calls = CALLS_IN_ALL / members / (spans_nodes(job) ? 8 : 1);

    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        CHECK_EQUAL(pthread_create(&threads[i], NULL, run_stream, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
    check_barriers_hold();
    check_a_run_of_broadcasts();
    check_many_teams();
    check_the_callers_rounding();

    CHECK_OK(far_job_leave(job));
    return 0;
}
