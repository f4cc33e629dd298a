/* Carrying out an atomic update on mapped memory: the same code for origins and for the agent. */
#ifndef FARSIDE_CORE_UPDATE_H
#define FARSIDE_CORE_UPDATE_H

#include "base/atomic_element.h"
#include "base/kernels.h"
#include "core/region.h"

struct update {
    far_type type;
    far_op op;
    const char *operands;
    const char *expected; /* set for a compare-and-swap, of one element */
    char *old;            /* may be NULL */
};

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

static inline bool update_try_lock(struct region_header *header, int process)
{
    uint32_t nobody = 0;
    return atomic_compare_exchange_strong(&header->atomics_lock, &nobody, (uint32_t)process + 1);
}

static inline void update_unlock(struct region_header *header)
{
    /* Release pairs with the next holder's update_try_lock. */
    atomic_store_explicit(&header->atomics_lock, 0, memory_order_release);
}

/* Between update_try_lock and update_unlock. `old` may be the same memory as an operand. */
void update_locked(char *elements, const struct update *update, size_t size);

#endif
