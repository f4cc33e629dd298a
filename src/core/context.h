/* Contexts. Direct operations never touch one; it holds only what goes by commands. */
#ifndef FARSIDE_CORE_CONTEXT_H
#define FARSIDE_CORE_CONTEXT_H

#include "base/brief_lock.h"
#include "core/job.h"

/* A range of a target's offsets that is all reached one way. */
struct span {
    size_t begin, end;
    char *pointer; /* where `begin` is mapped, or NULL if it takes commands */
};

enum { RECENT_SPANS = 16 };

struct recent_span {
    uint64_t region_serial, detaches;
    int rank;
    struct span span;
};

struct far_context {
    far_job *job;
    far_context *older, *next_spare;
    _Atomic bool is_private, is_busy, is_destroyed;
    bool is_of_other_domain; /* for observers: its face does not make its atomics exclude others' */

    /* Guards the lanes. It is never held across a wait, so the agent may take it. */
    struct brief_lock lock;
    struct lane **lane_of; /* for each process, from the first command on */
    struct link lanes, busy_lanes;
    size_t busy_count, buffered;
    _Atomic int port_after; /* 1 + the network port that it sends through, once it has */
    struct pending *spare_pendings;

    struct backlog *_Atomic held_back; /* belongs to the observer that delays operations */

    /* Used only in a thread's own context, by that thread: where dynamic regions were found. */
    struct recent_span recent[RECENT_SPANS];
};

struct own_context {
    uint64_t job_serial;
    far_context *context;
};

/* What this thread used last, and whether it has posted and waited since. */
struct thread_state {
    struct own_context own;
    int64_t shy_until_ns, shy_for_ns;
    bool is_shy; /* a yield has lately cost it a whole time slice */
    bool is_courier;
    uint32_t waits;
    bool left_batch_open;
};

extern FAST_THREAD_LOCAL struct thread_state this_thread;

int context_find_own(far_job *job, far_context **context);

/* The calling thread's own context, made on first use. */
static inline int context_own(far_job *job, far_context **context)
{
    if (UNLIKELY(this_thread.own.job_serial != job->serial))
        return context_find_own(job, context);
    *context = this_thread.own.context;
    return FAR_OK;
}

/* Turns NULL into the thread's own context, and checks any other. */
int context_resolve(far_job *job, far_context **context);

/* `process` may be FAR_ALL. */
int context_complete(far_context *context, int process);
int contexts_complete(far_job *job, int process, bool private_too);

/* Sends the batches that this thread may be about to wait for. */
void contexts_before_wait(far_job *job);
void contexts_fail_the_dead(far_job *job);

/* Between these two, threads that exit give their own contexts back to the job. */
void contexts_adopt(far_job *job);
void contexts_disown(far_job *job);
void contexts_free(far_job *job);
/* Visits the jobs that are between those two. No job can be joined or left meanwhile. */
void jobs_each(void (*visit)(far_job *job));

#endif
