/* A job: its processes, which of them share this node, and what has been made from it. */
#ifndef FARSIDE_CORE_JOB_H
#define FARSIDE_CORE_JOB_H

#include "base/list.h"
#include "base/settings.h"
#include "base/sparse.h"
#include "base/table.h"
#include "boot/boot.h"
#include "core/peers.h"
#include "core/region_header.h"
#include "memory/cuda/device.h"
#include <pthread.h>
#include <stdatomic.h>

/* The properties and hooks of the face (OpenSHMEM, NVSHMEM or MPI) that joined the job. */
struct job_face {
    bool names_calls;      /* the face tells observers the name of the user's call */
    bool has_one_caller;   /* only one thread at a time calls the face */
    bool adopts_late;      /* it has one caller, and calls regions_adopt_earned */
    bool allows_read_only; /* regions may be of such memory, so none is checked for it */
    bool posts_may_wait;   /* the face never posts with FAR_NO_WAIT */
    bool leaves_at_exit;   /* the process is exiting, and a destructor will leave the job */
    /* Set when the job has noticed devices, and its regions have left the quick path. */
    _Atomic bool has_devices;
    bool fails_as_a_whole; /* a death fails every flush, and the dead one's memory stays mapped */
    void (*_Atomic on_devices)(void); /* closes the face's own quick paths */
    /* Ends the job, because a collective waits for a process that is leaving. */
    void (*on_absence)(far_job *job, int process);
    void (*_Atomic on_abort_notice)(void);
    /* job_map asks this first. It sets `*local` if the face itself keeps those bytes mapped. */
    int (*_Atomic find_mapped)(int neighbour, uint64_t address, size_t size, char **local);
    void (*idle)(void *argument);
    void *idle_argument;
    const struct bystanders *bystanders;
};

enum { PEER_ALIVE, PEER_DEAD, PEER_CLEANED_UP /* and what it held has been freed */ };

struct job_liveness {
    _Atomic int deaths;         /* nonzero after a death; changes when cleanup is due */
    struct sparse peer_states;  /* an _Atomic uint8_t for each process */
    _Atomic int first_dead;     /* 1 + the first to die, which may have caused the rest */
    struct liveness_file *file; /* shared by the node; NULL until liveness_register */
    int descriptor;
    _Atomic int deaths_seen; /* how many of the file's deaths are in `peer_states` */
    /* An outsider's death is none of the job's, so it counts in none of the fields above. */
    struct sparse outsiders;
    _Atomic bool outsiders_need_cleanup;
};

/* An outsider is the other end of one connection to a published region: see net/outside.h.
 * Its number, as a process, is the job's size plus its index, and is used again after it. */
enum { MAX_OUTSIDERS = 1 << 16 };

struct outsider {
    _Atomic uint8_t state; /* a PEER_ */
    _Atomic bool is_in_use;
    bool is_client;         /* it has connected to this process, and not this process to it */
    _Atomic bool is_to_end; /* its socket is to be shut down */
    int process, socket;
    _Atomic int holds;  /* the calls and the connected region that keep its number from reuse */
    far_region *region; /* the published one for a client, and otherwise the connected one */
    size_t deferred;    /* the bytes that its deferred batches hold; the progressing thread's */
    struct link in_spare;
};

/* Only the thread that has set `progressing` writes the other fields. */
struct job_progress {
    _Atomic bool progressing;
    _Atomic int deaths_handled;
    _Atomic unsigned moves; /* changes after each pass that did some work */
    bool has_deaths_to_announce;
    int deferred_of_members; /* batches; those of a stalled outsider must delay no announcement */
    struct device *unsettled_device; /* the device that commands are still writing to */
};

/* The bytes in use; see rma/origin/batch_pool.h. They publish no other data. */
struct batch_pool {
    _Atomic size_t buffers, waiting;
};

struct job_objects {
    pthread_mutex_t lock; /* guards the lists; never held across a wait */
    struct link teams, region_list, queues, spare_queues, counters;
    far_context *spare_contexts;
    uint64_t teams_led;
    struct link in_process; /* job.c's lock guards this and `visitors` */
    int visitors;
};

struct far_job {
    const struct face_ops *ops;
    int rank, size;
    far_team *world, *node_team;
    struct settings settings;
    far_features features;
    struct boot *launcher; /* NULL if the caller supplied the all-gather */
    uint64_t serial;       /* unique in this process */
    uint64_t secret;       /* random; every message carries it */
    bool ordered;          /* the caller asked for more order than a fence gives */
    uint8_t card_atomics;  /* an enum card_atomics: the kind that all processes have agreed on */
    _Atomic bool leaving;
    struct observer *observer; /* the first of a list, or NULL */
    struct job_face face;
    struct peers peers;
    struct inbox *inbox;
    struct job_liveness liveness;
    struct table *regions, *lanes;
    _Atomic uint64_t *header_table; /* see region.h */
    /* Contexts are listed newest first. None is freed before the job, so readers need no lock. */
    far_context *_Atomic contexts;

    /* The layers above keep their own state. */
    const struct progress_handlers *handlers;
    const struct device_ops *device_ops;
    struct send_queue *send_queue;
    struct network *network;         /* NULL on one node */
    struct network *_Atomic outside; /* to outsiders; NULL until the job publishes or connects */
    struct agent *_Atomic agent;
    struct mailbox *mailbox;
    struct departures *departures;
    struct executor *executor;
    _Atomic int abort_answers;
    /* The executor has work that no doorbell announces: deferred batches, or stalled locks. */
    _Atomic bool has_deferred, has_stalled_locks;

    /* The number of contexts that have incomplete commands, or a failure to report. */
    _Alignas(CACHE_PAIR) _Atomic int busy_contexts;
    _Alignas(CACHE_PAIR) struct batch_pool batch_pool;
    _Alignas(CACHE_PAIR) struct job_progress progress;
    _Alignas(CACHE_PAIR) struct job_objects objects;
};

/* A job is listed from the end of far_job_join until it is freed. job_delist waits for visitors. */
void job_enlist(far_job *job);
void job_delist(far_job *job);
/* Visits each listed job. No job can be joined or left meanwhile. */
void jobs_each(void (*visit)(far_job *job));
/* Returns the listed job with this serial, or NULL. The job stays valid until job_end_visit. */
far_job *job_begin_visit(uint64_t serial);
void job_end_visit(far_job *job);

/* Maps the `size` bytes at `address` in a neighbour's pool into this process, until job_unmap. */
int job_map(far_job *job, int process, uint64_t address, size_t size, char **local);
/* The same for any of a neighbour's memory, by XPMEM. Returns false if that is not possible. */
bool job_map_by_xpmem(far_job *job, int process, uint64_t address, size_t size, char **local);
void job_unmap(far_job *job, int process, const char *local);

static ALWAYS_INLINE bool job_is_outsider(const far_job *job, int process)
{
    return UNLIKELY(process >= job->size);
}

/* For a number that is in use, or has been. */
static inline struct outsider *job_outsider(const far_job *job, int process)
{
    struct outsider *outsider = sparse_find(&job->liveness.outsiders, process - job->size);
    if (!outsider)
        __builtin_unreachable();
    return outsider;
}

static inline int job_peer_state(const far_job *job, int process)
{
    if (job_is_outsider(job, process))
        return atomic_load(&job_outsider(job, process)->state);
    _Atomic uint8_t *state = sparse_find(&job->liveness.peer_states, process);
    return UNLIKELY(state) ? atomic_load(state) : PEER_ALIVE;
}

static inline bool job_is_dead(const far_job *job, int process)
{
    return job_peer_state(job, process) != PEER_ALIVE;
}

enum { UNLESS_ORDERED = 1, UNLESS_OBSERVED = 2, UNLESS_DEVICES = 4, UNLESS_DEATHS = 8 };

/* Whether an operation on mapped memory may be a plain access, as far as these checks can tell. */
static ALWAYS_INLINE bool job_allows_direct(const far_job *job, unsigned checks)
{
    return !(checks & UNLESS_ORDERED && job->ordered) &&
           !(checks & UNLESS_OBSERVED && job->observer) &&
           !(checks & UNLESS_DEVICES && devices_in_use()) &&
           !(checks & UNLESS_DEATHS &&
             atomic_load_explicit(&job->liveness.deaths, memory_order_relaxed) != 0);
}

/* True if no command is outstanding, no process has died, and there is no observer (which counts as
 * a busy context). The first load pairs with lane_settle. */
static ALWAYS_INLINE bool job_is_at_rest(const far_job *job)
{
    return (atomic_load(&job->busy_contexts) | atomic_load(&job->liveness.deaths)) == 0;
}

/* FAR_ERR_ARGUMENT unless the `size` bytes of a public structure's `reserved` field are zero. */
int check_reserved(const char *structure, const void *reserved, size_t size);

#endif
