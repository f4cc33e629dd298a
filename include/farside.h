/* Farside: read, write and atomically update the memory of other processes without their help.
 *
 * Every call is thread-safe. A call that returns `int` and can fail returns FAR_OK or a negative
 * FAR_ERR_ code, and never ends the process. A call marked "collective" is made by every member
 * of its team, in the same order, by one thread at a time. Fields named `reserved` must be zero. */
#ifndef FARSIDE_H
#define FARSIDE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define FAR_VERSION_MAJOR 0
#define FAR_VERSION_MINOR 2
#define FAR_VERSION_PATCH 0

typedef struct far_job far_job;         /* a set of processes */
typedef struct far_team far_team;       /* an ordered subset of a job */
typedef struct far_region far_region;   /* memory that each member of a team exposes */
typedef struct far_context far_context; /* a stream of operations, fenced and flushed as one */
typedef struct far_queue far_queue;     /* receives completions and notifications */
typedef struct far_counter far_counter; /* counts completions */

#define FAR_ALL (-1)     /* in place of a rank: every member */
#define FAR_OUTSIDE (-2) /* the rank in a notification from a process outside the job */
#define FAR_FOREVER (-1) /* in place of a time-out */

/* ---- Errors ---- */

enum {
    FAR_OK = 0,
    FAR_ERR_ARGUMENT = -1,    /* an argument makes no sense */
    FAR_ERR_RANK = -2,        /* no such member */
    FAR_ERR_RANGE = -3,       /* outside the target's memory */
    FAR_ERR_ALIGNMENT = -4,   /* an atomic on a misaligned element */
    FAR_ERR_STATE = -5,       /* not allowed now, or not from here */
    FAR_ERR_UNSUPPORTED = -6, /* asked for, and not provided */
    FAR_ERR_MEMORY = -7,      /* memory or address space has run out */
    FAR_ERR_SYSTEM = -8,      /* the system, the launcher or the network refused */
    FAR_ERR_SETTING = -9,     /* an environment variable has a bad value */
    FAR_ERR_PEER = -10,       /* a process that this depends on has died */
    FAR_ERR_TIMEOUT = -11,    /* the time-out passed first */
    FAR_ERR_BUSY = -12,       /* it would have to wait, and was told not to */
    FAR_ERR_READ_ONLY = -13,  /* a write to a read-only region */
    FAR_ERR_DESCRIPTOR = -14  /* damaged, stale or withdrawn; the message says which */
};

/* The library's version, as "MAJOR.MINOR.PATCH". */
const char *far_version(void);
/* A fixed description of a code. */
const char *far_strerror(int code);
/* What caused this thread's latest error, in detail. Valid until its next error. */
const char *far_error_message(void);

/* ---- Elements, and what can be done to them ---- */

typedef enum far_type {
    FAR_INT8,
    FAR_INT16,
    FAR_INT32,
    FAR_INT64,
    FAR_UINT8,
    FAR_UINT16,
    FAR_UINT32,
    FAR_UINT64,
    FAR_FLOAT,
    FAR_DOUBLE,
    FAR_LONG_DOUBLE,
    FAR_FLOAT_COMPLEX,
    FAR_DOUBLE_COMPLEX,
    FAR_LONG_DOUBLE_COMPLEX
} far_type;

#define FAR_TYPE_BIT(type) (UINT64_C(1) << (type))

typedef enum far_op {
    FAR_READ,    /* leaves the element as it is */
    FAR_REPLACE, /* stores the operand */
    FAR_SUM,     /* integers wrap round */
    FAR_PRODUCT,
    FAR_MIN, /* not for complex types */
    FAR_MAX,
    FAR_AND, /* this and the rest: integers only */
    FAR_OR,
    FAR_XOR,
    FAR_LOGICAL_AND,
    FAR_LOGICAL_OR,
    FAR_LOGICAL_XOR
} far_op;

typedef enum far_comparison { FAR_EQ, FAR_NE, FAR_LT, FAR_LE, FAR_GT, FAR_GE } far_comparison;

/* ---- Jobs ---- */

enum { FAR_THREADS_SINGLE, FAR_THREADS_SERIALIZED, FAR_THREADS_MULTIPLE };

/* Orders kept, with no fence, between any two operations of one context on one target. */
enum {
    FAR_ORDER_READ_AFTER_READ = 1,
    FAR_ORDER_READ_AFTER_WRITE = 2,
    FAR_ORDER_WRITE_AFTER_READ = 4,
    FAR_ORDER_WRITE_AFTER_WRITE = 8
};

/* Among which operations completions are reported in the order of posting. */
enum { FAR_COMPLETE_ANY_ORDER, FAR_COMPLETE_PER_TARGET, FAR_COMPLETE_PER_CONTEXT };

enum { FAR_MEMORY_HOST = 1, FAR_MEMORY_CUDA = 2 };

/* What a caller needs, or what a job provides. Zero asks for nothing. */
typedef struct far_features {
    uint32_t threading;           /* FAR_THREADS_ */
    uint32_t ordering;            /* FAR_ORDER_ bits */
    uint32_t completion_order;    /* FAR_COMPLETE_ */
    uint32_t data_before_notice;  /* 1: a signal or notification never overtakes its data */
    uint64_t atomic_types;        /* FAR_TYPE_BITs: atomics on any region */
    uint64_t locked_atomic_types; /* FAR_TYPE_BITs: atomics on a FAR_REGION_LOCKED_ATOMICS region */
    uint64_t memory_kinds;        /* FAR_MEMORY_ bits */
    uint64_t reserved[7];
} far_features;

/* Gives every process the `size` bytes of each, in rank order. Returns 0 if it succeeded. */
typedef int far_allgather_fn(const void *mine, void *all, size_t size, void *argument);

typedef struct far_job_options {
    far_features needs;
    /* To join with no launcher, give all four. The function is used only inside far_job_join. */
    int rank, size;
    far_allgather_fn *allgather;
    void *allgather_argument;
    /* Called now and then by an application thread that waits in this job; never by the agent. */
    void (*idle)(void *argument);
    void *idle_argument;
    uint64_t reserved[8];
} far_job_options;

/* What a job with these needs (NULL: none) would provide, or an error naming the unmet field. */
int far_negotiate(const far_features *needs, far_features *provided);
/* Collective. With NULL options: the processes that the launcher started, or this one alone. */
int far_job_join(const far_job_options *options, far_job **job);
/* Collective. Completes all operations, then frees the job and everything made from it. */
int far_job_leave(far_job *job);
const far_features *far_job_features(const far_job *job);
/* Every process of the job, and those of them on this node. The job owns both teams. */
far_team *far_job_team(far_job *job);
far_team *far_job_node_team(far_job *job);

/* ---- Teams ---- */

/* Collective over the `count` members of `parent` that `ranks` lists, in their new order; the
 * others do not call. Threads that make teams of the same members at once use different tags. */
int far_team_create(far_team *parent, const int *ranks, int count, uint64_t tag, far_team **team);
/* Collective. The team's regions must have been destroyed. */
int far_team_destroy(far_team *team);
int far_team_rank(const far_team *team);
int far_team_size(const far_team *team);
/* The rank in `to` of member `rank` of `from`, or FAR_ERR_RANK. */
int far_team_translate(const far_team *from, int rank, const far_team *to);

/* ---- Regions ---- */

enum {
    /* Atomics take a lock at the target: any type and alignment, and quick bulk accumulates. */
    FAR_REGION_LOCKED_ATOMICS = 1,
    /* Adopt existing memory where that is possible, however small it is; or never. */
    FAR_REGION_ADOPT = 2,
    FAR_REGION_NO_ADOPT = 4,
    /* Adopt it, on a promise that no other thread writes to it during the calls that expose and
     * withdraw it. */
    FAR_REGION_UNDISTURBED = 8,
    /* far_region_allocate takes this member's part from the current CUDA device. */
    FAR_REGION_ON_DEVICE = 16,
    /* Atomics are the GPUs' own instructions, if all members ask and all their GPUs can do that. */
    FAR_REGION_GPU_ATOMICS = 32,
    /* This member's part can only be read through the region, so its memory need not be writable.
     */
    FAR_REGION_READ_ONLY = 64
};

typedef struct far_region_options {
    uint64_t flags;           /* FAR_REGION_ bits; LOCKED_ATOMICS is the same on all members */
    far_queue *notifications; /* where notifications arrive at this member, or NULL */
    uint64_t reserved[6];
} far_region_options;

typedef enum far_way {
    FAR_WAY_DIRECT, /* mapped here: loads, stores and CPU atomics */
    FAR_WAY_AGENT,  /* carried out by a thread of the target */
    FAR_WAY_WIRE    /* on another node */
} far_way;

typedef struct far_region_info {
    size_t size;
    far_way way; /* DIRECT if any of it is */
    /* The bytes from `direct_offset` on, `direct_size` of them, are mapped at `pointer`. A
     * read-only part gives no pointer of either kind, whatever its way. */
    void *pointer;
    size_t direct_offset, direct_size;
    const char *reason;   /* why not all of it is direct, or NULL */
    uint64_t memory_kind; /* one FAR_MEMORY_ bit */
    void *device_pointer; /* where all of its device memory is mapped for this member's, or NULL */
    uint64_t has_gpu_atomics; /* 1 if FAR_REGION_GPU_ATOMICS was granted */
    uint64_t is_read_only;    /* 1 if the member gave FAR_REGION_READ_ONLY */
} far_region_info;

/* Zeroed, page-aligned memory that is direct from the start in any region that exposes it. */
int far_alloc(size_t size, void **memory);
int far_free(void *memory);

/* Collective: they succeed on every member or on none. Sizes may differ and may be zero, and
 * `options` may be NULL. In a dynamic region an offset is an address in the target. */
int far_region_allocate(far_team *team, size_t size, const far_region_options *options, void **base,
                        far_region **region);
int far_region_expose(far_team *team, void *base, size_t size, const far_region_options *options,
                      far_region **region);
int far_region_dynamic(far_team *team, const far_region_options *options, far_region **region);
/* Collective. Completes the operations on it first. Exposed memory keeps its contents. */
int far_region_destroy(far_region *region);
/* Add memory to this member's part of a dynamic region, or remove it. No other member calls. */
int far_region_attach(far_region *region, void *base, size_t size);
int far_region_detach(far_region *region, void *base);
int far_region_query(far_region *region, int rank, far_region_info *info);
/* Checks a range as a get would. `pointer` may be NULL; it gets where the range is mapped,
 * which holds until the memory is withdrawn, or NULL unless all of it is writable, and direct in
 * one piece. */
int far_region_address(far_region *region, int rank, size_t offset, size_t size, void **pointer);

/* ---- Regions of processes outside the job. None of these calls is collective. ---- */

enum { FAR_MAX_DESCRIPTOR = 512 };

/* Lets whoever has the descriptor use this member's part. `descriptor` has room for
 * FAR_MAX_DESCRIPTOR bytes, and `*size` gets how many are used. The job then listens on the
 * network, unless FARSIDE_INTERFACE is lo. */
int far_region_publish(far_region *region, void *descriptor, size_t *size);
/* From its return on, no outside process touches the part, and its descriptor is refused.
 * far_region_destroy does this too. */
int far_region_withdraw(far_region *region);
/* Gives a region whose one member, rank 0, is the published part. It takes the job's own contexts,
 * queues and counters, and all operations. Only far_region_flush flushes it, and it has no lock. */
int far_region_connect(far_job *job, const void *descriptor, size_t size, int64_t timeout_ns,
                       far_region **region);
/* Never waits for the peer. Outstanding operations fail with FAR_ERR_PEER, each once. On return
 * their buffers are the caller's, and the region is freed. */
int far_region_disconnect(far_region *region);

/* ---- Completion ---- */

enum { FAR_EVENT_COMPLETION, FAR_EVENT_NOTIFICATION };

typedef struct far_event {
    uint64_t value; /* the completion's `value`, or the notifier's */
    int32_t rank;   /* the target of a completion, the origin of a notification */
    int16_t status; /* FAR_OK, or why it failed; a notification fails once, when its origin dies */
    int16_t kind;   /* FAR_EVENT_ */
} far_event;

/* Runs inside the posting call if the operation finishes there; otherwise on the agent, or on a
 * thread that waits in the same job. It may post operations, but it may not wait. */
typedef void far_callback(const far_event *event, void *argument);

enum { FAR_NO_WAIT = 1 };

/* How an operation reports that it is complete: its effect is visible at the target, and what it
 * fetches has arrived. Each of `queue`, `counter` and `callback` that is set is told exactly once.
 * The structure is copied; the operation's buffers belong to the library until then. */
typedef struct far_completion {
    far_queue *queue;
    far_counter *counter;
    far_callback *callback;
    void *argument;
    uint64_t value;
    uint64_t flags; /* FAR_NO_WAIT: in place of a wait, FAR_ERR_BUSY with nothing posted */
} far_completion;

/* In place of a completion: tell nobody; the buffers belong to the library until a flush. */
#define FAR_BY_FLUSH ((const far_completion *)1)

/* A poster waits while `capacity` events (rounded up to a power of two) are unread or promised. */
int far_queue_create(far_job *job, size_t capacity, far_queue **queue);
int far_queue_destroy(far_queue *queue);
/* Takes up to `limit` events and returns how many: 0 if none came in `timeout_ns` (0 polls). */
int far_queue_read(far_queue *queue, far_event *events, int limit, int64_t timeout_ns);
/* A descriptor for poll or epoll. Once it is readable, read the queue until that returns 0. */
int far_queue_descriptor(far_queue *queue);

int far_counter_create(far_job *job, far_counter **counter);
int far_counter_destroy(far_counter *counter);
/* How many operations have finished, failed ones included. */
uint64_t far_counter_read(const far_counter *counter);
/* Waits until `count` have finished. Returns the first failure among them, if there was one. */
int far_counter_wait(far_counter *counter, uint64_t count, int64_t timeout_ns);

/* ---- Contexts. Wherever one is taken, NULL is the calling thread's own. ---- */

enum { FAR_CONTEXT_PRIVATE = 1 }; /* one thread uses it, and far_region_flush leaves it alone */

int far_context_create(far_job *job, uint64_t flags, far_context **context);
/* Completes its operations first. */
int far_context_destroy(far_context *context);

/* ---- Operations ----
 * With a NULL completion a call returns once its buffers are the caller's again: a source may be
 * reused, and what is fetched has arrived. A write is then sure to be visible only after a flush.
 * A call that returns an error has changed nothing and reports no completion. */

/* `count` blocks of `block` bytes, each a stride of bytes after the one before. */
typedef struct far_strides {
    size_t block, count;
    ptrdiff_t local_stride, remote_stride;
} far_strides;

typedef struct far_piece {
    void *local;
    size_t offset, size;
} far_piece;

int far_put(far_context *context, far_region *region, int rank, size_t offset, const void *source,
            size_t size, const far_completion *completion);
int far_get(far_context *context, far_region *region, int rank, size_t offset, void *destination,
            size_t size, const far_completion *completion);
int far_put_strided(far_context *context, far_region *region, int rank, size_t offset,
                    const void *source, const far_strides *strides,
                    const far_completion *completion);
int far_get_strided(far_context *context, far_region *region, int rank, size_t offset,
                    void *destination, const far_strides *strides,
                    const far_completion *completion);
int far_put_list(far_context *context, far_region *region, int rank, const far_piece *pieces,
                 size_t count, const far_completion *completion);
int far_get_list(far_context *context, far_region *region, int rank, const far_piece *pieces,
                 size_t count, const far_completion *completion);

/* An atomic update of the uint64_t at `offset` in `region` (NULL: the put's own region). */
typedef struct far_signal {
    far_region *region;
    size_t offset;
    far_op op;
    uint64_t value;
} far_signal;

/* A put and then, once its data is visible, a signal, or an event in the target's queue. */
int far_put_signal(far_context *context, far_region *region, int rank, size_t offset,
                   const void *source, size_t size, const far_signal *signal,
                   const far_completion *completion);
int far_put_notify(far_context *context, far_region *region, int rank, size_t offset,
                   const void *source, size_t size, uint64_t value,
                   const far_completion *completion);

/* A list and then, once it is complete at the target, an event in the target's queue. */
int far_put_list_notify(far_context *context, far_region *region, int rank, const far_piece *pieces,
                        size_t count, uint64_t value, const far_completion *completion);
int far_get_list_notify(far_context *context, far_region *region, int rank, const far_piece *pieces,
                        size_t count, uint64_t value, const far_completion *completion);

/* Atomics. `old` receives what was there before, and may be NULL. Operands of single elements
 * are copied at once. An accumulate is atomic element by element. */
int far_atomic(far_context *context, far_region *region, int rank, size_t offset, far_type type,
               far_op op, const void *operand, void *old, const far_completion *completion);
int far_compare_swap(far_context *context, far_region *region, int rank, size_t offset,
                     far_type type, const void *expected, const void *desired, void *old,
                     const far_completion *completion);
int far_accumulate(far_context *context, far_region *region, int rank, size_t offset, far_type type,
                   far_op op, const void *operands, void *old, size_t count,
                   const far_completion *completion);

/* ---- Order and waiting ---- */

/* At each target, the context's earlier writes take effect before its later ones. */
int far_fence(far_context *context, far_job *job);
/* Completes the context's operations on member `rank` of `team`, or with FAR_ALL on everybody.
 * Returns the first failure of an operation that had no other way to report it. */
int far_flush(far_context *context, far_team *team, int rank);
/* The same for every context that is not private, whichever thread posted on it. */
int far_region_flush(far_region *region, int rank);
/* Waits until this member's uint64_t at `offset` compares as asked. `seen` may be NULL. */
int far_wait_signal(far_region *region, size_t offset, far_comparison comparison, uint64_t value,
                    int64_t timeout_ns, uint64_t *seen);
/* Waits until `done` returns non-zero. Fails if a member of `team` dies first. */
int far_wait(far_team *team, int (*done)(void *argument), void *argument, int64_t timeout_ns);

/* ---- Locks. Each member of a region has one; waiters alone block no request for good. ---- */

enum { FAR_LOCK_EXCLUSIVE, FAR_LOCK_SHARED };

int far_lock(far_context *context, far_region *region, int rank, int mode);
/* Completes the context's operations on that member first. */
int far_unlock(far_context *context, far_region *region, int rank, int mode);

/* ---- GPUs. Regions and the buffers of operations may be CUDA memory. ---- */

struct CUstream_st;                                 /* a cudaStream_t points to one */
typedef struct far_device_region far_device_region; /* a region, as farside_device.h takes it */

/* These return at once. The stream begins them after its earlier work, and goes on when they are
 * complete. A failure by then is returned by far_region_flush. `signal` may be NULL. */
int far_stream_put(struct CUstream_st *stream, far_region *region, int rank, size_t offset,
                   const void *source, size_t size, const far_signal *signal);
int far_stream_get(struct CUstream_st *stream, far_region *region, int rank, size_t offset,
                   void *destination, size_t size);
int far_stream_wait_signal(struct CUstream_st *stream, far_region *region, size_t offset,
                           far_comparison comparison, uint64_t value);
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
/* In a file that is compiled with --default-stream per-thread, stream 0 is cudaStreamPerThread. */
__attribute__((unused)) static inline struct CUstream_st *
far_stream_meant(struct CUstream_st *stream)
{
    return stream ? stream : (struct CUstream_st *)2;
}
#define far_stream_put(stream, ...) far_stream_put(far_stream_meant(stream), __VA_ARGS__)
#define far_stream_get(stream, ...) far_stream_get(far_stream_meant(stream), __VA_ARGS__)
#define far_stream_wait_signal(stream, ...) \
    far_stream_wait_signal(far_stream_meant(stream), __VA_ARGS__)
#endif
/* A handle to pass to kernels. It is in device memory, and lasts as long as the region. */
int far_region_for_kernels(far_region *region, far_device_region **handle);

/* ---- Collectives. They take any memory, and do not flush. ---- */

int far_barrier(far_team *team);
/* `source` counts at the root only, where `destination` may be NULL or the same memory. */
int far_broadcast(far_team *team, void *destination, const void *source, size_t size, int root);
/* Every member gets the same bits, run after run. `destination` may be `source`. */
int far_reduce(far_team *team, void *destination, const void *source, size_t count, far_type type,
               far_op op);
/* Combines the members up to this one; if `exclusive`, those before it, and rank 0 gets zeros. */
int far_scan(far_team *team, void *destination, const void *source, size_t count, far_type type,
             far_op op, int exclusive);
/* Every member gets every `source`, end to end in rank order. Sizes may differ. */
int far_gather(far_team *team, void *destination, const void *source, size_t size);
/* Block j of member i's `source` becomes block i of member j's `destination`. */
int far_alltoall(far_team *team, void *destination, const void *source, size_t block);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
