/* scaling_node COUNT: one line of a table on what a job costs on one node, in CPU time, so that PEs
 * may share cores. COUNT objects of a kind are made and used, and then destroyed in random order.
 */
#include "timing.h"
#include <farside.h>
#include <shmem.h>

enum { BARRIERS = 200 };

static far_job *job;
static far_team *world;
static int pes, *everybody;

static double cpu_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void *make_block(void)
{
    return shmem_malloc(1000);
}

static void *make_region(void)
{
    far_region *region;
    REQUIRE(far_region_allocate(world, 1000, NULL, NULL, &region) == FAR_OK);
    return region;
}

static void end_region(void *region)
{
    REQUIRE(far_region_destroy(region) == FAR_OK);
}

static void *make_team(void)
{
    far_team *team;
    REQUIRE(far_team_create(world, everybody, pes, 0, &team) == FAR_OK);
    REQUIRE(far_barrier(team) == FAR_OK);
    return team;
}

static void end_team(void *team)
{
    REQUIRE(far_team_destroy(team) == FAR_OK);
}

static void *make_context(void)
{
    static long word;
    shmem_ctx_t context;
    REQUIRE(shmem_ctx_create(0, &context) == 0);
    shmem_ctx_long_atomic_inc(context, &word, (shmem_my_pe() + 1) % pes);
    return context;
}

static void end_context(void *context)
{
    shmem_ctx_destroy(context);
}

static const struct kind {
    void *(*make)(void);
    void (*end)(void *object);
} kinds[] = {{make_block, shmem_free},
             {make_region, end_region},
             {make_team, end_team},
             {make_context, end_context}};

static void print_mean(double value)
{
    REQUIRE(far_reduce(world, &value, &value, 1, FAR_DOUBLE, FAR_SUM) == FAR_OK);
    if (shmem_my_pe() == 0)
        printf(" %.2f |", value / pes);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    size_t count = strtoul(argv[1], NULL, 10);
    void **objects = calloc(COUNT(kinds) * count, sizeof *objects);
    double costs[COUNT(kinds)];
    double began = cpu_microseconds();
    shmem_init();
    double start = cpu_microseconds() - began;
    REQUIRE(far_job_join(NULL, &job) == FAR_OK);
    world = far_job_team(job);
    pes = shmem_n_pes();
    everybody = calloc((size_t)pes, sizeof *everybody);
    REQUIRE(objects && everybody);
    for (int pe = 0; pe < pes; pe++)
        everybody[pe] = pe;

    for (size_t kind = 0; kind < COUNT(kinds); kind++) {
        began = cpu_microseconds();
        for (size_t i = 0; i < count; i++)
            REQUIRE((objects[kind * count + i] = kinds[kind].make()) != NULL);
        costs[kind] = cpu_microseconds() - began;
    }
    began = cpu_microseconds();
    for (int i = 0; i < BARRIERS; i++)
        shmem_barrier_all();
    double barrier = (cpu_microseconds() - began) / BARRIERS;
    uint64_t random = 0;
    for (size_t kind = 0; kind < COUNT(kinds); kind++) {
        void **own = objects + kind * count;
        began = cpu_microseconds();
        for (size_t left = count; left > 0; left--) {
            size_t chosen = next_random(&random) % left;
            kinds[kind].end(own[chosen]);
            own[chosen] = own[left - 1];
        }
        costs[kind] += cpu_microseconds() - began;
    }

    if (shmem_my_pe() == 0)
        printf("| %d | %zu |", pes, count);
    print_mean(start / 1000);
    for (size_t kind = 0; kind < COUNT(kinds); kind++)
        print_mean(costs[kind] / (double)count);
    print_mean(barrier);
    if (shmem_my_pe() == 0)
        printf("\n");
    free(everybody);
    free(objects);
    REQUIRE(far_job_leave(job) == FAR_OK);
    shmem_finalize();
    return 0;
}
