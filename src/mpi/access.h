/* An access: one put, get or accumulate. It is checked whole before any of it is posted. */
#ifndef FARSIDE_MPI_ACCESS_H
#define FARSIDE_MPI_ACCESS_H

#include "mpi/cursor.h"
#include "mpi/request.h"
#include "mpi/window.h"

/* The arguments that describe a buffer, and those that describe the target's. */
struct local {
    const void *address;
    MPI_Count count;
    MPI_Datatype type;
};

struct remote {
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    MPI_Datatype type;
};

struct access {
    struct window *window;
    struct target *target;
    struct buffer remote;
    bool wants_request;
    bool lends; /* its buffers stay in use after the call */
    struct transit *transit;
};

/* Every operation begins here. Returns NULL unless the rank is in the window and an access epoch on
 * it is known to be open. */
static ALWAYS_INLINE struct target *access_open_target(const struct window *window, int rank)
{
    layer_thread.is_fenced = false;
    if (LIKELY((unsigned)rank < PEEK(window->open_size)) ||
        ((unsigned)rank < window->size && PEEK(window->targets[rank].opening) >= STARTED)) {
        if (!window->targets)
            __builtin_unreachable();
        return &window->targets[rank];
    }
    return NULL;
}

/* The same, but the first operation after a fence opens that fence's epoch. Another thread may be
 * doing so too. The fast paths for words leave this out, since it would cost them registers. */
static ALWAYS_INLINE struct target *access_target(struct window *window, int rank)
{
    struct target *target = access_open_target(window, rank);
    if (LIKELY(target) || (unsigned)rank >= window->size)
        return target;
    uint8_t epoch = PEEK(window->epoch);
    if (epoch != AFTER_FENCE && epoch != IN_FENCE)
        return NULL;
    window_set_epoch(window, IN_FENCE);
    return &window->targets[rank];
}

/* Whether `at` begins a word, and there are `more` bytes after that word. */
static ALWAYS_INLINE bool words_have(size_t starts, size_t at, size_t more)
{
    return LIKELY(at < starts) && (more == 0 || LIKELY(more < starts - at));
}

static ALWAYS_INLINE char *words_at(const struct words *words, size_t at)
{
    if (!words->pointer)
        __builtin_unreachable();
    return words->pointer + at;
}

/* The local address of `size` bytes of the target's at `displacement`, which are at least a word.
 * NULL sends the caller to the slow path, which also reports any error. */
static ALWAYS_INLINE char *access_bytes(const struct target *target, MPI_Aint displacement,
                                        size_t size)
{
    size_t more = size - sizeof(uint64_t);
    /* This comes first, because another thread may be making the entry. */
    size_t starts = __atomic_load_n(&target->words.starts, __ATOMIC_ACQUIRE);
    ptrdiff_t product;
    if (UNLIKELY(__builtin_mul_overflow(displacement, (ptrdiff_t)target->unit, &product)))
        return NULL;
    size_t at = (size_t)product - target->words.offset;
    if (words_have(starts, at, more))
        return words_at(&target->words, at);
    at -= target->attached.offset; /* a target that has an attachment has no `words` */
    if (!words_have(target->attached.starts, at, more) ||
        atomic_load(target->detaches) != target->detaches_seen)
        return NULL;
    return words_at(&target->attached, at);
}

static ALWAYS_INLINE char *access_word(const struct target *target, MPI_Aint displacement)
{
    return access_bytes(target, displacement, sizeof(uint64_t));
}

/* Counts a small operation that access_bytes did not serve. Only every 16th miss caches the
 * attachment, or looks for memory that was adopted late, so that few operations pay for that. */
static ALWAYS_INLINE void access_count_miss(const struct window *window, struct target *target,
                                            size_t offset)
{
    if (!layer.is_concurrent && ++target->misses % 16 == 0)
        target_learn_words(window, target, offset);
}

/* The size of `count` of a type if they are one block, and otherwise zero. */
static ALWAYS_INLINE size_t access_dense_size(const struct layout *layout, MPI_Count count)
{
    size_t size;
    if (UNLIKELY(!layout || count < 0 ||
                 __builtin_mul_overflow(layout->dense_size, (size_t)count, &size)))
        return 0;
    return size;
}

/* Returns false if the bytes lie outside the target's memory, or that cannot be learnt. In a
 * dynamic window the core checks the range instead. */
static ALWAYS_INLINE bool access_offset(struct window *window, struct target *target,
                                        MPI_Aint displacement, size_t size, size_t *offset)
{
    if (UNLIKELY(window_target(window, target) != MPI_SUCCESS ||
                 __builtin_mul_overflow((size_t)displacement, target->unit, offset)))
        return false;
    bool fits = range_fits(*offset, size, target->size) || window->is_dynamic;
    *offset += target->start;
    return fits;
}

/* Checks the rank, the epoch and the target's buffer. Its size stays zero for MPI_PROC_NULL. */
int access_begin(struct access *access, struct window *window, const struct remote *remote,
                 bool wants_request);
/* `role` is "origin" or "result". */
int access_describe(const struct local *local, const char *role, struct buffer *buffer);
int access_check_room(const struct buffer *from, const struct buffer *to);
int access_check_range(const struct access *access);

/* Decides, before the first operation is posted, whether the core may use the buffers after the
 * call returns. A small source is copied at once instead. */
int access_plan(struct access *access, bool fetches, size_t size);

static inline const far_completion *access_completion(const struct access *access)
{
    if (access->transit)
        return transit_add(access->transit);
    return access->lends ? FAR_BY_FLUSH : NULL;
}

/* Call this after posting each operation, with the status that the core returned. */
static inline int access_posted(const struct access *access, int status)
{
    if (UNLIKELY(status != FAR_OK) && access->transit)
        transit_take_back(access->transit);
    return from_core(status);
}

/* Ends every access, failed or not, and makes its request. */
int access_end(struct access *access, int error, MPI_Request *request);

enum { LARGEST_COPIED = 4096 };

static ALWAYS_INLINE void access_record_loan(struct window *window, struct target *target)
{
    if (target->is_all_direct)
        return;
    /* Read before writing, so that threads do not keep dirtying a shared cache line. */
    if (!PEEK(target->has_borrowed))
        POKE(target->has_borrowed, true);
    if (!PEEK(window->has_borrowed))
        POKE(window->has_borrowed, true);
}

/* Posts the transfer of the first `size` bytes of `local` and of the target's buffer. The caller
 * has checked both. */
int transfer_post(const struct access *access, enum direction direction, const struct buffer *local,
                  size_t size);

#endif
