/* soak ROUNDS [MILLISECONDS]: threads, jobs, teams, regions, contexts, queues and symmetric blocks
 * come and go, in rounds that last at least so long. */
#include "soak/gauges.h"
#include <shmem.h>
#include <sys/mman.h>
#include <time.h>

enum { THREADS = 3, MOST_MEMBERS = 16, ROUNDS_FOR_A_JOB = 25, LARGEST = 300 * 1024 };

static long round_number;

/* Each member writes to the next, at `offset`. */
static void pass_on(far_team *on, far_region *region, size_t offset, const char *own, size_t size)
{
    far_context *context;
    far_queue *queue;
    char *data = malloc(size);
    int target = (far_team_rank(on) + 1) % members;
    CHECK(data);
    fill(data, size, (uint64_t)round_number);
    CHECK_OK(far_context_create(job, round_number % 2 ? FAR_CONTEXT_PRIVATE : 0, &context));
    queue = new_queue(4);
    CHECK(far_queue_descriptor(queue) >= 0);
    CHECK_OK(
        far_put(context, region, target, offset, data, size, &(far_completion){.queue = queue}));
    CHECK_OK(next_event(queue).status);
    CHECK_OK(far_lock(NULL, region, target, FAR_LOCK_SHARED));
    CHECK_OK(far_get(NULL, region, target, offset, data, size, NULL));
    CHECK_OK(far_unlock(NULL, region, target, FAR_LOCK_SHARED));
    CHECK_OK(far_barrier(on));
    CHECK(is_filled(own, size, (uint64_t)round_number) && memcmp(own, data, size) == 0);
    CHECK_OK(far_queue_destroy(queue));
    CHECK_OK(far_context_destroy(context));
    free(data);
}

static void use_region(far_team *on, uint64_t *random)
{
    far_region *region;
    size_t size = 1 + random_next(random) % (LARGEST >> random_next(random) % 12);
    uint64_t kind = random_next(random) % 3;
    far_region_options options = {.flags = FAR_REGION_UNDISTURBED};
    char *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *own = mapped;
    size_t offsets[MOST_MEMBERS] = {0};
    CHECK(mapped != MAP_FAILED);
    if (kind == 0) {
        CHECK_OK(far_region_allocate(on, size, NULL, (void **)&own, &region));
    } else if (kind == 1) {
        CHECK_OK(far_region_expose(on, own, size, &options, &region));
    } else {
        CHECK_OK(far_region_dynamic(on, &options, &region));
        CHECK_OK(far_region_attach(region, own, size));
        CHECK_OK(far_gather(on, offsets, &own, sizeof own));
    }
    pass_on(on, region, offsets[(far_team_rank(on) + 1) % members], own, size);
    CHECK_OK(far_region_destroy(region));
    munmap(mapped, size);
}

static void use_openshmem(uint64_t *random)
{
    shmem_team_t reversed;
    shmem_ctx_t context;
    long *block = shmem_calloc(1 + random_next(random) % LARGEST / 8, sizeof *block);
    CHECK(block);
    CHECK_EQUAL(
        shmem_team_split_strided(SHMEM_TEAM_WORLD, members - 1, -1, members, NULL, 0, &reversed),
        0);
    CHECK_EQUAL(shmem_team_create_ctx(reversed, 0, &context), 0);
    for (int pe = 0; pe < members; pe++)
        shmem_ctx_long_atomic_inc(context, block, pe);
    shmem_ctx_destroy(context);
    CHECK_EQUAL(shmem_team_sync(reversed), 0);
    CHECK_EQUAL(*block, members);
    shmem_team_destroy(reversed);
    shmem_free(block);
}

static void work(int thread)
{
    uint64_t random = (uint64_t)(round_number * THREADS + thread);
    int ranks[MOST_MEMBERS];
    far_team *on;
    if (thread == 0)
        use_openshmem(&random);
    for (int i = 0; i < members; i++)
        ranks[i] = (int)((i + round_number) % members);
    CHECK_OK(far_team_create(team, ranks, members, (uint64_t)thread, &on));
    use_region(on, &random);
    CHECK_OK(far_team_destroy(on));
}

/* Leaving has to free what is still there. */
static void use_another_job(void)
{
    far_job *other;
    far_region *region;
    CHECK_OK(far_job_join(NULL, &other));
    CHECK_OK(far_region_allocate(far_job_team(other), KIB, NULL, NULL, &region));
    CHECK_OK(far_put(NULL, region, next, 0, "x", 1, NULL));
    CHECK_OK(far_barrier(far_job_team(other)));
    CHECK_OK(far_job_leave(other));
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    long rounds = strtol(argv[1], NULL, 10);
    long period = argc > 2 ? strtol(argv[2], NULL, 10) * MILLISECOND : 0;
    struct timespec due;
    CHECK_EQUAL(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}), 0);
    world_join(NULL);
    CHECK(members <= MOST_MEMBERS && rounds >= 4 * ROUNDS_FOR_A_JOB);
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (round_number = 0; round_number < rounds; round_number++) {
        if (round_number % ROUNDS_FOR_A_JOB == 0)
            use_another_job();
        in_threads(THREADS, work);
        read_gauges(4 * round_number / rounds);
        due.tv_sec += (due.tv_nsec + period) / 1000000000;
        due.tv_nsec = (due.tv_nsec + period) % 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    world_leave();
    shmem_finalize();
    return judge_gauges();
}
