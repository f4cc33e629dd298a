/* Observers: the hooks through which src/inspect sees a job. While a job has an observer, every
 * region's quick size is zero and the faces' tables are empty, so every call takes a slow path.
 * Only the slow paths therefore have to test for one. */
#ifndef FARSIDE_CORE_OBSERVER_H
#define FARSIDE_CORE_OBSERVER_H

#include "core/completion.h"

enum posting_kind { POSTING_PUT, POSTING_GET, POSTING_UPDATE };

/* An operation as the program posted it, pointing into its caller's memory. Its rank is valid and
 * its buffers are not NULL, but the core may still refuse its range, its alignment or its op. */
struct posting {
    enum posting_kind kind;
    far_context *context; /* never NULL */
    far_region *region;
    int rank;
    size_t offset, size;        /* `size` is that of all its blocks or pieces together */
    const void *local;          /* the source, the destination, or the operands */
    const far_strides *strides; /* at most one of these three is set */
    const far_piece *pieces;
    const far_signal *signal;
    const uint64_t *notice; /* alone, or with pieces */
    size_t count;           /* of pieces, or of an update's elements */
    far_type type;
    far_op op;
    const void *expected;
    void *old;
    const far_completion *completion;
    const void *frame; /* for site_above; valid until the `post` hook returns */
};

enum event_kind {
    EVENT_FENCE,      /* context */
    EVENT_FLUSH,      /* context (NULL: all that are not private), process (or FAR_ALL) */
    EVENT_COLLECTIVE, /* team, collective, and that collective's arguments */
    EVENT_LOCK,       /* region, mode, and rank (FAR_ALL: each) or, if `is_word`, offset */
    EVENT_UNLOCK,     /* the same; the flush that it implies is an event of its own before it */
    EVENT_WATCH,      /* a wait for `size` bytes of this process's at `source`, or a test of them */
    EVENT_TEAM,       /* team: its members have met, to make it, split it or destroy it */
    EVENT_BLOCK,      /* region, offset, size: a face's heap has this block now; size 0: not now */
    EVENT_POINTER,    /* the program has been given a pointer to another process's memory */
    EVENT_HOST,       /* a call of the host MPI's that may bring news of other processes */
    EVENT_ENDING,     /* this process is about to end the job without leaving it */
    EVENT_SLIP,       /* a face lets a wrong call pass, which does no harm; `source` is the text */
    EVENT_MISTAKE     /* a face is about to refuse a call; region (or NULL), offset, size */
};

enum collective_kind {
    COLLECTIVE_BARRIER,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_REDUCE,
    COLLECTIVE_SCAN,
    COLLECTIVE_GATHER,
    COLLECTIVE_ALLTOALL,
    COLLECTIVE_ALLOCATE, /* in a face's heap: size, and offset of the block to change */
    COLLECTIVE_EXPOSE,   /* makes a region */
    COLLECTIVE_WITHDRAW, /* region: it is gone when the event ends. So is a flush before it. */
    COLLECTIVE_LEAVE     /* after a flush of every context */
};

struct event {
    enum event_kind kind;
    enum collective_kind collective;
    const char *call; /* the call's name, if it differs from observer_call's */
    far_context *context;
    far_team *team;
    far_region *region;
    int process, rank, mode; /* `rank` is also a root, and `mode` says that a scan is exclusive */
    bool is_word;
    bool is_patient; /* the host MPI's call can be ended only by another process */
    size_t offset, size;
    const void *source, *destination;
    far_type type;
    far_op op;
    /* A barrier of the host MPI's sets this. It reduces each word to its maximum over the barrier's
     * processes. */
    void (*combine)(uint64_t *words, size_t count, void *argument);
    void *argument;
};

enum wait_phase { WAIT_BEGINS, WAIT_GOES_ON, WAIT_ENDS };
struct command;
struct message;
struct waiter;

/* Any hook may be NULL, and any thread may call it. Calls that a hook makes are not observed, and
 * nor are those that the core makes to carry out an event. Every wait is observed, and so is every
 * call that a completion callback makes. */
struct observer {
    far_job *job;
    struct observer *next;
    /* Is called in place of the operation, and passes it on with observer_pass, now or later. */
    int (*post)(struct observer *self, const struct posting *posting);
    void (*begin)(struct observer *self, const struct event *event);
    void (*end)(struct observer *self, const struct event *event, int status);
    /* WAIT_GOES_ON comes at each step after the first spins. `event` is NULL outside of one. */
    void (*wait)(struct observer *self, const struct waiter *waiter, enum wait_phase phase,
                 const struct event *event);
    /* These two are called only after executor_listen, and may not wait. The first is called before
     * another process's command is executed here, and the second for each MESSAGE_OBSERVER. */
    void (*command)(struct observer *self, const far_region *region, int origin,
                    const struct command *command);
    void (*message)(struct observer *self, const struct message *message, size_t size);
    /* Returns true if the job should fail even though the program ends it with status zero. */
    bool (*objects)(struct observer *self);
    /* Frees the observer. It is called after COLLECTIVE_LEAVE has ended, while the job can still
     * communicate. */
    void (*close)(struct observer *self);
};

/* ---- For observers ---- */

/* Appends an observer to the chain. The first in the chain sees an operation first. */
void observer_add(far_job *job, struct observer *observer);

/* These return the name of the user's call, such as "shmem_long_put" or "far_put", as a string that
 * is never freed. */
const char *posting_call(const struct posting *posting);
const char *event_call(const far_job *job, const struct event *event);
/* Returns the call that a face has named on this thread, or NULL. It serves waits outside of any
 * event. */
const char *observer_call(const far_job *job);

/* ---- For the core and the faces ---- */

struct observed_thread {
    const char *call;         /* the latest call that a face has named */
    const char *counted_call; /* the latest given to observer_name_call, which counts in `calls` */
    uint32_t calls;
    const struct event *event;
    const void *hidden_in; /* nothing is observed while this equals observer_frame() */
};

extern FAST_THREAD_LOCAL struct observed_thread observed_thread;

static inline const void *observer_frame(void)
{
    return running_callback ? (const void *)running_callback : &observed_thread;
}

/* Stops observing this thread. Returns the value to put back into `hidden_in`. */
static inline const void *observer_hide(void)
{
    const void *before = observed_thread.hidden_in;
    observed_thread.hidden_in = observer_frame();
    return before;
}

static ALWAYS_INLINE bool observer_is_due(const far_job *job)
{
    return UNLIKELY(job->observer) && observed_thread.hidden_in != observer_frame();
}

/* An event in progress, with the thread's state to restore when it ends. */
struct observation {
    struct event event;
    struct observed_thread before;
};

/* Call observer_begin, observer_end and observer_notice only if observer_is_due. For EVENT_ENDING
 * it is enough that the job has an observer. */
void observer_name_call(const char *call);
void observer_begin(far_job *job, struct observation *observation);
int observer_end(far_job *job, struct observation *observation, int status);
void observer_notice(far_job *job, const struct event *event);

/* These may be called whether or not observer_is_due. The first returns true if any `objects` hook
 * does. */
bool observers_object(far_job *job);
void observers_close(far_job *job);

/* libfarside-mpi calls through this table, because it sees none of this library's hidden names. */
struct observer_calls {
    void (*name_call)(const char *call);
    void (*begin)(far_job *job, struct observation *observation);
    int (*end)(far_job *job, struct observation *observation, int status);
};

/* If observer_is_due, makes `call` inside an event and returns its status from the enclosing
 * function. The other arguments initialise the event. `call` may be the enclosing function itself,
 * because observers are not due inside an event. */
#define OBSERVE(job, call, ...)                                                 \
    do {                                                                        \
        far_job *observed_ = (job);                                             \
        if (observer_is_due(observed_)) {                                       \
            struct observation observation_ = {.event = {.kind = __VA_ARGS__}}; \
            observer_begin(observed_, &observation_);                           \
            return observer_end(observed_, &observation_, call);                \
        }                                                                       \
    } while (0)

/* Reports an event that has no duration. */
#define NOTICE(job, ...)                                                \
    do {                                                                \
        if (observer_is_due(job))                                       \
            observer_notice(job, &(struct event){.kind = __VA_ARGS__}); \
    } while (0)

#endif
