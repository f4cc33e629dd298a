/* The standard's place for extensions. */
#ifndef FARSIDE_SHMEMX_H
#define FARSIDE_SHMEMX_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* As shmem_calloc and shmem_free, for memory of each PE's current CUDA device. */
void *shmemx_device_malloc(size_t size);
void shmemx_device_free(void *ptr);

/* How farside.h names a symmetric address, for streams and kernels. Its ranks are the world's PEs.
 * `offset` may be NULL. */
struct far_region *shmemx_region_of(const void *address, size_t *offset);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
