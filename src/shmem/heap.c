/* The collective allocator. Every PE keeps its own records and reaches the same decisions. */
#include "shmem/heap.h"
#include "gpu/notice.h"
#include "memory/budget.h"
#include "memory/heap.h"
#include "memory/huge.h"
#include "memory/pool.h"
#include "progress/tagged.h"
#include "shmem/fortran.h"
#include "shmem/inline_table.h"
#include "shmem/symmetric.h"

#define NO_BLOCK SIZE_MAX
#define LARGEST_QUARANTINED MIB
#define END_GRAIN (4 * KIB)

/* Freed memory is kept for reuse, up to MOST_KEPT or 1 / KEPT_DIVISOR of the capacity, whichever is
 * less. */
#define MOST_KEPT (128 * MIB)
enum { KEPT_DIVISOR = 16 };

static struct heap heap;
static size_t largest_alignment;
static size_t quarantined[32], quarantine_count;

size_t symmetric_heap_capacity(const far_job *job)
{
    /* Twice the memory leaves room for gaps. Half of the addresses are left to the program. */
    size_t room = min_size(bytes_of(budget_memory_total(), 2), budget_addresses_left() / 2);
    return max_size(round_down(room / (size_t)job->peers.neighbour_count, HUGE_GRAIN), HUGE_GRAIN);
}

static int agree_on_status(int status)
{
    return tagged_agree(face.world.core, status);
}

int symmetric_heap_open(size_t *capacity, char **base)
{
    static const struct heap_team team = {agree_on_status, inline_table_set_accessible,
                                          inline_table_announce_change, symmetric_on_trim};
    *capacity = round_up(min_size(*capacity, SIZE_MAX / 4), HUGE_GRAIN);
    /* An aligned offset gives an aligned address on every PE only if every base is as aligned. */
    largest_alignment = HUGE_GRAIN;
    while (largest_alignment < GIB && largest_alignment * 4 <= *capacity)
        largest_alignment *= 2;
    TRY(heap_open(&heap, *capacity, largest_alignment, &team));
    *base = heap.base;
    return FAR_OK;
}

void symmetric_heap_close(void)
{
    quarantine_count = 0;
    heap_close(&heap);
}

struct request {
    size_t block; /* the offset of the one to change, or NO_BLOCK */
    size_t size, alignment;
    bool lacks_records;
};

/* A barrier, after which every PE has the same request. The standard requires equal sizes, but some
 * programs pass unequal ones, so every PE takes the largest. */
static struct request agree(const char *call, const void *pointer, size_t size, size_t alignment)
{
    size_t block = pointer ? (uintptr_t)pointer - (uintptr_t)heap.base : NO_BLOCK;
    if (pointer && arena_size_at(&heap.arena, block) == 0)
        die(call,
            "%p is not a block of the symmetric heap: it was not allocated, or is already "
            "freed",
            pointer);
    uint64_t most[] = {block, ~(uint64_t)block, size, alignment, !arena_prepare(&heap.arena)};
    complete_before_barrier(call);
    NOTICE(face.job, EVENT_COLLECTIVE, COLLECTIVE_ALLOCATE, .team = face.world.core,
           .offset = block, .size = size);
    must(call, far_reduce(face.world.core, most, most, COUNT_OF(most), FAR_UINT64, FAR_MAX));
    if (most[0] != ~most[1])
        die(call, "the PEs did not all pass the same block of the symmetric heap");
    return (struct request){block, most[2], max_size(most[3], ARENA_GRAIN), most[4]};
}

static int fail_for_room(void)
{
    return fail(FAR_ERR_MEMORY, "the heap has no such room among its %zu bytes",
                heap.arena.capacity);
}

/* For the checker, a gap follows each block, so that an overrun does not land in the next. */
static size_t room_for(size_t size)
{
    return round_up(size, ARENA_GRAIN) + (face.job->settings.check ? ARENA_GRAIN : 0);
}

static int take(const struct request *request, size_t *offset)
{
    if (request->lacks_records)
        return fail_memory("the records of the symmetric heap");
    if (request->alignment > largest_alignment)
        return fail(FAR_ERR_MEMORY, "the heap is aligned to %zu bytes only", largest_alignment);
    if (request->size > heap.arena.capacity)
        return fail_for_room();
    int status = heap_take(&heap, room_for(request->size), request->alignment, offset);
    return status == HEAP_FULL ? fail_for_room() : status;
}

/* For the checker, the latest small blocks stay unused, so that a stale pointer finds no other. */
static void free_or_quarantine(size_t offset)
{
    if (!face.job->settings.check || arena_size_at(&heap.arena, offset) > LARGEST_QUARANTINED) {
        heap_give(&heap, offset);
        return;
    }
    size_t *oldest = &quarantined[quarantine_count++ % COUNT_OF(quarantined)];
    if (quarantine_count > COUNT_OF(quarantined))
        heap_give(&heap, *oldest);
    *oldest = offset;
}

static int resize(const struct request *request, size_t *offset)
{
    if (request->size > heap.arena.capacity)
        return fail_for_room();
    size_t block = request->block;
    *offset = block;
    int status = heap_resize(&heap, block, room_for(request->size));
    if (status != HEAP_FULL)
        return status;
    TRY(take(request, offset));
    pool_copy(heap.base + *offset, heap.base + block, arena_size_at(&heap.arena, block));
    free_or_quarantine(block);
    return FAR_OK;
}

/* The accessible part of the heap is rounded up to a whole page. That page is already charged, and
 * existing programs do overrun their last block a little. */
static void update_extent(void)
{
    symmetric_set_heap_mark(round_up(arena_top(&heap.arena), END_GRAIN));
    if (heap.kept > min_size(MOST_KEPT, heap.arena.capacity / KEPT_DIVISOR))
        heap_trim(&heap);
    if (heap.charged >= HUGE_GRAIN)
        huge_expect();
}

/* Allocates, resizes or frees, as realloc would. */
static void *change(const char *call, void *pointer, size_t size, size_t alignment, bool zeroed)
{
    if (size == 0 && is_harmlessly_late())
        return NULL;
    far_job *job = require_job(call);
    if ((!pointer && size == 0) || ending_is_led_here())
        return NULL;
    /* Most programs choose their GPU only once they know their PE. */
    must(call, regions_notice_devices(job, false));
    struct request request = agree(call, pointer, size, alignment);
    if (request.size == 0) {
        symmetric_notice_block(request.block, 0);
        free_or_quarantine(request.block);
        update_extent();
        return NULL;
    }
    size_t offset = 0;
    int status = pointer ? resize(&request, &offset) : take(&request, &offset);
    if (status == FAR_ERR_MEMORY) {
        if (job->settings.debug && job->rank == 0)
            say("%s: no block of %zu bytes: %s", call, request.size, far_error_message());
        return NULL;
    }
    must(call, status);
    if (pointer)
        symmetric_notice_block(request.block, 0);
    symmetric_notice_block(offset, request.size);
    if (zeroed)
        pool_zero(heap.base + offset, request.size);
    update_extent();
    must(call, far_barrier(face.world.core));
    return heap.base + offset;
}

static void *allocate_aligned(const char *call, size_t alignment, size_t size)
{
    if (size && (alignment == 0 || (alignment & (alignment - 1)))) {
        slip(call, "the alignment %zu is not a power of two", alignment);
        alignment = SIZE_MAX; /* no block has it, so every PE gets NULL */
    }
    return change(call, NULL, size, alignment, false);
}

DEFINE(void *, _malloc, size_t size)
{
    return change(CALL, NULL, size, 0, false);
}

/* Every block is as good for atomics and signals as any other. */
DEFINE(void *, _malloc_with_hints, size_t size, long hints)
{
    (void)hints;
    return change(CALL, NULL, size, 0, false);
}

DEFINE(void *, _calloc, size_t count, size_t size)
{
    return change(CALL, NULL, bytes_of(count, size), 0, true);
}

DEFINE(void *, _align, size_t alignment, size_t size)
{
    return allocate_aligned(CALL, alignment, size);
}

DEFINE(void *, _realloc, void *ptr, size_t size)
{
    return change(CALL, ptr, size, 0, false);
}

DEFINE(void, _free, void *ptr)
{
    change(CALL, ptr, 0, 0, false);
}

DEFINE_UNPREFIXED(void *, shmalloc, size_t size)
{
    return change(CALL, NULL, size, 0, false);
}

DEFINE_UNPREFIXED(void *, shmemalign, size_t alignment, size_t size)
{
    return allocate_aligned(CALL, alignment, size);
}

DEFINE_UNPREFIXED(void *, shrealloc, void *ptr, size_t size)
{
    return change(CALL, ptr, size, 0, false);
}

DEFINE_UNPREFIXED(void, shfree, void *ptr)
{
    change(CALL, ptr, 0, 0, false);
}

/* ---- Fortran, which counts words of 4 bytes ---- */

enum { BAD_LENGTH = -1, NO_MEMORY = -2, OUTSIDE_HEAP = -3, ALREADY_FREE = -4, INSIDE_BLOCK = -5 };

/* Every PE has the same records, so all refuse a block or none does. */
static int block_error(const char *call, const void *pointer)
{
    require_job(call);
    size_t offset = (uintptr_t)pointer - (uintptr_t)heap.base;
    if (offset >= heap.arena.capacity)
        return OUTSIDE_HEAP;
    for (size_t i = 0; i < min_size(quarantine_count, COUNT_OF(quarantined)); i++)
        if (quarantined[i] == offset)
            return ALREADY_FREE;
    if (arena_size_at(&heap.arena, offset))
        return 0;
    return arena_gap_at(&heap.arena, offset).start > offset ? INSIDE_BLOCK : ALREADY_FREE;
}

/* Returns an error, or else whether the address has changed. */
static int change_words(const char *call, void **address, void *old, int length)
{
    if (length <= 0)
        return BAD_LENGTH;
    void *block = change(call, old, (size_t)length * sizeof(int32_t), 0, false);
    if (!block)
        return NO_MEMORY;
    *address = block;
    return old && block != old;
}

static int code_or_end(const char *call, int code, int aborts)
{
    static const char *const causes[] = {[-BAD_LENGTH] = "the length is not positive",
                                         [-NO_MEMORY] = "there is no room for the block",
                                         [-OUTSIDE_HEAP] = "the address is outside the heap",
                                         [-ALREADY_FREE] = "the block is already free",
                                         [-INSIDE_BLOCK] = "the address does not begin a block"};
    if (code < 0 && aborts)
        die(call, "%s (error %d)", causes[-code], code);
    return code;
}

DEFINE_FORTRAN(void, shpalloc, void **addr, const int *length, int *errcode, const int *aborts)
{
    *errcode = code_or_end(CALL, change_words(CALL, addr, NULL, *length), *aborts);
}

DEFINE_FORTRAN(void, shpclmove, void **addr, const int *length, int *status, const int *aborts)
{
    int code = block_error(CALL, *addr);
    *status = code_or_end(CALL, code ? code : change_words(CALL, addr, *addr, *length), *aborts);
}

DEFINE_FORTRAN(void, shpdeallc, void **addr, int *errcode, const int *aborts)
{
    int code = code_or_end(CALL, block_error(CALL, *addr), *aborts);
    if (code == 0)
        change(CALL, *addr, 0, 0, false);
    *errcode = code;
}
