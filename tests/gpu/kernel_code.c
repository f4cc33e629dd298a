/* The tests' kernels. nvcc compiles them for a GPU, and the C compiler for the double. */
#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define KERNEL_MALLOC malloc
#else
#include "double/primitives.h"
#define KERNEL void
#define KERNEL_MALLOC cuda_double_malloc
#endif

#include "kernel_code.h"
#include <farside_device.h>

#define THREAD (far_gpu_block() * far_gpu_threads() + far_gpu_thread())
#define THREADS (far_gpu_blocks() * far_gpu_threads())
#define WORD sizeof(uint64_t)
#define EXPECT(condition)                 \
    do {                                  \
        if (!(condition))                 \
            work->failed_line = __LINE__; \
    } while (0)

FAR_GPU unsigned char byte_of(int rank, size_t owner, size_t index, size_t round)
{
    return (unsigned char)((size_t)rank * 101 + owner * 13 + index * 7 + index / 256 + round * 31);
}

/* Each group sends its threads' shares on, at sizes and alignments that take every path. */
KERNEL pass_on(struct work *work)
{
    const size_t sizes[] = {1, 8, 100, FAR_RING_BYTES + 1, 1000, 1000, 1000, 1000};
    const size_t skews[] = {0, 0, 3, 0, 16, 8, 4, 1};
    far_group group = (far_group)work->group;
    size_t index = far_gpu_index(group);
    size_t count = far_gpu_count(group);
    size_t first = THREAD - index;
    unsigned char *source = work->scratch + 2 * first * SHARE;
    unsigned char *back = source + SHARE;
    for (size_t round = 0; round < sizeof sizes / sizeof sizes[0]; round++) {
        size_t size = sizes[round];
        size_t offset = WORDS * WORD + first * SHARE + skews[round];
        size_t lead = round % 2 * 3; /* both sides off their alignment by the same amount */
        /* No barrier of the test's own: the calls' have to do. */
        for (size_t i = index; i < size; i += count)
            source[lead + size - 1 - i] = byte_of(work->me, first, size - 1 - i, round);
        EXPECT(far_device_put(group, work->region, work->next, offset + lead, source + lead,
                              size) == FAR_OK);
        EXPECT(far_device_flush(work->region) == FAR_OK);
        back[lead + size] = 0x5a;
        EXPECT(far_device_get(group, work->region, work->next, offset + lead, back + lead, size) ==
               FAR_OK);
        for (size_t i = 0; i < size; i++)
            EXPECT(back[lead + i] == byte_of(work->me, first, i, round));
        EXPECT(back[lead + size] == 0x5a);
    }
}

enum { UNREACHABLE_SIZE = 3 * FAR_RING_BYTES + 5 };

FAR_GPU void there_and_back(struct work *work, unsigned char *bytes)
{
    size_t offset = WORDS * WORD + THREAD * SHARE;
    for (size_t i = 0; i < UNREACHABLE_SIZE; i++)
        bytes[i] = byte_of(work->me, THREAD, i, 0);
    EXPECT(far_device_put(FAR_THREAD, work->region, work->next, offset, bytes, UNREACHABLE_SIZE) ==
           FAR_OK);
    memset(bytes, 0, UNREACHABLE_SIZE);
    EXPECT(far_device_flush(work->region) == FAR_OK);
    EXPECT(far_device_get(FAR_THREAD, work->region, work->next, offset, bytes, UNREACHABLE_SIZE) ==
           FAR_OK);
    for (size_t i = 0; i < UNREACHABLE_SIZE; i++)
        EXPECT(bytes[i] == byte_of(work->me, THREAD, i, 0));
}

/* These two have buffers that no copy engine can reach. */
KERNEL from_the_stack(struct work *work)
{
    unsigned char bytes[UNREACHABLE_SIZE];
    there_and_back(work, bytes);
}

KERNEL from_malloc(struct work *work)
{
    there_and_back(work, (unsigned char *)KERNEL_MALLOC(UNREACHABLE_SIZE));
}

/* One block. It spins on the GPU for signals that only the agent's copies can bring. */
KERNEL relay(struct work *work)
{
    far_device_region *region = work->region;
    unsigned char *seen = work->own ? work->own + WORDS * WORD : work->scratch + SHARE;
    for (uint64_t round = 1; round <= (uint64_t)work->count; round++) {
        uint64_t value = work->op == FAR_SUM ? 1 : round;
        uint64_t latest = 0;
        for (size_t i = THREAD; i < SHARE; i += THREADS)
            work->scratch[i] = byte_of(work->me, 0, i, round);
        EXPECT(far_device_put_signal(FAR_BLOCK, region, work->next, WORDS * WORD, work->scratch,
                                     SHARE, 0, work->op, value) == FAR_OK);
        if (THREAD == 0)
            EXPECT(far_device_wait_signal(region, 0, FAR_GE, round, &latest) == FAR_OK &&
                   latest == round);
        far_gpu_meet_block(0);
        if (!work->own)
            EXPECT(far_device_get(FAR_BLOCK, region, work->me, WORDS * WORD, seen, SHARE) ==
                   FAR_OK);
        for (size_t i = THREAD; i < SHARE; i += THREADS)
            EXPECT(seen[i] == byte_of(work->previous, 0, i, round));
        EXPECT(far_device_put_signal(FAR_BLOCK, region, work->previous, 0, NULL, 0, WORD, work->op,
                                     value) == FAR_OK);
        if (THREAD == 0)
            EXPECT(far_device_wait_signal(region, WORD, FAR_EQ, round, NULL) == FAR_OK);
        far_gpu_meet_block(0);
    }
}

KERNEL count_up(struct work *work)
{
    const uint64_t one = 1;
    const float half = 0.5F;
    for (int i = 0; i < work->count; i++) {
        uint64_t old = 0;
        EXPECT(far_device_atomic(work->region, 0, 0, FAR_UINT64, FAR_SUM, &one, &old) == FAR_OK);
        far_gpu_fetch_add(work->sum, old);
        EXPECT(far_device_atomic(work->region, 0, WORD, FAR_FLOAT, FAR_SUM, &half, NULL) == FAR_OK);
    }
    const int16_t nobody = 0;
    int16_t name = (int16_t)(1 + work->me);
    int16_t holder = -1;
    EXPECT(far_device_compare_swap(work->region, 0, 2 * WORD, FAR_INT16, &nobody, &name, &holder) ==
           FAR_OK);
    if (holder == nobody)
        EXPECT(far_device_atomic(work->region, 0, 3 * WORD, FAR_UINT64, FAR_SUM, &one, NULL) ==
               FAR_OK);
}

/* Round the ring several times, with no answer to slow it, and no flush at the end. */
KERNEL flood(struct work *work)
{
    const uint64_t one = 1;
    for (int i = 0; i < work->count; i++)
        EXPECT(far_device_atomic(work->region, work->next, 0, FAR_UINT64, FAR_SUM, &one, NULL) ==
               FAR_OK);
}

/* A store must not overtake a request. */
KERNEL fenced(struct work *work)
{
    const uint64_t early = 1;
    const uint64_t late = 2;
    size_t offset = WORDS * WORD + THREAD * WORD;
    EXPECT(far_device_atomic(work->region, work->next, offset, FAR_UINT64, FAR_REPLACE, &early,
                             NULL) == FAR_OK);
    EXPECT(far_device_fence(work->region) == FAR_OK);
    EXPECT(far_device_put(FAR_THREAD, work->region, work->next, offset, &late, WORD) == FAR_OK);
}

KERNEL mistakes(struct work *work)
{
    far_device_region *region = work->region;
    const size_t far_off = (size_t)1 << 40;
    uint64_t word = 0;
    EXPECT(far_device_pointer(region, work->me) == work->own && !far_device_pointer(region, -1));
    EXPECT(far_device_put(FAR_BLOCK, region, 1000, 0, &word, WORD) == FAR_ERR_RANK);
    EXPECT(far_device_get(FAR_WARP, region, work->next, far_off, &word, WORD) == FAR_ERR_RANGE);
    EXPECT(far_device_put(FAR_THREAD, region, work->next, 8, &word, SIZE_MAX) == FAR_ERR_RANGE);
    EXPECT(far_device_put(FAR_THREAD, region, work->next, 0, NULL, WORD) == FAR_ERR_ARGUMENT);
    EXPECT(far_device_put_signal(FAR_THREAD, region, 0, 0, NULL, 0, far_off, FAR_SUM, 1) ==
           FAR_ERR_RANGE);
    EXPECT(far_device_wait_signal(region, 4, FAR_EQ, 0, NULL) == FAR_ERR_ALIGNMENT);
    EXPECT(far_device_atomic(region, 0, 0, FAR_FLOAT, FAR_XOR, &word, NULL) == FAR_ERR_ARGUMENT);
    EXPECT(far_device_atomic(region, 0, 0, FAR_LONG_DOUBLE, FAR_SUM, &word, NULL) ==
           FAR_ERR_UNSUPPORTED);
    /* Only the host finds this one. */
    EXPECT(far_device_atomic(region, 0, 1, FAR_UINT64, FAR_SUM, &word, NULL) == FAR_OK);
    EXPECT(far_device_flush(region) == FAR_ERR_ALIGNMENT);
}

KERNEL write_read_only(struct work *work)
{
    far_device_region *region = work->region;
    uint64_t word = 1;
    EXPECT(!far_device_pointer(region, work->me) && !far_device_pointer(region, work->next));
    EXPECT(far_device_atomic(region, work->next, 0, FAR_UINT64, FAR_SUM, &word, &word) ==
           FAR_ERR_READ_ONLY);
    /* Only the host finds these, which fetch nothing. */
    EXPECT(far_device_put_signal(FAR_THREAD, region, work->next, 0, &word, WORD, WORD, FAR_REPLACE,
                                 1) == FAR_OK);
    EXPECT(far_device_flush(region) == FAR_ERR_READ_ONLY);
    EXPECT(far_device_get(FAR_THREAD, region, work->next, 0, &word, WORD) == FAR_OK && word == 0);
}

/* It calls nothing of the library's, and each block says when it is running. */
KERNEL spin(struct work *work)
{
    if (far_gpu_thread() == 0) {
        if (far_gpu_fetch_add(work->sum, 1) + 1 == far_gpu_blocks())
            far_gpu_store_release(&work->all_are_running, 1);
        while (far_gpu_load_acquire(work->own, WORD) == 0)
            far_gpu_nap(1000);
    }
    far_gpu_sync_block();
}

KERNEL wait_for_one(struct work *work)
{
    EXPECT(far_device_wait_signal(work->region, 0, FAR_EQ, 1, NULL) == FAR_OK);
}

KERNEL wait_in_vain(struct work *work)
{
    EXPECT(far_device_wait_signal(work->region, 0, FAR_EQ, 1, NULL) == FAR_ERR_PEER);
}
