/* Allocation from the symmetric heap. */
#include "shmem/suite.h"

/* The block's first and last bytes must be the same places on every PE. */
static void expect_symmetric(char *block, size_t bytes)
{
    CHECK(block && (uintptr_t)block % _Alignof(max_align_t) == 0);
    shmem_char_p(block, (char)me, right);
    shmem_char_p(block + bytes - 1, (char)me, right);
    shmem_barrier_all();
    CHECK(block[0] == (char)left && block[bytes - 1] == (char)left);
}

static void alignments(void)
{
    for (size_t alignment = sizeof(void *); alignment <= 16 * MIB; alignment *= 2) {
        void *obstacle = shmem_malloc(24);
        void *block = shmem_align(alignment, 100);
        CHECK_EQUAL((uintptr_t)block % alignment, 0);
        expect_symmetric(block, 100);
        shmem_free(obstacle);
        shmem_free(block);
    }
}

static void hints(void)
{
    static const long choices[] = {0, SHMEM_MALLOC_ATOMICS_REMOTE, SHMEM_MALLOC_SIGNAL_REMOTE,
                                   SHMEM_MALLOC_ATOMICS_REMOTE | SHMEM_MALLOC_SIGNAL_REMOTE};
    for (size_t i = 0; i < COUNT(choices); i++) {
        void *block = shmem_malloc_with_hints(1000, choices[i]);
        expect_symmetric(block, 1000);
        shmem_free(block);
    }
}

static void calloc_clears_used_memory(void)
{
    for (size_t bytes = 3; bytes < 8 * MIB; bytes *= 11) {
        char *block = shmem_malloc(bytes);
        memset(block, 0xff, bytes);
        shmem_free(block);
        block = shmem_calloc(bytes / 3, 3);
        CHECK_EQUAL(shmem_char_g(block + bytes - 1, right), 0);
        CHECK(all_bytes_are(block, bytes, 0));
        shmem_free(block);
    }
}

static void realloc_keeps_contents(void)
{
    char *block = shmem_realloc(NULL, 100);
    fill_bytes(block, 100, me);
    void *obstacle = shmem_malloc(100);
    block = shmem_realloc(block, 3 * MIB);
    CHECK(holds_bytes(block, 100, me));

    /* Its barrier on entry completes this put before the block moves. */
    shmem_char_p(block + MIB, (char)(me + 1), right);
    block = shmem_realloc(block, 5 * MIB);
    CHECK_EQUAL(block[MIB], left + 1);
    CHECK(shmem_realloc(block, SIZE_MAX / 2) == NULL);
    block = shmem_realloc(block, 50);
    CHECK(holds_bytes(block, 50, me));
    shmem_barrier_all();
    expect_symmetric(block, 50);
    CHECK(shmem_realloc(block, 0) == NULL);
    shmem_free(obstacle);
}

/* Only PE 0 makes these calls, so a barrier in any of them would put it out of step. */
static void size_zero_is_null_without_a_barrier(void)
{
    static int passed;
    if (me == 0) {
        CHECK(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_calloc(8, 0));
        CHECK(!shmem_align(64, 0) && !shmem_malloc_with_hints(0, 0));
        shmem_free(NULL);
        for (int pe = 0; pe < pes; pe++)
            shmem_int_atomic_set(&passed, 1, pe);
    }
    shmem_int_wait_until(&passed, SHMEM_CMP_EQ, 1);
}

static void blocks_never_overlap(void)
{
    enum { SLOTS = 24, STEPS = 200 };
    struct {
        char *block;
        size_t bytes;
    } slots[SLOTS] = {0};
    for (size_t step = 0; step < STEPS; step++) {
        int i = (int)(mix(0, step) % SLOTS);
        size_t bytes = 1 + mix(1, step) % (128 * KIB >> step % 14);
        CHECK(!slots[i].block || holds_bytes(slots[i].block, slots[i].bytes, i + me));
        if (step % 3 == 0) {
            slots[i].block = shmem_realloc(slots[i].block, bytes);
        } else {
            shmem_free(slots[i].block);
            slots[i].block = step % 3 == 1 ? shmem_malloc(bytes) : shmem_align(256, bytes);
        }
        CHECK(slots[i].block);
        fill_bytes(slots[i].block, slots[i].bytes = bytes, i + me);
    }
    for (int i = 0; i < SLOTS; i++) {
        CHECK(!slots[i].block || holds_bytes(slots[i].block, slots[i].bytes, i + me));
        shmem_free(slots[i].block);
    }
}

static void exhaustion_is_null_and_the_job_goes_on(void)
{
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t sharers = (size_t)shmem_team_n_pes(SHMEM_TEAM_SHARED);
    CHECK(!shmem_malloc(SIZE_MAX) && !shmem_malloc(SIZE_MAX - 4 * KIB));
    CHECK(!shmem_calloc(SIZE_MAX / 2 + 2, 2) && !shmem_align(MIB, SIZE_MAX - KIB));
    CHECK(!shmem_malloc(memory + GIB));
    /* Any one PE could have this much, but not all of them. */
    if (sharers == (size_t)pes)
        CHECK(!shmem_malloc(memory / sharers + GIB));
    void *block = shmem_malloc(MIB);
    expect_symmetric(block, MIB);
    shmem_free(block);
}

static void unequal_sizes_get_the_largest(void)
{
    size_t largest = (size_t)pes * 10 * KIB;
    size_t count = (size_t)pes;
    UNLESS_CHECKED(count = (size_t)me + 1);
    char *block = shmem_calloc(count, 10 * KIB);
    char *next = shmem_malloc(largest);
    CHECK(block && next && all_bytes_are(block, largest, 0));
    CHECK(next >= block + largest || next + largest <= block);
    shmem_barrier_all();
    expect_symmetric(block, largest);
    expect_symmetric(next, largest);
    shmem_free(next);
    shmem_free(block);
}

static void deprecated_names(void)
{
    char *block = shmalloc(10);
    fill_bytes(block, 10, me);
    block = shrealloc(block, 10000);
    CHECK(holds_bytes(block, 10, me));
    shfree(block);
    block = shmemalign(512, 10);
    CHECK_EQUAL((uintptr_t)block % 512, 0);
    expect_symmetric(block, 10);
    shfree(block);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(alignments),
        CASE(hints),
        CASE(calloc_clears_used_memory),
        CASE(realloc_keeps_contents),
        CASE(size_zero_is_null_without_a_barrier),
        CASE(blocks_never_overlap),
        CASE(exhaustion_is_null_and_the_job_goes_on),
        CASE(unequal_sizes_get_the_largest),
        CASE(deprecated_names),
    };
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
