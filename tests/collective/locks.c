/* The lock in a word, through OpenSHMEM: it excludes, publishes, and serves in order. */
#include "support/check.h"
#include <pthread.h>
#include <shmem.h>

/* More threads than the queue lock has turns for. */
enum { LOCKS = 3, UPDATES = 1200, MANY_THREADS = 36 };

static long static_locks[LOCKS];
static long *locks, *counters;
static int updates_each;

static void *update(void *unused)
{
    for (int i = 0; i < updates_each; i++) {
        int which = i % 4 % LOCKS;
        int owner = which % shmem_n_pes();
        if (i % 5 != 0 || shmem_test_lock(&locks[which]) != 0)
            shmem_set_lock(&locks[which]);
        shmem_long_p(&counters[which], shmem_long_g(&counters[which], owner) + 1, owner);
        shmem_clear_lock(&locks[which]);
    }
    return unused;
}

static void check_exclusion(int thread_count)
{
    pthread_t threads[MANY_THREADS];
    updates_each = UPDATES / thread_count / shmem_n_pes();
    counters = shmem_calloc(LOCKS, sizeof *counters);
    for (int i = 0; i < thread_count; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, update, NULL), 0);
    for (int i = 0; i < thread_count; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
    shmem_barrier_all();
    long total = 0;
    for (int which = 0; which < LOCKS; which++)
        total += shmem_long_g(&counters[which], which % shmem_n_pes());
    CHECK_EQUAL(total, updates_each * thread_count * shmem_n_pes());
    shmem_free(counters);
}

static void check_trying(void)
{
    for (int holder = 0; holder < shmem_n_pes(); holder++) {
        if (shmem_my_pe() == holder)
            CHECK_EQUAL(shmem_test_lock(locks), 0);
        shmem_barrier_all();
        CHECK_EQUAL(shmem_test_lock(locks), 1);
        shmem_barrier_all();
        if (shmem_my_pe() == holder)
            shmem_clear_lock(locks);
        shmem_barrier_all();
    }
}

/* A member's place is fixed once it has changed the first half of the word at the lock's home,
 * which is the only member where that half changes. */
static unsigned sum_of_first_halves(void)
{
    unsigned sum = 0;
    for (int pe = 0; pe < shmem_n_pes(); pe++)
        sum += shmem_uint_atomic_fetch((unsigned *)locks, pe);
    return sum;
}

/* PE 0 holds the lock and lets the others ask one by one, from the last down. */
static void check_order(void)
{
    static long may_ask;
    static long served;
    int me = shmem_my_pe();
    may_ask = served = 0;
    shmem_barrier_all();
    if (me == 0) {
        shmem_set_lock(locks);
        for (int pe = shmem_n_pes() - 1; pe > 0; pe--) {
            unsigned before = sum_of_first_halves();
            shmem_long_atomic_set(&may_ask, 1, pe);
            while (sum_of_first_halves() == before)
                usleep(100);
        }
    } else {
        shmem_long_wait_until(&may_ask, SHMEM_CMP_EQ, 1);
        shmem_set_lock(locks);
        CHECK_EQUAL(shmem_long_atomic_fetch_inc(&served, 0), shmem_n_pes() - 1 - me);
    }
    shmem_clear_lock(locks);
    shmem_barrier_all();
}

int main(void)
{
    int provided;
    CHECK_EQUAL(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided), 0);
    long *heap_locks = shmem_calloc(LOCKS, sizeof *heap_locks);
    for (int on_heap = 0; on_heap < 2; on_heap++) {
        locks = on_heap ? heap_locks : static_locks;
        check_trying();
        check_order();
        check_exclusion(1);
        check_exclusion(on_heap ? MANY_THREADS : 3);
    }
    shmem_free(heap_locks);
    shmem_finalize();
    return 0;
}
