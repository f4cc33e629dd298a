/* Symmetric blocks of device memory. Each is a region of its own. */
#ifndef FARSIDE_SHMEM_DEVICE_H
#define FARSIDE_SHMEM_DEVICE_H

#include "core/region.h"
#include "shmem/symmetric.h"
#include "shmem/word.h"

/* False unless one block holds all the bytes. */
bool device_place_of(const void *address, size_t size, struct place *place);
uint64_t device_word(const char *call, const void *address, size_t size);

/* word_load, for an element of this PE's that has been found at `place`. */
static inline uint64_t own_word(const char *call, struct place place, const void *address,
                                size_t size)
{
    return UNLIKELY(place.region->device) ? device_word(call, address, size)
                                          : word_load(address, size);
}

/* To a buffer that may be a device's. */
void copy_constant(const char *call, void *to, const void *constant, size_t size);

/* The regions end with the job. */
void device_blocks_forget(void);

#endif
