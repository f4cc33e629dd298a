/* Device memory: telling it from the host's, allocating it, and mapping a neighbour's. */
#ifndef FARSIDE_MEMORY_DEVICE_H
#define FARSIDE_MEMORY_DEVICE_H

#include "memory/device_driver.h"
#include <pthread.h>
#include <stdatomic.h>

/* A stream that waits for no other, and pinned memory for it. Both are made in advance, because
 * making them may wait for a kernel that is itself waiting for the copy. */
struct channel {
    pthread_mutex_t lock; /* held for one copy, which waits for nothing but the copy engine */
    cuda_stream stream;
    char *pinned;
    size_t in_flight; /* the pinned bytes that copies which nobody has waited for may be reading */
};

#define CHANNEL_SIZE (2 * MIB)
/* Few, because the streams of a process share a few hardware queues. */
enum { AGENT_CHANNEL, FIRST_CALLER_CHANNEL, CHANNELS = FIRST_CALLER_CHANNEL + 2 };

#define STREAM_WORDS_SIZE (4 * KIB)

/* A CUDA context. Its record lasts as long as the process. */
struct device {
    struct device *older;
    cuda_context context;
    struct channel channels[CHANNELS];
    void *
        stream_words; /* zeroed and pinned in advance too, for the program's streams to signal by */
};

extern __attribute__((visibility("hidden"))) _Atomic bool devices_are_noticed;

/* Whether a pointer may be a device's. Acquire pairs with the store that follows the driver's
 * loading. */
static inline bool devices_in_use(void)
{
    return UNLIKELY(atomic_load_explicit(&devices_are_noticed, memory_order_acquire));
}

/* Both set devices_in_use for good: the first if the program was built for CUDA, or has a context,
 * or `pointer` is a device's; the second after starting the driver. */
void devices_notice(const void *pointer);
int devices_require(void);

enum memory_kind { PAGEABLE, PINNED, ON_DEVICE, MANAGED };

struct pointer_facts {
    enum memory_kind kind;
    cuda_context context; /* NULL for pooled memory */
    int ordinal;
    cuda_address start; /* of the allocation */
    size_t size;
};

struct pointer_facts device_ask(const void *pointer);

static inline bool is_on_device(const void *pointer)
{
    return devices_in_use() && pointer && device_ask(pointer).kind >= ON_DEVICE;
}

int device_of(const struct pointer_facts *facts, struct device **device);
int device_of_context(cuda_context context, struct device **device);
/* That of the thread's current context. With none, NULL, or if `or_first` the first GPU. */
int device_current(bool or_first, struct device **device);

/* Between these the device's context is current, and no graph capture is disturbed. */
int device_enter(const struct device *device, unsigned *saved);
void device_leave(unsigned saved);

/* Zeroed. Pinned memory has the same address on every device. */
int device_allocate(struct device *device, size_t size, void **memory);
void device_free(const struct device *device, void *memory);
int device_allocate_pinned(const struct device *device, size_t size, void **memory);
void device_free_pinned(const struct device *device, void *memory);

/* What another process needs to map an address. */
struct device_key {
    struct cuda_handle handle;
    uint64_t offset; /* into the allocation */
};

bool device_export(const struct device *device, const void *pointer, struct device_key *key);
/* NULL if the driver refuses. Keys to one allocation share a mapping. */
struct device_mapping *device_map(const struct device *device, const struct device_key *key,
                                  char **pointer);
void device_unmap(struct device_mapping *mapping);

#endif
