/* The parts of a contiguous transfer, for operations that begin with one. */
#ifndef FARSIDE_RMA_ORIGIN_TRANSFER_H
#define FARSIDE_RMA_ORIGIN_TRANSFER_H

#include "core/device_ops.h"
#include "rma/origin/operation.h"

static ALWAYS_INLINE void copy_in(enum direction direction, char *remote, const void *local,
                                  size_t size)
{
    if (direction == PUT)
        copy_bytes(remote, local, size);
    else
        copy_bytes((void *)local, remote, size);
}

int transfer_check(struct operation *operation, far_region *region, enum direction direction,
                   size_t offset, const void *local, size_t size);
/* `local` is written to only by a GET. */
void transfer_bytes(struct operation *operation, far_region *region, enum direction direction,
                    size_t offset, const void *local, size_t size);
void transfer_blocks(struct operation *operation, far_region *region, enum direction direction,
                     size_t offset, char *local, const far_strides *strides);

/* In a dynamic region the gaps between blocks need not be attached. */
int check_dynamic_blocks(struct operation *operation, far_region *region, enum direction direction,
                         size_t offset, const far_strides *strides);

/* How many blocks, from the one at `at` on, lie wholly in the span. */
size_t blocks_within(struct span span, size_t at, const far_strides *strides);

#endif
