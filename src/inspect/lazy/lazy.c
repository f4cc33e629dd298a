/* Lazy mode's hooks, and its timer thread. The timer releases overdue operations, because a program
 * may rely on them completing without a flush. */
#include "inspect/lazy/lazy.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "base/number.h"
#include "core/context.h"
#include "core/region.h"
#include "core/thread.h"
#include "inspect/imports/library.h"
#include "inspect/lazy/backlog.h"
#include "inspect/source/mpi_calls.h"
#include "memory/quiesce.h"
#include "progress/events.h"
#include "progress/tagged.h"
#include "progress/wait.h"
#include "rma/origin/observed.h"
#include <strings.h>

/* The timer sleeps this long if a backlog is overdue but another thread is releasing it. */
#define SHORTEST_SLEEP (50 * MICROSECOND)

struct lazy {
    struct observer observer;
    uint64_t seed;
    _Atomic uint64_t backlogs_made;
    _Atomic bool has_pointers; /* the program can store to its neighbours by itself */

    pthread_t timer;
    bool has_timer;
    _Atomic bool stopping;
    _Atomic uint32_t alarms;    /* the timer sleeps on this */
    _Atomic int64_t wake_up_ns; /* it is NEVER while the timer scans the backlogs */
};

static struct lazy *lazy_of(struct observer *self)
{
    return CONTAINER_OF(self, struct lazy, observer);
}

#define EACH_CONTEXT(context, job) \
    for (far_context *context = atomic_load(&(job)->contexts); context; context = context->older)

static struct backlog *backlog_of(struct lazy *lazy, far_context *context)
{
    struct backlog *backlog = context->held_back;
    if (backlog)
        return backlog;
    struct backlog *made =
        backlog_create(&lazy->observer, context, hash_add(lazy->seed, lazy->backlogs_made++));
    if (atomic_compare_exchange_strong(&context->held_back, &backlog, made))
        return made;
    backlog_free(made);
    return backlog;
}

/* Returns the time at which the next operation is due. */
static int64_t release_all_due(far_job *job, enum trigger trigger)
{
    int64_t next_ns = NEVER;
    EACH_CONTEXT (context, job) {
        struct backlog *backlog = context->held_back;
        if (!backlog)
            continue;
        backlog_release_due(backlog, trigger);
        int64_t due_ns = backlog_due_ns(backlog, trigger);
        next_ns = due_ns < next_ns ? due_ns : next_ns;
    }
    return next_ns;
}

/* ---- The timer. Adoption counts and quiesces it as it does an agent. ---- */

static void wake_timer(struct lazy *lazy)
{
    lazy->alarms++;
    syscall(SYS_futex, &lazy->alarms, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void *run_timer(void *argument)
{
    struct lazy *lazy = argument;
    quiesce_enter();
    pthread_setname_np(pthread_self(), "farside-lazy");
    library.observer_hide();
    for (;;) {
        /* These accesses are sequentially consistent. Either a posting thread sees NEVER and wakes
         * the timer, or the scan below sees that thread's operation. */
        lazy->wake_up_ns = NEVER;
        uint32_t alarms = lazy->alarms;
        if (lazy->stopping)
            break;
        int64_t next_ns = release_all_due(lazy->observer.job, TRIGGER_TIME);
        lazy->wake_up_ns = next_ns;
        int64_t ns = next_ns - clock_ns();
        struct timespec limit = timespec_of(ns > SHORTEST_SLEEP ? ns : SHORTEST_SLEEP);
        quiesce_leave();
        syscall(SYS_futex, &lazy->alarms, FUTEX_WAIT_PRIVATE, alarms,
                next_ns == NEVER ? NULL : &limit, NULL, 0);
        quiesce_enter();
    }
    quiesce_leave();
    return NULL;
}

static void stop_timer(struct lazy *lazy)
{
    quiesce_count_agent(-1);
    lazy->stopping = true;
    wake_timer(lazy);
    pthread_join(lazy->timer, NULL);
}

/* ---- The hooks ---- */

/* Whether the core will carry the operation out with no help from another process. */
static bool needs_nobody(const struct posting *posting)
{
    far_region *region = posting->region;
    void *whole = NULL;
    return !region->is_dynamic && !region->job->ordered && !posting->notice && !posting->signal &&
           !(posting->kind == POSTING_UPDATE && region->locks_atomics) &&
           far_region_address(region, posting->rank, 0, region_part(region, posting->rank)->size,
                              &whole) == FAR_OK &&
           whole;
}

static int on_post(struct observer *self, const struct posting *posting)
{
    struct lazy *lazy = lazy_of(self);
    if (is_mpi_synchronisation(posting_call(posting)))
        return observer_pass(self, posting);
    struct backlog *backlog = backlog_of(lazy, posting->context);
    bool is_no_wait = completion_is_no_wait(posting->completion);
    /* Only the core knows whether a target has room, and a held operation can no longer be refused.
     * So one with FAR_NO_WAIT is held only if it needs no room, or if it has to follow others. */
    if (is_no_wait && backlog_lets_pass(backlog, posting) &&
        (backlog_is_full(backlog) || !needs_nobody(posting)))
        return observer_pass(self, posting);
    /* A queue's capacity is a limit already, and its reader may be refused only if an event is due.
     */
    if (is_no_wait && !posting->completion->queue && held_are_too_many())
        return fail(FAR_ERR_BUSY, "lazy mode holds too many operations");
    struct held *held = held_create(posting);
    if (!held) {
        if (!is_no_wait || library.devices_in_use()) /* otherwise the core refuses it */
            TRY(backlog_make_way(backlog, posting));
        return observer_pass(self, posting);
    }
    int status = completion_reports(posting->completion)
                     ? completion_prepare(self->job, posting->completion)
                     : FAR_OK;
    if (status != FAR_OK) {
        held_free(held);
        return status;
    }
    backlog_add(backlog, held);
    if (backlog_due_ns(backlog, TRIGGER_TIME) < lazy->wake_up_ns)
        wake_timer(lazy);
    return FAR_OK;
}

static void fence(struct lazy *lazy, struct backlog *backlog)
{
    /* OpenSHMEM's fence also orders the program's own stores, which cannot be held back. */
    backlog_deliver(backlog, lazy->has_pointers ? ALL_NEIGHBOURS : lazy->observer.job->rank);
    backlog_fence(backlog);
}

static void on_begin(struct observer *self, const struct event *event)
{
    struct backlog *backlog = event->context ? event->context->held_back : NULL;
    if (event->kind == EVENT_POINTER)
        lazy_of(self)->has_pointers = true;
    else if (event->kind == EVENT_FENCE && backlog)
        fence(lazy_of(self), backlog);
    else if (event->kind == EVENT_FLUSH && backlog)
        backlog_complete(backlog, event->process);
    else if (event->kind == EVENT_FLUSH && !event->context)
        EACH_CONTEXT (context, self->job)
            if (context->held_back && !context->is_private)
                backlog_complete(context->held_back, event->process);
}

/* A wait for memory, a lock or an event may depend on a held operation, so it releases those that
 * are due. Other waits end without them, or else the timer releases them. */
static void on_wait(struct observer *self, const struct waiter *waiter, enum wait_phase phase,
                    const struct event *event)
{
    bool is_for_news = event ? event->kind == EVENT_WATCH || event->kind == EVENT_LOCK
                             : !waiter->holding_back && !waiter->peer_plus_one;
    if (phase != WAIT_ENDS && is_for_news && !backlog_is_releasing())
        release_all_due(self->job, TRIGGER_WAIT);
}

static void on_close(struct observer *self)
{
    struct lazy *lazy = lazy_of(self);
    if (lazy->has_timer)
        stop_timer(lazy);
    EACH_CONTEXT (context, self->job) {
        struct backlog *backlog = atomic_exchange(&context->held_back, NULL);
        if (!backlog)
            continue;
        backlog_complete(backlog, FAR_ALL); /* callbacks may have posted since the last flush */
        backlog_free(backlog);
    }
    free(lazy);
}

/* ---- Attaching ---- */

static bool is_among(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words != NULL;
}

static int read_seed(const char *text, int *seed)
{
    if (is_among(text, (const char *[]){"on", "yes", "true", NULL}))
        *seed = (int)(hash_add((uint64_t)getpid(), (uint64_t)clock_ns()) % 1000000);
    else if (!number_read_whole(text, seed))
        return fail(
            FAR_ERR_SETTING,
            "--lazy or FARSIDE_LAZY is \"%.100s\", but must be on, off or a seed from 0 to %d",
            text, INT_MAX);
    return FAR_OK;
}

int lazy_attach(far_job *job)
{
    int seed = 0;
    if (!settings_ask_for_lazy(&job->settings))
        return FAR_OK;
    TRY(tagged_agree(job->world, read_seed(job->settings.lazy, &seed)));
    TRY(tagged_broadcast(job->world, &seed, sizeof seed));
    struct lazy *lazy = allocate_or_wait(sizeof *lazy);
    *lazy = (struct lazy){
        .observer = {.post = on_post, .begin = on_begin, .wait = on_wait, .close = on_close},
        .seed = hash_add((uint64_t)seed, (uint64_t)job->rank << 32),
        .wake_up_ns = NEVER};
    observer_add(job, &lazy->observer);
    int status = thread_start(&lazy->timer, run_timer, lazy);
    lazy->has_timer = status == FAR_OK;
    TRY(tagged_agree(job->world, status));
    if (job->rank == 0)
        say("lazy with seed %d; --lazy=%d or FARSIDE_LAZY=%d gives it again", seed, seed, seed);
    return FAR_OK;
}
