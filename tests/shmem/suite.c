/* The helpers that suite.h declares. */
#include "shmem/suite.h"
#include <pthread.h>
#include <time.h>

int me, pes, left, right;

void find_neighbours(void)
{
    me = shmem_my_pe();
    pes = shmem_n_pes();
    left = (me + pes - 1) % pes;
    right = (me + 1) % pes;
}

void join_job(void)
{
    int provided = -1;
    CHECK_EQUAL(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided), 0);
    CHECK_EQUAL(provided, SHMEM_THREAD_MULTIPLE);
    find_neighbours();
}

int run_bare_case(const char *name, const struct test_case *cases, size_t count)
{
    CHECK(name);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(cases[i].name, name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    FAIL("no case is named %s", name);
}

int run_cases(const char *name, const struct test_case *cases, size_t count)
{
    join_job();
    if (name)
        run_bare_case(name, cases, count);
    for (size_t i = 0; i < count && !name; i++) {
        if (me == 0) {
            puts(cases[i].name);
            fflush(stdout);
        }
        cases[i].run();
        shmem_barrier_all();
    }
    shmem_finalize();
    return 0;
}

void *symmetric(size_t bytes)
{
    void *block = shmem_calloc(bytes, 1);
    CHECK(block);
    return block;
}

shmem_team_t reversed_team(void)
{
    shmem_team_config_t config = {.num_contexts = 1};
    shmem_team_t team = SHMEM_TEAM_INVALID;
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, pes - 1, -1, pes, &config,
                                         SHMEM_TEAM_NUM_CONTEXTS, &team),
                0);
    return team;
}

struct thread {
    pthread_t handle;
    void (*body)(int thread);
    int number;
};

static void *start_thread(void *argument)
{
    const struct thread *thread = argument;
    thread->body(thread->number);
    return NULL;
}

void run_threads(int count, void (*body)(int thread))
{
    struct thread *threads = calloc((size_t)count, sizeof *threads);
    CHECK(threads);
    for (int i = 0; i < count; i++) {
        threads[i] = (struct thread){.body = body, .number = i};
        CHECK_EQUAL(pthread_create(&threads[i].handle, NULL, start_thread, &threads[i]), 0);
    }
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(pthread_join(threads[i].handle, NULL), 0);
    free(threads);
}

void sleep_ms(int milliseconds)
{
    struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    nanosleep(&time, NULL);
}

uint64_t mix(int pe, size_t index)
{
    uint64_t bits = ((uint64_t)pe << 40) + index + 1;
    for (int round = 0; round < 2; round++) {
        bits *= UINT64_C(0x9e3779b97f4a7c15);
        bits ^= bits >> 29;
    }
    return bits;
}

void fill_bytes(void *bytes, size_t count, int seed)
{
    size_t at = 0;
    uint64_t word = mix(seed, at);
    for (; at + sizeof word <= count; at += sizeof word, word = mix(seed, at))
        memcpy((char *)bytes + at, &word, sizeof word);
    memcpy((char *)bytes + at, &word, count - at);
}

bool holds_bytes(const void *bytes, size_t count, int seed)
{
    size_t at = 0;
    uint64_t word = mix(seed, at);
    for (; at + sizeof word <= count; at += sizeof word, word = mix(seed, at)) {
        uint64_t found;
        memcpy(&found, (const char *)bytes + at, sizeof found);
        if (found != word)
            return false;
    }
    return memcmp((const char *)bytes + at, &word, count - at) == 0;
}

bool all_bytes_are(const void *bytes, size_t count, unsigned char value)
{
    const unsigned char *first = bytes;
    return count == 0 || (*first == value && memcmp(first, first + 1, count - 1) == 0);
}
