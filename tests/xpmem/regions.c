/* Regions of farside.h over XPMEM. The argument names the case. */
#include "support/check.h"
#include "support/forked.h"
#include "xpmem/lend.h"
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { MEMBERS = 3, ADDS = 100, THREADS = 3 };

static void (*run_case)(void);

static char *map_fresh(char *place, size_t size)
{
    char *pages = mmap(place, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
    CHECK(pages != MAP_FAILED);
    lend(pages, size);
    return pages;
}

static far_region_info query(far_region *region, int target)
{
    far_region_info info;
    CHECK_OK(far_region_query(region, target, &info));
    return info;
}

static int add_one(far_region *region, int target, size_t offset)
{
    return far_atomic(NULL, region, target, offset, FAR_UINT64, FAR_SUM, &(uint64_t){1}, NULL,
                      NULL);
}

/* Everybody adds to the first and the last word of everybody. A bit of `direct` is a target that
 * must be mapped whole. The others must not be mapped at all. */
static void exercise(char *base, size_t size, uint64_t flags, unsigned direct)
{
    far_region *region;
    uint64_t *words = (void *)base;
    size_t last = size / sizeof *words - 1;
    words[0] = words[last] = 0;
    CHECK_OK(far_region_expose(team, base, size, &(far_region_options){.flags = flags}, &region));
    for (int target = 0; target < MEMBERS; target++) {
        far_region_info info = query(region, target);
        bool is_direct = target == me || direct >> target & 1;
        CHECK_EQUAL(info.direct_size, is_direct ? size : 0);
        CHECK_EQUAL(info.reason == NULL, is_direct);
        for (int i = 0; i < ADDS; i++) {
            CHECK_OK(add_one(region, target, 0));
            CHECK_OK(add_one(region, target, last * sizeof *words));
        }
    }
    CHECK_OK(far_region_destroy(region));
    CHECK_EQUAL(words[0], (last ? 1 : 2) * MEMBERS * ADDS);
    CHECK_EQUAL(words[last], words[0]);
}

static void any_memory(void)
{
    char *pages = map_fresh(NULL, 64 * LENT);
    exercise(pages + 8, 8, 0, ~0U);
    exercise(pages + LENT - 8, 62 * LENT + 16, FAR_REGION_NO_ADOPT, ~0U);
    CHECK(pages[7] == 0 && pages[LENT - 9] == 0 && pages[63 * LENT + 8] == 0);

    char frame[2 * LENT] = "";
    char *stack = frame + -(uintptr_t)frame % LENT;
    lend(stack, LENT);
    exercise(stack + 24, 16, FAR_REGION_ADOPT, ~0U);

    char path[] = "/tmp/farside-XXXXXX";
    int file = mkstemp(path);
    CHECK(file >= 0 && unlink(path) == 0 && ftruncate(file, LENT) == 0);
    char *on_disk = mmap(NULL, LENT, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(on_disk != MAP_FAILED && close(file) == 0);
    exercise(on_disk, LENT, 0, 0);

    /* A region over the same memory again makes no call of XPMEM. */
    exercise(pages + 8, 8, 0, ~0U);
    int calls = the_double() ? *the_double()->attach_calls : 0;
    exercise(pages + 8, 8, 0, ~0U);
    CHECK(!the_double() || *the_double()->attach_calls == calls);
    /* The neighbours must now reach other pages, at addresses that they have already touched. */
    exercise(map_fresh(pages, 64 * LENT) + 8, 8, 0, ~0U);
}

static void read_only(void)
{
    far_region *region;
    uint64_t *words = (void *)map_fresh(NULL, LENT);
    uint64_t word;
    *words = 7;
    CHECK_OK(far_region_expose(team, words, LENT,
                               &(far_region_options){.flags = FAR_REGION_READ_ONLY}, &region));
    CHECK(query(region, next).way == FAR_WAY_DIRECT && !query(region, next).pointer);
    CHECK_EQUAL(add_one(region, next, 0), FAR_ERR_READ_ONLY);
    CHECK_EQUAL(far_put(NULL, region, next, 0, "x", 1, NULL), FAR_ERR_READ_ONLY);
    CHECK_OK(far_get(NULL, region, next, 0, &word, sizeof word, NULL));
    CHECK_OK(far_region_destroy(region));
    CHECK(word == 7 && *words == 7);
}

static void attach_again(void)
{
    far_region *region;
    char *pages = map_fresh(NULL, LENT);
    size_t addresses[MEMBERS];
    CHECK_OK(far_gather(team, addresses, (void *)&pages, sizeof pages));
    CHECK_OK(far_region_dynamic(team, NULL, &region));
    for (size_t round = 1; round <= 4; round++) {
        CHECK_OK(far_region_attach(region, map_fresh(pages, LENT) + 8, 8 * (1 + round / 2)));
        barrier();
        CHECK_OK(add_one(region, next, addresses[next] + 8));
        settle();
        CHECK_EQUAL(*(uint64_t *)(void *)(pages + 8), 1);
        CHECK_OK(far_region_detach(region, pages + 8));
        barrier();
        /* The page is still mapped here, which must not make it reachable. */
        CHECK_EQUAL(add_one(region, next, addresses[next] + 8), FAR_ERR_RANGE);
        barrier();
    }
    CHECK(!the_double() || the_double()->count_attached() == !*the_double()->refuses);
    CHECK_OK(far_region_destroy(region));
}

/* Process 0 has no XPMEM. It alone may adopt, since the others are written to unannounced. */
static void mixed(void)
{
    char *pages = map_fresh(NULL, LENT);
    exercise(pages, LENT, 0, me == 0 ? 0 : ~1U);
#ifndef __SANITIZE_THREAD__ /* It runs a thread of its own, beside which nothing is adopted. */
    exercise(pages, LENT, FAR_REGION_ADOPT, me == 0 ? 0 : ~0U);
#endif
    far_region *region;
    char *adoptable = calloc(1, LENT);
    far_region_options adopting = {.flags = FAR_REGION_ADOPT};
    CHECK_OK(far_region_expose(team, adoptable, LENT, &adopting, &region));
    CHECK(me != 0 || (!query(region, 1).pointer && strstr(query(region, 1).reason, "XPMEM")));
    CHECK_OK(far_region_destroy(region));
    free(adoptable);
}

static void refused(void)
{
    CHECK(the_double());
    *the_double()->refuses = me == 1;
    attach_again();
    exercise(map_fresh(NULL, LENT), LENT, 0, me == 1 ? 0 : ~0U);
}

static void without(void)
{
    exercise(map_fresh(NULL, LENT), LENT, 0, 0);
}

/* The owner's pages become copy-on-write while its neighbours have them mapped. */
static void forks(void)
{
    far_region *region;
    uint64_t *words = (void *)map_fresh(NULL, LENT);
    CHECK_OK(far_region_expose(team, words, LENT, NULL, &region));
    for (int round = 1; round <= 5; round++) {
        int gate[2];
        CHECK(pipe(gate) == 0);
        CHECK_OK(add_one(region, next, 0));
        pid_t child = fork();
        close(gate[child == 0]);
        if (child == 0)
            _exit((int)read(gate[0], &(char){0}, 1));
        words[1]++;
        CHECK_OK(add_one(region, next, 0));
        settle();
        CHECK_EQUAL(words[0], 2 * round);
        int status = -1;
        close(gate[1]);
        CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
        barrier();
    }
    CHECK_OK(far_region_destroy(region));
}

static sigjmp_buf recovery;

static void recover(int number)
{
    siglongjmp(recovery, number);
}

/* A fault in a living neighbour's memory is the program's, and must reach its handler. */
static void unmapped(void)
{
    far_region *region;
    signal(SIGBUS, recover);
    char *pages = map_fresh(NULL, LENT);
    CHECK_OK(far_region_expose(team, pages, LENT, NULL, &region));
    if (me == 1 && the_double())
        the_double()->withdraw_from(pages);
    if (me == 1)
        munmap(pages, LENT);
    barrier();
    if (me == 0) {
        if (sigsetjmp(recovery, 1) == 0) {
            *(volatile char *)query(region, 1).pointer = 1;
            FAIL("wrote to unmapped memory");
        }
    }
    CHECK_OK(far_region_destroy(region));
}

static void *add_until_death(void *region)
{
    int status;
    while ((status = add_one(region, 0, 0)) == FAR_OK)
        if (far_flush(NULL, team, 0) == FAR_ERR_PEER)
            return NULL;
    CHECK_EQUAL(status, FAR_ERR_PEER);
    return NULL;
}

/* The job's process 0 dies while threads of the others are adding to its memory. */
static void death(void)
{
    far_region *region;
    uint64_t *words = (void *)map_fresh(NULL, LENT);
    CHECK_OK(far_region_expose(team, words, LENT, NULL, &region));
    const volatile uint64_t *mapped = query(region, 0).pointer;
    if (me == 0) {
        while (__atomic_load_n(words, __ATOMIC_RELAXED) < ADDS)
            sched_yield();
        if (the_double())
            the_double()->withdraw_from(NULL);
        die_suddenly();
    }
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, add_until_death, region) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK_EQUAL(mapped[1], 0);
    CHECK_EQUAL(far_barrier(team), FAR_ERR_PEER);
    CHECK(strstr(far_error_message(), "process 0"));
}

static void member(void)
{
    far_job_options options = forked_options();
    if (run_case == mixed && options.rank == 0)
        setenv("FARSIDE_XPMEM", "off", 1);
    world_join(&options);
    run_case();
    CHECK_EQUAL(far_job_leave(job), run_case == death ? FAR_ERR_PEER : FAR_OK);
    CHECK(!the_double() || the_double()->count_attached() == 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"any_memory", any_memory}, {"attach_again", attach_again},
                 {"mixed", mixed},           {"refused", refused},
                 {"without", without},       {"forks", forks},
                 {"unmapped", unmapped},     {"death", death},
                 {"read_only", read_only}};
    size_t chosen = 0;
    while (argc != 2 || strcmp(cases[chosen].name, argv[1]) != 0)
        CHECK(++chosen < COUNT_OF(cases));
    run_case = cases[chosen].run;
    in_processes(MEMBERS, member);
    return 0;
}
