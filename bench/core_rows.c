/* The rows of farside.h, between two processes. Rank 0 is the origin, and is timed. */
#include "timing.h"
#include <farside.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#define OK(call) REQUIRE((call) == FAR_OK)
enum { TARGET = 1, THREADS = 2, LANE = 4 * SLOTS, AGENT_SAMPLES = 20000, AGENT_PAUSE_NS = 20000 };

static far_job *job;
static far_team *team;
static far_region *region;
static far_queue *queue;
static int me;

static uint64_t word_at(size_t index)
{
    uint64_t word;
    OK(far_get(NULL, region, TARGET, index * sizeof word, &word, sizeof word, NULL));
    return word;
}

static double atomic_add(long n)
{
    static _Atomic long word;
    long before = word;
    double start = now_ns();
    for (long i = 0; i < n; i++)
        atomic_fetch_add(&word, 1);
    double ns = now_ns() - start;
    REQUIRE(word == before + n);
    return ns;
}

static void put_words(far_context *context, size_t first, uint64_t n)
{
    for (uint64_t i = 1; i <= n; i++) {
        uint64_t value = i;
        OK(far_put(context, region, TARGET, (first + i % SLOTS) * sizeof i, &value, sizeof i,
                   NULL));
    }
    OK(far_flush(context, team, TARGET));
    REQUIRE(word_at(first + n % SLOTS) == n);
}

static double put(long n)
{
    double start = now_ns();
    put_words(NULL, 0, (uint64_t)n);
    return now_ns() - start;
}

static double put_queue(long n)
{
    far_completion completion = {.queue = queue};
    double start = now_ns();
    for (uint64_t i = 1; i <= (uint64_t)n; i++) {
        far_event event;
        completion.value = i;
        OK(far_put(NULL, region, TARGET, i % SLOTS * sizeof i, &completion.value, sizeof i,
                   &completion));
        REQUIRE(far_queue_read(queue, &event, 1, FAR_FOREVER) == 1 && event.value == i);
    }
    double ns = now_ns() - start;
    REQUIRE(word_at((size_t)n % SLOTS) == (uint64_t)n);
    return ns;
}

static uint64_t add_one(far_region *where)
{
    uint64_t old;
    OK(far_atomic(NULL, where, TARGET, 0, FAR_UINT64, FAR_SUM, &(uint64_t){1}, &old, NULL));
    return old;
}

static double fetch_add(long n)
{
    uint64_t before = word_at(0);
    double start = now_ns();
    for (uint64_t i = 0; i < (uint64_t)n; i++)
        REQUIRE(add_one(region) == before + i);
    return now_ns() - start;
}

/* The first core of each process. The target's is free for a second thread while it sleeps. */
static int cores[THREADS];

struct putter {
    pthread_t thread;
    size_t index;
    uint64_t n;
};

static void *run_putter(void *argument)
{
    const struct putter *putter = argument;
    far_context *context;
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET((size_t)cores[putter->index], &core);
    REQUIRE(sched_setaffinity(0, sizeof core, &core) == 0);
    OK(far_context_create(job, FAR_CONTEXT_PRIVATE, &context));
    put_words(context, putter->index * LANE, putter->n);
    OK(far_context_destroy(context));
    return NULL;
}

static double put_from_threads(long n, size_t threads)
{
    struct putter putters[THREADS];
    double start = now_ns();
    for (size_t i = 0; i < threads; i++) {
        putters[i] = (struct putter){.index = i, .n = ((uint64_t)n + threads - 1) / threads};
        REQUIRE(pthread_create(&putters[i].thread, NULL, run_putter, &putters[i]) == 0);
    }
    for (size_t i = 0; i < threads; i++)
        pthread_join(putters[i].thread, NULL);
    return now_ns() - start;
}

static double one_thread(long n)
{
    return put_from_threads(n, 1);
}

static double two_threads(long n)
{
    return put_from_threads(n, 2);
}

static far_region *expose_to_agent(_Atomic uint64_t *word)
{
    far_region *exposed;
    far_region_info info;
    OK(far_region_expose(team, (void *)word, sizeof *word,
                         &(far_region_options){.flags = FAR_REGION_NO_ADOPT}, &exposed));
    OK(far_region_query(exposed, !me, &info));
    REQUIRE(info.way != FAR_WAY_DIRECT);
    return exposed;
}

/* The pause between operations makes sure that each finds the agent asleep. */
static double agent_latency(size_t percentile)
{
    static double samples[AGENT_SAMPLES];
    _Atomic uint64_t count = 0;
    far_region *exposed = expose_to_agent(&count);
    while (me == TARGET && count < AGENT_SAMPLES)
        continue;
    for (uint64_t i = 0; me != TARGET && i < AGENT_SAMPLES; i++) {
        compute_for(AGENT_PAUSE_NS);
        double start = now_ns();
        REQUIRE(add_one(exposed) == i);
        samples[i] = now_ns() - start;
    }
    OK(far_region_destroy(exposed));
    qsort(samples, AGENT_SAMPLES, sizeof samples[0], compare_doubles);
    return samples[AGENT_SAMPLES * percentile / 100];
}

static double agent_median(void)
{
    return agent_latency(50);
}

static double agent_p99(void)
{
    return agent_latency(99);
}

static double process_time_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e9 + (double)used.tv_nsec;
}

/* All that a sleeping process uses counts as its agent's. */
static double agent_idle(void)
{
    _Atomic uint64_t word = 0;
    far_region *exposed = expose_to_agent(&word);
    double start = now_ns();
    double before = process_time_ns();
    sleep(1);
    double share = (process_time_ns() - before) / (now_ns() - start);
    OK(far_region_destroy(exposed));
    return share * 1e6;
}

static bool decide_alone(bool value)
{
    return value;
}

static void find_cores(void)
{
    cpu_set_t allowed;
    int core = 0;
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    while (!CPU_ISSET((size_t)core, &allowed))
        core++;
    OK(far_gather(team, cores, &core, sizeof core));
    for (core++; cores[0] == cores[1] && core < CPU_SETSIZE; core++)
        if (CPU_ISSET((size_t)core, &allowed))
            cores[1] = core;
}

int main(int argc, char **argv)
{
    static const struct row rows[] = {
        {"atomic_add", atomic_add}, {"put", put},
        {"put_queue", put_queue},   {"fetch_add", fetch_add},
        {"one_thread", one_thread}, {"two_threads", two_threads},
    };
    /* These need both processes, and are no average. */
    static const struct {
        const char *name;
        double (*measure)(void);
    } figures[] = {
        {"agent_median", agent_median}, {"agent_p99", agent_p99}, {"agent_idle", agent_idle}};

    OK(far_job_join(NULL, &job));
    team = far_job_team(job);
    me = far_team_rank(team);
    REQUIRE(argc > 1 && far_team_size(team) == 2);
    find_cores();
    OK(far_queue_create(job, SLOTS, &queue));
    OK(far_region_allocate(team, sizeof(uint64_t) * THREADS * LANE, NULL, NULL, &region));
    if (me != TARGET)
        run_rows(rows, COUNT(rows), argv + 1, true, decide_alone);
    for (char **name = argv + 1; *name; name++)
        for (size_t i = 0; i < COUNT(figures); i++)
            if (strcmp(*name, figures[i].name) == 0) {
                double figure = figures[i].measure();
                if (me != TARGET)
                    printf("%s %.3f\n", *name, figure);
            }
    OK(far_job_leave(job));
    return 0;
}
