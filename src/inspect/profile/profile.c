/* The profiler's hooks: they record what a thread does as steps in its thread profile. */
#include "inspect/profile/profile.h"

#include "base/allocate.h"
#include "base/site.h"
#include "base/writable.h"
#include "core/region.h"
#include "core/strides.h"
#include "inspect/profile/arrivals.h"
#include "inspect/profile/gather.h"
#include "inspect/profile/rescue.h"
#include "inspect/profile/trace.h"
#include "inspect/profile/wakers.h"
#include "inspect/source/mpi_calls.h"
#include "memory/quiesce.h"
#include "progress/agent.h"
#include "progress/tagged.h"
#include "progress/wait.h"
#include "rma/origin/observed.h"
#include "rma/target/executor.h"

/* Steps nest only through callbacks. A step that is nested deeper than this is counted as traffic,
 * but not timed. */
enum { DEEPEST = 4 };
enum { LARGEST_QUICK = 64 };

struct recorder {
    struct recorder *next;
    struct thread_profile *thread;
    int depth;
    struct frame {
        struct step step;
        struct watch *watch;
        int waits;   /* that have begun and not ended */
        int awaited; /* by its latest wait */
        bool is_bare;
        int64_t wait_began_ns;
    } frames[DEEPEST];
};

struct profile {
    struct observer observer;
    struct wakers wakers;
    bool is_tracing;
    bool is_leaving;
    int leaving_status;

    _Alignas(CACHE_PAIR) struct arrivals arrivals;
    _Atomic bool has_failed_collective;
    _Atomic int64_t slice_allowance;
    struct records records;
    struct recorder *recorders; /* guarded by the records' lock */
    struct rescue rescue;
};

static FAST_THREAD_LOCAL struct {
    uint64_t job_serial;
    struct recorder *recorder;
} latest;

static struct profile *profile_of(struct observer *self)
{
    return CONTAINER_OF(self, struct profile, observer);
}

/* A new thread that gets the id of one that has ended takes over its recorder. */
static COLD struct recorder *find_recorder(struct profile *profile)
{
    struct records *records = &profile->records;
    pthread_mutex_lock(&records->lock);
    struct recorder *recorder = profile->recorders;
    while (recorder && !pthread_equal(recorder->thread->id, pthread_self()))
        recorder = recorder->next;
    if (!recorder) {
        struct thread_profile *thread = thread_profile_create(
            profile->observer.job->size,
            records->thread_profiles ? records->thread_profiles->number + 1 : 0, &records->lock,
            profile->is_tracing ? &profile->slice_allowance : NULL);
        thread->next = records->thread_profiles;
        records->thread_profiles = thread;
        recorder = allocate_or_wait(sizeof *recorder + CACHE_PAIR);
        *recorder = (struct recorder){.next = profile->recorders, .thread = thread};
        profile->recorders = recorder;
    }
    pthread_mutex_unlock(&records->lock);
    return recorder;
}

static struct recorder *own_recorder(struct profile *profile)
{
    if (UNLIKELY(latest.job_serial != profile->observer.job->serial)) {
        latest.recorder = find_recorder(profile);
        latest.job_serial = profile->observer.job->serial;
    }
    return latest.recorder;
}

static struct frame *top_frame(struct recorder *recorder)
{
    return recorder->depth > 0 && recorder->depth <= DEEPEST
               ? &recorder->frames[recorder->depth - 1]
               : NULL;
}

static ALWAYS_INLINE struct frame *push(struct recorder *recorder, uintptr_t site, const char *call,
                                        int kind)
{
    recorder->depth++;
    struct frame *frame = top_frame(recorder);
    if (!frame)
        return NULL;
    frame->watch = NULL;
    frame->waits = 0;
    frame->awaited = NOBODY;
    frame->is_bare = kind == STEP_BARE_WAIT || kind == STEP_UNNAMED_WAIT;
    thread_profile_begin_step(recorder->thread, &frame->step, site, call, kind);
    return frame;
}

static ALWAYS_INLINE void pop(struct recorder *recorder, int awaited)
{
    struct frame *frame = top_frame(recorder);
    recorder->depth--;
    if (!frame)
        return;
    thread_profile_end_step(recorder->thread, &frame->step);
    if (awaited != NOBODY)
        recorder->thread->cells[awaited].waited_ns += (uint64_t)frame->step.waiting_ns;
}

/* ---- Operations ---- */

static void record_writes(struct profile *profile, const struct posting *posting)
{
    struct wakers *wakers = &profile->wakers;
    far_region *region = posting->region;
    int me = region->job->rank;
    size_t offset = posting->offset;
    size_t size = posting->size;
    if (posting->kind == POSTING_GET ||
        (posting->kind == POSTING_UPDATE && posting->op == FAR_READ))
        return;
    const far_strides *strides = posting->strides;
    if (strides && size > 0)
        strides_extent(offset, strides->remote_stride, strides->block, strides->count, &offset,
                       &size);
    for (size_t i = 0; posting->pieces && i < posting->count; i++)
        wakers_record_write(wakers, region, posting->rank, posting->pieces[i].offset,
                            posting->pieces[i].size, me);
    if (!posting->pieces)
        wakers_record_write(wakers, region, posting->rank, offset, size, me);
    if (!posting->signal)
        return;
    const far_region *flags = posting->signal->region ? posting->signal->region : region;
    int rank = team_rank_of(flags->team, region_process(region, posting->rank));
    if (rank >= 0 && flags->job == region->job)
        wakers_record_write(wakers, flags, rank, posting->signal->offset, sizeof(uint64_t), me);
}

static int on_post(struct observer *self, const struct posting *posting)
{
    static const enum traffic traffic[] = {[POSTING_PUT] = TRAFFIC_PUT,
                                           [POSTING_GET] = TRAFFIC_GET,
                                           [POSTING_UPDATE] = TRAFFIC_ATOMIC};
    struct profile *profile = profile_of(self);
    struct recorder *recorder = own_recorder(profile);
    const char *call = posting_call(posting);
    int process = region_process(posting->region, posting->rank);
    /* The region is read before the operation is passed on, because its completion may let another
     * thread destroy the region. */
    far_way way = posting_way(posting);
    record_writes(profile, posting);
    bool is_quick = way == FAR_WAY_DIRECT && posting->size <= LARGEST_QUICK && !posting->notice;
    struct frame *frame = push(recorder, site_above(posting->frame), call,
                               is_quick ? STEP_QUICK_POSTING : STEP_POSTING);
    int status = observer_pass(self, posting);
    if (status == FAR_OK && !is_mpi_synchronisation(call)) {
        thread_profile_count(recorder->thread, traffic[posting->kind], process, way, posting->size);
        if (frame) {
            frame->step.target = process;
            frame->step.bytes = posting->size;
        }
    }
    pop(recorder, process);
    return status;
}

static void on_command(struct observer *self, const far_region *region, int origin,
                       const struct command *command)
{
    struct wakers *wakers = &profile_of(self)->wakers;
    if (command->kind == COMMAND_NOTIFY)
        wakers_record_write(wakers, region, region->team->rank, NOTIFICATION_OFFSET, 0, origin);
    else if (command->kind == COMMAND_PUT || command->kind == COMMAND_COMPARE_SWAP ||
             (command->kind == COMMAND_ACCUMULATE && command->op != FAR_READ))
        wakers_record_write(wakers, region, region->team->rank, command->offset, command->size,
                            origin);
}

static void on_message(struct observer *self, const struct message *message, size_t size)
{
    rescue_take(&profile_of(self)->rescue, message, size);
}

/* ---- Events and waits ---- */

static bool is_timed(const struct event *event)
{
    return event->kind == EVENT_FENCE || event->kind == EVENT_FLUSH || event->kind == EVENT_LOCK ||
           event->kind == EVENT_UNLOCK || event->kind == EVENT_WATCH ||
           event->kind == EVENT_COLLECTIVE;
}

static void on_begin(struct observer *self, const struct event *event)
{
    struct profile *profile = profile_of(self);
    if (event->kind == EVENT_ENDING)
        rescue_run(&profile->rescue);
    if (!is_timed(event))
        return;
    push(own_recorder(profile), site_of_caller(), event_call(self->job, event),
         (int)(event->kind << 8 | event->collective));
    if (event->kind == EVENT_UNLOCK)
        wakers_record_unlock(&profile->wakers, event);
    /* The wait for the last PE belongs to this call. */
    if (event->kind == EVENT_COLLECTIVE && event->collective == COLLECTIVE_LEAVE) {
        profile->is_leaving = true;
        profile->leaving_status =
            tagged_agree(self->job->world, profile->has_failed_collective
                                               ? fail(FAR_ERR_STATE, "a collective call has failed")
                                               : FAR_OK);
    }
}

static bool waits_for_everybody(const struct event *event)
{
    enum collective_kind kind = event->collective;
    if (kind == COLLECTIVE_REDUCE || kind == COLLECTIVE_ALLTOALL)
        return event->size > 0;
    return kind == COLLECTIVE_BARRIER || kind == COLLECTIVE_GATHER || kind == COLLECTIVE_LEAVE ||
           kind == COLLECTIVE_EXPOSE || kind == COLLECTIVE_WITHDRAW;
}

static void end_collective(struct profile *profile, struct recorder *recorder, struct frame *frame,
                           const struct event *event, int status)
{
    far_team *team = event->team;
    enum collective_kind kind = event->collective;
    if (kind != COLLECTIVE_EXPOSE && kind != COLLECTIVE_ALLOCATE)
        frame->step.bytes = event->size;
    struct step step = frame->step;
    bool is_for_root = kind == COLLECTIVE_BROADCAST && event->rank != team->rank;
    pop(recorder, is_for_root                  ? team_process(team, event->rank)
                  : waits_for_everybody(event) ? NOBODY
                                               : frame->awaited);
    if (kind == COLLECTIVE_LEAVE)
        status = profile->leaving_status;
    /* Creating or destroying a region fails on all members alike. After any other failure, the
     * members' logs of arrivals may differ. */
    if (status != FAR_OK && kind != COLLECTIVE_EXPOSE && kind != COLLECTIVE_WITHDRAW)
        profile->has_failed_collective = true;
    if (status == FAR_OK && team->size > 1 && waits_for_everybody(event))
        arrivals_record(&profile->arrivals, team, &step, recorder->thread);
}

static void on_end(struct observer *self, const struct event *event, int status)
{
    struct profile *profile = profile_of(self);
    if (event->kind == EVENT_TEAM)
        arrivals_end_team(&profile->arrivals, event->team, own_recorder(profile)->thread);
    if (!is_timed(event))
        return;
    struct recorder *recorder = own_recorder(profile);
    struct frame *frame = top_frame(recorder);
    if (frame && event->kind == EVENT_COLLECTIVE) {
        end_collective(profile, recorder, frame, event, status);
        return;
    }
    int awaited = frame ? wakers_unwatch(&profile->wakers, frame->watch) : NOBODY;
    if (frame && awaited == NOBODY && event->kind == EVENT_LOCK) {
        awaited = wakers_lock_holder(&profile->wakers, event);
        awaited = awaited == self->job->rank && frame->awaited != NOBODY ? NOBODY : awaited;
    }
    pop(recorder, frame && awaited == NOBODY ? frame->awaited : awaited);
}

static void begin_wait(struct profile *profile, struct recorder *recorder,
                       const struct waiter *waiter, const struct event *event)
{
    if (recorder->depth == 0) {
        const char *call = observer_call(waiter->job);
        push(recorder, site_of_caller(), call ? call : waiter->what,
             call ? STEP_BARE_WAIT : STEP_UNNAMED_WAIT);
    }
    struct frame *frame = top_frame(recorder);
    if (!frame || frame->waits++ > 0)
        return;
    if (!frame->watch && (event || frame->is_bare))
        frame->watch = wakers_watch(&profile->wakers, frame->is_bare ? NULL : event);
    frame->wait_began_ns = clock_ns();
}

static void end_wait(struct profile *profile, struct recorder *recorder,
                     const struct waiter *waiter)
{
    struct frame *frame = top_frame(recorder);
    if (!frame || --frame->waits > 0)
        return;
    frame->step.waiting_ns += clock_ns() - frame->wait_began_ns;
    frame->awaited = waiter->peer_plus_one - 1;
    if (frame->is_bare) {
        int notifier = wakers_unwatch(&profile->wakers, frame->watch);
        pop(recorder, frame->awaited != NOBODY ? frame->awaited : notifier);
    }
}

static void on_wait(struct observer *self, const struct waiter *waiter, enum wait_phase phase,
                    const struct event *event)
{
    struct profile *profile = profile_of(self);
    bool is_only_a_look = waiter->timed && waiter->timeout_ns == 0;
    if (phase == WAIT_GOES_ON || is_only_a_look || quiesce_is_inside())
        return;
    struct recorder *recorder = own_recorder(profile);
    if (recorder->depth == 0 && event &&
        (event->kind == EVENT_COLLECTIVE || event->kind == EVENT_TEAM))
        return; /* this wait is the profiler's own, after the event's step has ended */
    if (phase == WAIT_BEGINS)
        begin_wait(profile, recorder, waiter, event);
    else
        end_wait(profile, recorder, waiter);
}

/* ---- Beginning and ending ---- */

static void free_profile(struct profile *profile)
{
    executor_listen(profile->records.job, NULL);
    rescue_close(&profile->rescue);
    for (struct recorder *recorder = profile->recorders, *next; recorder; recorder = next) {
        next = recorder->next;
        thread_profile_free(recorder->thread);
        free(recorder);
    }
    arrivals_close(&profile->arrivals);
    wakers_close(&profile->wakers);
    pthread_mutex_destroy(&profile->records.lock);
    free(profile->records.page_path);
    free(profile->records.trace_path);
    free(profile);
}

static void on_close(struct observer *self)
{
    struct profile *profile = profile_of(self);
    if (profile->is_leaving && profile->leaving_status == FAR_OK) {
        int64_t ended_ns = clock_ns();
        arrivals_end_all(&profile->arrivals, own_recorder(profile)->thread);
        gather_at_first_pe(&profile->records, ended_ns);
    } else if (profile->is_leaving) {
        rescue_run(&profile->rescue);
    }
    free_profile(profile);
}

/* Makes the path absolute, because the program may change its folder. A process's later jobs get
 * FILE-2.html and so on. */
static int choose_path(const char *given, int job_number, char **path)
{
    if (!*given)
        return FAR_OK;
    char *folder = *given == '/' ? NULL : getcwd(NULL, 0);
    const char *dot = strrchr(basename(given), '.');
    dot = dot ? dot : given + strlen(given);
    char number[16] = "";
    if (job_number > 1)
        snprintf(number, sizeof number, "-%d", job_number);
    if (asprintf(path, "%s%s%.*s%s%s", folder ? folder : "", folder ? "/" : "", (int)(dot - given),
                 given, number, dot) < 0)
        *path = NULL;
    free(folder);
    return *path ? FAR_OK : fail_memory("the profile");
}

/* The files are numbered by the first PE's count of jobs. Time starts at this broadcast. PEs on
 * one host share a clock, so they all take the first PE's reading. */
static int start_records(struct records *records)
{
    static _Atomic int jobs;
    far_job *job = records->job;
    struct {
        int64_t ns, job_number;
    } first = {clock_ns(), job->rank == 0 ? atomic_fetch_add(&jobs, 1) + 1 : 0};
    TRY(tagged_broadcast(job->world, &first, sizeof first));
    records->origin_ns = job->peers.on_one_host ? first.ns : clock_ns();
    TRY(choose_path(job->settings.profile, (int)first.job_number, &records->page_path));
    TRY(choose_path(job->settings.trace, (int)first.job_number, &records->trace_path));
    return job->rank == 0 ? writable_check_reports(records->page_path, records->trace_path)
                          : FAR_OK;
}

int profile_attach(far_job *job)
{
    if (!*job->settings.profile && !*job->settings.trace)
        return FAR_OK;
    struct profile *profile;
    while (!(profile = allocate_apart(sizeof *profile)))
        free(allocate_or_wait(sizeof *profile));
    profile->observer = (struct observer){.job = job,
                                          .post = on_post,
                                          .begin = on_begin,
                                          .end = on_end,
                                          .wait = on_wait,
                                          .command = on_command,
                                          .message = on_message,
                                          .close = on_close};
    profile->is_tracing = *job->settings.trace;
    profile->slice_allowance = MOST_SLICES / job->size;
    profile->records.job = job;
    pthread_mutex_init(&profile->records.lock, NULL);
    rescue_open(&profile->rescue, &profile->records);
    arrivals_open(&profile->arrivals);
    int status = start_records(&profile->records);
    status = first_failure_of(status, wakers_open(&profile->wakers, job));
    if (status == FAR_OK)
        status = agent_start(job);
    if (status == FAR_OK)
        executor_listen(job, &profile->observer);
    status = tagged_agree(job->world, status);
    if (status != FAR_OK) {
        free_profile(profile);
        return status;
    }
    observer_add(job, &profile->observer);
    own_recorder(profile);
    return FAR_OK;
}
