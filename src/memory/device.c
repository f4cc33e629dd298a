/* The devices that this process uses, their allocations, and their mappings of others'. */
#include "memory/device.h"

#include "base/error.h"
#include "base/list.h"
#include "base/sleep.h"
#include "memory/device_program.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct device_mapping {
    struct link in_process;
    const struct device *device;
    struct cuda_handle handle;
    cuda_address address;
    size_t users;
};

_Atomic bool devices_are_noticed;
static struct device *_Atomic newest; /* the list only grows, so it is walked with no lock */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t mapping_lock = PTHREAD_MUTEX_INITIALIZER;
static struct link mappings = {&mappings, &mappings};

/* An MPI or a network's library may load the driver for a program that has no use for it. */
static bool has_context(void)
{
    cuda_context current = NULL;
    int count = 0;
    if (cuda.current(&current) != CUDA_OK || cuda.count_devices(&count) != CUDA_OK)
        return false;
    int is_active = current != NULL;
    for (int ordinal = 0; ordinal < count && !is_active; ordinal++) {
        int device;
        unsigned flags;
        if (cuda.get_device(&device, ordinal) == CUDA_OK)
            cuda.primary_state(device, &flags, &is_active);
    }
    return is_active;
}

static void notice_by_program(void)
{
    if (program_uses_cuda() && cuda_load() == FAR_OK)
        atomic_store(&devices_are_noticed, true);
}

void devices_notice(const void *pointer)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, notice_by_program);
    if (!devices_in_use() && cuda_is_loaded() &&
        (has_context() || (pointer && device_ask(pointer).kind >= ON_DEVICE)))
        atomic_store(&devices_are_noticed, true);
}

int devices_require(void)
{
    TRY(cuda_start());
    atomic_store(&devices_are_noticed, true);
    return FAR_OK;
}

/* The kernel reads the word, and gives an error where this thread would fault. */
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
    /* After a kernel has crashed, any call may fail. A copy will say why. */
    if (UNLIKELY(result != CUDA_OK && result != CUDA_NOT_STARTED))
        return (struct pointer_facts){.kind = host_can_read(pointer) ? PAGEABLE : ON_DEVICE};
    if (is_managed)
        facts.kind = MANAGED;
    else if (type != 0)
        facts.kind = type == CUDA_TYPE_HOST ? PINNED : ON_DEVICE;
    return facts;
}

int device_enter(const struct device *device, unsigned *saved)
{
    TRY(cuda_check(cuda.push(device->context), "enter the memory's context"));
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

/* Sets `status` to that of a call of the driver, made in the device's context. */
#define CALL_IN(device, status, call, action)     \
    do {                                          \
        unsigned saved_;                          \
        (status) = device_enter(device, &saved_); \
        if ((status) == FAR_OK) {                 \
            (status) = cuda_check(call, action);  \
            device_leave(saved_);                 \
        }                                         \
    } while (0)

int device_allocate_pinned(const struct device *device, size_t size, void **memory)
{
    int status;
    CALL_IN(device, status, cuda.allocate_pinned(memory, size, CUDA_PIN_PORTABLE | CUDA_PIN_MAPPED),
            "allocate pinned host memory");
    if (status == FAR_OK)
        memset(*memory, 0, size);
    return status;
}

/* Giving back fails only in a context that is lost, and must not hide an earlier error's message.
 */
#define CALL_QUIETLY_IN(device, call)                  \
    do {                                               \
        unsigned saved_;                               \
        if (device_enter(device, &saved_) == FAR_OK) { \
            call;                                      \
            device_leave(saved_);                      \
        }                                              \
    } while (0)

void device_free_pinned(const struct device *device, void *memory)
{
    if (memory)
        CALL_QUIETLY_IN(device, cuda.free_pinned(memory));
}

static int open_channels(struct device *device)
{
    void *pinned = NULL;
    int status =
        device_allocate_pinned(device, CHANNELS * CHANNEL_SIZE + STREAM_WORDS_SIZE, &pinned);
    for (size_t i = 0; i < CHANNELS && status == FAR_OK; i++) {
        struct channel *channel = &device->channels[i];
        pthread_mutex_init(&channel->lock, NULL);
        channel->pinned = (char *)pinned + i * CHANNEL_SIZE;
        CALL_IN(device, status, cuda.create_stream(&channel->stream, CUDA_NON_BLOCKING),
                "create a stream");
    }
    if (status == FAR_OK) {
        device->stream_words = (char *)pinned + CHANNELS * CHANNEL_SIZE;
        return FAR_OK;
    }
    for (size_t i = 0; i < CHANNELS && device->channels[i].stream; i++)
        CALL_QUIETLY_IN(device, cuda.destroy_stream(device->channels[i].stream));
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
    int status = open_channels(device);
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
    static _Atomic cuda_context primaries[REMEMBERED]; /* retained, like the records, for good */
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

int device_allocate(struct device *device, size_t size, void **memory)
{
    cuda_address address = 0;
    int status;
    CALL_IN(device, status, cuda.allocate(&address, size), "allocate device memory");
    TRY(status);
    CALL_IN(device, status, clear(device->channels[FIRST_CALLER_CHANNEL].stream, address, size),
            "clear device memory");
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
