/* Symmetric device memory. With an argument, it makes the mistake of that name. */
#include "gpu/gpu.h"
#include <farside.h>
#include <shmemx.h>
#include <string.h>

enum { COUNT = 1000, BYTES = COUNT * sizeof(long) };

static int me, next, previous;

static void transfers(long *block, long *other)
{
    static const long constants[2] = {5, 6};
    long *heap = shmem_calloc(COUNT, sizeof(long));
    memory_fill(other, BYTES, (uint64_t)me);
    shmem_long_put(block, other, COUNT, next);
    shmem_long_put_nbi(heap, other, COUNT, next);
    shmem_long_put(heap, other, 1, next); /* inline, until there is a device */
    shmem_barrier_all();
    CHECK(memory_is_filled(block, BYTES, (uint64_t)previous));
    CHECK(memory_is_filled(heap, BYTES, (uint64_t)previous));
    CHECK_EQUAL(shmem_long_g(&block[7], next), memory_word(other, 7));
    long third = (long)memory_word(other, 3);
    shmem_long_iget(other, block, 2, 3, 2, next);
    CHECK_EQUAL(memory_word(other, 2), third);
    shmem_long_get(other, constants, 2, next);
    shmem_long_iget(other + 2, constants, 2, 1, 2, next);
    CHECK(memory_word(other, 1) == 6 && memory_word(other, 4) == 6);
    CHECK(shmem_addr_accessible(block, next) && !shmem_ptr(block, next));
    shmem_free(heap);
}

static void synchronization(long *block, long *other)
{
    uint64_t *signal = shmemx_device_malloc(2 * sizeof *signal);
    memory_fill(other, BYTES, 50 + (uint64_t)me);
    shmem_long_put_signal(block, other, COUNT, signal, 3, SHMEM_SIGNAL_ADD, next);
    CHECK_EQUAL(shmem_signal_wait_until(signal, SHMEM_CMP_NE, 0), 3);
    CHECK(memory_is_filled(block, BYTES, 50 + (uint64_t)previous));
    CHECK(shmem_signal_fetch(signal) == 3 && shmem_uint64_test(signal, SHMEM_CMP_EQ, 3));
    CHECK(shmem_uint64_atomic_fetch_inc(signal + 1, 0) < (uint64_t)shmem_n_pes());
    if (me == 0)
        shmem_uint64_wait_until(signal + 1, SHMEM_CMP_EQ, (uint64_t)shmem_n_pes());
    shmemx_device_free(signal);
}

static void in_a_stream(long *block, long *other)
{
    size_t offset;
    far_region *region = shmemx_region_of(&block[10], &offset);
    CHECK_EQUAL(offset, 10 * sizeof(long));
    memory_fill(other, 80, 70 + (uint64_t)me);
    CHECK_OK(far_stream_put(gpu.stream, region, next, offset, other, 80, NULL));
    CHECK_CUDA(gpu.synchronize(gpu.stream));
    shmem_barrier_all();
    CHECK(memory_is_filled(&block[10], 80, 70 + (uint64_t)previous));
}

static void make_mistake(const char *name, long *block)
{
    if (strcmp(name, "overrun") == 0)
        shmem_long_put(block + COUNT - 1, block, 2, next);
    else if (strcmp(name, "collective") == 0)
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, block, block, 1);
    else if (strcmp(name, "lock") == 0)
        shmem_set_lock(block);
    else if (strcmp(name, "set") == 0)
        shmem_long_wait_until_all(block, 2, NULL, SHMEM_CMP_EQ, 0);
    else
        shmemx_device_free(block + 1);
}

int main(int count, char **arguments)
{
    gpu_load();
    shmem_init();
    me = shmem_my_pe();
    next = (me + 1) % shmem_n_pes();
    previous = (me + shmem_n_pes() - 1) % shmem_n_pes();
    gpu_open(me);
    CHECK(!shmemx_device_malloc(0) && !shmemx_device_malloc((size_t)1 << 46));
    long *block = shmemx_device_malloc(BYTES);
    long *other = memory_new(DEVICE, BYTES);
    if (count > 1)
        make_mistake(arguments[1], block);
    transfers(block, other);
    synchronization(block, other);
    in_a_stream(block, other);
    shmem_finalize();
    return 0;
}
