/* A program that makes its CUDA context after shmem_init, and puts device buffers to host memory.
 * The argument says what it does in between, by which the library may notice. */
#include "gpu/gpu.h"
#include <dlfcn.h>
#include <farside.h>
#include <shmemx.h>
#include <string.h>

#ifdef WITH_DEVICE_CODE
__attribute__((section(".nv_fatbin"), used)) static const char device_code[8] = "kernels";
#elif defined(WITH_IMPORT)
unsigned cuMemAlloc_v2(cuda_address *address, size_t size);
unsigned (*volatile allocate)(cuda_address *address, size_t size) = cuMemAlloc_v2;
#endif

/* Only a program that shows a sign has the driver loaded for it, and none has it started. */
static void check_driver(bool has_sign)
{
    void *driver = dlopen(CUDA_LIBRARY, RTLD_NOW | RTLD_NOLOAD);
    CHECK_EQUAL(driver != NULL, has_sign);
    if (driver) {
        *(void **)&gpu.count_devices = dlsym(driver, "cuDeviceGetCount");
        CHECK_EQUAL(gpu.count_devices(&(int){0}), CUDA_NOT_STARTED);
    }
}

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 2);
    const char *occasion = arguments[1];
    shmem_init();
    int me = shmem_my_pe();
    long *heap = shmem_calloc(3, sizeof(long));
    shmem_long_put(heap + 2, &(long){5}, 1, 1 - me);
    check_driver(strcmp(occasion, "nothing") == 0);
    gpu_open(me);
    long *buffer = memory_new(DEVICE, 2 * sizeof(long));
    memory_fill(buffer, 2 * sizeof(long), (uint64_t)me);

    if (strcmp(occasion, "allocation") == 0)
        CHECK(shmem_malloc(1));
    else if (strcmp(occasion, "stream") == 0)
        CHECK_OK(far_stream_put(gpu.stream, shmemx_region_of(heap, NULL), me, 0, NULL, 0, NULL));
    else if (strcmp(occasion, "negotiation") == 0)
        CHECK_OK(far_negotiate(&(far_features){.memory_kinds = FAR_MEMORY_CUDA}, NULL));

    shmem_long_put(heap, buffer, 1, 1 - me);
    shmem_putmem(heap + 1, buffer + 1, sizeof(long), 1 - me);
    shmem_barrier_all();
    CHECK(memory_is_filled(heap, 2 * sizeof(long), (uint64_t)(1 - me)) && heap[2] == 5);
    shmem_finalize();
    return 0;
}
