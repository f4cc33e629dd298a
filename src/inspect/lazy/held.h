/* An operation that is held back: a posting that no longer points into its caller's stack. */
#ifndef FARSIDE_INSPECT_LAZY_HELD_H
#define FARSIDE_INSPECT_LAZY_HELD_H

#include "core/observer.h"
#include "inspect/lazy/site_history.h"

/* What decides whether one operation of a context may overtake another. */
struct ordering {
    int process;
    bool is_fenced;      /* fences apply to it */
    bool is_in_sequence; /* it may not overtake such operations on the same bytes */
    uint64_t epoch;      /* the number of fences before it */
    const far_region *region;
    size_t offset, size;
};

struct held {
    struct link in_list;
    struct ordering ordering;
    struct site_history *history;
    int64_t due_ns[TRIGGERS];
    uint64_t number; /* in its context */
    size_t copied;   /* bytes of data */
    bool has_fetched;

    struct posting posting;
    far_completion completion, relay;
    far_strides strides;
    far_signal signal;
    uint64_t notice;
    _Alignas(max_align_t) char storage[];
};

struct ordering ordering_of(const struct posting *posting);

static inline bool must_precede(const struct ordering *earlier, const struct ordering *later,
                                bool job_is_ordered)
{
    if (earlier->process != later->process)
        return false;
    return job_is_ordered ||
           (earlier->epoch != later->epoch && earlier->is_fenced && later->is_fenced) ||
           (earlier->is_in_sequence && later->is_in_sequence && earlier->region == later->region &&
            (earlier->offset - later->offset < later->size ||
             later->offset - earlier->offset < earlier->size));
}

/* Returns NULL if the operation cannot be held: its caller waits for its result, or the core may
 * refuse it. */
struct held *held_create(const struct posting *posting);
void held_free(struct held *held);
/* Whether all that this process holds takes too much memory. */
bool held_are_too_many(void);

/* Passes the operation to the core, and frees it. */
void held_release(struct held *held, struct observer *lazy);
/* Whether it is an update whose result its caller may read only after a flush. */
bool held_can_keep_result(const struct held *held);
/* Carries out such an update, and keeps the result until held_release. */
void held_fetch(struct held *held, struct observer *lazy);

#endif
