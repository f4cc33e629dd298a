/* IPC handles, and what else has to hold before two processes use the same device memory. */
#include "memory/cuda/peer.h"

#include "base/list.h"
#include <stdlib.h>
#include <string.h>

struct device_mapping {
    struct link in_process;
    const struct device *device;
    struct cuda_handle handle;
    cuda_address address;
    size_t users;
};

static pthread_mutex_t mapping_lock = PTHREAD_MUTEX_INITIALIZER;
static struct link mappings = {&mappings, &mappings};

/* Memory from cuMemMap rejects the attribute. The context's flag then does the same for all
 * memory. */
static unsigned make_synchronous(const void *pointer)
{
    unsigned flags = 0;
    unsigned result =
        cuda.set_attribute(&(unsigned){1}, CUDA_SYNCHRONOUS_MEMORY, (uintptr_t)pointer);
    if (result == CUDA_OK || !cuda.set_context_flags)
        return result;
    result = cuda.context_flags(&flags);
    /* Setting flags waits for other threads' calls, even if it changes nothing. */
    if (result != CUDA_OK || flags & CUDA_SYNCHRONOUS_CONTEXT)
        return result;
    return cuda.set_context_flags(flags | CUDA_SYNCHRONOUS_CONTEXT);
}

int device_make_synchronous(const struct device *device, const void *pointer)
{
    return CALL_IN(device, make_synchronous(pointer),
                   "make memsets of a region's memory synchronous");
}

struct cuda_uuid device_identify(const struct device *device)
{
    struct cuda_uuid uuid;
    return cuda.identify(&uuid, device->gpu) == CUDA_OK ? uuid : (struct cuda_uuid){{0}};
}

/* Nothing can be asked about a GPU that CUDA_VISIBLE_DEVICES hides. */
bool device_has_atomics_on(const struct device *device, struct cuda_uuid gpu)
{
    int other;
    for (int ordinal = 0; cuda.get_device(&other, ordinal) == CUDA_OK; ordinal++) {
        struct cuda_uuid uuid;
        int answer = 0;
        if (cuda.identify(&uuid, other) == CUDA_OK && memcmp(&uuid, &gpu, sizeof gpu) == 0)
            return other == device->gpu ||
                   (cuda.ask_link(&answer, CUDA_LINK_HAS_ATOMICS, device->gpu, other) == CUDA_OK &&
                    answer);
    }
    return false;
}

bool device_export(const struct device *device, const void *pointer, struct device_key *key)
{
    struct pointer_facts facts = device_ask(pointer);
    unsigned result = CUDA_INVALID_VALUE;
    key->offset = (uintptr_t)pointer - facts.start;
    if (facts.kind == ON_DEVICE)
        CALL_QUIETLY_IN(device, result = cuda.get_handle(&key->handle, facts.start));
    return result == CUDA_OK;
}

static struct device_mapping *map_locked(const struct device *device,
                                         const struct cuda_handle *handle)
{
    LIST_EACH (item, &mappings) {
        struct device_mapping *mapping = CONTAINER_OF(item, struct device_mapping, in_process);
        if (mapping->device == device && memcmp(&mapping->handle, handle, sizeof *handle) == 0)
            return mapping;
    }
    struct device_mapping *mapping = calloc(1, sizeof *mapping);
    unsigned result = CUDA_INVALID_VALUE;
    if (mapping)
        CALL_QUIETLY_IN(
            device, result = cuda.open_handle(&mapping->address, *handle, CUDA_LAZY_PEER_ACCESS));
    if (!mapping || result != CUDA_OK) {
        free(mapping);
        return NULL;
    }
    mapping->device = device;
    mapping->handle = *handle;
    list_append(&mappings, &mapping->in_process);
    return mapping;
}

struct device_mapping *device_map(const struct device *device, const struct device_key *key,
                                  char **pointer)
{
    pthread_mutex_lock(&mapping_lock);
    struct device_mapping *mapping = map_locked(device, &key->handle);
    if (mapping) {
        mapping->users++;
        *pointer = (char *)(uintptr_t)(mapping->address + key->offset);
    }
    pthread_mutex_unlock(&mapping_lock);
    return mapping;
}

void device_unmap(struct device_mapping *mapping)
{
    pthread_mutex_lock(&mapping_lock);
    if (--mapping->users == 0) {
        CALL_QUIETLY_IN(mapping->device, cuda.close_handle(mapping->address));
        list_remove(&mapping->in_process);
        free(mapping);
    }
    pthread_mutex_unlock(&mapping_lock);
}
