/* Stands in for farside/device_primitives.h, so that kernels compile as C and run on the double. */
#ifndef FARSIDE_DEVICE_PRIMITIVES_H
#define FARSIDE_DEVICE_PRIMITIVES_H

#include <stdint.h>

#define FAR_GPU static inline
#define FAR_GPU_WARP_SIZE 2U

FAR_GPU uint64_t far_gpu_load_acquire(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

FAR_GPU void far_gpu_store_release(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

FAR_GPU void far_gpu_fence(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

FAR_GPU uint64_t far_gpu_fetch_add(uint64_t *word, uint64_t amount)
{
    return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
}

FAR_GPU void far_gpu_raise(uint64_t *word, uint64_t value)
{
    uint64_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (seen < value &&
           !__atomic_compare_exchange_n(word, &seen, value, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

void far_gpu_nap(unsigned nanoseconds);
int far_gpu_is_global(const void *pointer);
unsigned far_gpu_thread(void);
unsigned far_gpu_threads(void);
int far_gpu_meet_warp(unsigned lanes, int value);
int far_gpu_meet_block(int value);

/* In place of blockIdx and gridDim. */
unsigned cuda_double_block(void);
unsigned cuda_double_blocks(void);

#endif
