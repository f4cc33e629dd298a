/* The atomics that only the faces call. */
#ifndef FARSIDE_RMA_ORIGIN_ATOMIC_H
#define FARSIDE_RMA_ORIGIN_ATOMIC_H

#include "core/strides.h"

/* See struct face_ops. */
int accumulate_strided(far_context *context, far_region *region, int rank, size_t offset,
                       far_type type, far_op op, const void *operands, void *old,
                       const struct update_strides *strides, const far_completion *completion);
int accumulate_list(far_context *context, far_region *region, int rank, far_type type, far_op op,
                    const far_piece *pieces, size_t count, const far_completion *completion);

#endif
