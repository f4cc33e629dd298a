/* OpenSHMEM routes a PE's scattered writes, and threads that mix them with reads see them in order.
 * Nodes have four PEs. */
#include "support/stop.h"
#include <pthread.h>
#include <shmem.h>

enum { THREADS = 2, ROUNDS = 15, UPDATES = 300, PES = 16, FIRST_TARGET = 5 };

static long statics[THREADS][PES];
static long *heap;
static int me, flag;

/* The first write keeps the context busy, and only a forwarder can complete the last three. */
static void write_to_stopped_pe(shmem_ctx_t ctx, pid_t last)
{
    stop_process(last);
    for (int pe = FIRST_TARGET; pe < PES; pe++)
        shmem_ctx_long_atomic_add(ctx, heap, 1, pe);
    shmem_ctx_long_put(ctx, heap + 1, (long[]){2, 3}, 2, PES - 1);
    shmem_ctx_int_p(ctx, &flag, 1, PES - 1);
    shmem_ctx_quiet(ctx);
    resume_process();
}

static void *update(void *argument)
{
    long *word = argument;
    long added[PES] = {0};
    unsigned seed = (unsigned)(word - statics[0]);
    for (int round = 0; round < ROUNDS; round++) {
        int pe = 0;
        for (int i = 0; i < UPDATES; i++) {
            pe = rand_r(&seed) % PES;
            shmem_long_atomic_inc(word, pe);
            added[pe]++;
        }
        if (round % 5 == 4)
            CHECK_EQUAL(shmem_long_atomic_fetch(word, pe), added[pe]);
        else
            shmem_quiet();
    }
    for (int pe = 0; pe < PES; pe++)
        CHECK_EQUAL(shmem_long_atomic_fetch(word, pe), added[pe]);
    return NULL;
}

int main(void)
{
    static int process_id;
    int provided;
    shmem_ctx_t ctx;
    pthread_t threads[THREADS];
    CHECK_EQUAL(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided), 0);
    me = shmem_my_pe();
    CHECK_EQUAL(shmem_n_pes(), PES);
    process_id = getpid();
    heap = shmem_calloc(3, sizeof *heap);
    if (me == 0) {
        pid_t last = shmem_int_g(&process_id, PES - 1);
        CHECK_EQUAL(shmem_ctx_create(0, &ctx), 0);
        write_to_stopped_pe(SHMEM_CTX_DEFAULT, last);
        write_to_stopped_pe(ctx, last);
        shmem_ctx_destroy(ctx);
    }
    shmem_barrier_all();
    CHECK_EQUAL(heap[0], me < FIRST_TARGET ? 0 : 2);
    CHECK(me < PES - 1 || (heap[1] == 2 && heap[2] == 3 && flag == 1));
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, update, &statics[i][me]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    shmem_finalize();
    return 0;
}
