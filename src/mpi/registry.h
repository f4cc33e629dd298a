/* Finds this library's record for one of the host's handles, with no lock. A record stays in its
 * chain for ever and is reused there, so a reader never meets freed memory. */
#ifndef FARSIDE_MPI_REGISTRY_H
#define FARSIDE_MPI_REGISTRY_H

#include "mpi/host.h"

enum { REGISTRY_BITS = 10 };
/* As wide as the host's handles, which are ints or pointers, so that none needs widening. */
typedef __typeof__(_Generic(MPI_WIN_NULL, int : 0U, default : (uintptr_t)0)) handle_bits;
#define NO_HANDLE ((handle_bits)-1)

/* The first field of a record. */
struct entry {
    _Atomic handle_bits handle;
    struct entry *next;
    _Atomic bool is_taken;
};

struct registry {
    struct entry *_Atomic chains[1 << REGISTRY_BITS];
};

static ALWAYS_INLINE struct entry *_Atomic *registry_chain(struct registry *registry,
                                                           handle_bits handle)
{
    return &registry->chains[(uint32_t)handle * UINT32_C(0x9e3779b1) >> (32 - REGISTRY_BITS)];
}

/* The acquires pair with the releases in registry_take and registry_publish. */
static ALWAYS_INLINE void *registry_find(struct registry *registry, handle_bits handle)
{
    struct entry *entry =
        atomic_load_explicit(registry_chain(registry, handle), memory_order_acquire);
    while (LIKELY(entry) &&
           UNLIKELY(atomic_load_explicit(&entry->handle, memory_order_acquire) != handle))
        entry = entry->next;
    return entry;
}

/* Returns a record of `size` bytes that is zero after its entry, or NULL. registry_find finds it
 * only after registry_publish. */
void *registry_take(struct registry *registry, handle_bits handle, size_t size);
void registry_publish(struct entry *entry, handle_bits handle);
/* Call this for a handle that the host has just made. The host may have reused the value before
 * another thread has released the record of the old object. */
void registry_evict(struct registry *registry, handle_bits handle);
void registry_release(struct entry *entry);

#endif
