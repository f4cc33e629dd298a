/* An inline call reads a span's three fields in no particular order, while another thread may be
 * mapping that PE. So each neighbour's addresses are reserved at the start, and its spans point
 * there with a size of zero. From then on only the sizes change. */
#include "shmem/inline_table.h"

#include "memory/adopt/image.h"
#include "memory/pages.h"
#include "memory/pool.h"
#include "progress/tagged.h"
#include <stdlib.h>

enum { SPAN_GRAIN = 8 };
/* The words of a PE's note: two addresses in its pool, or zero, and its executable's identity. */
enum { HEAP, STATICS, AREAS, PROGRAM = AREAS };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct mappings {
    struct range own[AREAS];
    char *reservation;
    size_t reserved;
    /* The lock guards the rest, though `is_mapped` may be read without it. */
    size_t heap_mark, accessible;
    _Atomic bool *is_mapped; /* for each neighbour */
    int *mapped, count;      /* those neighbours, this PE first */
} here;

struct far_shmem_span span_of(uintptr_t start, size_t size, char *mapped)
{
    struct range span = range_within((struct range){start, start + size}, SPAN_GRAIN);
    if (!mapped || range_is_empty(span) || ((uintptr_t)mapped - start) % SPAN_GRAIN != 0)
        return (struct far_shmem_span){0};
    return (struct far_shmem_span){span.begin, range_size(span), mapped + (span.begin - start)};
}

static struct far_shmem_span *span_in_table(int neighbour, int area)
{
    struct far_shmem_target *target =
        &face.table.targets[face.job->peers.neighbours[neighbour].process];
    return area == HEAP ? &target->heap : &target->statics;
}

/* The whole pages that hold a neighbour's area, by their addresses there. Another program's statics
 * are left to the core. */
static struct range pages_of(int neighbour, int area)
{
    const struct peers *peers = &face.job->peers;
    const uint64_t *note = peers->notes[neighbour];
    bool is_alike = area == HEAP || (note[PROGRAM] == peers->notes[peers->self][PROGRAM] &&
                                     (note[area] - here.own[area].begin) % page_size() == 0);
    if (!note[area] || !is_alike || neighbour == peers->self)
        return (struct range){0, 0};
    return range_around(range_at(pointer_to(note[area]), range_size(here.own[area])), page_size());
}

static bool is_reserved(int neighbour, int area)
{
    return !range_is_empty(pages_of(neighbour, area)) && span_in_table(neighbour, area)->mapped;
}

static char *local_pages(int neighbour, int area)
{
    const struct far_shmem_span *span = span_in_table(neighbour, area);
    return span->mapped - (span->start - round_down(here.own[area].begin, page_size()));
}

static size_t alignment_for(size_t size)
{
    return size >= huge_page_size() ? huge_page_size() : page_size();
}

/* Returns how many addresses the neighbours take, and points the spans into `base` if that is not
 * NULL. A huge page can be mapped whole only where it is aligned here as it is in the file. */
static size_t lay_out(char *base)
{
    size_t at = 0;
    for (int area = HEAP; area < AREAS; area++) {
        struct range own = here.own[area];
        for (int i = 0; i < face.job->peers.neighbour_count; i++) {
            struct range pages = pages_of(i, area);
            at += range_is_empty(pages) ? 0 : (pages.begin - at) % alignment_for(range_size(pages));
            if (base && !range_is_empty(pages)) {
                struct far_shmem_span *span = span_in_table(i, area);
                *span = span_of(own.begin, range_size(own), base + at + own.begin % page_size());
                span->size = 0;
            }
            at += range_size(pages);
        }
    }
    return at;
}

static int map_areas(int descriptor, void *argument)
{
    int neighbour = *(int *)argument;
    for (int area = HEAP; area < AREAS; area++) {
        struct range pages = pages_of(neighbour, area);
        if (!is_reserved(neighbour, area))
            continue;
        char *local = local_pages(neighbour, area);
        if (!pages_map_over(local, range_size(pages), descriptor, pages.begin) ||
            !pages_open(local, area == HEAP ? here.accessible : range_size(pages))) {
            error_describe_errno("cannot map a neighbour's symmetric memory");
            return FAR_ERR_MEMORY;
        }
    }
    return FAR_OK;
}

/* Relaxed, as the inline calls read it: a mapping is in place once the kernel has made it. */
static void set_size(int neighbour, int area, size_t size)
{
    __atomic_store_n(&span_in_table(neighbour, area)->size, size, __ATOMIC_RELAXED);
}

static int map_neighbour(int neighbour)
{
    if (LIKELY(here.is_mapped[neighbour]))
        return FAR_OK;
    int status = FAR_OK;
    pthread_mutex_lock(&lock);
    if (!here.is_mapped[neighbour] &&
        (status = fd_table_use(&face.job->peers.pools, neighbour, neighbour + 1, map_areas,
                               &neighbour)) == FAR_OK) {
        set_size(neighbour, HEAP, here.heap_mark);
        if (is_reserved(neighbour, STATICS))
            set_size(neighbour, STATICS, range_size(range_within(here.own[STATICS], SPAN_GRAIN)));
        here.mapped[here.count++] = neighbour;
        here.is_mapped[neighbour] = true;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

int inline_table_map(int pe)
{
    int neighbour = neighbour_of(&face.job->peers, pe);
    return neighbour >= 0 && here.reservation ? map_neighbour(neighbour) : FAR_OK;
}

static int find_mapped(int neighbour, uint64_t address, size_t size, char **local)
{
    TRY(map_neighbour(neighbour));
    for (int area = HEAP; area < AREAS; area++) {
        struct range pages = pages_of(neighbour, area);
        if (is_reserved(neighbour, area) &&
            range_fits(address - pages.begin, size, range_size(pages)))
            *local = local_pages(neighbour, area) + (address - pages.begin);
    }
    return FAR_OK;
}

int inline_table_open(char *heap, size_t capacity, struct static_segment statics)
{
    far_job *job = face.job;
    struct peers *peers = &job->peers;
    here = (struct mappings){
        .own = {range_at(heap, capacity), range_at(statics.base, statics.size)},
        .is_mapped = calloc((size_t)peers->neighbour_count, sizeof *here.is_mapped),
        .mapped = calloc((size_t)peers->neighbour_count, sizeof *here.mapped)};
    face.table.targets = calloc((size_t)job->size, sizeof *face.table.targets);
    if (!here.is_mapped || !here.mapped || !face.table.targets)
        return fail_memory("the table of PEs");
    if (job->settings.way == WAY_AGENT)
        return FAR_OK;
    face.table.targets[job->rank] = (struct far_shmem_target){
        .heap = {(uintptr_t)heap, 0, heap},
        .statics = span_of((uintptr_t)statics.base, statics.size, statics.base)};
    here.mapped[here.count++] = peers->self;
    here.is_mapped[peers->self] = true;

    uint64_t *note = peers->notes[peers->self];
    note[HEAP] = (uintptr_t)heap;
    note[STATICS] = pool_holds(statics.base, statics.size) ? (uintptr_t)statics.base : 0;
    note[PROGRAM] = image()->identity;
    TRY(tagged_agree(job->node_team, FAR_OK));
    here.reserved = lay_out(NULL);
    if (here.reserved == 0)
        return FAR_OK;
    here.reservation = pages_place(here.reserved, alignment_for(here.reserved));
    if (!here.reservation) {
        error_describe_errno("cannot reserve %zu bytes of address space for the neighbours' heaps",
                             here.reserved);
        return FAR_ERR_MEMORY;
    }
    lay_out(here.reservation);
    job->face.find_mapped = find_mapped;
    return FAR_OK;
}

void inline_table_close(void)
{
    if (here.reservation)
        munmap(here.reservation, here.reserved);
    free((void *)here.is_mapped);
    free(here.mapped);
    free(face.table.targets);
    here = (struct mappings){0};
    far_shmem_inline_table = face.table = (struct far_shmem_table){0};
}

void inline_table_set_heap_mark(size_t size)
{
    pthread_mutex_lock(&lock);
    here.heap_mark = size;
    for (int i = 0; i < here.count; i++)
        set_size(here.mapped[i], HEAP, size);
    pthread_mutex_unlock(&lock);
}

bool inline_table_set_accessible(size_t size)
{
    bool is_done = true;
    pthread_mutex_lock(&lock);
    for (int i = 1; i < here.count && is_done; i++) {
        char *heap = local_pages(here.mapped[i], HEAP);
        if (size > here.accessible)
            is_done = pages_open(heap + here.accessible, size - here.accessible);
        else
            pages_close(heap + size, here.accessible - size);
    }
    if (is_done)
        here.accessible = size;
    pthread_mutex_unlock(&lock);
    return is_done;
}

void inline_table_announce_change(size_t offset, size_t size)
{
    pthread_mutex_lock(&lock);
    for (int i = 1; i < here.count; i++)
        pool_announce_change(local_pages(here.mapped[i], HEAP) + offset, size);
    pthread_mutex_unlock(&lock);
}
