/* A mapping keeps its allocation alive, so every handle is released as soon as it has been used. */
#include "memory/cuda/reservation.h"

#include <stdlib.h>

struct mapped_chunk {
    struct link in_reservation;
    size_t offset, size;
};

static struct chunk find_chunk(const void *address)
{
    cuda_allocation allocation;
    cuda_address start;
    size_t size;
    if (cuda.retain(&allocation, (void *)address) != CUDA_OK)
        return (struct chunk){0};
    cuda.release(allocation);
    if (cuda.mapped_range(&start, &size, (uintptr_t)address) != CUDA_OK)
        return (struct chunk){0};
    return (struct chunk){(char *)(uintptr_t)start, size};
}

struct chunk chunk_at(const struct device *device, const void *address)
{
    struct chunk chunk = {0};
    CALL_QUIETLY_IN(device, chunk = find_chunk(address));
    return chunk;
}

static int export_chunk(struct chunk chunk)
{
    cuda_allocation allocation;
    int descriptor;
    if (cuda.retain(&allocation, chunk.start) != CUDA_OK)
        return -1;
    unsigned result = cuda.export_allocation(&descriptor, allocation, CUDA_BY_DESCRIPTOR, 0);
    cuda.release(allocation);
    return result == CUDA_OK ? descriptor : -1;
}

int chunk_export(const struct device *device, struct chunk chunk)
{
    int descriptor = -1;
    CALL_QUIETLY_IN(device, descriptor = export_chunk(chunk));
    return descriptor;
}

int reservation_open(struct reservation *reservation, const struct device *device, size_t size,
                     size_t alignment)
{
    cuda_address base = 0;
    TRY(CALL_IN(device, cuda.reserve(&base, size, alignment, 0, 0), "reserve device addresses"));
    *reservation =
        (struct reservation){.device = device, .base = (char *)(uintptr_t)base, .size = size};
    list_init(&reservation->chunks);
    return FAR_OK;
}

void reservation_close(struct reservation *reservation)
{
    if (!reservation->base)
        return;
    reservation_unmap(reservation, 0, reservation->size);
    CALL_QUIETLY_IN(reservation->device,
                    cuda.unreserve((uintptr_t)reservation->base, reservation->size));
    reservation->base = NULL;
}

/* Takes over the handle. */
static unsigned map(struct reservation *reservation, size_t offset, size_t size,
                    cuda_allocation allocation)
{
    struct cuda_access access = {CUDA_ON_DEVICE, reservation->device->gpu, CUDA_READ_WRITE};
    cuda_address address = (uintptr_t)reservation->base + offset;
    struct mapped_chunk *record = malloc(sizeof *record);
    unsigned result = record ? cuda.map(address, size, 0, allocation, 0) : CUDA_OUT_OF_MEMORY;
    cuda.release(allocation);
    if (result == CUDA_OK) {
        result = cuda.set_access(address, size, &access, 1);
        if (result != CUDA_OK)
            cuda.unmap(address, size);
    }
    if (result != CUDA_OK) {
        free(record);
        return result;
    }
    *record = (struct mapped_chunk){.offset = offset, .size = size};
    list_append(&reservation->chunks, &record->in_reservation);
    return CUDA_OK;
}

/* `obtain` is a call of the driver that sets `allocation`. */
#define OBTAIN_AND_MAP(reservation, offset, size, obtain, action)                     \
    cuda_allocation allocation = 0;                                                   \
    TRY(CALL_IN((reservation)->device, obtain, action));                              \
    return CALL_IN((reservation)->device, map(reservation, offset, size, allocation), \
                   "map device memory")

int reservation_allocate(struct reservation *reservation, size_t offset, size_t size)
{
    struct cuda_properties properties = {.type = CUDA_RESIDENT,
                                         .handle_types = CUDA_BY_DESCRIPTOR,
                                         .location = CUDA_ON_DEVICE,
                                         .device = reservation->device->gpu};
    OBTAIN_AND_MAP(reservation, offset, size, cuda.create(&allocation, size, &properties, 0),
                   "allocate device memory");
}

int reservation_alias(struct reservation *reservation, size_t offset, struct chunk chunk)
{
    OBTAIN_AND_MAP(reservation, offset, chunk.size, cuda.retain(&allocation, chunk.start),
                   "find the buffer's allocation");
}

int reservation_import(struct reservation *reservation, size_t offset, size_t size, int descriptor)
{
    OBTAIN_AND_MAP(
        reservation, offset, size,
        cuda.import_allocation(&allocation, (void *)(intptr_t)descriptor, CUDA_BY_DESCRIPTOR),
        "import another process's device memory");
}

void reservation_unmap(struct reservation *reservation, size_t offset, size_t size)
{
    LIST_EACH (item, &reservation->chunks) {
        struct mapped_chunk *chunk = CONTAINER_OF(item, struct mapped_chunk, in_reservation);
        if (chunk->offset - offset >= size)
            continue;
        CALL_QUIETLY_IN(reservation->device,
                        cuda.unmap((uintptr_t)reservation->base + chunk->offset, chunk->size));
        list_remove(item);
        free(chunk);
    }
}
