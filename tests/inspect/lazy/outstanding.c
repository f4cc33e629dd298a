/* Lazy mode's memory stays bounded, however many operations wait for a quiet, of whatever kind and
 * on however many contexts. */
#include "support/check.h"
#include <shmem.h>
#include <sys/resource.h>

enum { CONTEXTS = 400, EACH = 1000, MANY = CONTEXTS * EACH, MOST_KIB = 48 << 10 };

static long word = 7, counter, copies[MANY];

static long peak_kib(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss;
}

static void get_on(int count)
{
    static shmem_ctx_t contexts[CONTEXTS];
    for (int i = 0; i < count; i++)
        CHECK(shmem_ctx_create(0, &contexts[i]) == 0);
    for (int i = 0; i < MANY; i++) {
        copies[i] = 0;
        shmem_ctx_long_get_nbi(contexts[i % count], &copies[i], &word, 1, 1);
    }
    for (int i = 0; i < count; i++)
        shmem_ctx_destroy(contexts[i]);
    for (int i = 0; i < MANY; i++)
        CHECK_EQUAL(copies[i], word);
}

static void count_up(void)
{
    long sum = 0;
    for (int i = 0; i < MANY / 2; i++)
        shmem_long_atomic_fetch_inc_nbi(&copies[i], &counter, 1);
    shmem_quiet();
    for (int i = 0; i < MANY / 2; i++)
        sum += copies[i];
    CHECK_EQUAL(sum, (long)(MANY / 2) * (MANY / 2 - 1) / 2);
}

int main(void)
{
    shmem_init();
    long before = peak_kib();
    if (shmem_my_pe() == 0) {
        get_on(1);
        get_on(CONTEXTS);
        count_up();
    }
    CHECK(peak_kib() - before < MOST_KIB);
    shmem_finalize();
    return 0;
}
