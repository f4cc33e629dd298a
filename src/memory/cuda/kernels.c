/* The kernels' machine code is part of the library, if nvcc was there when it was built. */
#include "memory/cuda/kernels.h"

#include <stdlib.h>
#include <string.h>

#ifdef KERNEL_FATBIN
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "kernel_fatbin: .incbin \"" KERNEL_FATBIN "\"\n"
        ".popsection");
extern __attribute__((visibility("hidden"))) const char kernel_fatbin[];
#else
static const char kernel_fatbin[1];
#endif

enum { MOST_THREADS = 512 };

struct device_kernels {
    struct {
        cuda_kernel kernel;
        int blocks, threads; /* the launch shape that fills the GPU */
    } of[KERNELS];
};

static int load(struct device_kernels *kernels)
{
    static const char *const names[KERNELS] = {"farside_update", "farside_nvshmem"};
    cuda_module module;
    unsigned result = cuda.load_code(&module, kernel_fatbin);
    if (result != CUDA_OK && !kernel_fatbin[0])
        return fail(FAR_ERR_UNSUPPORTED,
                    "this Farside has no GPU code: build it with nvcc on the PATH");
    for (int i = 0; i < KERNELS && result == CUDA_OK; i++) {
        result = cuda.find_kernel(&kernels->of[i].kernel, module, names[i]);
        if (result == CUDA_OK)
            result = cuda.best_shape(&kernels->of[i].blocks, &kernels->of[i].threads,
                                     kernels->of[i].kernel, NULL, 0, MOST_THREADS);
    }
    return cuda_check(result, "load Farside's kernels");
}

static int load_locked(struct device *device)
{
    struct device_kernels *kernels = malloc(sizeof *kernels);
    if (!kernels)
        return fail_memory("the record of Farside's kernels");
    int status = IN_CONTEXT(device->context, load(kernels));
    if (status == FAR_OK)
        device->kernels = kernels;
    else
        free(kernels);
    return status;
}

int device_load_kernels(struct device *device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int status = device->kernels ? FAR_OK : load_locked(device);
    pthread_mutex_unlock(&lock);
    return status;
}

int device_launch(const struct device *device, enum kernel kernel, size_t blocks, size_t threads,
                  cuda_stream stream, const void *argument, size_t size)
{
    const struct device_kernels *kernels = device->kernels;
    void *extra[] = {(void *)CUDA_ARGUMENT_BYTES, (void *)argument, (void *)CUDA_ARGUMENT_SIZE,
                     &size, NULL};
    blocks = min_size(max_size(blocks, 1), (size_t)kernels->of[kernel].blocks);
    threads = min_size(max_size(threads, 1), (size_t)kernels->of[kernel].threads);
    return cuda_check(cuda.launch(kernels->of[kernel].kernel, (unsigned)blocks, 1, 1,
                                  (unsigned)threads, 1, 1, 0, stream, NULL, extra),
                      "launch a kernel");
}

static int update_in(const struct device *device, const struct channel *channel,
                     struct update_launch update, size_t size)
{
    char *old = update.old;
    if (update.operands)
        update.operands = memcpy(channel->pinned, update.operands, size);
    if (old)
        update.old = channel->pinned + CHANNEL_SIZE / 2;
    TRY(device_launch(device, UPDATE_KERNEL, 1, update.count, channel->stream, &update,
                      sizeof update));
    TRY(cuda_check(cuda.synchronize(channel->stream), "finish an atomic update"));
    if (old)
        memcpy(old, update.old, size);
    return FAR_OK;
}

int device_update(struct device *device, struct update_launch update, size_t size)
{
    struct channel *channel = &device->channels[PROGRAM_CHANNEL];
    pthread_mutex_lock(&channel->lock);
    int status = IN_CONTEXT(device->context, update_in(device, channel, update, size));
    pthread_mutex_unlock(&channel->lock);
    return status;
}
