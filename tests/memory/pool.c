/* Reservations, allocations and views, also when the process's limits are tight. */
#include "case.h"

#include "memory/budget.h"
#include "memory/pages.h"
#include "memory/process.h"
#include "memory/view.h"
#include <sys/resource.h>

/* A line of /proc/self/smaps about the mapping at `address`. */
static const char *detail(const void *address, const char *key)
{
    static char line[4096];
    FILE *details = fopen("/proc/self/smaps", "r");
    bool within = false;
    while (fgets(line, sizeof line, details) && !(within && strstr(line, key) == line)) {
        char *at = line;
        uintptr_t begin = strtoull(at, &at, 16);
        if (*at == '-')
            within = begin <= (uintptr_t)address && (uintptr_t)address < strtoull(at + 1, &at, 16);
    }
    fclose(details);
    return line;
}

static bool is_dumped(const void *address)
{
    return !strstr(detail(address, "VmFlags:"), " dd");
}

static size_t mapped_huge(const void *address)
{
    return number_after(detail(address, "ShmemPmdMapped:"), "ShmemPmdMapped:", 0) * KIB;
}

CASE(a_reservation_is_backed_as_it_is_committed)
{
    void *base = NULL;
    CHECK_OK(pool_reserve(4 * GIB, 16 * MIB, &base));
    char *bytes = base;
    size_t usage = pool_usage();
    CHECK(usage < MIB * 16 && (uintptr_t)base % (16 * MIB) == 0 && !is_dumped(base));
    CHECK(pool_holds(base, 4 * GIB) && !pool_holds(bytes + 1, 4 * GIB));
    CHECK(!pool_holds(bytes + 1, SIZE_MAX) && !pool_holds(&base, 1));

    fill(bytes, 2 * PAGE + 5, 1);
    CHECK_OK(pool_commit(base, 6 * MIB, true));
    CHECK(pool_usage() >= usage + 6 * MIB && is_filled(bytes, 2 * PAGE + 5, 1));
    CHECK(is_dumped(base) && !is_dumped(bytes + GIB));

    pool_discard(bytes + 1, 2 * PAGE + 3);
    CHECK(is_filled(bytes, PAGE, 1) && is_zero(bytes + PAGE, PAGE) && bytes[2 * PAGE] != 0);
    pool_release(base, 4 * GIB);
    CHECK(!pool_holds(base, 1) && pool_usage() < usage + MIB);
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

CASE(large_memory_gets_huge_pages_for_peers_too)
{
    void *probe = NULL;
    CHECK_OK(pool_reserve(HUGE_PAGE, HUGE_PAGE, &probe));
    if (!pages_make_huge((uintptr_t)probe) || mapped_huge(probe) == 0)
        skip("the kernel gives no huge page here");
    pool_release(probe, HUGE_PAGE);

    void *memory = NULL;
    CHECK_OK(far_alloc(4 * MIB, &memory));
    CHECK_EQUAL(mapped_huge(memory), 4 * MIB);
    char *peer = as_peer(memory, 4 * MIB);
    CHECK_EQUAL((uintptr_t)peer % HUGE_PAGE, 0);
    CHECK(!is_dumped(peer));
    CHECK_OK(far_free(memory));

    char *pages = (char *)round_up((uintptr_t)map_pages(8 * MIB), HUGE_PAGE);
    fill(pages, HUGE_PAGE + 1, 3);
    acquire(pages, 2 * HUGE_PAGE);
    CHECK(is_filled(pages, HUGE_PAGE + 1, 3));
    CHECK_EQUAL(mapped_huge(pages), HUGE_PAGE);
}

CASE(huge_pages_can_be_turned_off)
{
    char policy[128] = "";
    read_text("/sys/kernel/mm/transparent_hugepage/shmem_enabled", policy, sizeof policy);
    if (!strstr(policy, "[never]") && !strstr(policy, "[advise]"))
        skip("the kernel may give huge pages unasked");
    setenv("FARSIDE_HUGE_PAGES", "off", 1);
    void *memory = NULL;
    CHECK_OK(far_alloc(4 * MIB, &memory));
    CHECK_EQUAL(mapped_huge(memory), 0);
}

CASE(idle_views_are_bounded)
{
    size_t mappings = count_mappings();
    size_t descriptors = count_descriptors();
    struct views *views = NULL;
    CHECK_OK(views_open(dup(pool_descriptor()), &views));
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
        CHECK_OK(views_open(dup(pool_descriptor()), &peers[i]));
        CHECK_OK(view_acquire(peers[i], (uintptr_t)memory, MIB, &local));
        ++*(int *)(void *)local;
    }
    CHECK_EQUAL(*(int *)memory, COUNT_OF(peers));
    CHECK_EQUAL(view_acquire(peers[0], 0, 2 * GIB, &local), FAR_ERR_MEMORY);
    CHECK_EQUAL(pool_reserve(2 * GIB, 0, &memory), FAR_ERR_MEMORY);
}
