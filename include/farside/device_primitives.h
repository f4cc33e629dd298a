/* Part of farside_device.h: all that it needs of a GPU. Whoever defines this file's guard and these
 * names can run the rest elsewhere, as the tests do on a processor's threads. */
#ifndef FARSIDE_DEVICE_PRIMITIVES_H
#define FARSIDE_DEVICE_PRIMITIVES_H

#include <stdint.h>

#ifndef __CUDACC__
#error "farside_device.h is for CUDA kernels; host code includes farside.h"
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "farside_device.h needs sm_70 or later, where a thread can wait for another of its warp"
#endif

#define FAR_GPU static __device__ __forceinline__
#define FAR_GPU_WARP_SIZE 32U

/* The scope of these three is the system: the other side is the host, or another GPU. */
FAR_GPU uint64_t far_gpu_load_acquire(const uint64_t *word)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

FAR_GPU void far_gpu_store_release(uint64_t *word, uint64_t value)
{
    asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

FAR_GPU void far_gpu_fence(void)
{
    asm volatile("fence.sc.sys;" : : : "memory");
}

/* These two are relaxed, and for this GPU's own memory. */
FAR_GPU uint64_t far_gpu_fetch_add(uint64_t *word, uint64_t amount)
{
    return atomicAdd((unsigned long long *)word, (unsigned long long)amount);
}

FAR_GPU void far_gpu_raise(uint64_t *word, uint64_t value)
{
    atomicMax((unsigned long long *)word, (unsigned long long)value);
}

FAR_GPU void far_gpu_nap(unsigned nanoseconds)
{
    __nanosleep(nanoseconds);
}

/* False for shared and local memory, which no copy engine can reach. */
FAR_GPU int far_gpu_is_global(const void *pointer)
{
    return (int)__isGlobal(pointer);
}

FAR_GPU unsigned far_gpu_thread(void)
{
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

FAR_GPU unsigned far_gpu_threads(void)
{
    return blockDim.x * blockDim.y * blockDim.z;
}

/* Barriers, which also order memory among their threads. Each returns the first thread's value. */
FAR_GPU int far_gpu_meet_warp(unsigned lanes, int value)
{
    unsigned mask = 0xffffffffU >> (FAR_GPU_WARP_SIZE - lanes);
    __syncwarp(mask);
    return __shfl_sync(mask, value, 0);
}

FAR_GPU int far_gpu_meet_block(int value)
{
    __shared__ int first;
    if (far_gpu_thread() == 0)
        first = value;
    __syncthreads();
    value = first;
    __syncthreads(); /* before the next meeting overwrites it */
    return value;
}

#endif
