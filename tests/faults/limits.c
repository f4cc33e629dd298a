/* Going past the limits of docs/limits.md through farside.h, one case at a time. Member 1 goes
 * past, every member is refused, and all can go on afterwards. */
#include "support/census.h"
#include "support/world.h"
#include <sys/resource.h>

enum { MOST_REGIONS = 65535 };

static int make_region(far_team *on, far_region **region)
{
    return far_region_expose(on, NULL, 0, NULL, region);
}

static void regions(void)
{
    far_team *alone;
    far_region *region = NULL;
    CHECK_OK(far_team_create(team, &me, 1, 0, &alone));
    for (int i = 0; me == 1 && i < MOST_REGIONS; i++)
        CHECK_OK(make_region(alone, &region));
    CHECK_FAILS(make_region(team, &(far_region *){NULL}), FAR_ERR_MEMORY, "at most 65535 regions");
    if (region)
        CHECK_OK(far_region_destroy(region));
    CHECK_OK(make_region(team, &region));
}

static void sizes(void)
{
    far_queue *queue;
    far_region *region;
    char byte;
    CHECK_FAILS(far_queue_create(job, ((size_t)1 << 30) + 1, &queue), FAR_ERR_ARGUMENT,
                "from 1 to 1073741824 events");
    CHECK_FAILS(far_broadcast(team, &byte, &byte, (size_t)1 << 62, 0), FAR_ERR_ARGUMENT,
                "larger than any memory");
    for (int bits = 46; bits < 64; bits++)
        CHECK_FAILS(far_region_allocate(team, (size_t)(me == 1) << bits, NULL, NULL, &region),
                    FAR_ERR_MEMORY, "cannot allocate");
}

/* Until malloc has nothing left of any size. Returns the blocks as a list. */
static void **hoard(void)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_DATA, &limit) == 0);
    limit.rlim_cur = (rlim_t)census_status("VmData:") * KIB + 8 * MIB;
    CHECK(setrlimit(RLIMIT_DATA, &limit) == 0);
    void **list = NULL;
    for (size_t size = MIB; size >= sizeof list; size = size > KIB ? size / 2 : size - 8)
        for (void **block; (block = malloc(size)); list = block)
            *block = list;
    return list;
}

static void give_back(void **list)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_DATA, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK(setrlimit(RLIMIT_DATA, &limit) == 0);
    while (list) {
        void **next_block = *list;
        free(list);
        list = next_block;
    }
}

static void memory(void)
{
    far_team *reversed;
    far_region *region;
    (void)far_error_message(); /* its buffer */
    for (int round = 0; round < 2; round++) {
        /* A message that arrived meanwhile would spend the reserve, and the hoard would take it. */
        barrier();
        void **list = me == 1 ? hoard() : NULL;
        barrier();
        CHECK_FAILS(make_region(team, &region), FAR_ERR_MEMORY, "out of memory");
        CHECK_FAILS(far_team_create(team, (int[]){1, 0}, 2, 0, &reversed), FAR_ERR_MEMORY,
                    "out of memory");
        give_back(list);
        CHECK_OK(far_team_create(team, (int[]){1, 0}, 2, 0, &reversed));
        CHECK_OK(make_region(reversed, &region));
    }
}

/* Member 1 is late for calls in which member 0 has nothing to wait for. It keeps what has arrived
 * meanwhile, so member 0 must be held back. */
static void run_ahead(void)
{
    static char data[64 * KIB];
    far_team *made;
    CHECK_OK(far_broadcast(team, data, data, sizeof data, 0));
    long before = census_status("VmHWM:");
    usleep(me == 1 ? 500000 : 0);
    for (size_t sent = 0; sent < 128 * MIB; sent += sizeof data)
        CHECK_OK(far_broadcast(team, data, data, sizeof data, 0));
    long growth = census_status("VmHWM:") - before;
    if (growth > 40 * 1024)
        FAIL("member %d grew by %ld KiB", me, growth);

    struct area flag = area_open(ALLOCATED, sizeof(uint64_t), 0, NULL);
    if (me == 1)
        CHECK_EQUAL(far_wait_signal(flag.region, 0, FAR_NE, 0, 100 * MILLISECOND, NULL),
                    FAR_ERR_TIMEOUT);
    CHECK_OK(far_team_create(team, (int[]){0, 1}, 2, 0, &made));
    fetch_add(&flag, 1, 0, 1);
    area_close(&flag);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"regions", regions}, {"sizes", sizes}, {"memory", memory}, {"run_ahead", run_ahead}};
    for (size_t i = 0; argc == 2 && i < COUNT_OF(cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            world_join(NULL);
            CHECK_EQUAL(members, 2);
            cases[i].run();
            world_leave();
            return 0;
        }
    FAIL("no such case");
}
