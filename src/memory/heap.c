/* The arena says which bytes are in blocks. Memory is charged and given back in chunks. */
#include "memory/heap.h"

#include "base/error.h"
#include "memory/commit.h"
#include "memory/pages.h"
#include "memory/pool.h"
#include <stdlib.h>
#include <string.h>

/* A multiple of every page size. */
#define CHUNK (64 * KIB)

enum state {
    FRESH,  /* neither charged nor backed */
    IN_USE, /* part of a block lies in it */
    KEPT    /* free, but still charged, and perhaps backed */
};

/* This is quick only if few chunks match. A reused block may have thousands of kept chunks, so
 * callers count the other two states and subtract. */
static size_t count_bytes(const struct heap *heap, size_t first, size_t end, enum state state)
{
    size_t count = 0;
    const char *last = heap->chunks + end;
    for (const char *at = heap->chunks + first; (at = memchr(at, (int)state, (size_t)(last - at)));)
        for (; at < last && *at == (char)state; at++)
            count++;
    return count * CHUNK;
}

static bool open_own(void *base, size_t size)
{
    madvise(base, size, MADV_DODUMP);
    return pages_open(base, size);
}

static bool close_own(void *base, size_t size)
{
    madvise(base, size, MADV_DONTDUMP);
    return pages_close(base, size);
}

/* Adds a margin above `top`, since each change of protection costs a system call for every peer. */
static size_t accessible_for(const struct heap *heap, size_t top)
{
    return min_size(round_up(top + top / 8 + CHUNK, HUGE_GRAIN), heap->arena.capacity);
}

static int make_accessible(struct heap *heap, size_t end)
{
    size_t from = heap->accessible;
    if (end + CHUNK <= from)
        return FAR_OK;
    size_t size = accessible_for(heap, end) - from;
    if (!open_own(heap->base + from, size) ||
        (heap->team && !heap->team->set_accessible(from + size))) {
        error_describe_errno("cannot make %zu more bytes of a heap accessible", size);
        return FAR_ERR_MEMORY;
    }
    heap->accessible += size;
    return FAR_OK;
}

int heap_open(struct heap *heap, size_t capacity, size_t alignment, const struct heap_team *team)
{
    void *base;
    TRY(pool_reserve(capacity, alignment, &base));
    *heap = (struct heap){.base = base,
                          .arena.capacity = capacity,
                          .team = team,
                          .chunks = calloc(capacity / CHUNK, 1)};
    if (!heap->chunks) {
        heap_close(heap);
        return fail_memory("the records of a heap");
    }
    pages_close(base, capacity);
    return FAR_OK;
}

void heap_close(struct heap *heap)
{
    pool_release(heap->base, heap->arena.capacity);
    commit_uncharge(heap->charged);
    arena_clear(&heap->arena);
    free(heap->chunks);
    *heap = (struct heap){0};
}

static int charge(struct heap *heap, size_t first, size_t end)
{
    size_t size = count_bytes(heap, first, end, FRESH);
    if (size == 0)
        return FAR_OK;
    int own = commit_charge(size, !heap->is_essential);
    int status = own < 0 ? own : make_accessible(heap, end * CHUNK);
    if (heap->team)
        status = heap->team->agree(status);
    if (status == FAR_OK)
        heap->charged += size;
    else if (own == FAR_OK)
        commit_uncharge(size);
    return status;
}

static int use(struct heap *heap, struct extent extent)
{
    size_t first = extent.start / CHUNK;
    size_t end = round_up(extent.end, CHUNK) / CHUNK;
    int status = charge(heap, first, end);
    if (status == FAR_ERR_MEMORY && heap->kept > 0) {
        heap_trim(heap);
        status = charge(heap, first, end);
    }
    TRY(status);
    heap->kept -= (end - first) * CHUNK - count_bytes(heap, first, end, FRESH) -
                  count_bytes(heap, first, end, IN_USE);
    memset(heap->chunks + first, IN_USE, end - first);
    heap->reach = max_size(heap->reach, end);
    return FAR_OK;
}

/* Marks the chunks of a freed extent as kept, except end chunks that still hold other blocks. */
static void keep(struct heap *heap, struct extent extent)
{
    struct extent gap = arena_gap_at(&heap->arena, extent.start);
    size_t first = max_size(extent.start, round_up(gap.start, CHUNK)) / CHUNK;
    size_t end = min_size(round_up(extent.end, CHUNK), gap.end) / CHUNK;
    if (first < end) {
        memset(heap->chunks + first, KEPT, end - first);
        heap->kept += (end - first) * CHUNK;
    }
}

int heap_take(struct heap *heap, size_t size, size_t alignment, size_t *offset)
{
    if (max_size(size, alignment) > heap->arena.capacity ||
        !arena_take(&heap->arena, size, alignment, offset))
        return HEAP_FULL;
    int status = use(heap, (struct extent){*offset, *offset + size});
    if (status < 0)
        arena_give(&heap->arena, *offset);
    return status;
}

int heap_resize(struct heap *heap, size_t offset, size_t size)
{
    size_t old_size = arena_size_at(&heap->arena, offset);
    if (!arena_resize(&heap->arena, offset, size))
        return HEAP_FULL;
    int status = FAR_OK;
    if (size < old_size)
        keep(heap, (struct extent){offset + size, offset + old_size});
    else if (size > old_size)
        status = use(heap, (struct extent){offset + old_size, offset + size});
    if (status < 0)
        arena_resize(&heap->arena, offset, old_size);
    return status;
}

void heap_give(struct heap *heap, size_t offset)
{
    size_t size = arena_size_at(&heap->arena, offset);
    arena_give(&heap->arena, offset);
    keep(heap, (struct extent){offset, offset + size});
}

static void discard_kept(struct heap *heap)
{
    char *end = heap->chunks + heap->reach;
    for (char *run = heap->chunks; (run = memchr(run, KEPT, (size_t)(end - run)));) {
        size_t offset = (size_t)(run - heap->chunks) * CHUNK;
        size_t size = 0;
        for (; run < end && *run == KEPT; size += CHUNK)
            *run++ = FRESH;
        pool_discard(heap->base + offset, size);
        if (heap->team)
            heap->team->announce_change(offset, size);
    }
}

void heap_trim(struct heap *heap)
{
    if (heap->kept == 0)
        return;
    if (heap->team)
        heap->team->on_trim(true);
    discard_kept(heap);
    commit_uncharge(heap->kept);
    heap->charged -= heap->kept;
    heap->kept = 0;
    size_t needed = accessible_for(heap, arena_top(&heap->arena));
    if (needed < heap->accessible) {
        close_own(heap->base + needed, heap->accessible - needed);
        if (heap->team)
            heap->team->set_accessible(needed);
        heap->accessible = needed;
    }
    if (heap->team)
        heap->team->on_trim(false);
}
