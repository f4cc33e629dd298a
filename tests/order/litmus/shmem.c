/* The litmus tests through OpenSHMEM, whose single words are put and got inline. */
#include "litmus.h"
#include "support/check.h"
#include <shmem.h>
#include <string.h>

static uint64_t *words;
static long guard;

static void put(int pe, size_t at, const uint64_t *source, size_t count)
{
    if (count == 1)
        shmem_uint64_p(&words[at], *source, pe);
    else
        shmem_uint64_put_nbi(&words[at], source, count, pe);
}

static void get(int pe, size_t at, uint64_t *destination, size_t count)
{
    if (count == 1)
        *destination = shmem_uint64_g(&words[at], pe);
    else
        shmem_uint64_get(destination, &words[at], count, pe);
}

static void set(int pe, size_t at, uint64_t value)
{
    shmem_uint64_atomic_set(&words[at], value, pe);
}

static void increment(int pe, size_t at)
{
    shmem_uint64_atomic_inc(&words[at], pe);
}

static void lock(void)
{
    shmem_set_lock(&guard);
}

static void unlock(void)
{
    shmem_clear_lock(&guard);
}

static void wait_for(size_t at, uint64_t value)
{
    shmem_uint64_wait_until(&words[at], SHMEM_CMP_GE, value);
}

static void put_signal(int pe, size_t at, const uint64_t *source, size_t count, size_t signal_at,
                       uint64_t value)
{
    shmem_uint64_put_signal_nbi(&words[at], source, count, &words[signal_at], value,
                                SHMEM_SIGNAL_SET, pe);
}

static void wait_signal(size_t at, uint64_t value)
{
    shmem_signal_wait_until(&words[at], SHMEM_CMP_GE, value);
}

static void gather(uint64_t *all, const uint64_t *mine, size_t count)
{
    static uint64_t source[LITMUS_WORDS];
    static uint64_t destination[LITMUS_WORDS];
    memcpy(source, mine, count * sizeof *mine);
    shmem_sync_all();
    CHECK_EQUAL(shmem_uint64_fcollect(SHMEM_TEAM_WORLD, destination, source, count), 0);
    memcpy(all, destination, (size_t)shmem_n_pes() * count * sizeof *all);
}

static void run_on(const char *name, uint64_t *symmetric)
{
    words = symmetric;
    CHECK(words);
    litmus_run(&(struct subject){.name = name,
                                 .me = shmem_my_pe(),
                                 .members = shmem_n_pes(),
                                 .own = words,
                                 .put = put,
                                 .get = get,
                                 .set = set,
                                 .increment = increment,
                                 .fence = shmem_fence,
                                 .flush = shmem_quiet,
                                 .wait = wait_for,
                                 .lock = lock,
                                 .unlock = unlock,
                                 .put_signal = put_signal,
                                 .wait_signal = wait_signal,
                                 .gather = gather});
}

int main(void)
{
    static uint64_t statics[LITMUS_WORDS];
    shmem_init();
    run_on("the heap", shmem_calloc(LITMUS_WORDS, sizeof *words));
    run_on("statics", statics);
    shmem_finalize();
    return 0;
}
