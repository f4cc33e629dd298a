/* Operations in the order of a stream. */
#include "gpu/site.h"

enum { BYTES = 30000, ARRIVED = BYTES, TAKEN = ARRIVED + WORD, SIZE = TAKEN + WORD };

/* The whole exchange is queued behind a gate, so none of the calls can have waited for it. */
static void exchange(enum place region_place, enum place buffer_place, far_op op)
{
    enum { ROUNDS = 5 };
    struct site site = site_plain(region_place, SIZE);
    uint64_t *gate = memory_new(PINNED, WORD);
    char *source = memory_new(buffer_place, BYTES);
    char *received = memory_new(buffer_place, ROUNDS * BYTES);
    struct site supply = site_plain(DEVICE, ROUNDS * BYTES);
    for (uint64_t round = 0; round < ROUNDS; round++)
        memory_fill(supply.base + round * BYTES, BYTES, round * 16 + (uint64_t)me);
    /* What is made on first use may wait for the device, which the gate is about to block. */
    CHECK_OK(far_stream_wait_signal(gpu.stream, site.region, ARRIVED, FAR_EQ, 0));
    CHECK_CUDA(gpu.synchronize(gpu.stream));
    barrier();

    CHECK_CUDA(gpu.wait_for_word(gpu.stream, ADDRESS(gate), 1, CUDA_WAIT_AT_LEAST));
    for (uint64_t round = 0; round < ROUNDS; round++) {
        far_signal arrived = {NULL, ARRIVED, op, op == FAR_SUM ? 1 : round + 1};
        far_signal taken = {site.region, TAKEN, op, arrived.value};
        CHECK_OK(far_stream_get(gpu.stream, supply.region, me, round * BYTES, source, BYTES));
        CHECK_OK(far_stream_wait_signal(gpu.stream, site.region, TAKEN, FAR_GE, round));
        CHECK_OK(far_stream_put(gpu.stream, site.region, next, 0, source, BYTES, &arrived));
        CHECK_OK(far_stream_wait_signal(gpu.stream, site.region, ARRIVED, FAR_GT, round));
        CHECK_OK(far_stream_get(gpu.stream, site.region, me, 0, received + round * BYTES, BYTES));
        CHECK_OK(far_stream_put(gpu.stream, supply.region, previous, 0, NULL, 0, &taken));
    }
    barrier();
    CHECK_EQUAL(gpu.query(gpu.stream), CUDA_NOT_READY);
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
    CHECK_CUDA(gpu.synchronize(gpu.stream));
    CHECK_OK(far_region_flush(site.region, FAR_ALL));
    for (uint64_t round = 0; round < ROUNDS; round++)
        CHECK(memory_is_filled(received + round * BYTES, BYTES, round * 16 + (uint64_t)previous));
    site_close(supply);
    site_close(site);
    memory_delete(buffer_place, received);
    memory_delete(buffer_place, source);
    memory_delete(PINNED, gate);
}

/* More than the library keeps at a time. */
static void flood(void)
{
    enum { SIGNALS = 4200 };
    struct area area = area_open(ALLOCATED, WORD, 0, NULL);
    for (int i = 0; i < SIGNALS && me == 0; i++)
        CHECK_OK(far_stream_put(gpu.stream, area.region, 0, 0, NULL, 0,
                                &(far_signal){NULL, 0, FAR_SUM, 1}));
    CHECK_CUDA(gpu.synchronize(gpu.stream));
    CHECK_EQUAL(area_word(&area, 0), me == 0 ? SIGNALS : 0);
    area_close(&area);
}

static void mistakes(void)
{
    struct site site = site_plain(DEVICE, SIZE);
    far_region *region = site.region;
    cuda_stream stream = gpu.stream;
    CHECK_FAILS(far_stream_put(stream, NULL, 0, 0, site.base, 1, NULL), FAR_ERR_ARGUMENT, "NULL");
    CHECK_FAILS(far_stream_put(stream, region, members, 0, site.base, 1, NULL), FAR_ERR_RANK,
                "rank");
    CHECK_FAILS(far_stream_get(stream, region, next, SIZE, site.base, 1), FAR_ERR_RANGE, "outside");
    CHECK_FAILS(far_stream_get(stream, region, next, 0, NULL, 1), FAR_ERR_ARGUMENT, "NULL");
    CHECK_FAILS(far_stream_put(stream, region, next, 0, NULL, 0, &(far_signal){.offset = 4}),
                FAR_ERR_ALIGNMENT, "aligned");
    CHECK_FAILS(far_stream_put(stream, region, next, 0, NULL, 0, &(far_signal){.offset = SIZE}),
                FAR_ERR_RANGE, "outside");
    CHECK_FAILS(far_stream_wait_signal(stream, region, SIZE, FAR_EQ, 0), FAR_ERR_RANGE, "outside");
    if (gpu.refuse) {
        gpu.set_capturing(stream, true);
        CHECK_FAILS(far_stream_wait_signal(stream, region, 0, FAR_EQ, 0), FAR_ERR_UNSUPPORTED,
                    "graph");
        gpu.set_capturing(stream, false);
        gpu.refuse("cuStreamWaitValue64_v2", 0, CUDA_INVALID_VALUE);
        CHECK_FAILS(
            far_stream_put(stream, region, me, 0, NULL, 0, &(far_signal){NULL, 0, FAR_SUM, 1}),
            FAR_ERR_SYSTEM, "wait for a word");
        gpu.refuse(NULL, 0, 0);
    }
    /* A wait that nothing ends must not outlast its region. */
    CHECK_OK(far_stream_wait_signal(stream, region, 0, FAR_EQ, 1));
    CHECK_FAILS(far_region_destroy(region), FAR_ERR_STATE, "destroyed before it was complete");
    CHECK_CUDA(gpu.synchronize(stream));
    CHECK_EQUAL(memory_word(site.base, 0), 0);
    memory_delete(DEVICE, site.allocation);
}

static void on_the_default_stream(void)
{
    struct site site = site_plain(DEVICE, WORD);
    CHECK_OK(
        far_stream_put(NULL, site.region, next, 0, NULL, 0, &(far_signal){NULL, 0, FAR_SUM, 5}));
    CHECK_OK(far_stream_wait_signal(NULL, site.region, 0, FAR_NE, 0));
    CHECK_CUDA(gpu.synchronize(NULL));
    CHECK_EQUAL(memory_word(site.base, 0), 5);
    site_close(site);
}

int main(void)
{
    gpu_load();
    world_join(NULL);
    gpu_open(me);
    RUN(exchange(DEVICE, DEVICE, FAR_REPLACE));
    RUN(exchange(DEVICE, PINNED, FAR_SUM));
    RUN(exchange(DEVICE, PAGEABLE, FAR_REPLACE));
    RUN(exchange(POOLED, DEVICE, FAR_REPLACE));
    RUN(exchange(PAGEABLE, DEVICE, FAR_SUM));
    RUN(on_the_default_stream());
    if (is_near(next))
        RUN(flood());
    RUN(mistakes());
    world_leave();
    return 0;
}
