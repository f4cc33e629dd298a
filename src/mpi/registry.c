/* Taking and releasing records. */
#include "mpi/registry.h"

#include "base/allocate.h"

void *registry_take(struct registry *registry, handle_bits handle, size_t size)
{
    struct entry *_Atomic *chain = registry_chain(registry, handle);
    struct entry *entry = atomic_load(chain);
    for (; entry; entry = entry->next) {
        if (!atomic_exchange(&entry->is_taken, true)) {
            memset(entry + 1, 0, size - sizeof *entry);
            return entry;
        }
    }
    entry = allocate_apart(size);
    if (!entry)
        return NULL;
    atomic_init(&entry->handle, NO_HANDLE);
    atomic_init(&entry->is_taken, true);
    entry->next = atomic_load(chain);
    while (!atomic_compare_exchange_weak(chain, &entry->next, entry))
        continue;
    return entry;
}

void registry_publish(struct entry *entry, handle_bits handle)
{
    atomic_store_explicit(&entry->handle, handle, memory_order_release);
}

void registry_evict(struct registry *registry, handle_bits handle)
{
    struct entry *entry = registry_find(registry, handle);
    if (entry)
        atomic_compare_exchange_strong(&entry->handle, &handle, NO_HANDLE);
}

void registry_release(struct entry *entry)
{
    atomic_store(&entry->handle, NO_HANDLE);
    atomic_store(&entry->is_taken, false);
}
