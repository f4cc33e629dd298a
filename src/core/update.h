/* Carrying out an atomic update on mapped memory: the same code for origins and for the agent. */
#ifndef FARSIDE_CORE_UPDATE_H
#define FARSIDE_CORE_UPDATE_H

#include "base/atomic_element.h"
#include "base/kernels.h"
#include "core/atomics_lock.h"
#include "core/region.h"
#include "core/strides.h"

struct update {
    far_type type;
    far_op op;
    const char *operands;
    const char *expected; /* set for a compare-and-swap, of one element */
    char *old;            /* may be NULL */
};

static inline void update_advance(struct update *update, size_t size)
{
    if (update->op != FAR_READ)
        update->operands += size;
    if (update->old)
        update->old += size;
}

/* The part of a strided update from the block `index` on. */
static inline struct update update_from_block(struct update update,
                                              const struct update_strides *strides, size_t index)
{
    if (update.op != FAR_READ)
        update.operands += (ptrdiff_t)index * strides->blocks.local_stride;
    if (update.old)
        update.old += (ptrdiff_t)index * strides->old_stride;
    return update;
}

static inline void update_lock_free(char *elements, const struct update *update, size_t size)
{
    if (update->expected) {
        atomic_element_compare_swap(elements, size, update->expected, update->operands,
                                    update->old);
        return;
    }
    size_t each = element_size(update->type);
    for (size_t at = 0; at < size; at += each)
        atomic_element_update(elements + at, update->type, update->op,
                              update->op == FAR_READ ? NULL : update->operands + at,
                              update->old ? update->old + at : NULL);
}

/* Updates memory that nobody else is updating. `old` may be the same memory as an operand. */
void update_alone(char *elements, const struct update *update, size_t size);

/* Updates the elements at `offset`, between atomics_try_lock and atomics_unlock. */
void update_locked(struct region_header *header, size_t offset, char *elements,
                   const struct update *update, size_t size);

/* Updates blocks, the first at `offset`. The caller holds the lock in `header`. That is NULL in a
 * region that has none, and the elements must then be aligned. */
void update_blocks(struct region_header *header, size_t offset, char *first,
                   const struct update *update, const struct update_strides *strides);

/* Updates pieces that lie in the `extent` bytes at `lowest`, which are mapped at `mapped`. The
 * caller holds the lock. */
void update_pieces(struct region_header *header, size_t lowest, size_t extent, char *mapped,
                   far_type type, far_op op, const far_piece *pieces, size_t count);

/* Whether lock-free instructions can update elements of this type here. */
static inline bool update_can_be_lock_free(const char *elements, far_type type)
{
    size_t each = element_size(type);
    return each <= LARGEST_LOCK_FREE && ((uintptr_t)elements & (each - 1)) == 0;
}

/* Whether the update is of a single element in a hot cell. */
static inline bool update_needs_no_lock(struct region_header *header, size_t offset,
                                        const char *elements, far_type type, size_t size)
{
    return size == element_size(type) && update_can_be_lock_free(elements, type) &&
           cell_is_hot(header, cell_of(offset, elements));
}

#endif
