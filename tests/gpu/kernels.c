/* Communication from inside kernels. The arguments are the module of kernel_code.c and, to test
 * a death in place of the rest, any word. */
#include "gpu/site.h"

#include "gpu/kernel_code.h"
#include "support/forked.h"
#include <farside/device_ring.h>

enum { BLOCKS = 2 };

static const char *module_path;
static cuda_module module;
static unsigned threads; /* in a block: its last warp is not full */
static struct work *work;
static struct site site;

static void load_kernels(void)
{
    gpu_open(me);
    threads = gpu.refuse ? 3 : 40;
    CHECK_CUDA(gpu.load_module(&module, module_path));
    work = memory_new(PINNED, sizeof *work);
}

static void begin_with(enum place place, size_t size, uint64_t flags)
{
    site = site_open(place, size, (far_region_options){.flags = flags});
    *work = (struct work){.own = place == PAGEABLE ? NULL : (void *)site.base,
                          .scratch = memory_new(DEVICE, 2 * BLOCKS * threads * SHARE),
                          .sum = memory_new(DEVICE, WORD),
                          .me = me,
                          .next = next,
                          .previous = previous};
}

static void begin(enum place place, uint64_t flags)
{
    begin_with(place, WORDS * WORD + BLOCKS * threads * SHARE, flags);
    CHECK_OK(far_region_for_kernels(site.region, &work->region));
}

static cuda_kernel kernel_named(const char *name)
{
    cuda_kernel kernel;
    CHECK_CUDA(gpu.find_kernel(&kernel, module, name));
    return kernel;
}

static void launch(const char *name, unsigned blocks)
{
    CHECK_CUDA(gpu.launch(kernel_named(name), blocks, 1, 1, threads, 1, 1, 0, gpu.stream,
                          (void *[]){&work}, NULL));
}

static void finish(void)
{
    CHECK_CUDA(gpu.synchronize(gpu.stream));
    if (work->failed_line)
        FAIL("member %d failed at line %d of kernel_code.c", me, work->failed_line);
}

static void run(const char *name, unsigned blocks)
{
    launch(name, blocks);
    finish();
    CHECK_OK(far_region_flush(site.region, FAR_ALL));
    barrier();
}

static void end(void)
{
    site_close(site);
    memory_delete(DEVICE, work->scratch);
    memory_delete(DEVICE, work->sum);
}

static void transfers(enum place place)
{
    begin(place, 0);
    for (work->group = 0; work->group < 3; work->group++)
        run("pass_on", BLOCKS);
    run("from_the_stack", BLOCKS);
    run("from_malloc", BLOCKS);
    run("fenced", BLOCKS);
    for (unsigned i = 0; i < BLOCKS * threads; i++)
        CHECK_EQUAL(memory_word(site.base, WORDS + i), 2);
    end();
}

static void signals(enum place place, far_op op, uint64_t flags)
{
    begin(place, flags);
    work->op = op;
    work->count = 6;
    run("relay", 1);
    end();
}

/* Kernels and host threads of every member on one word. */
static void atomics(uint64_t flags)
{
    enum { BY_KERNEL = 5, BY_HOST = 20 };
    begin(DEVICE, flags);
    bool are_own = flags && is_near(next);
    CHECK_EQUAL(info_of(site.region, me).has_gpu_atomics, are_own);
    work->count = BY_KERNEL;
    launch("count_up", BLOCKS);
    uint64_t sum = 0;
    for (uint64_t i = 0, old; i < BY_HOST; i++, sum += old)
        CHECK_OK(
            far_atomic(NULL, site.region, 0, 0, FAR_UINT64, FAR_SUM, &(uint64_t){1}, &old, NULL));
    finish();
    CHECK_OK(far_region_flush(site.region, FAR_ALL));
    CHECK_EQUAL(memory_word(&work->region->tickets, 0) == 0, are_own);
    sum += memory_word(work->sum, 0);
    CHECK_OK(far_reduce(team, &sum, &sum, 1, FAR_UINT64, FAR_SUM));
    uint64_t by_kernels = (uint64_t)members * BLOCKS * threads * BY_KERNEL;
    uint64_t total = by_kernels + (uint64_t)members * BY_HOST;
    CHECK_EQUAL(sum, total * (total - 1) / 2);
    if (me == 0) {
        CHECK(memory_equals(site.base + WORD, &(float){(float)by_kernels / 2}, sizeof(float)));
        CHECK_EQUAL(memory_word(site.base, 3), 1);
    }
    end();
}

/* The kernel fills the GPU, and waits for puts from one part of that GPU to another. The small one
 * comes first, before anything has made the library isolate its copies. */
static void puts_beside_a_full_gpu(size_t size)
{
    int blocks;
    int block_threads;
    begin_with(DEVICE, WORD + size, 0);
    char *buffer = memory_new(DEVICE, WORD + size);
    memory_fill(buffer, WORD + size, 5);
    CHECK_CUDA(gpu.best_shape(&blocks, &block_threads, kernel_named("spin"), NULL, 0, 0));
    CHECK_CUDA(gpu.launch(kernel_named("spin"), (unsigned)blocks, 1, 1, (unsigned)block_threads, 1,
                          1, 0, gpu.stream, (void *[]){&work}, NULL));
    while (!__atomic_load_n(&work->all_are_running, __ATOMIC_ACQUIRE))
        usleep(100);
    CHECK_OK(far_put(NULL, site.region, me, WORD, buffer + WORD, size, NULL));
    CHECK_OK(far_fence(NULL, job));
    CHECK_OK(far_put(NULL, site.region, me, 0, buffer, WORD, NULL));
    finish();
    CHECK(memory_is_filled(site.base, WORD + size, 5));
    memory_delete(DEVICE, buffer);
    end();
}

/* A kernel waits for the agent's copy. Behind it lies work that blocks its hardware queue. */
static void agent_beside_blocked_context(void)
{
    begin(DEVICE, 0);
    char *spare = memory_new(DEVICE, WORD);
    if (me == 0) {
        launch("wait_for_one", 1);
        CHECK_CUDA(gpu.set_bytes(ADDRESS(spare), 0, WORD, gpu.stream));
    }
    barrier();
    if (me == 1) {
        usleep(20000);
        CHECK_OK(
            far_atomic(NULL, site.region, 0, 0, FAR_UINT64, FAR_SUM, &(uint64_t){1}, NULL, NULL));
    }
    memory_delete(DEVICE, spare); /* which waits for the kernel */
    finish();
    end();
}

static void back_pressure(void)
{
    begin(PAGEABLE, 0);
    work->count = (int)(5000 / (BLOCKS * threads));
    run("flood", BLOCKS);
    CHECK_EQUAL(memory_word(site.base, 0), (unsigned)work->count * BLOCKS * threads);
    end();
}

static void mistakes(void)
{
    begin(DEVICE, 0);
    launch("mistakes", 1);
    finish();
    CHECK_FAILS(far_region_flush(site.region, FAR_ALL), FAR_ERR_ALIGNMENT, "a kernel failed");
    end();
}

static void read_only(void)
{
    begin(DEVICE, FAR_REGION_READ_ONLY | FAR_REGION_GPU_ATOMICS);
    launch("write_read_only", 1);
    finish();
    CHECK_EQUAL(far_region_flush(site.region, FAR_ALL), FAR_ERR_READ_ONLY);
    barrier();
    CHECK(memory_word(site.base, 0) == 0 && memory_word(site.base, 1) == 0);
    end();
}

/* Neither a kernel nor a stream goes on waiting for the dead. */
static void death(void)
{
    far_job_options options = forked_options();
    world_join(&options);
    load_kernels();
    begin(DEVICE, 0);
    barrier();
    if (me == 1) {
        die_after(20000);
        pause();
    }
    launch("wait_in_vain", 1);
    CHECK_OK(far_stream_wait_signal(gpu.stream, site.region, 0, FAR_EQ, 1));
    finish();
    CHECK_FAILS(far_region_flush(site.region, 0), FAR_ERR_PEER, "a stream");
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

int main(int count, char **arguments)
{
    module_path = arguments[1];
    if (count > 2) {
        in_processes(2, death);
        return 0;
    }
    gpu_load();
    world_join(NULL);
    load_kernels();
    RUN(puts_beside_a_full_gpu(1000));
    RUN(puts_beside_a_full_gpu(3 * MIB));
    RUN(agent_beside_blocked_context());
    RUN(transfers(DEVICE));
    RUN(transfers(me % 2 ? PAGEABLE : POOLED));
    RUN(signals(DEVICE, FAR_REPLACE, 0));
    RUN(signals(DEVICE, FAR_SUM, 0));
    RUN(signals(me % 2 ? PAGEABLE : POOLED, FAR_REPLACE, 0));
    RUN(signals(CHUNKED, FAR_SUM, FAR_REGION_GPU_ATOMICS));
    RUN(atomics(0));
    RUN(atomics(FAR_REGION_GPU_ATOMICS));
    RUN(back_pressure());
    RUN(mistakes());
    RUN(read_only());
    world_leave();
    return 0;
}
