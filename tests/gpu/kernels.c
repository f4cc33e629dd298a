/* Communication from inside kernels. The arguments are the module of kernel_code.c and, to test
 * a death in place of the rest, any word. */
#include "gpu/site.h"

#include "core/forked.h"
#include "gpu/kernel_code.h"

enum { BLOCKS = 2 };

static const char *module_path;
static struct CUmod_st *module;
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

static void begin(enum place place)
{
    site = site_plain(place, WORDS * WORD + BLOCKS * threads * SHARE);
    *work = (struct work){.own = place == PAGEABLE ? NULL : (void *)site.base,
                          .scratch = memory_new(DEVICE, 2 * BLOCKS * threads * SHARE),
                          .sum = memory_new(DEVICE, WORD),
                          .me = me,
                          .next = next,
                          .previous = previous};
    CHECK_OK(far_region_for_kernels(site.region, &work->region));
}

static void launch(const char *name, unsigned blocks)
{
    struct CUfunc_st *kernel;
    CHECK_CUDA(gpu.find_kernel(&kernel, module, name));
    CHECK_CUDA(
        gpu.launch(kernel, blocks, 1, 1, threads, 1, 1, 0, gpu.stream, (void *[]){&work}, NULL));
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
    begin(place);
    for (work->group = 0; work->group < 3; work->group++)
        run("pass_on", BLOCKS);
    run("from_the_stack", BLOCKS);
    run("fenced", BLOCKS);
    for (unsigned i = 0; i < BLOCKS * threads; i++)
        CHECK_EQUAL(memory_word(site.base, WORDS + i), 2);
    end();
}

static void signals(enum place place, far_op op)
{
    begin(place);
    work->op = op;
    work->count = 6;
    run("relay", 1);
    end();
}

/* Kernels and host threads of every member on one word. */
static void atomics(void)
{
    enum { BY_KERNEL = 5, BY_HOST = 20 };
    begin(DEVICE);
    work->count = BY_KERNEL;
    launch("count_up", BLOCKS);
    uint64_t sum = 0;
    for (uint64_t i = 0, old; i < BY_HOST; i++, sum += old)
        CHECK_OK(
            far_atomic(NULL, site.region, 0, 0, FAR_UINT64, FAR_SUM, &(uint64_t){1}, &old, NULL));
    finish();
    CHECK_OK(far_region_flush(site.region, FAR_ALL));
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

static void back_pressure(void)
{
    begin(PAGEABLE);
    work->count = (int)(5000 / (BLOCKS * threads));
    run("flood", BLOCKS);
    CHECK_EQUAL(memory_word(site.base, 0), (unsigned)work->count * BLOCKS * threads);
    end();
}

static void mistakes(void)
{
    begin(DEVICE);
    launch("mistakes", 1);
    finish();
    CHECK_FAILS(far_region_flush(site.region, FAR_ALL), FAR_ERR_ALIGNMENT, "a kernel failed");
    end();
}

/* Neither a kernel nor a stream goes on waiting for the dead. */
static void death(void)
{
    far_job_options options = forked_options();
    world_join(&options);
    load_kernels();
    begin(DEVICE);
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
    RUN(transfers(DEVICE));
    RUN(transfers(me % 2 ? PAGEABLE : POOLED));
    RUN(signals(DEVICE, FAR_REPLACE));
    RUN(signals(DEVICE, FAR_SUM));
    RUN(signals(me % 2 ? PAGEABLE : POOLED, FAR_REPLACE));
    RUN(atomics());
    RUN(back_pressure());
    RUN(mistakes());
    world_leave();
    return 0;
}
