/* What the parts of the checker share. Each process has a check area, which the other processes of
 * its node map. Every table has a fixed size. An entry that is evicted can hide a finding, but
 * never cause a false one. */
#ifndef FARSIDE_INSPECT_CHECK_CHECKER_H
#define FARSIDE_INSPECT_CHECK_CHECKER_H

#include "base/spinlock.h"
#include "core/observer.h"
#include "core/region.h"
#include "inspect/source/site.h"

enum {
    CALLS = 4096,
    CALL_NAME_SIZE = 56,
    CALL_TEXT_SIZE = CALL_NAME_SIZE + SITE_TEXT_SIZE + 8,
    PATHS = 32,
    BATCHES = 16384,
    OPEN_BATCHES = 8,
    LOCK_CLOCKS = 256,
    HELD_LOCKS = 32,
    WAITS = 64,
    FINDINGS = 1024
};

/* An index into the `calls` of a process's check area. Zero stands for an unknown call. */
typedef uint16_t call_id;

struct call {
    char name[CALL_NAME_SIZE];
    uint64_t offset;
    uint8_t path;
    bool is_on_reals; /* the name is that of a floating-point type's call */
};

/* One component of a vector clock: the latest logical time of one process that is known. */
typedef _Atomic uint64_t moment;

/* The operations of one context on one target between two completions. */
struct batch {
    _Atomic uint64_t id;
    moment opened, completed; /* `completed` is zero while the batch is pending */
};

struct lock_name {
    uint64_t region; /* zero: no lock */
    uint64_t which;  /* an offset, a rank, or FAR_ALL */
};

struct held_lock {
    struct lock_name name;
    call_id call;
    bool is_shared;
};

enum { DOUBT_CHILD = -1 };

struct recorded_wait {
    bool is_used;
    call_id call;
    struct lock_name lock;
    bool wants_to_share;
    char what[96];
};

struct check_area {
    /* These are used only in the area of the node's first process. */
    _Atomic bool has_findings, has_pointers_out, has_warned;
    _Atomic uint64_t findings[FINDINGS];

    _Alignas(CACHE_PAIR) _Atomic bool clock_is_known; /* a peer has read it, so it must advance */
    _Alignas(CACHE_PAIR) _Atomic uint64_t inbox_changes;

    /* Other processes read `waits` and `held` only after every process has been stuck for a long
     * time. */
    _Alignas(CACHE_PAIR) _Atomic uint64_t stuck; /* zero, or how many times it has become stuck */
    _Atomic uint64_t looks;
    _Atomic pid_t process, thread_in_host; /* the second is zero unless it waits in the host MPI */
    _Atomic int doubt; /* what else may end its waits: a signal's number, DOUBT_CHILD or zero */
    struct recorded_wait waits[WAITS];
    struct held_lock held[HELD_LOCKS];

    struct call calls[CALLS];
    char paths[PATHS][SITE_PATH_SIZE];
    struct batch batches[BATCHES];
};

struct open_batch {
    const far_context *context;
    uint64_t id;      /* zero after a fence */
    bool has_fetch;   /* it holds an atomic whose result arrives later */
    bool is_followed; /* the program may read that result at any time */
};

/* This process's view of another. The pointers lead into that process's check area. */
struct peer {
    struct check_area *area;
    moment *clock;
    moment *inbox;      /* the joined clocks of all that wrote a word or a signal to it */
    moment *bulk_inbox; /* the joined clocks of all that wrote more than a word */
    moment *lock_clocks;
    struct bucket *buckets;
    uint64_t told, told_in_bulk; /* the checker's `changes` when it last added to each inbox */
    uint64_t looks_seen;
    uint64_t ticks, looks_in_host; /* its thread's time, and how often that was seen to advance */
    int open_count;
    struct open_batch open[OPEN_BATCHES];
};

struct known_call {
    uintptr_t site;
    const char *name;
    call_id id;
};

struct waiting_thread {
    const void *token; /* NULL if this entry is free */
    pid_t thread;
    bool has_looked; /* it has tested its condition since the process's latest look */
    bool is_open;    /* something outside the job may end it */
};

/* How many jobs this process is in. */
extern _Atomic int checker_count;

struct checker {
    struct observer observer;
    int rank, size;
    bool sees_all; /* every area is mapped, which finding races and deadlock needs */
    size_t area_size, bucket_count;
    struct check_area *area, *first_area;

    struct spinlock lock; /* guards what follows, and this process's writes to its area */
    uint64_t changes, inbox_changes_seen, batches_opened;
    int followed;

    struct known_call known_calls[2 * CALLS];
    int call_count, path_count;

    const far_region *heap;
    struct block *blocks;
    size_t block_count, block_room, latest_block;

    struct waiting_thread waiting[WAITS];
    _Atomic int waiting_count;
    uint64_t times_stuck, stuck_sum;
    int64_t stuck_since_ns, looked_ns;

    struct peer peers[];
};

static inline struct peer *own_peer(struct checker *checker)
{
    return &checker->peers[checker->rank];
}

/* ---- watch.c: the hooks of struct observer ---- */

int watch_posting(struct observer *observer, const struct posting *posting);
void watch_beginning(struct observer *observer, const struct event *event);
void watch_end(struct observer *observer, const struct event *event, int status);
void watch_wait(struct observer *observer, const struct waiter *waiter, enum wait_phase phase,
                const struct event *event);

/* ---- finding.c ---- */

/* These two need the lock. */
call_id call_intern(struct checker *checker, const char *name, uintptr_t site);
/* "shmem_long_put at file.c:12" */
const char *call_text(struct checker *checker, int process, call_id call,
                      char text[CALL_TEXT_SIZE]);
uint64_t call_hash(struct checker *checker, int process, call_id call);

/* Returns true only to the first process that claims the key, which then prints the finding. The
 * job will fail. */
bool finding_claim(struct checker *checker, uint64_t key);

/* A finding's text, which is printed in one piece. */
struct finding {
    FILE *stream;
    char *text;
    size_t size;
};

FILE *finding_begin(struct finding *finding);
void finding_print(struct finding *finding);
_Noreturn void finding_end_job(struct checker *checker);

/* ---- clock.c. All need the lock, and `sees_all`. ---- */

/* When an operation completed: a moment on its origin's clock, or else PENDING with the id of its
 * batch. */
typedef uint64_t stamp;
#define PENDING (UINT64_C(1) << 63)

stamp clock_now(struct checker *checker);
/* Adds an operation to its context's open batch. `fetch` is the completion of an atomic that
 * fetches later, or NULL. */
stamp clock_pend(struct checker *checker, const far_context *context, int process,
                 const far_completion *fetch);
/* Completes the open batches of a context (NULL: all) on a process (or FAR_ALL). */
void clock_complete(struct checker *checker, const far_context *context, int process,
                    bool is_fence);
bool clock_is_after(struct checker *checker, int origin, stamp when);
bool clock_is_pending(struct checker *checker, int origin, stamp when);
/* Returns the stamp to give an operation once a process has seen its effect. */
stamp clock_seen(struct checker *checker, int origin, stamp when);

/* Joins the clocks of processes that this one may have heard from unobserved, as by a plain load of
 * a flag. */
void clock_catch_up(struct checker *checker);
void clock_acquire(struct checker *checker, const moment *from);
void clock_release(struct checker *checker, moment *into);
void clock_tell(struct checker *checker, int process, bool is_bulk);
/* Joins the clock of `process` into this one's. */
void clock_hear(struct checker *checker, int process);

/* ---- shadow.c. All need the lock, and `sees_all`. ---- */

enum { BUCKET_SIZE = 128 };
enum access_kind { ACCESS_READ = 0, ACCESS_WRITE = 1, ACCESS_ATOMIC = 2 /* with either */ };

struct access {
    const far_region *region;
    int rank;
    size_t offset, size;
    unsigned kind;
    size_t element; /* an atomic's size */
    bool is_real, is_of_other_domain;
    call_id call;
    stamp when;
};

void shadow_record(struct checker *checker, const struct access *access);
/* Records that this process has seen the writes to that range. An atomic access sees only atomic
 * writes. */
void shadow_see(struct checker *checker, const struct access *access);

/* ---- blocks.c. All need the lock. ---- */

void blocks_update(struct checker *checker, const struct event *event, call_id call);
/* Ends the job unless the range is in a live block, or in no heap. */
void blocks_check(struct checker *checker, const struct access *access);
void blocks_check_change(struct checker *checker, size_t offset, call_id call);
/* Writes, say, "offset 8 of the block of 64 bytes from shmem_malloc at file.c:12". */
void blocks_print_place(struct checker *checker, FILE *stream, const struct access *access);

/* ---- agreement.c ---- */

/* Ends the job if the members' arguments differ. Otherwise it joins their clocks. */
void agreement_reach(struct checker *checker, const struct event *event, call_id call);
void agreement_join_by_host(struct checker *checker, const struct event *event);

/* ---- deadlock.c ---- */

/* These two need the lock. */
void locks_record_taken(struct checker *checker, const struct event *event, call_id call);
void locks_record_released(struct checker *checker, const struct event *event);

void deadlock_watch(struct checker *checker, const struct waiter *waiter, enum wait_phase phase,
                    const struct event *event);
void deadlock_enter_host(struct checker *checker, const struct event *event);
void deadlock_end_wait(struct checker *checker, const void *token);

#endif
