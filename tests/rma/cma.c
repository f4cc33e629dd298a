/* Transfers by process_vm_readv and process_vm_writev: allowed, refused to one side, and refused.
 */
#include "support/confine.h"
#include "support/stop.h"
#include "support/world.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>

#define SIZE (5 * MIB)
static unsigned char sent[SIZE], fetched[SIZE];

static void put_and_get(const struct area *area, size_t offset, size_t size, uint64_t seed)
{
    fill(sent, size, seed);
    CHECK_OK(far_put(NULL, area->region, 1, area->starts[1] + offset, sent, size, NULL));
    CHECK_OK(far_flush(NULL, team, 1));
    CHECK_OK(far_get(NULL, area->region, 1, area->starts[1] + offset, fetched, size, NULL));
    CHECK(is_filled(fetched, size, seed));
}

/* The target waits meanwhile, and so is asked to take half of the large ones. */
static void every_size_arrives(const struct area *area)
{
    static const size_t sizes[] = {9, 3000, 16 * KIB, 64 * KIB + 1, 2 * MIB + 5, SIZE - 7};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (me == 0)
            put_and_get(area, 3, sizes[i], i);
        barrier();
        CHECK(me == 0 || (is_filled(area->base + 3, sizes[i], i) && is_zero(area->base, 3) &&
                          is_zero(area->base + 3 + sizes[i], 4)));
        barrier();
    }
}

static void blocks_arrive(const struct area *area, size_t block, ptrdiff_t stride, size_t count)
{
    far_strides strides = {block, count, (ptrdiff_t)block, stride};
    size_t first = stride < 0 ? (count - 1) * (size_t)-stride : 0;
    size_t gap = (size_t)labs(stride) - block;
    memset(area->base, 0, count * (block + gap));
    for (size_t i = 0; i < count; i++)
        fill(sent + i * block, block, i);
    barrier();
    if (me == 0) {
        CHECK_OK(
            far_put_strided(NULL, area->region, 1, area->starts[1] + first, sent, &strides, NULL));
        CHECK_OK(far_flush(NULL, team, 1));
        CHECK_OK(far_get_strided(NULL, area->region, 1, area->starts[1] + first, fetched, &strides,
                                 NULL));
        CHECK(memcmp(sent, fetched, block * count) == 0);
    }
    barrier();
    for (size_t i = 0; i < count && me == 1; i++) {
        const unsigned char *at = area->base + first + (ptrdiff_t)i * stride;
        CHECK(is_filled(at, block, i) && is_zero(at + block, gap));
    }
}

/* Neither the target nor its agent runs, so this would hang if the transfer took commands. The
 * target stops itself, because one that is stopped in a wait would seem to be polling. */
static void target_takes_no_part(const struct area *area)
{
    struct {
        pid_t pid;
        void *base;
    } all[2], mine = {getpid(), area->base};
    if (area->starts[me] != 0) { /* nobody has looked this attachment up */
        CHECK_OK(far_region_detach(area->region, area->base));
        CHECK_OK(far_region_attach(area->region, area->base, MIB));
    }
    CHECK_OK(far_gather(team, all, &mine, sizeof mine));
    if (me == 1) {
        raise(SIGSTOP);
        return;
    }
    while (!has_stopped(all[1].pid))
        usleep(1000);
    stop_process(all[1].pid);
    if (process_vm_readv(all[1].pid, &(struct iovec){fetched, 1}, 1,
                         &(struct iovec){all[1].base, 1}, 1, 0) == 1)
        put_and_get(area, 0, 32 * KIB, 2);
    else
        fprintf(stderr, "left out, since the kernel refuses: %s\n", strerror(errno));
    resume_process();
}

static void detached_memory_is_refused(const struct area *area)
{
    memset(area->base, 0, 32 * KIB);
    CHECK_OK(far_region_detach(area->region, area->base));
    barrier();
    CHECK_FAILS(far_put(NULL, area->region, next, area->starts[next], sent, 32 * KIB, NULL),
                FAR_ERR_RANGE, "attached nothing");
    barrier();
    CHECK(is_zero(area->base, 32 * KIB));
}

static struct area open_private(bool is_dynamic)
{
    far_region_options options = {.flags = FAR_REGION_NO_ADOPT};
    struct area area = {.size = SIZE, .mapped = SIZE, .starts = calloc(2, sizeof(size_t))};
    area.base = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(area.base != MAP_FAILED);
    if (!is_dynamic) {
        CHECK_OK(far_region_expose(team, area.base, SIZE, &options, &area.region));
        return area;
    }
    CHECK_OK(far_region_dynamic(team, &options, &area.region));
    CHECK_OK(far_region_attach(area.region, area.base, MIB));
    CHECK_OK(far_region_attach(area.region, area.base + MIB, SIZE - MIB));
    CHECK_OK(far_gather(team, area.starts, &area.base, sizeof area.base));
    return area;
}

/* The owner adopts and restores the same pages for another region, again and again. */
static void moving_pages_loses_no_write(void)
{
    struct area area = open_private(false);
    far_region *mover;
    far_region_options options = {.flags = FAR_REGION_ADOPT | FAR_REGION_UNDISTURBED};
    CHECK_OK(far_region_dynamic(team, &options, &mover));
    for (uint64_t seed = 0; me == 0 && area_word(&area, 0) == 0; seed++)
        put_and_get(&area, 0, 32 * KIB, seed);
    for (int i = 0; me == 1 && i < 100; i++) {
        CHECK_OK(far_region_attach(mover, area.base, 256 * KIB));
        CHECK_OK(far_region_detach(mover, area.base));
    }
    if (me == 1)
        fetch_add(&area, 0, 0, 1);
    CHECK_OK(far_region_destroy(mover));
    area_close(&area);
}

static void transfers(bool is_allowed)
{
    for (int is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        struct area area = open_private(is_dynamic);
        RUN(every_size_arrives(&area));
        RUN(blocks_arrive(&area, KIB, 9 * KIB, 150));
        RUN(blocks_arrive(&area, 40 * KIB, -50 * (ptrdiff_t)KIB, 60));
        RUN(blocks_arrive(&area, 2000, 2000, 70));
        RUN(blocks_arrive(&area, 100 * KIB, 101 * KIB, 3));
        if (is_allowed)
            RUN(target_takes_no_part(&area));
        if (is_dynamic)
            RUN(detached_memory_is_refused(&area));
        area_close(&area);
    }
}

int main(void)
{
    world_join(NULL);
    transfers(true);
    RUN(moving_pages_loses_no_write());
    /* Each job has new agents, which are confined too. */
    for (int confined = 1; confined >= 0; confined--) {
        world_leave();
        if (me == confined && !confine())
            fprintf(stderr, "no seccomp filter can be set here: %s\n", strerror(errno));
        world_join(NULL);
        transfers(false);
    }
    world_leave();
    return 0;
}
