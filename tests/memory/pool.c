/* Reservations, allocations and views, also when the process's limits are tight. */
#include "case.h"

#include "base/sleep.h"
#include "memory/alloc.h"
#include "memory/budget.h"
#include "memory/huge.h"
#include "memory/pages.h"
#include "memory/process.h"
#include "memory/quiesce.h"
#include "memory/view.h"
#include "support/smaps.h"
#include <errno.h>
#include <sys/resource.h>

static size_t mapped_huge(const void *address)
{
    return number_after(smaps_line(address, "ShmemPmdMapped:"), "ShmemPmdMapped:", 0) * KIB;
}

CASE(a_reservation_is_backed_as_it_is_touched)
{
    void *base = NULL;
    CHECK_OK(pool_reserve(4 * GIB, 16 * MIB, &base));
    char *bytes = base;
    size_t usage = pool_usage();
    CHECK(usage < MIB * 16 && (uintptr_t)base % (16 * MIB) == 0 && !is_dumped(base));
    CHECK(pool_holds(base, 4 * GIB) && !pool_holds(bytes + 1, 4 * GIB));
    CHECK(!pool_holds(bytes + 1, SIZE_MAX) && !pool_holds(&base, 1));

    fill(bytes, 2 * PAGE + 5, 1);
    pool_discard(bytes + PAGE, PAGE);
    CHECK(is_filled(bytes, PAGE, 1) && is_zero(bytes + PAGE, PAGE) && bytes[2 * PAGE] != 0);
    pool_release(base, 4 * GIB);
    CHECK(!pool_holds(base, 1) && pool_usage() < usage + MIB);
}

CASE(copying_and_zeroing_leave_holes_alone)
{
    enum { HALF = 512 << 20, RUN = 100000 };
    static const size_t starts[] = {64, 7 * MIB + 13, HALF - 64 - RUN};
    void *base = NULL;
    CHECK_OK(pool_reserve(2 * (size_t)HALF, 0, &base));
    char *from = base;
    char *to = from + HALF;
    size_t usage = pool_usage();
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        fill(from + starts[i], RUN, (unsigned)i);
    to[63] = to[100 * MIB] = to[HALF - 64] = 1;
    pool_copy(to + 64, from + 64, HALF - 128);
    pool_zero(from + 65, HALF - 130);
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        CHECK(is_filled(to + starts[i], RUN, (unsigned)i) &&
              is_zero(from + starts[i] + 1, RUN - 2));
    CHECK(to[63] == 1 && to[100 * MIB] == 0 && to[HALF - 64] == 1);
    CHECK(from[64] != 0 && from[HALF - 65] != 0 && pool_usage() < usage + 16 * MIB);
}

CASE(impossible_reservations_are_errors)
{
    void *base = NULL;
    CHECK_EQUAL(pool_reserve(SIZE_MAX, 0, &base), FAR_ERR_MEMORY);
    CHECK_EQUAL(pool_reserve(PAGE, (size_t)1 << 63, &base), FAR_ERR_MEMORY);
    CHECK_EQUAL(pool_reserve(PAGE, 3 * PAGE, &base), FAR_ERR_ARGUMENT);
}

CASE(thousands_of_reservations_are_told_apart)
{
    static void *bases[2000];
    for (size_t i = 0; i < COUNT_OF(bases); i++)
        CHECK_OK(pool_reserve(PAGE, 0, &bases[i]));
    for (size_t i = 0; i < COUNT_OF(bases); i += 2)
        pool_release(bases[i], PAGE);
    for (size_t i = 0; i < COUNT_OF(bases); i++)
        CHECK_EQUAL(pool_holds(bases[i], PAGE), i % 2);
}

CASE(a_closed_descriptor_is_reported)
{
    void *base = NULL;
    CHECK_OK(pool_reserve(PAGE, 0, &base));
    close(pool_descriptor());
    CHECK_EQUAL(pool_reserve(PAGE, 0, &base), FAR_ERR_SYSTEM);
    CHECK(strstr(far_error_message(), "closed"));
}

static void under_file_limits(void)
{
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, RLIM_INFINITY}) == 0) {
        void *memory = NULL;
        CHECK_OK(far_alloc(4 * MIB, &memory));
        CHECK_OK(far_free(memory));
    }
}

static void under_hard_file_limit(void)
{
    CHECK_EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, MIB}), 0);
    /* Root could raise the limit again. */
    if (getuid() == 0 && setuid(65534) != 0)
        return;
    CHECK_EQUAL(pool_descriptor(), FAR_ERR_SYSTEM);
    CHECK(strstr(far_error_message(), "ulimit"));
}

CASE(a_limit_on_file_size_never_kills)
{
    in_child(under_file_limits);
    in_child(under_hard_file_limit);
}

CASE(locking_future_memory_fills_no_reservation)
{
    void *base = NULL;
    if (getuid() != 0 || mlockall(MCL_FUTURE) != 0)
        skip("only root may lock so much");
    size_t usage = pool_usage();
    CHECK_OK(pool_reserve(64 * MIB, 0, &base));
    CHECK(pool_usage() < usage + MIB);
}

CASE(allocations_are_zeroed_and_direct)
{
    static const size_t sizes[] = {1, 4097, 3 * 4096, MIB, MIB + 1, 33 * MIB};
    size_t usage = pool_usage();
    for (size_t round = 0; round < 2 * COUNT_OF(sizes); round++) {
        size_t size = sizes[round / 2];
        void *memory = NULL;
        CHECK_OK(far_alloc(size, &memory));
        CHECK((uintptr_t)memory % PAGE == 0 && is_zero(memory, size));
        fill(as_peer(memory, size), size, 2);
        CHECK(is_filled(memory, size, 2));
        struct share share;
        CHECK_OK(share_acquire(memory, size, &(struct share_request){0}, &share));
        CHECK_EQUAL(share.size, size);
        share_release(&share);
        CHECK_OK(far_free(memory));
    }
    CHECK(pool_usage() <= usage + 4 * PAGE);
}

CASE(freed_blocks_are_kept_within_a_bound)
{
    void *blocks[24];
    size_t usage = pool_usage();
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        CHECK_OK(far_alloc(5 * MIB, &blocks[i]));
        CHECK(is_dumped(blocks[i]) && pool_usage() <= usage + i * 6 * MIB + MIB);
        memset(blocks[i], 1, 5 * MIB);
    }
    void *freed = blocks[0];
    CHECK_OK(far_free(freed));
    CHECK(pool_usage() >= usage + COUNT_OF(blocks) * 5 * MIB);
    CHECK_OK(far_alloc(5 * MIB, &blocks[0]));
    CHECK(blocks[0] == freed && is_zero(freed, 5 * MIB));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK_OK(far_free(blocks[i]));
    CHECK(pool_usage() <= usage + 33 * MIB);
}

CASE(untouched_blocks_count_against_memory)
{
    size_t size = budget_memory_total() / 8;
    void *blocks[9];
    size_t count = 0;
    while (count < COUNT_OF(blocks) && far_alloc(size, &blocks[count]) == FAR_OK)
        count++;
    CHECK(count < COUNT_OF(blocks) - 1 && pool_usage() < 4 * MIB);
    if (count < 2)
        skip("most of the memory is in use");
    void *buffer;
    CHECK_OK(alloc_essential(size, &buffer));
    CHECK_OK(far_free(buffer));
    while (count > 0)
        CHECK_OK(far_free(blocks[--count]));
    CHECK_OK(far_alloc(size, &blocks[0]));
}

static void *allocate_while_cancelled(void *memory)
{
    pthread_cancel(pthread_self());
    CHECK_OK(far_alloc(100 * MIB, memory));
    return NULL;
}

CASE(allocation_is_no_cancellation_point)
{
    pthread_t thread;
    void *memory = NULL;
    CHECK_EQUAL(pthread_create(&thread, NULL, allocate_while_cancelled, (void *)&memory), 0);
    pthread_join(thread, NULL);
    CHECK(memory != NULL);
    CHECK_OK(far_free(memory));
}

CASE(blocks_of_both_kinds_match_a_model)
{
    struct {
        void *base;
        size_t size;
    } blocks[64] = {0};
    unsigned seed = 1;
    for (int step = 0; step < 1500; step++) {
        unsigned i = (unsigned)rand_r(&seed) % COUNT_OF(blocks);
        CHECK(is_filled(blocks[i].base, min_size(blocks[i].size, 9 * PAGE), i));
        CHECK(blocks[i].size == 0 || ((char *)blocks[i].base)[blocks[i].size - 1] != 0);
        CHECK_OK(far_free(blocks[i].base));
        size_t size = 1 + (size_t)rand_r(&seed) % (16 * MIB >> rand_r(&seed) % 20);
        size_t alignment = (size_t)1 << rand_r(&seed) % 24;
        CHECK_OK(i % 2 ? far_alloc(size, &blocks[i].base)
                       : alloc_private(size, alignment, &blocks[i].base));
        char *bytes = blocks[i].base;
        CHECK(i % 2 ? is_zero(bytes, min_size(size, 9 * PAGE)) && bytes[size - 1] == 0
                    : (uintptr_t)bytes % alignment == 0);
        bytes[size - 1] = 1;
        fill(bytes, min_size(blocks[i].size = size, 9 * PAGE), i);
    }
}

CASE(bad_allocations_and_frees_are_errors)
{
    void *memory = &memory;
    CHECK(far_alloc(0, &memory) == FAR_OK && !memory);
    CHECK_OK(far_free(NULL));
    CHECK_EQUAL(far_alloc(1, NULL), FAR_ERR_ARGUMENT);
    CHECK_EQUAL(far_alloc(SIZE_MAX, &memory), FAR_ERR_MEMORY);
    CHECK_EQUAL(far_alloc(budget_memory_total() + 1, &memory), FAR_ERR_MEMORY);
    CHECK(!memory && strstr(far_error_message(), "left"));
    CHECK_OK(far_alloc(2 * PAGE, &memory));
    CHECK_EQUAL(far_free((char *)memory + PAGE), FAR_ERR_ARGUMENT);
    CHECK_EQUAL(far_free(&memory), FAR_ERR_ARGUMENT);
    CHECK_OK(far_free(memory));
    CHECK_EQUAL(far_free(memory), FAR_ERR_ARGUMENT);
}

CASE(thousands_of_allocations_take_few_mappings)
{
    static void *blocks[3000];
    size_t mappings = count_mappings();
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        CHECK_OK(far_alloc(1 + i % 3 * 4096, &blocks[i]));
        memcpy(as_peer(blocks[i], sizeof i), &i, sizeof i);
    }
    CHECK(count_mappings() < mappings + 200);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        CHECK_EQUAL(*(size_t *)blocks[i], i);
        CHECK_OK(far_free(blocks[i]));
    }
}

CASE(filled_memory_gets_huge_pages_for_peers_too)
{
    void *probe = NULL;
    CHECK_OK(pool_reserve(HUGE_GRAIN, HUGE_GRAIN, &probe));
    *(char *)probe = 1;
    pages_make_huge(range_at(probe, HUGE_GRAIN));
    if (mapped_huge(probe) == 0)
        skip("the kernel gives no huge page here");
    pool_release(probe, HUGE_GRAIN);

    void *memory = NULL;
    size_t usage = pool_usage();
    huge_count_job(1);
    CHECK_OK(far_alloc(8 * MIB, &memory));
    char *filled = (char *)memory + 4 * MIB;
    *(char *)memory = 1;
    fill(filled, 4 * MIB, 2);
    while (mapped_huge(memory) < 4 * MIB) /* The test's time-out ends this. */
        sleep_for(MILLISECOND);
    huge_count_job(-1);
    CHECK(is_filled(filled, 4 * MIB, 2) && pool_usage() < usage + 5 * MIB);
    char *peer = as_peer(filled, 4 * MIB);
    CHECK(is_filled(peer, 4 * MIB, 2));
    CHECK_EQUAL(mapped_huge(peer), 4 * MIB);
    CHECK(!is_dumped(peer));
    CHECK_OK(far_free(memory));

    char *pages = (char *)round_up((uintptr_t)map_pages(8 * MIB), HUGE_GRAIN);
    fill(pages, HUGE_GRAIN + 1, 3);
    acquire_undisturbed(pages, 2 * HUGE_GRAIN);
    CHECK(is_filled(pages, HUGE_GRAIN + 1, 3));
    CHECK_EQUAL(mapped_huge(pages), HUGE_GRAIN);
}

/* An old kernel has no MADV_COLLAPSE, and must be left advice for khugepaged. */
CASE(a_huge_page_is_made_or_advised)
{
    size_t size = huge_page_size();
    if (size > HUGE_GRAIN || access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0)
        skip("the kernel has no huge pages, or only very large ones");
    void *pages = NULL;
    CHECK_OK(pool_reserve(2 * size, size, &pages));
    fill(pages, 2 * size, 1);
    pages_make_huge(range_at(pages, 2 * size - 1));
    bool is_advised = strstr(smaps_line(pages, "VmFlags:"), " hg");
    CHECK(!strstr(smaps_line((char *)pages + size, "VmFlags:"), " hg"));
    CHECK(mapped_huge(pages) <= size);
    CHECK_EQUAL(is_advised, madvise(pages, size, MADV_COLLAPSE) != 0 && errno == EINVAL);
}

CASE(huge_pages_can_be_turned_off)
{
    setenv("FARSIDE_HUGE_PAGES", "off", 1);
    void *memory = NULL;
    huge_count_job(1);
    CHECK_OK(far_alloc(4 * MIB, &memory));
    CHECK_EQUAL(quiesce_agents(), 0);
    huge_count_job(-1);
    setenv("FARSIDE_HUGE_PAGES", "on", 1);
    huge_count_job(1);
    CHECK_EQUAL(quiesce_agents(), 1);
    huge_count_job(-1);
}

CASE(idle_views_are_bounded)
{
    size_t mappings = count_mappings();
    size_t descriptors = count_descriptors();
    struct views *views = open_own_pool();
    void *memory = NULL;
    char *kept = NULL;
    char *local = NULL;
    CHECK_OK(pool_reserve(PAGE, 0, &memory));
    CHECK_OK(view_acquire(views, (uintptr_t)memory + 1, 1, &kept));
    for (uint64_t i = 1; i <= 200; i++) {
        CHECK_OK(view_acquire(views, 4 * i * GIB - 1, 2, &local));
        view_release(views, local);
    }
    CHECK(count_mappings() < mappings + 50);
    *kept = 5;
    CHECK_EQUAL(((char *)memory)[1], 5);
    CHECK_EQUAL(view_acquire(views, UINT64_MAX, 2, &local), FAR_ERR_RANGE);
    views_close(views);
    CHECK(!is_shared(kept));
    CHECK_EQUAL(count_descriptors(), descriptors);
}

CASE(views_of_many_peers_fit_a_small_address_space)
{
    if (process_under_sanitizer())
        skip("a sanitizer needs more address space");
    CHECK_EQUAL(setrlimit(RLIMIT_AS, &(struct rlimit){GIB, GIB}), 0);
    CHECK(budget_addresses_left() < GIB && budget_addresses_left() > GIB / 2);
    void *memory = NULL;
    CHECK_OK(far_alloc(MIB, &memory));
    static struct views *peers[256];
    char *local = NULL;
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        peers[i] = open_own_pool();
        CHECK_OK(view_acquire(peers[i], (uintptr_t)memory, MIB, &local));
        ++*(int *)(void *)local;
    }
    CHECK_EQUAL(*(int *)memory, COUNT_OF(peers));
    CHECK_EQUAL(view_acquire(peers[0], 0, 2 * GIB, &local), FAR_ERR_MEMORY);
    CHECK_EQUAL(pool_reserve(2 * GIB, 0, &memory), FAR_ERR_MEMORY);
}
