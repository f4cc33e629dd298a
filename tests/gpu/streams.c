/* Operations in the order of a stream. */
#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1 /* as nvcc --default-stream per-thread does */
#include "gpu/site.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>

enum { BYTES = 30000, ARRIVED = BYTES, TAKEN = ARRIVED + WORD, SIZE = TAKEN + WORD };

/* The whole exchange is queued behind a gate, so none of the calls can have waited for it. */
static void exchange(enum place region_place, enum place buffer_place, far_op op, uint64_t flags)
{
    enum { ROUNDS = 5 };
    struct site site = site_open(region_place, SIZE, (far_region_options){.flags = flags});
    uint64_t *gate = memory_new(PINNED, WORD);
    char *source = memory_new(buffer_place, BYTES);
    char *received = memory_new(buffer_place, ROUNDS * BYTES);
    struct site supply = site_plain(DEVICE, ROUNDS * BYTES);
    for (uint64_t round = 0; round < ROUNDS; round++)
        memory_fill(supply.base + round * BYTES, BYTES, round * 16 + (uint64_t)me);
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

static void read_only(void)
{
    struct site site = site_open(DEVICE, SIZE, (far_region_options){.flags = FAR_REGION_READ_ONLY});
    char *buffer = memory_new(DEVICE, SIZE);
    memory_fill(site.base, SIZE, 1);
    barrier();
    CHECK(!info_of(site.region, next).device_pointer);
    CHECK_EQUAL(far_put(NULL, site.region, next, 0, buffer, SIZE, NULL), FAR_ERR_READ_ONLY);
    CHECK_EQUAL(far_stream_put(gpu.stream, site.region, next, 0, buffer, SIZE, NULL),
                FAR_ERR_READ_ONLY);
    CHECK_EQUAL(far_stream_put(gpu.stream, site.region, next, 0, NULL, 0,
                               &(far_signal){NULL, 0, FAR_REPLACE, 1}),
                FAR_ERR_READ_ONLY);
    CHECK_OK(far_stream_get(gpu.stream, site.region, next, 0, buffer, SIZE));
    CHECK_CUDA(gpu.synchronize(gpu.stream));
    barrier();
    CHECK(memory_is_filled(buffer, SIZE, 1) && memory_is_filled(site.base, SIZE, 1));
    site_close(site);
    memory_delete(DEVICE, buffer);
}

/* More than the library keeps at a time. */
static void flood(void)
{
    enum { SIGNALS = 1200 };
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

static struct site defaulted;

/* This thread has no current context. The parentheses keep stream 0 the legacy one. */
static void use_default_stream(int thread)
{
    (void)thread;
    CHECK_OK((far_stream_put)(NULL, defaulted.region, next, 0, NULL, 0,
                              &(far_signal){NULL, 0, FAR_SUM, 5}));
    CHECK_OK((far_stream_wait_signal)(NULL, defaulted.region, 0, FAR_NE, 0));
}

static void on_the_default_stream(void)
{
    defaulted = site_plain(DEVICE, WORD);
    in_threads(1, use_default_stream);
    CHECK_CUDA(gpu.synchronize(NULL));
    CHECK_EQUAL(memory_word(defaulted.base, 0), 5);
    site_close(defaulted);
}

/* The signal comes only after the thread's stream has been let through its gate. */
static void on_the_threads_stream(void)
{
    uint64_t *gate = memory_new(PINNED, WORD);
    struct area area = area_open(ALLOCATED, WORD, 0, NULL);
    CHECK_CUDA(gpu.wait_for_word(CUDA_THREAD_STREAM, ADDRESS(gate), 1, CUDA_WAIT_AT_LEAST));
    CHECK_OK(far_stream_put(NULL, area.region, me, 0, NULL, 0, &(far_signal){NULL, 0, FAR_SUM, 1}));
    CHECK_EQUAL(far_wait_signal(area.region, 0, FAR_NE, 0, 20 * MILLISECOND, NULL),
                FAR_ERR_TIMEOUT);
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
    CHECK_CUDA(gpu.synchronize(CUDA_THREAD_STREAM));
    CHECK_EQUAL(area_word(&area, 0), 1);
    area_close(&area);
    memory_delete(PINNED, gate);
}

/* The very first use of the GPU, behind a gate, and on a region that has none of its memory. */
static void first_use(void)
{
    uint64_t *gate = memory_new(PINNED, WORD);
    struct area area = area_open(ALLOCATED, WORD, 0, NULL);
    CHECK_CUDA(gpu.wait_for_word(gpu.stream, ADDRESS(gate), 1, CUDA_WAIT_AT_LEAST));
    CHECK_OK(far_stream_put(gpu.stream, area.region, me, 0, NULL, 0,
                            &(far_signal){NULL, 0, FAR_SUM, 1}));
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
    CHECK_CUDA(gpu.synchronize(gpu.stream));
    CHECK_EQUAL(area_word(&area, 0), 1);
    area_close(&area);
    memory_delete(PINNED, gate);
}

static pid_t find_proxy(void)
{
    pid_t found = 0;
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads);
    for (const struct dirent *entry; !found && (entry = readdir(threads));) {
        char path[PATH_MAX];
        char name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", entry->d_name);
        FILE *file = fopen(path, "re");
        if (file && fgets(name, sizeof name, file) && strcmp(name, "farside-proxy\n") == 0)
            found = (pid_t)strtol(entry->d_name, NULL, 10);
        if (file)
            fclose(file);
    }
    closedir(threads);
    return found;
}

/* On a real GPU, a thread that waits for its stream spins on its core. */
static void first_use_on_one_core(void)
{
    cpu_set_t allowed;
    cpu_set_t one;
    cpu_set_t proxy_cores;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    first_use();
    memset(&allowed, 0xff, sizeof allowed);
    CHECK(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    pid_t proxy = find_proxy();
    CHECK(proxy && sched_getaffinity(proxy, sizeof proxy_cores, &proxy_cores) == 0);
    CHECK(CPU_EQUAL(&proxy_cores, &allowed));
}

/* The first region cannot be given back while a stream waits on the second. */
static void leave_while_waiting(void)
{
    far_device_region *handle;
    far_region *regions[2];
    for (int i = 0; i < 2; i++)
        CHECK_OK(far_region_allocate(
            team, WORD, &(far_region_options){.flags = FAR_REGION_ON_DEVICE}, NULL, &regions[i]));
    CHECK_OK(far_region_for_kernels(regions[0], &handle));
    CHECK_OK(far_stream_wait_signal(gpu.stream, regions[1], 0, FAR_EQ, 1));
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_STATE);
    CHECK_CUDA(gpu.synchronize(gpu.stream));
}

int main(void)
{
    gpu_load();
    world_join(NULL);
    gpu_open(me);
    RUN(first_use_on_one_core());
    RUN(exchange(DEVICE, DEVICE, FAR_REPLACE, 0));
    RUN(exchange(DEVICE, PINNED, FAR_SUM, 0));
    RUN(exchange(DEVICE, PAGEABLE, FAR_REPLACE, 0));
    RUN(exchange(POOLED, DEVICE, FAR_REPLACE, 0));
    RUN(exchange(PAGEABLE, DEVICE, FAR_SUM, 0));
    if (KERNELS_CAN_RUN) {
        RUN(exchange(CHUNKED, DEVICE, FAR_SUM, FAR_REGION_GPU_ATOMICS));
        RUN(exchange(DEVICE, PAGEABLE, FAR_SUM, FAR_REGION_GPU_ATOMICS));
    }
    RUN(on_the_default_stream());
    RUN(on_the_threads_stream());
    if (is_near(next))
        RUN(flood());
    RUN(mistakes());
    RUN(read_only());
    leave_while_waiting();
    return 0;
}
