/* The layer as a whole: one job over MPI_COMM_WORLD, from MPI_Init to MPI_Finalize. */
#ifndef FARSIDE_MPI_LAYER_H
#define FARSIDE_MPI_LAYER_H

#include "job/face.h"
#include "mpi/error.h"

struct layer {
    far_job *job;                           /* NULL while every window is left to the host */
    const struct observer_calls *observers; /* NULL unless the job has any */
    bool is_started;                        /* the fields below are set */
    bool is_concurrent;                     /* MPI_THREAD_MULTIPLE */
    bool wants_report;                      /* FARSIDE_MPI_REPORT is set */
    /* For the whole process, so that accumulates keep their order from one thread to the next. */
    far_context *ordered;
    /* For all other operations. It is `ordered`, unless `is_concurrent`: then it is NULL, which
     * selects each thread's own context. */
    far_context *context;
    MPI_Comm world, self; /* private, and they return their errors */
    MPI_Comm trial;       /* another like `self`, for the collectives of element_describe */
    MPI_Group world_group;
    _Atomic int sessions;         /* the host's that are open */
    _Atomic int indirect_windows; /* windows whose operations may need an agent */
    _Atomic bool has_had_indirect;
    _Atomic bool has_stand_in; /* if `is_concurrent`: a waiting thread does the agent's work */
    int indirect_key; /* marks, on all its ranks, a communicator that has had such a window */
    bool counts_collectives; /* all ranks have had such a window together */
    unsigned bypasses;       /* barriers since this rank last made its host progress for them */
    bool lacks_intake, needs_host_barriers; /* see waits_prepare_first_probe */
    int world_key;                          /* marks MPI_COMM_WORLD and its duplicates */
    int rank;
};

extern struct layer layer;
struct layer_thread {
    uint32_t polls;
    bool is_fenced; /* its latest operation was an atomic instruction, and so a barrier too */
};

extern FAST_THREAD_LOCAL struct layer_thread layer_thread;

/* Waits for `ns`, or makes one pass if that is zero. Meanwhile it does the agent's work, lets the
 * host progress, yields on an oversubscribed node and detects dead members. */
int layer_pause(far_team *team, int64_t ns);

/* Adopts the memory that neighbours' traffic has paid for. Synchronising calls and waits do this.
 */
static ALWAYS_INLINE void layer_adopt_earned(void)
{
    if (UNLIKELY(atomic_load_explicit(&layer.job->inbox->has_traffic, memory_order_relaxed)) &&
        layer.job->face.adopts_late)
        layer.job->ops->adopt_earned(layer.job);
}

/* Some programs spin on flushes and the like while a peer waits for a two-sided message, so every
 * 1,024th such call lets the host progress. */
static ALWAYS_INLINE bool layer_pause_is_due(void)
{
    return UNLIKELY(layer_thread.polls >= 1024);
}

static ALWAYS_INLINE int layer_poll(far_team *team)
{
    layer_thread.polls++;
    return layer_pause_is_due() ? layer_pause(team, 0) : MPI_SUCCESS;
}

/* Adds to a count that threads may share, and returns what it was. */
static inline int layer_count(_Atomic int *count, int change)
{
    if (layer.is_concurrent)
        return atomic_fetch_add(count, change);
    int before = atomic_load_explicit(count, memory_order_relaxed);
    atomic_store_explicit(count, before + change, memory_order_relaxed);
    return before;
}

static ALWAYS_INLINE void layer_name_call(const char *call)
{
    if (UNLIKELY(layer.observers))
        layer.observers->name_call(call);
}

/* Evaluates `call`, and reports it to any observers as the event that the other arguments
 * describe. */
#define LAYER_OBSERVE(call, ...)                                            \
    (LIKELY(!layer.observers) ? (call) : __extension__({                    \
        struct observation observation_ = {.event = {.kind = __VA_ARGS__}}; \
        layer.observers->begin(layer.job, &observation_);                   \
        layer.observers->end(layer.job, &observation_, call);               \
    }))

#define LAYER_NOTICE(...)                       \
    do {                                        \
        if (UNLIKELY(layer.observers))          \
            LAYER_OBSERVE(FAR_OK, __VA_ARGS__); \
    } while (0)

/* Evaluates `call`, a call of the host's that may synchronise this process with any other, and
 * tells any observers. */
#define OBSERVE_HOST(call) (LIKELY(!layer.observers) ? (call) : layer_notice_host(call))
int layer_notice_host(int error);

#endif
