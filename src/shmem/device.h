/* Symmetric blocks of device memory. Each is a region of its own. */
#ifndef FARSIDE_SHMEM_DEVICE_H
#define FARSIDE_SHMEM_DEVICE_H

#include "base/word.h"
#include "core/region.h"
#include "shmem/symmetric.h"

/* False unless one block holds all the bytes. */
bool device_place_of(const void *address, size_t size, struct place *place);
uint64_t device_word(const char *call, const void *address, size_t size);

/* Like word_load, but this PE's element at `place` may be in device memory. */
static inline uint64_t own_word(const char *call, struct place place, const void *address,
                                size_t size)
{
    return UNLIKELY(place.region->device) ? device_word(call, address, size)
                                          : word_load(address, size);
}

/* Copies from read-only host memory to a buffer that may be device memory. */
void copy_constant(const char *call, void *to, const void *constant, size_t size);

/* Frees the records of the blocks. Leaving the job has destroyed their regions. */
void device_blocks_forget(void);

#endif
