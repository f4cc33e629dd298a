/* The devices that this process uses, and their allocations. */
#include "memory/cuda/device.h"

#include "base/error.h"
#include "base/sleep.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct device *_Atomic newest; /* the list only grows, so it is walked with no lock */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

/* A futex call reads the word, and fails with EFAULT where a load would crash. */
static COLD bool host_can_read(const void *pointer)
{
    return syscall(SYS_futex, round_down((uintptr_t)pointer, sizeof(uint32_t)), FUTEX_WAIT_PRIVATE,
                   UINT32_MAX, &(struct timespec){0}, NULL, 0) == 0 ||
           errno != EFAULT;
}

struct pointer_facts device_ask(const void *pointer)
{
    struct pointer_facts facts = {0};
    unsigned type = 0;
    unsigned is_managed = 0;
    unsigned questions[] = {CUDA_ASK_TYPE,    CUDA_ASK_MANAGED, CUDA_ASK_CONTEXT,
                            CUDA_ASK_ORDINAL, CUDA_ASK_START,   CUDA_ASK_SIZE};
    void *answers[] = {&type,          &is_managed,  &facts.context,
                       &facts.ordinal, &facts.start, &facts.size};
    /* Memory that the driver does not know leaves every answer zero. */
    unsigned result = cuda.ask(COUNT_OF(questions), questions, answers, (uintptr_t)pointer);
    /* After a kernel has crashed, any call may fail. Guess the kind; the copy will report the
     * error. */
    if (UNLIKELY(result != CUDA_OK && result != CUDA_NOT_STARTED && result != CUDA_NO_DEVICE))
        return (struct pointer_facts){.kind = host_can_read(pointer) ? PAGEABLE : ON_DEVICE};
    if (is_managed)
        facts.kind = MANAGED;
    else if (type != 0)
        facts.kind = type == CUDA_TYPE_HOST ? PINNED : ON_DEVICE;
    return facts;
}

struct pointer_facts device_ask_range(const void *pointer, size_t size)
{
    struct pointer_facts facts = device_ask(pointer);
    if (facts.kind == PINNED && !range_fits((uintptr_t)pointer - facts.start, size, facts.size))
        facts.kind = PAGEABLE;
    return facts;
}

int device_enter(cuda_context context, unsigned *saved)
{
    TRY(cuda_check(cuda.push(context), "enter the memory's context"));
    /* Otherwise waiting for a stream here would spoil a capture that any thread has begun. */
    *saved = CUDA_CAPTURE_RELAXED;
    cuda.swap_capture_mode(saved);
    return FAR_OK;
}

void device_leave(unsigned saved)
{
    cuda_context left;
    cuda.swap_capture_mode(&saved);
    cuda.pop(&left);
}

int device_allocate_pinned(const struct device *device, size_t size, void **memory)
{
    unsigned flags = CUDA_PIN_PORTABLE | CUDA_PIN_MAPPED;
    int status =
        CALL_IN(device, cuda.allocate_pinned(memory, size, flags), "allocate pinned host memory");
    if (status == FAR_OK)
        memset(*memory, 0, size);
    return status;
}

void device_free_pinned(const struct device *device, void *memory)
{
    if (memory)
        CALL_QUIETLY_IN(device, cuda.free_pinned(memory));
}

int device_create_stream(const struct device *device, cuda_stream *stream)
{
    return CALL_IN(device, cuda.create_stream(stream, CUDA_NON_BLOCKING), "create a stream");
}

void device_destroy_stream(const struct device *device, cuda_stream stream)
{
    CALL_QUIETLY_IN(device, cuda.destroy_stream(stream));
}

static int open_channels(struct device *device)
{
    void *pinned = NULL;
    int status =
        device_allocate_pinned(device, CHANNELS * CHANNEL_SIZE + STREAM_WORDS_SIZE, &pinned);
    for (size_t i = 0; i < CHANNELS && status == FAR_OK; i++) {
        struct channel *channel = &device->channels[i];
        pthread_mutex_init(&channel->lock, NULL);
        channel->context = device->context;
        channel->pinned = (char *)pinned + i * CHANNEL_SIZE;
        status = device_create_stream(device, &channel->stream);
    }
    if (status == FAR_OK) {
        device->stream_words = (char *)pinned + CHANNELS * CHANNEL_SIZE;
        return FAR_OK;
    }
    for (size_t i = 0; i < CHANNELS && device->channels[i].stream; i++)
        device_destroy_stream(device, device->channels[i].stream);
    device_free_pinned(device, pinned);
    return status;
}

static struct device *find(cuda_context context)
{
    struct device *device = atomic_load(&newest);
    while (device && device->context != context)
        device = device->older;
    return device;
}

static int open_locked(cuda_context context, struct device **result)
{
    struct device *device = calloc(1, sizeof *device);
    if (!device)
        return fail_memory("a device's record");
    device->context = context;
    device->older = atomic_load(&newest);
    int status = CALL_IN(device, cuda.current_device(&device->gpu), "tell a context's device");
    if (status == FAR_OK)
        status = open_channels(device);
    if (status != FAR_OK) {
        free(device);
        return status;
    }
    atomic_store(&newest, device);
    *result = device;
    return FAR_OK;
}

int device_of_context(cuda_context context, struct device **device)
{
    *device = find(context);
    if (LIKELY(*device))
        return FAR_OK;
    pthread_mutex_lock(&opening);
    *device = find(context);
    int status = *device ? FAR_OK : open_locked(context, device);
    pthread_mutex_unlock(&opening);
    return status;
}

static int device_of_ordinal(int ordinal, struct device **device)
{
    enum { REMEMBERED = 64 };
    static _Atomic cuda_context primaries[REMEMBERED]; /* never released */
    bool is_remembered = (unsigned)ordinal < REMEMBERED;
    cuda_context context = is_remembered ? atomic_load(&primaries[ordinal]) : NULL;
    if (!context) {
        int gpu;
        TRY(cuda_check(cuda.get_device(&gpu, ordinal), "find the device"));
        TRY(cuda_check(cuda.retain_primary(&context, gpu), "open the device"));
        if (is_remembered)
            atomic_store(&primaries[ordinal], context);
    }
    return device_of_context(context, device);
}

int device_of(const struct pointer_facts *facts, struct device **device)
{
    return facts->context ? device_of_context(facts->context, device)
                          : device_of_ordinal(facts->ordinal, device);
}

int device_current(bool or_first, struct device **device)
{
    cuda_context context = NULL;
    *device = NULL;
    TRY(cuda_check(cuda.current(&context), "tell the current context"));
    if (context)
        return device_of_context(context, device);
    return or_first ? device_of_ordinal(0, device) : FAR_OK;
}

static unsigned clear(cuda_stream stream, cuda_address address, size_t size)
{
    unsigned result = cuda.set_bytes(address, 0, size, stream);
    return result == CUDA_OK ? cuda.synchronize(stream) : result;
}

int device_clear(struct device *device, void *memory, size_t size)
{
    cuda_stream stream = device->channels[PROGRAM_CHANNEL].stream;
    return CALL_IN(device, clear(stream, (uintptr_t)memory, size), "clear device memory");
}

int device_allocate(struct device *device, size_t size, void **memory)
{
    cuda_address address = 0;
    TRY(CALL_IN(device, cuda.allocate(&address, size), "allocate device memory"));
    int status = device_clear(device, (void *)(uintptr_t)address, size);
    if (status == FAR_OK)
        *memory = (void *)(uintptr_t)address;
    else
        device_free(device, (void *)(uintptr_t)address);
    return status;
}

void device_free(const struct device *device, void *memory)
{
    if (memory)
        CALL_QUIETLY_IN(device, cuda.free((uintptr_t)memory));
}
