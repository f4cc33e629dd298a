/* Distributed locks: exclusion, order of service, and use from threads. */
#include "shmem/suite.h"
#include <stdatomic.h>
#include <sys/syscall.h>

enum { THREADS = 3, ROUNDS = 100 };

/* No quiet follows the put, because releasing the lock includes one. */
static void count_under_lock(long *lock, long *counter)
{
    for (int i = 0; i < ROUNDS; i++) {
        if (i % 4 != 0 || shmem_test_lock(lock) != 0)
            shmem_set_lock(lock);
        shmem_long_p(counter, shmem_long_g(counter, pes - 1) + 1, pes - 1);
        shmem_clear_lock(lock);
    }
}

static void exclusion(void)
{
    static long statics[2];
    long *heap = symmetric(sizeof statics);
    count_under_lock(&statics[0], &heap[1]);
    count_under_lock(&heap[0], &statics[1]);
    shmem_barrier_all();
    CHECK_EQUAL(shmem_long_g(&heap[1], pes - 1), ROUNDS * pes);
    CHECK_EQUAL(shmem_long_g(&statics[1], pes - 1), ROUNDS * pes);
    shmem_free(heap);
}

static void testing_never_waits(void)
{
    static long locks[2];
    for (int holder = 0; holder < pes; holder++) {
        if (me == holder)
            CHECK(shmem_test_lock(&locks[0]) == 0 && shmem_test_lock(&locks[1]) == 0);
        shmem_barrier_all();
        if (me != holder)
            CHECK(shmem_test_lock(&locks[0]) == 1 && shmem_test_lock(&locks[1]) == 1);
        shmem_barrier_all();
        for (int i = 0; i < 2 && me == holder; i++)
            shmem_clear_lock(&locks[i]);
        shmem_barrier_all();
    }
}

static long thread_locks[THREADS];
static long thread_counters[THREADS];

static void count_in_thread(int thread)
{
    count_under_lock(&thread_locks[thread], &thread_counters[thread]);
}

static void a_lock_for_each_thread(void)
{
    run_threads(THREADS, count_in_thread);
    shmem_barrier_all();
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(shmem_long_g(&thread_counters[i], pes - 1), ROUNDS * pes);
}

static long queue_lock;
static int turn, served;
static atomic_long waiter;

static bool is_asleep(long thread)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%ld/stat", thread);
    FILE *file = fopen(text, "r");
    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    return strrchr(text, ')')[2] == 'S';
}

/* No call says that a PE has joined the queue. Its thread has, once it keeps being found asleep
 * while other traffic to every PE comes and goes. */
static void queue_or_watch(int thread)
{
    if (thread == 0) {
        waiter = syscall(SYS_gettid);
        shmem_set_lock(&queue_lock);
        CHECK_EQUAL(shmem_int_atomic_fetch_inc(&served, 0), pes - 1 - me);
        shmem_clear_lock(&queue_lock);
        return;
    }
    for (int sightings = 0; sightings < 10; sleep_ms(1)) {
        for (int pe = 0; pe < pes; pe++)
            CHECK_EQUAL(shmem_int_g(&pes, pe), pes);
        sightings += waiter && is_asleep(waiter);
    }
    shmem_int_atomic_set(&turn, 1, left);
}

/* PE 0 holds the lock while the others queue for it, from the last PE down. */
static void first_come_first_served(void)
{
    if (me == 0) {
        shmem_set_lock(&queue_lock);
        shmem_int_atomic_set(&turn, 1, left);
    }
    shmem_int_wait_until(&turn, SHMEM_CMP_EQ, 1);
    if (me == 0)
        shmem_clear_lock(&queue_lock);
    else
        run_threads(2, queue_or_watch);
    shmem_barrier_all();
    CHECK_EQUAL(shmem_int_g(&served, 0), pes - 1);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(exclusion),
        CASE(testing_never_waits),
        CASE(a_lock_for_each_thread),
        CASE(first_come_first_served),
    };
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
