/* Windows that Farside serves. The handle is an empty window of the host's, on this process alone,
 * which keeps the name, the error handler and the program's attributes. */
#ifndef FARSIDE_MPI_WINDOW_H
#define FARSIDE_MPI_WINDOW_H

#include "mpi/hints.h"
#include "mpi/layer.h"
#include "mpi/registry.h"
#include "mpi/window_team.h"
#include <pthread.h>

/* Why one target may be accessed. The last three are locks. */
enum opening { CLOSED, BEING_LOCKED, STARTED, LOCKED_UNCHECKED, LOCKED_SHARED, LOCKED_EXCLUSIVE };

/* Epochs that are not a matter of single locks. A fence opens one only if an operation follows. */
enum epoch {
    NO_EPOCH,
    AFTER_FENCE,
    IN_FENCE,
    IN_START,
    IN_LOCK_ALL_UNCHECKED,
    IN_LOCK_ALL,
};

/* A mapped part of a target's memory, where the fast path accesses words without the core. */
struct words {
    char *pointer;
    size_t offset; /* of `pointer`, from the target's `start` */
    size_t starts; /* how many offsets from there on have all of eight bytes mapped */
};

/* All zeros but for `opening`, until window_target has been called for it. */
struct target {
    _Alignas(64) struct words words; /* none in a dynamic window */
    size_t unit;
    /* Its bytes begin at `start` in that member's part of the region. Only a contiguous shared
     * window has them anywhere but at the start of the target's own. */
    size_t start;
    struct region_header *atomics; /* NULL if they take no lock */
    int member;
    _Atomic uint8_t opening;
    bool is_mapped;
    _Atomic bool has_borrowed; /* operations on it may still be using the origin's buffers */
    bool is_all_direct;        /* no operation on it is a command, or is shown to an observer */
    uintptr_t to_offset; /* added to a mapped word's address, it gives the offset in the member */

    size_t size;
    /* A recently used attachment. It is valid while `*detaches` equals `detaches_seen`. */
    struct words attached;
    const _Atomic uint64_t *detaches;
    uint64_t detaches_seen;
    uint8_t misses;
    _Atomic bool is_known;
    int known_before;           /* the rank that became known before this one, or -1 */
    struct region_header *lock; /* holds its lock's tickets; NULL unless that is known here */
};

_Static_assert(sizeof(struct target) == 128, "the fast path finds a target by a shift");

/* A group, by the ranks of the window. */
struct ranks {
    int *items;
    int count, room;
};

struct window {
    struct entry entry;
    struct target *targets;
    unsigned size;
    _Atomic unsigned open_size; /* `size` while an epoch opens every target, and otherwise zero */
    far_region *region;
    far_team *team;
    far_context *accumulating;

    bool is_dynamic, locks_atomics, needs_agents;
    bool is_contiguous;         /* it is shared, and member 0 holds all of it */
    bool has_unlike_parts;      /* each rank's is fetched from its sync_words */
    _Atomic bool is_all_direct; /* every known target is */
    _Atomic uint8_t epoch;
    _Atomic bool has_borrowed; /* any target's */

    _Atomic int locks;
    int exclusive_locks;
    bool may_bypass, has_bypassed;   /* the global lock; see global_lock.h */
    pthread_mutex_t exclusive_mutex; /* guards `exclusive_locks`, if threads call at once */
    struct ranks started, posted;
    _Atomic bool is_posted;

    MPI_Win handle;
    MPI_Group group;
    struct window_team *window_team;
    struct hints hints;
    void *allocation;
    /* The predefined attributes, to which the program gets pointers. */
    void *base;
    MPI_Aint own_size;
    int own_unit, flavor, model;
    int last_known; /* a rank, or -1 */
    struct link among_all, with_targets;
};

extern struct registry windows;

/* NULL if the window is the host's. */
static ALWAYS_INLINE struct window *window_find(MPI_Win win)
{
    return registry_find(&windows, (handle_bits)win);
}

/* Ends a user's call: raises `error` on the window unless it is MPI_SUCCESS, and returns it. */
#define ANSWER(window, error) ANSWER_AS(window, &__func__[1], error)
#define ANSWER_AS(window, call, error) (layer_name_call(call), window_answer(window, call, error))

/* Defines a call that has a parameter `win`. If Farside serves that window, the call evaluates
 * `served`, which may use `window`. Otherwise it passes `arguments` to the host. */
#define DEFINE_ON_WINDOW(name, parameters, arguments, served)                  \
    INTERPOSE(name, SPREAD parameters)                                         \
    {                                                                          \
        struct window *window = window_find(win);                              \
        return LIKELY(window) ? ANSWER(window, served) : HOST(name) arguments; \
    }

static ALWAYS_INLINE int window_answer(const struct window *window, const char *call, int error)
{
    return LIKELY(error == MPI_SUCCESS) ? error : raise_on_window(window->handle, call, error);
}

/* Relaxed accesses, for fields that one thread at a time changes. The program's own synchronisation
 * orders a change before any other thread relies on it. */
#define PEEK(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define POKE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

static inline void window_set_epoch(struct window *window, enum epoch epoch)
{
    POKE(window->epoch, (uint8_t)epoch);
    POKE(window->open_size, epoch == IN_FENCE || epoch >= IN_LOCK_ALL_UNCHECKED ? window->size : 0);
}

static inline int window_check_rank(const struct window *window, int rank)
{
    if (LIKELY((unsigned)rank < window->size))
        return MPI_SUCCESS;
    return refuse(MPI_ERR_RANK, "rank %d is not in a window of %u", rank, window->size);
}

int targets_open(struct window *window);
void targets_close(struct window *window);
COLD int target_learn(struct window *window, int rank);
/* Lets access_word find the bytes around `offset` in a known target's member, if they are direct.
 * Only for a program whose threads do not call at once. */
void target_learn_words(const struct window *window, struct target *target, size_t offset);

/* Fills in the target's entry on its first use. That maps a neighbour, and may fetch from the rank.
 */
static ALWAYS_INLINE int window_target(struct window *window, struct target *target)
{
    if (LIKELY(atomic_load_explicit(&target->is_known, memory_order_acquire)))
        return MPI_SUCCESS;
    return target_learn(window, (int)(target - window->targets));
}

/* The member of the region that holds a rank's bytes. */
static inline int window_member(const struct window *window, int rank)
{
    return window->is_contiguous ? 0 : rank;
}

/* Where the bytes of a rank that begin at `start` are mapped; NULL unless all of them are. */
int window_find_base(const struct window *window, int rank, size_t start, void **base);

static inline int check_assertions(int assertions, int allowed)
{
    if (LIKELY((assertions & ~allowed) == 0))
        return MPI_SUCCESS;
    return refuse(MPI_ERR_ASSERT, "it takes no assertion %#x", (unsigned)(assertions & ~allowed));
}

/* Fails, naming the epoch, unless the only one that is open is at most `allowed`. */
COLD int window_refuse_epoch(const struct window *window);

static inline int window_check_closed(const struct window *window, enum epoch allowed)
{
    if (LIKELY(PEEK(window->epoch) <= allowed && PEEK(window->locks) == 0))
        return MPI_SUCCESS;
    return window_refuse_epoch(window);
}

/* Completes this process's operations on a member of the region, or with FAR_ALL on each. */
static inline int window_complete(const struct window *window, int member)
{
    return from_core(layer.context ? far_flush(layer.context, window->team, member)
                                   : far_region_flush(window->region, member));
}

/* A window with a handle and nothing else yet. It is found only once it has been published. */
int window_new(int size, struct window **result);
void window_publish(struct window *window);
/* Frees the window, its handle and its memory. The caller ends the region and releases the team. */
int window_delete(struct window *window);

/* After the job has been left. */
void windows_close(void);

/* Whether `key` is predefined, and then its value as Fortran sees it. */
bool window_attribute(const struct window *window, int key, MPI_Aint *value);

#endif
