/* Device memory: telling it from the host's, and allocating it. */
#ifndef FARSIDE_MEMORY_CUDA_DEVICE_H
#define FARSIDE_MEMORY_CUDA_DEVICE_H

#include "base/error.h"
#include "memory/cuda/driver.h"
#include "memory/cuda/notice.h"
#include <pthread.h>
#include <stdatomic.h>

/* A channel is a non-blocking stream with pinned staging memory. Both are created in advance,
 * because creating them may wait for a kernel that is itself waiting for the copy. */
struct channel {
    pthread_mutex_t lock; /* held for one copy or one update */
    cuda_context context; /* the stream's */
    cuda_stream stream;
    char *pinned;
    size_t in_flight; /* bytes of `pinned` that unfinished copies may still be reading */
};

#define CHANNEL_SIZE (2 * MIB)
/* There are few channels, because the streams of a context share a few hardware queues.
 * PROGRAM_CHANNEL always stays in the program's context, for memsets, kernels, and mappings of
 * other GPUs' memory. */
enum { AGENT_CHANNEL, FIRST_CALLER_CHANNEL, LAST_CALLER_CHANNEL, PROGRAM_CHANNEL, CHANNELS };

#define STREAM_WORDS_SIZE (4 * KIB)

/* A CUDA context. Its record lasts as long as the process. */
struct device {
    struct device *older;
    cuda_context context;
    int gpu;
    struct device_kernels *_Atomic kernels; /* NULL until they are needed */
    struct channel channels[CHANNELS];
    _Atomic int isolation; /* 1 once device_isolate_copies has succeeded, and -1 if it has failed */
    void *stream_words;    /* Zeroed, pinned words through which the program's streams signal. */
};

enum memory_kind { PAGEABLE, PINNED, ON_DEVICE, MANAGED };

struct pointer_facts {
    enum memory_kind kind;
    cuda_context context; /* NULL for pooled memory */
    int ordinal;
    cuda_address start; /* of the allocation */
    size_t size;
};

struct pointer_facts device_ask(const void *pointer);

/* The same for `size` bytes. A range that is only partly pinned counts as pageable, since CUDA
 * refuses a copy that covers both kinds. */
struct pointer_facts device_ask_range(const void *pointer, size_t size);

static inline bool is_on_device(const void *pointer)
{
    return devices_in_use() && pointer && device_ask(pointer).kind >= ON_DEVICE;
}

int device_of(const struct pointer_facts *facts, struct device **device);
int device_of_context(cuda_context context, struct device **device);
/* The device of the thread's current context. If there is no context, it gives the first GPU if
 * `or_first`, and otherwise NULL. */
int device_current(bool or_first, struct device **device);

/* Between these the context is current, and no graph capture is disturbed. */
int device_enter(cuda_context context, unsigned *saved);
void device_leave(unsigned saved);

/* Does `work` in the context, and gives its status. */
#define IN_CONTEXT(context, work)                     \
    __extension__({                                   \
        unsigned saved_;                              \
        int status_ = device_enter(context, &saved_); \
        if (status_ == FAR_OK) {                      \
            status_ = (work);                         \
            device_leave(saved_);                     \
        }                                             \
        status_;                                      \
    })

/* The same for one call of the driver, in the device's context. */
#define CALL_IN(device, call, action) IN_CONTEXT((device)->context, cuda_check(call, action))

/* For releasing resources. That fails only in a lost context, and must not overwrite the message of
 * an earlier error. */
#define CALL_QUIETLY_IN(device, call)                             \
    do {                                                          \
        unsigned saved_;                                          \
        if (device_enter((device)->context, &saved_) == FAR_OK) { \
            call;                                                 \
            device_leave(saved_);                                 \
        }                                                         \
    } while (0)

/* The stream does not synchronise with the default stream. */
int device_create_stream(const struct device *device, cuda_stream *stream);
void device_destroy_stream(const struct device *device, cuda_stream stream);

/* Both kinds of allocation are zeroed. Pinned memory has the same address on every device. */
int device_allocate(struct device *device, size_t size, void **memory);
int device_clear(struct device *device, void *memory, size_t size);
void device_free(const struct device *device, void *memory);
int device_allocate_pinned(const struct device *device, size_t size, void **memory);
void device_free_pinned(const struct device *device, void *memory);

#endif
