/* far_alloc and far_free: a list of heaps, each about as large as all before it. */
#include "memory/alloc.h"

#include "base/error.h"
#include "base/spinlock.h"
#include "memory/budget.h"
#include "memory/heap.h"
#include "memory/huge.h"
#include "memory/pages.h"
#include "memory/pool.h"
#include <stdlib.h>

#define FIRST_CAPACITY (64 * MIB)
/* The most that is kept after it was freed. glibc's malloc keeps blocks of up to this size too. */
#define MOST_KEPT (32 * MIB)
/* Under `ulimit -v`, a heap takes at most this fraction of what is left for later blocks. */
enum { ADDRESS_DIVISOR = 32 };

/* Each kind has heaps of its own. */
enum kind {
    SHARED,   /* stays shared with a forked child */
    PRIVATE,  /* a forked child gets a copy */
    ESSENTIAL /* the library's own */
};

struct listed_heap {
    struct heap heap;
    struct listed_heap *next;
    enum kind kind;
    bool is_inherited; /* from a parent process, whose pool it is in */
};

static struct spinlock lock;
static struct listed_heap *heaps;

void alloc_lock(void)
{
    spin_lock(&lock);
}

void alloc_unlock(void)
{
    spin_unlock(&lock);
}

void alloc_reset_in_child(void)
{
    for (struct listed_heap *listed = heaps; listed; listed = listed->next) {
        listed->is_inherited = true;
        listed->heap.charged = listed->heap.kept = 0;
    }
}

void alloc_each_private(void (*visit)(struct range pages))
{
    for (const struct listed_heap *listed = heaps; listed; listed = listed->next) {
        size_t top = arena_top(&listed->heap.arena);
        if (listed->kind == PRIVATE && top > 0)
            visit(range_at(listed->heap.base, round_up(top, page_size())));
    }
}

/* Also closes empty heaps, since a program that is short of address space may need theirs. */
static void trim_all(void)
{
    for (struct listed_heap **link = &heaps; *link;) {
        struct listed_heap *listed = *link;
        if (arena_top(&listed->heap.arena) > 0) {
            heap_trim(&listed->heap);
            link = &listed->next;
        } else {
            heap_close(&listed->heap);
            *link = listed->next;
            free(listed);
        }
    }
}

static int add_heap(size_t size, size_t alignment, enum kind kind, struct listed_heap **link)
{
    size_t capacity = FIRST_CAPACITY;
    if (size > capacity && size > budget_memory_total())
        return fail(FAR_ERR_MEMORY,
                    "cannot allocate %zu bytes: the node or its cgroup has %zu left", size,
                    budget_memory_left());
    for (const struct listed_heap *listed = heaps; listed; listed = listed->next)
        capacity += listed->heap.arena.capacity;
    capacity = min_size(capacity, budget_addresses_left() / ADDRESS_DIVISOR);
    capacity = round_up(max_size(capacity, max_size(size, alignment)), HUGE_GRAIN);
    struct heap heap;
    TRY(heap_open(&heap, capacity, max_size(alignment, HUGE_GRAIN), NULL));
    heap.is_essential = kind == ESSENTIAL;
    *link = malloc(sizeof **link);
    if (!*link) {
        heap_close(&heap);
        return fail_memory("the records of a heap");
    }
    **link = (struct listed_heap){.heap = heap, .kind = kind};
    return FAR_OK;
}

static int take(size_t size, size_t alignment, enum kind kind, void **memory)
{
    int status = HEAP_FULL;
    for (struct listed_heap **link = &heaps; status == HEAP_FULL; link = &(*link)->next) {
        if (!*link)
            TRY(add_heap(size, alignment, kind, link));
        struct heap *heap = &(*link)->heap;
        size_t offset;
        if ((*link)->kind != kind || (*link)->is_inherited ||
            ((uintptr_t)heap->base & (alignment - 1)) != 0)
            continue;
        if (!arena_prepare(&heap->arena))
            return fail_memory("the record of an allocation");
        status = heap_take(heap, size, alignment, &offset);
        if (status == FAR_OK)
            *memory = heap->base + offset;
    }
    return status;
}

static int allocate(size_t size, size_t alignment, enum kind kind, void **memory)
{
    *memory = NULL;
    if (size == 0)
        return FAR_OK;
    if (max_size(size, alignment) > PTRDIFF_MAX / 2)
        return fail(FAR_ERR_MEMORY, "cannot allocate %zu bytes: no address space is so large",
                    max_size(size, alignment));
    alignment = max_size(alignment, size >= HUGE_GRAIN ? HUGE_GRAIN : ARENA_GRAIN);
    size = round_up(size, ARENA_GRAIN);
    alloc_lock();
    int status = take(size, alignment, kind, memory);
    if (status < 0) {
        /* Other heaps may be keeping freed memory that would make room. */
        trim_all();
        status = take(size, alignment, kind, memory);
    }
    if (status < 0)
        trim_all();
    alloc_unlock();
    if (status == FAR_OK && size >= HUGE_GRAIN)
        huge_expect();
    return status;
}

static int allocate_zeroed(size_t size, enum kind kind, void **memory)
{
    /* Whole pages, or the gaps between small blocks would slow the search for aligned room. But a
     * region's header is much smaller than a page, and all are of one size. */
    size_t grain = kind == ESSENTIAL && size < page_size() ? CACHE_PAIR : page_size();
    size = max_size(size, round_up(size, grain));
    TRY(allocate(size, grain, kind, memory));
    pool_zero(*memory, size);
    return FAR_OK;
}

int far_alloc(size_t size, void **memory)
{
    return memory ? allocate_zeroed(size, SHARED, memory)
                  : fail(FAR_ERR_ARGUMENT, "far_alloc: `memory` is NULL");
}

int alloc_essential(size_t size, void **memory)
{
    return allocate_zeroed(size, ESSENTIAL, memory);
}

int alloc_private(size_t size, size_t alignment, void **memory)
{
    if (alignment & (alignment - 1))
        return fail(FAR_ERR_ARGUMENT, "the alignment %zu is not a power of two", alignment);
    return allocate(size, alignment, PRIVATE, memory);
}

static struct listed_heap *heap_at(const void *address)
{
    struct listed_heap *listed = heaps;
    while (listed &&
           !range_has(range_at(listed->heap.base, listed->heap.arena.capacity), (uintptr_t)address))
        listed = listed->next;
    return listed;
}

bool alloc_owns(const void *address)
{
    alloc_lock();
    bool is_owned = heap_at(address) != NULL;
    alloc_unlock();
    return is_owned;
}

static bool give(void *memory)
{
    struct listed_heap *listed = heap_at(memory);
    size_t offset = listed ? (size_t)((char *)memory - listed->heap.base) : 0;
    size_t size = listed ? arena_size_at(&listed->heap.arena, offset) : 0;
    if (size == 0)
        return false;
    if (listed->is_inherited) {
        arena_give(&listed->heap.arena, offset);
        pages_advise(range_within(range_at(memory, size), page_size()), MADV_DONTNEED);
        return true;
    }
    heap_give(&listed->heap, offset);
    size_t kept = 0;
    for (listed = heaps; listed; listed = listed->next)
        kept += listed->heap.kept;
    if (kept > MOST_KEPT)
        trim_all();
    return true;
}

int far_free(void *memory)
{
    if (!memory)
        return FAR_OK;
    alloc_lock();
    bool is_freed = give(memory);
    alloc_unlock();
    return is_freed ? FAR_OK
                    : fail(FAR_ERR_ARGUMENT,
                           "far_free: %p is not from far_alloc, or was freed already", memory);
}
