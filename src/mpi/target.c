/* What a window knows of its targets. An entry is all zeros until its target is first used, and a
 * long table is only reserved, so the other targets take no memory and are not mapped. */
#include "mpi/window.h"

#include "base/allocate.h"
#include <sys/mman.h>

enum { MOST_ALLOCATED_TARGETS = 16 };

/* It guards the making of entries, and the two variables below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link all = {&all, &all};
static bool has_devices;

/* Turns off the fast path for words, because from now on any buffer may be device memory. */
static void forget_words(void)
{
    pthread_mutex_lock(&lock);
    has_devices = true;
    LIST_EACH (item, &all) {
        struct window *window = CONTAINER_OF(item, struct window, with_targets);
        for (int rank = window->last_known; rank >= 0; rank = window->targets[rank].known_before) {
            __atomic_store_n(&window->targets[rank].words.starts, 0, __ATOMIC_RELAXED);
            __atomic_store_n(&window->targets[rank].attached.starts, 0, __ATOMIC_RELAXED);
        }
    }
    pthread_mutex_unlock(&lock);
}

int targets_open(struct window *window)
{
    size_t size = window->size * sizeof *window->targets;
    void *table = window->size <= MOST_ALLOCATED_TARGETS
                      ? allocate_apart(size)
                      : mmap(NULL, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!table || table == MAP_FAILED)
        return refuse_memory("a window");
    if (window->size > MOST_ALLOCATED_TARGETS)
        (void)madvise(table, size, MADV_NOHUGEPAGE);
    window->targets = table;
    window->last_known = -1;
    pthread_mutex_lock(&lock);
    layer.job->face.on_devices = forget_words;
    list_append(&all, &window->with_targets);
    pthread_mutex_unlock(&lock);
    return MPI_SUCCESS;
}

void targets_close(struct window *window)
{
    if (!window->targets)
        return;
    pthread_mutex_lock(&lock);
    list_remove(&window->with_targets);
    pthread_mutex_unlock(&lock);
    if (window->size > MOST_ALLOCATED_TARGETS)
        munmap(window->targets, window->size * sizeof *window->targets);
    else
        free(window->targets);
}

/* The caller stores `starts` last. Returns its value. */
static size_t take_range(const struct window *window, struct target *target,
                         const struct direct_range *range)
{
    struct words *words = window->is_dynamic ? &target->attached : &target->words;
    words->pointer = range->pointer + target->start;
    words->offset = range->offset;
    target->to_offset = range->offset - (uintptr_t)range->pointer;
    target->atomics = window->locks_atomics ? range->header : NULL;
    target->lock = target == &window->targets[target->member] ? range->header : NULL;
    target->detaches = &range->header->detaches;
    target->detaches_seen = range->detaches;
    size_t size = window->is_dynamic ? range->size : min_size(range->size, target->size);
    return size < sizeof(uint64_t) ? 0 : size - (sizeof(uint64_t) - 1);
}

void target_learn_words(const struct window *window, struct target *target, size_t offset)
{
    struct direct_range range;
    if (layer.job->ops->find_direct(window->region, target->member, offset, &range))
        (window->is_dynamic ? &target->attached : &target->words)->starts =
            take_range(window, target, &range);
}

/* `range` is NULL unless some of the target is direct. The stores of `starts` and `is_known` pair
 * with the loads in access_word and window_target. */
static void make_entry(struct window *window, int rank, const struct window_part *part,
                       const far_region_info *info, const struct direct_range *range)
{
    struct target *target = &window->targets[rank];
    target->member = window_member(window, rank);
    target->unit = part->unit;
    target->start = part->start;
    target->size = part->size;
    target->is_mapped = !window->is_dynamic && info->direct_size == info->size;
    target->is_all_direct =
        target->is_mapped && !layer.observers && !region_has_exclusive_atomics(window->region);
    if (!target->is_all_direct)
        POKE(window->is_all_direct, false);
    if (range && !has_devices)
        __atomic_store_n(&target->words.starts, take_range(window, target, range),
                         __ATOMIC_RELEASE);
    target->known_before = window->last_known;
    window->last_known = rank;
    atomic_store_explicit(&target->is_known, true, memory_order_release);
}

int target_learn(struct window *window, int rank)
{
    int member = window_member(window, rank);
    far_region_info info = {0};
    struct direct_range range;
    if (!window->is_dynamic)
        REQUIRE_CORE(far_region_query(window->region, member, &info));
    struct window_part part = {.unit = (size_t)window->own_unit, .size = info.size};
    if (window->has_unlike_parts)
        REQUIRE_CORE(far_get(layer.context, window->window_team->region, rank,
                             offsetof(struct sync_words, part), &part, sizeof part, NULL));
    bool is_direct =
        info.direct_size > 0 &&
        layer.job->ops->find_direct(window->region, member, info.direct_offset, &range);
    pthread_mutex_lock(&lock);
    if (!PEEK(window->targets[rank].is_known))
        make_entry(window, rank, &part, &info, is_direct ? &range : NULL);
    pthread_mutex_unlock(&lock);
    return MPI_SUCCESS;
}

int window_find_base(const struct window *window, int rank, size_t start, void **base)
{
    far_region_info info;
    REQUIRE_CORE(far_region_query(window->region, window_member(window, rank), &info));
    *base = info.pointer && info.direct_size == info.size ? (char *)info.pointer + start : NULL;
    return MPI_SUCCESS;
}
