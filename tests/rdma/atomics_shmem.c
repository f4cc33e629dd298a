/* OpenSHMEM's atomics, signals and locks on the same words from every PE, while another thread
 * makes the heap give back pages, which recalls its keys. */
#include "support/check.h"
#include <pthread.h>
#include <shmem.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { TRIMS = 12, LEAST_ROUNDS = 20, ADDS_PER_ROUND = 4 };
#define TRIMMED ((size_t)160 << 20) /* more than the heap keeps */

static uint64_t *count, static_count, payload;
static long lock, guarded, rounds;
static atomic_bool is_done;

static void add_to(uint64_t *word)
{
    shmem_uint64_atomic_inc(word, 0);
    uint64_t seen = shmem_uint64_atomic_fetch_add(word, 1, 0);
    for (uint64_t old; (old = shmem_uint64_atomic_compare_swap(word, seen, seen + 1, 0)) != seen;)
        seen = old;
    shmem_uint64_put_signal(&payload, &seen, 1, word, 1, SHMEM_SIGNAL_ADD, 0);
}

static void *update(void *unused)
{
    long round = 0;
    for (; round < LEAST_ROUNDS || !is_done; round++) {
        add_to(count);
        add_to(&static_count);
        shmem_set_lock(&lock);
        shmem_long_p(&guarded, shmem_long_g(&guarded, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_long_atomic_add(&rounds, round, 0);
    return unused;
}

int main(void)
{
    int provided;
    pthread_t thread;
    CHECK_EQUAL(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided), 0);
    count = shmem_calloc(1, sizeof *count);
    CHECK_EQUAL(pthread_create(&thread, NULL, update, NULL), 0);
    for (int i = 0; i < TRIMS; i++) {
        void *block = shmem_malloc(TRIMMED);
        CHECK(block);
        for (int j = 0; j < 8; j++) /* which fetches the key again */
            (void)shmem_uint64_atomic_fetch(count, 0);
        shmem_free(block);
    }
    is_done = true;
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
    shmem_barrier_all();
    if (shmem_my_pe() == 0) {
        CHECK_EQUAL(*count, ADDS_PER_ROUND * rounds);
        CHECK_EQUAL(static_count, ADDS_PER_ROUND * rounds);
        CHECK_EQUAL(guarded, rounds);
    }
    shmem_finalize();
    return 0;
}
