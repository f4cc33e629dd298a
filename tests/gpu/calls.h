/* What the tests call of the driver, beyond what the library does. */
#ifndef FARSIDE_TESTS_GPU_CALLS_H
#define FARSIDE_TESTS_GPU_CALLS_H

#include "memory/device_driver.h"

enum { CUDA_NOT_READY = 600, CUDA_ATTACH_GLOBAL = 1 };

#define TEST_CALLS(X)                                                                              \
    X(set_current, cuCtxSetCurrent, (cuda_context context))                                        \
    X(allocate_managed, cuMemAllocManaged, (cuda_address * address, size_t size, unsigned flags))  \
    X(allocate_pooled, cuMemAllocAsync, (cuda_address * address, size_t size, cuda_stream stream)) \
    X(copy_pageable, cuMemcpy, (cuda_address to, cuda_address from, size_t size))                  \
    X(query, cuStreamQuery, (cuda_stream stream))                                                  \
    X(load_module, cuModuleLoad, (struct CUmod_st * *module, const char *path))                    \
    X(find_kernel, cuModuleGetFunction,                                                            \
      (struct CUfunc_st * *kernel, struct CUmod_st * module, const char *name))                    \
    X(launch, cuLaunchKernel,                                                                      \
      (struct CUfunc_st * kernel, unsigned blocks, unsigned grid_y, unsigned grid_z,               \
       unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_size,                 \
       cuda_stream stream, void **arguments, void **extra))

/* Only the double has these. `refuse` makes a call fail with `result` after `successes` more, until
 * it is given a NULL symbol. */
#define DOUBLE_CONTROLS(X)                                                                   \
    X(refuse, cuda_double_refuse, (const char *symbol, unsigned successes, unsigned result)) \
    X(count_mappings, cuda_double_count_mappings, (void))                                    \
    X(set_capturing, cuda_double_set_capturing, (cuda_stream stream, bool is_capturing))

struct CUmod_st;
struct CUfunc_st;

#endif
