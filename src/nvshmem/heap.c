/* Every PE keeps its own records and reaches the same decisions, as in OpenSHMEM's heap. The lower
 * half of the reservation is for blocks, and the upper for the program's own registered buffers.
 * Memory is never given back before the end, because unmapping waits for running kernels. */
#include "nvshmem/heap.h"

#include "job/region.h"
#include "memory/arena.h"
#include "progress/tagged.h"

/* Programs rely on the alignment that cudaMalloc gives. */
#define LEAST_ALIGNMENT ((size_t)512)
#define MOST_ALIGNMENT (512 * MIB)
#define TEAM_WORDS_SIZE (sizeof(uint64_t) * FAR_NVSHMEM_TEAMS * FAR_NVSHMEM_TEAM_WORDS)
#define NO_BLOCK SIZE_MAX

static struct reservation reservation;
static struct arena blocks, buffers;
/* How far each half may be accessed. Other threads communicate while one allocates. */
static _Atomic size_t blocks_end, buffers_end;

static int reserve(void)
{
    size_t half = 0;
    TRY(cuda_check(cuda.total_memory(&half, nvshmem.device->gpu), "tell the size of the device"));
    TRY(far_reduce(nvshmem.job->world, &half, &half, 1, FAR_UINT64, FAR_MIN));
    half = round_up(half, MOST_ALIGNMENT);
    blocks.capacity = buffers.capacity = half;
    TRY(reservation_open(&reservation, nvshmem.device, 2 * half, MOST_ALIGNMENT));
    TRY(reservation_allocate(&reservation, 0, CHUNK_GRAIN));
    blocks_end = CHUNK_GRAIN;
    size_t offset;
    if (!arena_prepare(&blocks) || !arena_take(&blocks, TEAM_WORDS_SIZE, LEAST_ALIGNMENT, &offset))
        return fail_memory("the records of the symmetric heap");
    return device_clear(nvshmem.device, reservation.base, TEAM_WORDS_SIZE);
}

int device_heap_open(void)
{
    TRY(reserve());
    return region_expose_reservation(nvshmem.job->world, reservation.base, reservation.size,
                                     &(far_region_options){.flags = FAR_REGION_GPU_ATOMICS},
                                     &nvshmem.region);
}

void device_heap_close(void)
{
    reservation_close(&reservation);
    arena_clear(&blocks);
    arena_clear(&buffers);
    blocks_end = buffers_end = 0;
}

size_t device_heap_offset(const char *name, const void *address, size_t size)
{
    size_t offset = (uintptr_t)address - (uintptr_t)reservation.base;
    if (!range_fits(offset, size, blocks_end) &&
        !range_fits(offset - blocks.capacity, size, buffers_end))
        nvshmem_refuse(name, FAR_ERR_RANGE, 0, address);
    return offset;
}

static void withdraw(size_t offset, size_t size)
{
    region_unmap_range(nvshmem.region, offset, size);
    reservation_unmap(&reservation, offset, size);
}

/* Collective. `status` says whether this PE has mapped its own range. Either every PE then maps its
 * peers' ranges, or every PE unmaps its own. */
static int publish(int status, size_t offset, size_t size)
{
    status = tagged_agree(nvshmem.job->world, status);
    if (status == FAR_OK)
        status = region_map_range(nvshmem.region, offset, size);
    if (status != FAR_OK)
        withdraw(offset, size);
    return status;
}

static int grow_by(size_t size)
{
    TRY(publish(reservation_allocate(&reservation, blocks_end, size), blocks_end, size));
    blocks_end += size;
    return FAR_OK;
}

/* Each chunk costs every PE a mapping for each neighbour, so the heap grows by at least an eighth.
 */
static int grow_to(size_t end)
{
    if (end <= blocks_end)
        return FAR_OK;
    size_t needed = round_up(end - blocks_end, CHUNK_GRAIN);
    size_t wished = min_size(round_up(blocks_end / 8, CHUNK_GRAIN), blocks.capacity - blocks_end);
    return wished > needed && grow_by(wished) == FAR_OK ? FAR_OK : grow_by(needed);
}

struct request {
    size_t size, alignment;
};

/* A barrier, after which every PE has the same request. The largest of unequal sizes suits all. */
static int agree(const char *name, struct arena *arena, size_t block, struct request *request)
{
    uint64_t most[] = {block, ~(uint64_t)block, request->size, request->alignment,
                       !arena_prepare(arena)};
    host_quiet(name);
    must(name, far_reduce(nvshmem.job->world, most, most, COUNT_OF(most), FAR_UINT64, FAR_MAX));
    if (most[0] != ~most[1])
        die(name, "the PEs did not all pass the same block of the symmetric heap");
    *request = (struct request){most[2], most[3]};
    return most[4] ? fail_memory("the records of the symmetric heap") : FAR_OK;
}

static int take(const char *name, struct arena *arena, struct request *request, size_t *offset)
{
    TRY(agree(name, arena, NO_BLOCK, request));
    if (request->alignment > MOST_ALIGNMENT)
        return fail(FAR_ERR_MEMORY, "the heap is aligned to %zu bytes only", MOST_ALIGNMENT);
    if (request->size > arena->capacity ||
        !arena_take(arena, round_up(request->size, LEAST_ALIGNMENT), request->alignment, offset))
        return fail(FAR_ERR_MEMORY, "the heap has no such room among its %zu bytes",
                    arena->capacity);
    return FAR_OK;
}

/* Ends an allocation. Returns NULL if memory is short, or if a buffer cannot be registered. */
static void *answer(const char *name, int status, size_t offset, size_t size)
{
    if (status == FAR_ERR_PEER)
        must(name, status);
    if (status != FAR_OK && nvshmem.job->rank == 0 &&
        (status != FAR_ERR_MEMORY || nvshmem.job->settings.debug))
        say("%s: no block of %zu bytes: %s", name, size, far_error_message());
    must(name, far_barrier(nvshmem.job->world));
    return status == FAR_OK ? reservation.base + offset : NULL;
}

void *far_nvshmem_allocate(const char *name, size_t count, size_t size, size_t alignment,
                           int zeroes)
{
    far_nvshmem_require_device(name);
    struct request request = {bytes_of(count, size), max_size(alignment, LEAST_ALIGNMENT)};
    if (request.size == 0)
        return NULL;
    if (alignment == 0 || (alignment & (alignment - 1)))
        die(name, "the alignment %zu is not a power of two", alignment);
    size_t offset = 0;
    int status = take(name, &blocks, &request, &offset);
    if (status == FAR_OK && (status = grow_to(offset + request.size)) != FAR_OK)
        arena_give(&blocks, offset);
    if (status == FAR_OK && zeroes)
        must(name, device_clear(nvshmem.device, reservation.base + offset, request.size));
    return answer(name, status, offset, request.size);
}

static int alias(size_t offset, char *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct chunk chunk = chunk_at(nvshmem.device, buffer + done);
        if (chunk.start != buffer + done || chunk.size == 0 || chunk.size > size - done)
            return fail(FAR_ERR_ARGUMENT,
                        "the %zu bytes at address %p are not whole allocations from cuMemCreate",
                        size, (void *)buffer);
        TRY(reservation_alias(&reservation, offset + done, chunk));
        done += chunk.size;
    }
    return FAR_OK;
}

void *far_nvshmem_register(const char *name, void *buffer, size_t size)
{
    far_nvshmem_require_device(name);
    struct request request = {max_size(size, 1), CHUNK_GRAIN};
    size_t block = 0;
    int status = take(name, &buffers, &request, &block);
    size_t offset = blocks.capacity + block;
    if (status == FAR_OK) {
        status = publish(alias(offset, buffer, request.size), offset, request.size);
        if (status != FAR_OK)
            arena_give(&buffers, block);
        buffers_end = arena_top(&buffers);
    }
    return answer(name, status, offset, request.size);
}

void far_nvshmem_free(const char *name, void *block)
{
    nvshmem_enter(name);
    if (!block)
        return;
    size_t offset = (uintptr_t)block - (uintptr_t)reservation.base;
    bool is_buffer = offset >= blocks.capacity;
    struct arena *arena = is_buffer ? &buffers : &blocks;
    size_t start = is_buffer ? offset - blocks.capacity : offset;
    size_t size = offset > 0 ? arena_size_at(arena, start) : 0;
    if (size == 0)
        die(name,
            "%p is not a block of the symmetric heap: it was not allocated, or is already freed",
            block);
    (void)agree(name, arena, offset, &(struct request){0});
    arena_give(arena, start);
    if (is_buffer) {
        buffers_end = arena_top(&buffers);
        withdraw(offset, size);
    }
}
