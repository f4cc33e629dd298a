/* Making and ending device regions, and what happens when CUDA refuses. */
#include "gpu/site.h"

static const far_region_options on_device = {.flags = FAR_REGION_ON_DEVICE};

static void check_round_trip(far_region *region, const void *base, size_t size)
{
    char *buffer = memory_new(DEVICE, size);
    memory_fill(buffer, size, (uint64_t)me);
    CHECK_OK(far_put(NULL, region, next, 0, buffer, size, NULL));
    settle();
    CHECK(memory_is_filled(base, size, (uint64_t)previous));
    barrier();
    memory_delete(DEVICE, buffer);
}

/* The driver's start reaches regions that exist already. */
static void noticing(void)
{
    far_features features;
    struct area early = area_open(ALLOCATED, 4096, 0, NULL);
    CHECK_OK(far_negotiate(NULL, &features));
    CHECK_EQUAL(features.memory_kinds, FAR_MEMORY_HOST);
    gpu_open(me);
    CHECK_OK(far_negotiate(NULL, &features));
    CHECK_EQUAL(features.memory_kinds, FAR_MEMORY_HOST | FAR_MEMORY_CUDA);
    CHECK_EQUAL(info_of(early.region, me).memory_kind, FAR_MEMORY_HOST);
    check_round_trip(early.region, early.base, 8);
    area_close(&early);
}

static void allocated(void)
{
    static const char zeros[5000];
    void *base;
    far_region *region;
    CHECK_OK(far_region_allocate(team, sizeof zeros, &on_device, &base, &region));
    CHECK(memory_equals(base, zeros, sizeof zeros));
    far_region_info info = info_of(region, next);
    CHECK(info.size == sizeof zeros && info.memory_kind == FAR_MEMORY_CUDA && !info.pointer);
    CHECK_EQUAL(info.device_pointer != NULL, is_near(next));
    void *pointer = &pointer;
    CHECK_OK(far_region_address(region, me, 0, 8, &pointer));
    CHECK(!pointer);
    barrier();
    check_round_trip(region, base, sizeof zeros);
    CHECK_FAILS(far_put(NULL, region, next, sizeof zeros, zeros, 1, NULL), FAR_ERR_RANGE,
                "outside");
    CHECK_FAILS(far_atomic(NULL, region, next, 1, FAR_INT32, FAR_SUM, zeros, NULL, NULL),
                FAR_ERR_ALIGNMENT, "aligned");
    CHECK_OK(far_region_destroy(region));
}

static void mixed(void)
{
    static uint64_t on_host;
    void *base = me == 0 ? memory_new(DEVICE, WORD) : me == 1 ? &on_host : NULL;
    far_region *region;
    CHECK_OK(far_region_expose(team, base, base ? WORD : 0, NULL, &region));
    for (int rank = 0; rank < 2; rank++)
        CHECK_OK(
            far_atomic(NULL, region, rank, 0, FAR_UINT64, FAR_SUM, &(uint64_t){1}, NULL, NULL));
    settle();
    if (base)
        CHECK_EQUAL(memory_word(base, 0), members);
    CHECK_EQUAL(info_of(region, 0).device_pointer != NULL, is_near(0));
    CHECK_OK(far_region_destroy(region));
    if (me == 0)
        memory_delete(DEVICE, base);
}

static void mappings_are_shared_and_closed(void)
{
    char *allocation = memory_new(DEVICE, 2000);
    far_region *halves[2];
    unsigned neighbours = 0;
    for (int rank = 0; rank < members; rank++)
        neighbours += rank != me && is_near(rank);
    for (int i = 0; i < 2; i++)
        CHECK_OK(far_region_expose(team, allocation + 1000 * i, 1000, NULL, &halves[i]));
    CHECK(!gpu.count_mappings || gpu.count_mappings() == neighbours);
    CHECK_OK(far_region_destroy(halves[0]));
    check_round_trip(halves[1], allocation + 1000, 1000);
    CHECK_OK(far_region_destroy(halves[1]));
    CHECK(!gpu.count_mappings || gpu.count_mappings() == 0);
    memory_delete(DEVICE, allocation); /* the double aborts if anybody still maps it */
}

/* As PyTorch's expandable segments are. The members' parts have different numbers of chunks. */
static void chunks(enum place place)
{
    size_t size = 3 * MIB;
    struct site site = site_plain(place, size + (size_t)me * 2 * MIB);
    far_region *region;
    CHECK_EQUAL(info_of(site.region, next).device_pointer != NULL,
                is_near(next) && place == CHUNKED);
    check_round_trip(site.region, site.base, size);
    CHECK_FAILS(far_region_expose(team, site.base, me == 0 ? 5 * MIB : 8, NULL, &region),
                FAR_ERR_ARGUMENT, "are mapped device memory");
    site_close(site);
}

/* The memset has returned before the barrier, so it must not erase the put that follows that. */
static void memset_then_put(enum place place, bool by_copy)
{
    struct site site = site_plain(place, WORD);
    char *zeros = memory_new(DEVICE, WORD);
    CHECK_CUDA(by_copy ? gpu.copy_pageable(ADDRESS(site.base), ADDRESS(zeros), WORD)
                       : gpu.clear_now(ADDRESS(site.base), 0, WORD));
    barrier();
    CHECK_OK(far_put(NULL, site.region, next, 0, &(uint64_t){7}, WORD, NULL));
    settle();
    CHECK_CUDA(gpu.synchronize_context());
    CHECK_EQUAL(memory_word(site.base, 0), 7);
    memory_delete(DEVICE, zeros);
    site_close(site);
    /* The next case must not pass because of this one. */
    unsigned flags;
    CHECK_CUDA(gpu.context_flags(&flags));
    CHECK_CUDA(gpu.set_context_flags(flags & ~(unsigned)CUDA_SYNCHRONOUS_CONTEXT));
}

/* Its first pages are pinned, and its last are not. */
static void partly_pinned_buffer(void)
{
    enum { PAGE = 65536, SIZE = 2 * PAGE };
    struct site site = site_plain(DEVICE, SIZE);
    char *buffer = aligned_alloc(PAGE, SIZE);
    far_strides backwards = {8, 2, -PAGE, 8};
    CHECK(buffer);
    CHECK_CUDA(gpu.pin(buffer, PAGE, CUDA_PIN_PORTABLE));
    for (uint64_t way = 0; way < 2; way++) {
        for (size_t i = 0; i < SIZE; i++)
            buffer[i] = (char)pattern_at(i, (uint64_t)me + way);
        CHECK_OK(way == 0 ? far_put(NULL, site.region, next, 0, buffer, SIZE, NULL)
                          : far_stream_put(gpu.stream, site.region, next, 0, buffer, SIZE, NULL));
        CHECK_CUDA(gpu.synchronize(gpu.stream));
        settle();
        CHECK(memory_is_filled(site.base, SIZE, (uint64_t)previous + way));
        barrier();
    }
    CHECK_OK(far_get_strided(NULL, site.region, me, 0, buffer + PAGE, &backwards, NULL));
    CHECK(memory_equals(site.base, buffer + PAGE, 8) && memory_equals(site.base + 8, buffer, 8));
    CHECK_OK(far_get(NULL, site.region, me, 0, buffer, SIZE, NULL));
    CHECK(memory_equals(site.base, buffer, SIZE));
    CHECK_CUDA(gpu.unpin(buffer));
    free(buffer);
    site_close(site);
}

static void mistakes(void)
{
    char *allocation = memory_new(DEVICE, 4 * MIB);
    far_region *region;
    CHECK_FAILS(far_region_expose(team, allocation + 8, me == 1 ? 4 * MIB : 8, NULL, &region),
                FAR_ERR_ARGUMENT, "past the end of their device allocation");
    CHECK_FAILS(far_region_expose(team, allocation, 8, &on_device, &region), FAR_ERR_ARGUMENT,
                "FAR_REGION_ON_DEVICE");
    CHECK_FAILS(far_region_allocate(team, me == 1 ? (size_t)1 << 46 : 8, &on_device, NULL, &region),
                FAR_ERR_MEMORY, "allocate device memory");
    CHECK_OK(far_region_dynamic(team, NULL, &region));
    size_t address = (size_t)allocation;
    if (me == 1)
        CHECK_FAILS(far_region_attach(region, allocation, 8), FAR_ERR_UNSUPPORTED, "device memory");
    CHECK_OK(far_broadcast(team, &address, &address, sizeof address, 1));
    CHECK_FAILS(far_get(NULL, region, 1, address, &address, 8, NULL), FAR_ERR_RANGE, "attached");
    CHECK_OK(far_region_destroy(region));
    memory_delete(DEVICE, allocation);
}

static void staged_when_one_refuses(enum place place, const char *symbol, unsigned successes,
                                    int exporter, int importer)
{
    if (me == 0)
        gpu.refuse(symbol, successes, CUDA_INVALID_VALUE);
    struct site site = site_plain(place, 3 * MIB);
    gpu.refuse(NULL, 0, 0);
    CHECK(me != importer || !info_of(site.region, exporter).device_pointer);
    check_round_trip(site.region, site.base, 30000);
    site_close(site);
}

/* The test's other device has not been used by the library yet. */
static void opening_fails_on_one(const char *symbol, unsigned successes, unsigned result, int code)
{
    cuda_context other;
    far_region *region;
    CHECK_CUDA(gpu.retain_primary(&other, (me + 1) % 2));
    if (me == 1) {
        CHECK_CUDA(gpu.set_current(other));
        gpu.refuse(symbol, successes, result);
    }
    CHECK_FAILS(far_region_allocate(team, 8, &on_device, NULL, &region), code, "CUDA cannot");
    gpu.refuse(NULL, 0, 0);
    CHECK_CUDA(gpu.set_current(gpu.context));
}

static void a_copy_fails_at_the_origin(void)
{
    struct site site = site_plain(DEVICE, 2 * WORD);
    char *buffer = memory_new(DEVICE, WORD);
    far_queue *queue = new_queue(1);
    if (me == 0) {
        gpu.refuse("cuMemcpyAsync", 0, CUDA_INVALID_VALUE);
        far_signal signal = {NULL, WORD, FAR_SUM, 1};
        CHECK_FAILS(far_put_signal(NULL, site.region, 1, 0, buffer, WORD, &signal, NULL),
                    FAR_ERR_SYSTEM, "CUDA cannot copy");
        CHECK_EQUAL(far_get(NULL, site.region, 1, 0, buffer, WORD, NULL), FAR_ERR_SYSTEM);
        CHECK_OK(far_put(NULL, site.region, 1, 0, buffer, WORD, &(far_completion){.queue = queue}));
        CHECK_EQUAL(next_event(queue).status, FAR_ERR_SYSTEM);
        gpu.refuse(NULL, 0, 0);
    }
    settle();
    CHECK_EQUAL(memory_word(site.base, 1), 0);
    CHECK_OK(far_queue_destroy(queue));
    memory_delete(DEVICE, buffer);
    site_close(site);
}

static void a_copy_fails_at_the_target(const char *symbol)
{
    struct site site = site_plain(POOLED, WORD);
    far_queue *queue = new_queue(1);
    uint64_t word = 1;
    if (me == 1)
        gpu.refuse(symbol, 0, CUDA_INVALID_VALUE);
    barrier();
    if (me == 0) {
        CHECK_OK(far_put(NULL, site.region, 1, 0, &word, WORD, NULL));
        CHECK_FAILS(far_flush(NULL, team, 1), FAR_ERR_SYSTEM, "process 1 refused");
        CHECK_EQUAL(far_get(NULL, site.region, 1, 0, &word, WORD, NULL), FAR_ERR_SYSTEM);
        CHECK_OK(far_put(NULL, site.region, 1, 0, &word, WORD, &(far_completion){.queue = queue}));
        CHECK_EQUAL(next_event(queue).status, FAR_ERR_SYSTEM);
        /* Writes that were begun, and could not be finished, are held against every flush. */
        CHECK_EQUAL(far_flush(NULL, team, 1), strstr(symbol, "Memcpy") ? FAR_OK : FAR_ERR_SYSTEM);
    }
    barrier();
    gpu.refuse(NULL, 0, 0);
    CHECK_OK(far_queue_destroy(queue));
    site_close(site);
}

/* As after a kernel has crashed. The host would fault on the buffer. */
static void the_driver_will_not_say(void)
{
    enum { ILLEGAL_ADDRESS = 700 };
    struct area area = area_open(ALLOCATED, WORD, 0, NULL);
    char *buffer = memory_new(DEVICE, WORD);
    memory_fill(buffer, WORD, 3);
    gpu.refuse("cuPointerGetAttributes", 0, ILLEGAL_ADDRESS);
    CHECK_OK(far_put(NULL, area.region, me, 0, buffer, WORD, NULL));
    settle();
    gpu.refuse(NULL, 0, 0);
    CHECK(memory_is_filled(area.base, WORD, 3));
    memory_delete(DEVICE, buffer);
    area_close(&area);
}

static int gather_alone(const void *mine, void *all, size_t size, void *argument)
{
    (void)argument;
    memcpy(all, mine, size);
    return 0;
}

/* Device memory on both sides of a connection, which each member makes to a second job of its own.
 */
static void connected(void)
{
    size_t size = 300 * KIB;
    char descriptor[FAR_MAX_DESCRIPTOR];
    size_t length;
    far_job *own;
    far_region *published;
    far_region *region;
    void *base;
    char *buffer = memory_new(DEVICE, size);
    setenv("FARSIDE_INTERFACE", "lo", 1);
    CHECK_OK(far_job_join(&(far_job_options){.size = 1, .allgather = gather_alone}, &own));
    CHECK_OK(far_region_allocate(far_job_team(own), size, &on_device, &base, &published));
    CHECK_OK(far_region_publish(published, descriptor, &length));
    CHECK_OK(far_region_connect(job, descriptor, length, FAR_FOREVER, &region));
    CHECK_EQUAL(info_of(region, 0).memory_kind, FAR_MEMORY_CUDA);
    memory_fill(buffer, size, 1);
    CHECK_OK(far_put(NULL, region, 0, 0, buffer, size, NULL));
    CHECK_OK(far_region_flush(region, 0));
    CHECK(memory_is_filled(base, size, 1));
    memory_fill(base, size, 2);
    CHECK_OK(far_get(NULL, region, 0, 0, buffer, size, NULL));
    CHECK(memory_is_filled(buffer, size, 2));
    CHECK_FAILS(far_stream_get(NULL, region, 0, 0, buffer, 8), FAR_ERR_UNSUPPORTED, "connected");
    CHECK_FAILS(far_region_for_kernels(region, &(far_device_region *){NULL}), FAR_ERR_UNSUPPORTED,
                "connected");
    CHECK_OK(far_region_disconnect(region));
    CHECK_OK(far_job_leave(own));
    memory_delete(DEVICE, buffer);
}

int main(void)
{
    world_join(NULL);
    RUN(noticing());
    RUN(allocated());
    RUN(mixed());
    RUN(mappings_are_shared_and_closed());
    RUN(memset_then_put(DEVICE, false));
    RUN(memset_then_put(DEVICE, true));
    RUN(memset_then_put(POOLED, false));
    RUN(memset_then_put(CHUNKED, false));
    RUN(chunks(CHUNKED));
    RUN(chunks(CHUNKED_AND_PRIVATE));
    RUN(partly_pinned_buffer());
    RUN(mistakes());
    if (gpu.refuse) {
        RUN(staged_when_one_refuses(DEVICE, "cuIpcGetMemHandle", 0, 0, 1));
        RUN(staged_when_one_refuses(DEVICE, "cuIpcOpenMemHandle_v2", 0, 1, 0));
        RUN(staged_when_one_refuses(CHUNKED, "cuMemExportToShareableHandle", 1, 0, 1));
        RUN(staged_when_one_refuses(CHUNKED, "cuMemImportFromShareableHandle", 1, 1, 0));
        RUN(opening_fails_on_one("cuMemHostAlloc", 0, CUDA_OUT_OF_MEMORY, FAR_ERR_MEMORY));
        RUN(opening_fails_on_one("cuStreamCreate", 1, CUDA_INVALID_VALUE, FAR_ERR_SYSTEM));
        RUN(the_driver_will_not_say());
        RUN(a_copy_fails_at_the_origin());
        RUN(a_copy_fails_at_the_target("cuMemcpyAsync"));
        RUN(a_copy_fails_at_the_target("cuStreamSynchronize"));
    }
    RUN(connected());
    /* Leaving ends a region in the same order as destroying it. */
    far_region *left;
    CHECK_OK(far_region_allocate(team, 8, &on_device, NULL, &left));
    world_leave();
    CHECK(!gpu.count_mappings || gpu.count_mappings() == 0);
    return 0;
}
