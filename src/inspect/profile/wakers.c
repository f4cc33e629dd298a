/* The node's shared table of watches. Accesses are relaxed: a writer records itself before the
 * write that the waiter sees, and a record that is missed only leaves a wait charged to nobody. */
#include "inspect/profile/wakers.h"

#include "base/error.h"
#include "base/hash.h"
#include "core/region.h"
#include "inspect/profile/thread_profile.h"
#include "memory/pool.h"
#include "progress/tagged.h"

#define PEEK(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define POKE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

enum { WATCHES = 32, LOCK_SLOTS = 4096 };

struct watch {
    _Atomic size_t offset, size;
    _Atomic uint32_t region;
    _Atomic int writer;
};

struct wakers_board {
    _Atomic int holders[LOCK_SLOTS]; /* 1 + a process, by a hash of the lock */
    struct watch_set {
        _Alignas(CACHE_PAIR) _Atomic uint32_t watching; /* a bit for each watch in use */
        struct watch watches[WATCHES];
    } watch_sets[];
};

static size_t board_size(const far_job *job)
{
    return sizeof(struct wakers_board) +
           (size_t)job->peers.neighbour_count * sizeof(struct watch_set);
}

int wakers_open(struct wakers *wakers, far_job *job)
{
    far_team *node = job->node_team;
    void *board = NULL;
    wakers->job = job;
    int status = node->rank == 0 ? pool_reserve(board_size(job), 0, &board) : FAR_OK;
    wakers->board = board = status == FAR_OK ? board : NULL;
    TRY(tagged_broadcast(node, (void *)&board, sizeof board));
    TRY(status);
    if (!board)
        return fail_memory("the profile");
    return job_map(job, team_process(node, 0), (uintptr_t)board, board_size(job),
                   (char **)&wakers->board);
}

void wakers_close(struct wakers *wakers)
{
    far_job *job = wakers->job;
    if (wakers->board && job->node_team->rank == 0)
        pool_release(wakers->board, board_size(job));
    else if (wakers->board)
        job_unmap(job, team_process(job->node_team, 0), (char *)wakers->board);
}

static struct watch_set *watch_set_of(const struct wakers *wakers, int process)
{
    int neighbour = neighbour_of(&wakers->job->peers, process);
    return neighbour < 0 ? NULL : &wakers->board->watch_sets[neighbour];
}

static struct watch *open_watch(struct wakers *wakers, uint32_t region, size_t offset, size_t size)
{
    struct watch_set *set = watch_set_of(wakers, wakers->job->rank);
    uint32_t watching = PEEK(set->watching);
    do {
        if (watching == UINT32_MAX)
            return NULL;
    } while (!atomic_compare_exchange_weak(&set->watching, &watching, watching | (watching + 1)));
    struct watch *watch = &set->watches[__builtin_ctz(~watching)];
    POKE(watch->region, region);
    POKE(watch->offset, offset);
    POKE(watch->size, size);
    POKE(watch->writer, NOBODY);
    return watch;
}

static struct watch *watch_address(struct wakers *wakers, const void *address, size_t size)
{
    far_job *job = wakers->job;
    struct watch *watch = NULL;
    pthread_mutex_lock(&job->objects.lock);
    LIST_EACH (item, &job->objects.region_list) {
        const far_region *region = CONTAINER_OF(item, far_region, in_job);
        size_t offset = (uintptr_t)address - (uintptr_t)region->base;
        if (offset < region->size) {
            watch = open_watch(wakers, region->id, offset, size);
            break;
        }
    }
    pthread_mutex_unlock(&job->objects.lock);
    return watch;
}

struct watch *wakers_watch(struct wakers *wakers, const struct event *event)
{
    if (!event)
        return open_watch(wakers, 0, NOTIFICATION_OFFSET, 0);
    if (event->kind == EVENT_WATCH)
        return watch_address(wakers, event->source, event->size);
    /* A lock that is not all direct is granted by a write to the second half of its word. */
    if (event->kind == EVENT_LOCK && event->is_word)
        return open_watch(wakers, event->region->id, event->offset + sizeof(uint32_t),
                          sizeof(uint32_t));
    return NULL;
}

int wakers_unwatch(struct wakers *wakers, struct watch *watch)
{
    if (!watch)
        return NOBODY;
    struct watch_set *set = watch_set_of(wakers, wakers->job->rank);
    int writer = PEEK(watch->writer);
    atomic_fetch_and(&set->watching, ~(UINT32_C(1) << (watch - set->watches)));
    return writer;
}

void wakers_record_write(struct wakers *wakers, const far_region *region, int rank, size_t offset,
                         size_t size, int writer)
{
    const struct region_part *target = region_part(region, rank);
    struct watch_set *set = watch_set_of(wakers, region_process(region, rank));
    for (uint32_t left = set ? PEEK(set->watching) : 0; left; left &= left - 1) {
        struct watch *watch = &set->watches[__builtin_ctz(left)];
        size_t watched = PEEK(watch->offset);
        bool is_hit = offset == NOTIFICATION_OFFSET
                          ? watched == NOTIFICATION_OFFSET
                          : PEEK(watch->region) == target->id &&
                                (watched - offset < size || offset - watched < PEEK(watch->size));
        if (is_hit)
            POKE(watch->writer, writer);
    }
}

/* Returns NULL for a lock on every member. */
static _Atomic int *holder_of(const struct wakers *wakers, const struct event *event)
{
    if (!event->is_word && event->rank < 0)
        return NULL;
    int home = event->is_word ? 0 : event->rank;
    uint64_t process = (uint64_t)region_process(event->region, home);
    uint64_t hash =
        hash_add(hash_add(process << 32, region_part(event->region, home)->id), event->offset);
    return &wakers->board->holders[hash % LOCK_SLOTS];
}

void wakers_record_unlock(struct wakers *wakers, const struct event *event)
{
    _Atomic int *holder = holder_of(wakers, event);
    if (holder)
        POKE(*holder, wakers->job->rank + 1);
}

int wakers_lock_holder(const struct wakers *wakers, const struct event *event)
{
    _Atomic int *holder = holder_of(wakers, event);
    return holder ? PEEK(*holder) - 1 : NOBODY;
}
