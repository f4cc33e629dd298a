/* Mistakes in OpenSHMEM, and correct programs that look like them. Each is for three PEs. */
#include "inspect/check/scenes.h"
#include "support/check.h"
#include <pthread.h>
#include <semaphore.h>
#include <shmem.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int me;
static long data[1024], flag, other_flag, lock, other_lock;
static uint64_t signal_word;

/* ---- Races ---- */

static void put_and_put(void)
{
    for (int round = 0; round < 100 && me == 0; round++)
        shmem_long_p(&data[2], 1, 1); /* @first_put */
    for (int round = 0; round < 100 && me == 2; round++)
        shmem_long_p(&data[2], 2, 1); /* @second_put */
}

static void race_then_global_exit(void)
{
    put_and_put();
    shmem_barrier_all();
    shmem_global_exit(0);
}

static inline __attribute__((always_inline)) void poke(long *block)
{
    shmem_long_p(&block[3], 1, 1); /* @inlined_put */
}

static void inlined_in_heap(void)
{
    long *block = shmem_malloc(80); /* @race_block */
    if (me == 0)
        poke(block); /* @inlining */
    if (me == 2)
        shmem_long_get(data, block, 10, 1); /* @heap_get */
    shmem_free(block);
}

static void sync_without_quiet(void)
{
    if (me == 0)
        shmem_long_put(data, data, 4, 1); /* @unquiet_put */
    shmem_sync_all();
    if (me == 2)
        shmem_long_get(data, data, 4, 1);
    shmem_sync_all();
}

static void flag_without_fence(void)
{
    if (me == 0) {
        shmem_long_put(data, data, 4, 1); /* @unfenced_put */
        shmem_long_atomic_set(&flag, 1, 2);
    } else if (me == 2) {
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
        shmem_long_get(data, data, 4, 1);
    }
}

static void quiet_of_another_context(void)
{
    shmem_ctx_t ctx;
    CHECK(shmem_ctx_create(0, &ctx) == 0);
    if (me == 0)
        shmem_ctx_long_p(ctx, data, 1, 1); /* @context_put */
    shmem_barrier_all();
    if (me == 2)
        shmem_long_p(data, 2, 1);
    shmem_barrier_all();
    shmem_ctx_destroy(ctx);
}

static void different_locks(void)
{
    long *mine = me == 0 ? &lock : &other_lock;
    if (me == 1)
        return;
    shmem_set_lock(mine);
    shmem_long_p(data, me, 1); /* @locked_put */
    shmem_clear_lock(mine);
}

static void atomics_of_two_types(void)
{
    if (me == 0)
        shmem_long_atomic_add(data, 1, 1); /* @long_add */
    if (me == 2)
        shmem_int_atomic_add((int *)data, 1, 1);
}

static void put_into_a_reduction(void)
{
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, data, &flag, 1); /* @reduction */
    if (me == 0)
        shmem_long_p(data, 1, 1);
}

/* ---- No races ---- */

static void interleaved(void)
{
    shmem_long_iput(data + me, data + 512, 3, 1, 100, 1);
    shmem_char_p((char *)&flag + me, 1, 1);
}

static void chain_of_signals(void)
{
    if (me > 0)
        shmem_signal_wait_until(&signal_word, SHMEM_CMP_EQ, 1);
    shmem_long_put(data, data + 8, 4, 0);
    shmem_quiet();
    if (me < 2)
        shmem_long_put_signal(data + 16, data + 8, 4, &signal_word, 1, SHMEM_SIGNAL_SET, me + 1);
}

static void spin_by_plain_loads(void)
{
    while (me > 0 && __atomic_load_n(&flag, __ATOMIC_ACQUIRE) == 0)
        usleep(100);
    shmem_long_put(data, data + 8, 4, 0);
    shmem_quiet();
    if (me < 2)
        shmem_long_p(&flag, 1, me + 1);
}

static void flag_by_pointer(void)
{
    long *next = shmem_ptr(&flag, (me + 1) % 3);
    if (!next)
        return;
    shmem_long_wait_until(&flag, SHMEM_CMP_EQ, me > 0);
    shmem_long_p(data, me, 0);
    shmem_quiet();
    if (me < 2)
        __atomic_store_n(next, 1, __ATOMIC_RELEASE);
}

/* Nobody completes the first put, but its target has seen it. */
static void flag_used_again(void)
{
    if (me == 0)
        shmem_long_p(&flag, 1, 1);
    if (me == 1) {
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
        shmem_long_p(&other_flag, 1, 2);
    }
    if (me == 2) {
        shmem_long_wait_until(&other_flag, SHMEM_CMP_EQ, 1);
        shmem_long_p(&flag, 2, 1);
    }
}

static void lock_of_atomics(void)
{
    for (int round = 0; round < 200; round++) {
        while (shmem_long_atomic_compare_swap(&flag, 0, 1, 0) != 0)
            continue;
        shmem_long_p(data, shmem_long_g(data, 1) + 1, 1);
        shmem_quiet();
        shmem_long_atomic_set(&flag, 0, 0);
    }
    shmem_barrier_all();
    CHECK(shmem_long_g(data, 1) == 600);
}

static long resident_pages(void)
{
    char text[128];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtol(strchr(text, ' '), NULL, 10);
}

static void long_run(void)
{
    long after_warming = 0;
    for (int round = 0; round < 400000; round++) {
        shmem_long_p(&data[round % 1024], round, (me + 1) % 3);
        shmem_quiet();
        if (round % 4096 == 0)
            shmem_free(shmem_malloc(64));
        if (round == 200000)
            after_warming = resident_pages();
    }
    CHECK(resident_pages() - after_warming < 256);
}

/* ---- Allocations ---- */

static void past_the_end(void)
{
    long *block = shmem_malloc(64); /* @short_block */
    shmem_malloc(64);
    shmem_long_p(&block[8], 1, 1); /* @overrun */
}

static void past_the_heap(void)
{
    long *block = shmem_malloc(64); /* @last_block */
    shmem_long_get(data, block, 1024, 1);
}

static void after_free(void)
{
    long *block = shmem_malloc(64); /* @stale_block */
    shmem_free(block);              /* @free */
    shmem_malloc(64);
    if (me == 2)
        shmem_long_atomic_inc(block, 1); /* @stale_use */
}

static void freed_twice(void)
{
    long *block = shmem_malloc(64);
    shmem_free(block); /* @first_free */
    shmem_free(block); /* @second_free */
}

static void misaligned(void)
{
    if (me == 1)
        shmem_long_atomic_inc((long *)((char *)data + 4), 0); /* @misaligned */
}

/* ---- Collectives ---- */

static void unequal_allocations(void)
{
    shmem_malloc(me == 2 ? 128 : 64); /* @unequal */
}

static void unequal_roots(void)
{
    shmem_long_broadcast(SHMEM_TEAM_WORLD, data, &flag, 1, me == 1);
}

static void unequal_sizes(void)
{
    shmem_long_fcollect(SHMEM_TEAM_WORLD, data, data + 512, me == 1 ? 0 : 2);
}

static void unequal_types(void)
{
    if (me == 0)
        shmem_double_sum_reduce(SHMEM_TEAM_WORLD, (double *)data, (double *)&flag, 1);
    else
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, data, &flag, 1);
}

static void barrier_of_one(void)
{
    if (me == 1)
        shmem_barrier_all(); /* @lone_barrier */
}

/* ---- Waiting ---- */

static void *wait_for_flag(void *unused)
{
    shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1); /* @flag_wait */
    return unused;
}

static void deadlock(void)
{
    pthread_t thread;
    if (me == 0)
        shmem_set_lock(&lock); /* @holder */
    shmem_barrier_all();
    puts("ready");
    fflush(stdout);
    if (me == 0)
        shmem_barrier_all(); /* @stuck_barrier */
    else if (me == 1)
        shmem_set_lock(&lock); /* @asker */
    else if (pthread_create(&thread, NULL, wait_for_flag, NULL) == 0)
        pthread_join(thread, NULL);
}

static void *set_flags_late(void *unused)
{
    sleep(2);
    for (int pe = 0; pe < 3; pe++)
        shmem_long_atomic_set(&flag, 1, pe);
    shmem_quiet();
    return unused;
}

static void rescued_by_a_thread(void)
{
    pthread_t thread = {0};
    CHECK(me != 0 || pthread_create(&thread, NULL, set_flags_late, NULL) == 0);
    wait_for_flag(NULL);
    CHECK(me != 0 || pthread_join(thread, NULL) == 0);
}

static sem_t *semaphore;

static void post(int number)
{
    (void)number;
    sem_post(semaphore);
}

static void *set_flags_when_posted(void *unused)
{
    while (sem_wait(semaphore) != 0)
        continue;
    for (int pe = 0; pe < 3; pe++)
        shmem_long_atomic_set(&flag, 1, pe);
    shmem_quiet();
    return unused;
}

static void await_post(void)
{
    pthread_t thread = {0};
    CHECK(me != 0 || pthread_create(&thread, NULL, set_flags_when_posted, NULL) == 0);
    wait_for_flag(NULL);
    CHECK(me != 0 || pthread_join(thread, NULL) == 0);
}

static void rescued_by_a_timer(void)
{
    static sem_t own;
    CHECK(sem_init(semaphore = &own, 0, 0) == 0);
    if (me == 0) {
        signal(SIGALRM, post);
        alarm(3);
    }
    await_post();
}

/* The process that posts is a grandchild, so only the shared memory shows that it may. */
static void rescued_by_a_stranger(void)
{
    semaphore =
        mmap(NULL, sizeof *semaphore, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(semaphore != MAP_FAILED && sem_init(semaphore, 1, 0) == 0);
    if (me == 0 && fork() == 0) {
        if (fork() == 0 && sleep(3) == 0)
            post(0);
        _exit(0);
    }
    CHECK(me != 0 || wait(NULL) > 0);
    await_post();
}

static void rescued_by_a_child(void)
{
    long *word = shmem_calloc(1, sizeof *word);
    if (me == 0 && fork() == 0) {
        sleep(3);
        __atomic_store_n(word, 1, __ATOMIC_RELEASE);
        _exit(0);
    }
    if (me == 0)
        shmem_long_wait_until(word, SHMEM_CMP_EQ, 1);
    shmem_free(word);
}

/* An alarm with no handler can only kill. */
static void deadlock_with_an_alarm(void)
{
    alarm(100);
    deadlock();
}

static void deadlock_with_a_handler(void)
{
    if (me == 1)
        signal(SIGUSR1, post);
    deadlock();
}

static void poll_and_sleep(void)
{
    while (me == 0 && !shmem_long_test(&flag, SHMEM_CMP_EQ, 1)) /* @poll */
        continue;
    sleep(100);
}

/* clang-format off */
#define SCENES(X) \
    X(put_and_put) X(race_then_global_exit) X(inlined_in_heap) X(sync_without_quiet) \
    X(flag_without_fence) X(quiet_of_another_context) X(different_locks) X(atomics_of_two_types) \
    X(put_into_a_reduction) X(interleaved) X(chain_of_signals) X(spin_by_plain_loads) \
    X(flag_by_pointer) X(flag_used_again) X(lock_of_atomics) X(long_run) X(past_the_end) \
    X(past_the_heap) X(after_free) X(freed_twice) X(misaligned) X(unequal_allocations) \
    X(unequal_roots) X(unequal_sizes) X(unequal_types) X(barrier_of_one) X(deadlock) \
    X(rescued_by_a_thread) X(rescued_by_a_timer) X(rescued_by_a_stranger) X(rescued_by_a_child) \
    X(deadlock_with_an_alarm) X(deadlock_with_a_handler) X(poll_and_sleep)
/* clang-format on */

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {SCENES(SCENE){0}};
    int provided;
    CHECK(argc == 2 && shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0);
    me = shmem_my_pe();
    play_scene(scenes, argv[1]);
    shmem_finalize(); /* @finalize */
    return 0;
}
