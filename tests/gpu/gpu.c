/* Loading the driver for a test, and reading and writing memory of any place. */
#include "gpu/gpu.h"
#include <dlfcn.h>
#include <string.h>

struct gpu gpu;

static _Noreturn void skip(const char *reason)
{
    printf("skipped: %s\n", reason);
    fflush(stdout);
    _exit(EXIT_SKIPPED);
}

void gpu_load(void)
{
    void *library = dlopen(CUDA_LIBRARY, RTLD_NOW);
    if (!library)
        skip("there is no CUDA driver");
#define FIND(name, symbol, parameters) *(void **)&gpu.name = dlsym(library, #symbol);
    CUDA_CALLS(FIND)
    TEST_CALLS(FIND)
    DOUBLE_CONTROLS(FIND)
    if (gpu.init(0) != CUDA_OK)
        skip("there is no CUDA device");
}

void gpu_open(int rank)
{
    int device;
    gpu_load();
    CHECK_CUDA(gpu.get_device(&device, gpu.refuse ? rank % 2 : 0));
    CHECK_CUDA(gpu.retain_primary(&gpu.context, device));
    CHECK_CUDA(gpu.set_current(gpu.context));
    CHECK_CUDA(gpu.create_stream(&gpu.stream, CUDA_NON_BLOCKING));
}

void *memory_new(enum place place, size_t size)
{
    void *memory = NULL;
    cuda_address address = 0;
    if (place == PAGEABLE)
        memory = malloc(size);
    else if (place == PINNED)
        CHECK_CUDA(gpu.allocate_pinned(&memory, size, CUDA_PIN_PORTABLE | CUDA_PIN_MAPPED));
    else if (place == DEVICE)
        CHECK_CUDA(gpu.allocate(&address, size));
    else if (place == MANAGED)
        CHECK_CUDA(gpu.allocate_managed(&address, size, CUDA_ATTACH_GLOBAL));
    else
        CHECK_CUDA(gpu.allocate_pooled(&address, size, gpu.stream));
    if (memory)
        return memset(memory, 0, size);
    CHECK_CUDA(gpu.set_bytes(address, 0, size, gpu.stream));
    CHECK_CUDA(gpu.synchronize(gpu.stream));
    return (void *)(uintptr_t)address;
}

void memory_delete(enum place place, void *memory)
{
    if (place == PAGEABLE)
        free(memory);
    else
        CHECK_CUDA(place == PINNED ? gpu.free_pinned(memory) : gpu.free(ADDRESS(memory)));
}

void memory_copy(void *to, const void *from, size_t size)
{
    CHECK_CUDA(gpu.copy_pageable(ADDRESS(to), ADDRESS(from), size));
    /* A real copy from pageable memory may return before it has arrived. */
    CHECK_CUDA(gpu.synchronize(NULL));
}

static unsigned char *new_pattern(size_t size, uint64_t seed)
{
    unsigned char *bytes = malloc(size);
    CHECK(bytes);
    for (size_t i = 0; i < size; i++)
        bytes[i] = pattern_at(i, seed);
    return bytes;
}

void memory_fill(void *memory, size_t size, uint64_t seed)
{
    unsigned char *bytes = new_pattern(size, seed);
    memory_copy(memory, bytes, size);
    free(bytes);
}

bool memory_equals(const void *memory, const void *expected, size_t size)
{
    void *seen = malloc(size);
    CHECK(seen);
    memory_copy(seen, memory, size);
    bool is_equal = memcmp(seen, expected, size) == 0;
    free(seen);
    return is_equal;
}

bool memory_is_filled(const void *memory, size_t size, uint64_t seed)
{
    unsigned char *bytes = new_pattern(size, seed);
    bool is_equal = memory_equals(memory, bytes, size);
    free(bytes);
    return is_equal;
}

uint64_t memory_word(const void *memory, size_t index)
{
    uint64_t word;
    memory_copy(&word, (const uint64_t *)memory + index, sizeof word);
    return word;
}
