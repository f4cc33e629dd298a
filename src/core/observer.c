/* Passing a job's operations and events down its chain of observers. */
#include "core/observer.h"

#include "core/region.h"

FAST_THREAD_LOCAL struct observed_thread observed_thread;

void observer_add(far_job *job, struct observer *observer)
{
    struct observer **last = &job->observer;
    while (*last)
        last = &(*last)->next;
    /* Fences and flushes take their quick path only while this count is zero. */
    if (!job->observer)
        atomic_fetch_add(&job->busy_contexts, 1);
    observer->job = job;
    observer->next = NULL;
    *last = observer;
}

/* ---- The names of calls ---- */

void observer_name_call(const char *call)
{
    observed_thread.call = observed_thread.counted_call = call;
    observed_thread.calls++;
}

const char *observer_call(const far_job *job)
{
    return job->face.names_calls ? observed_thread.call : NULL;
}

const char *posting_call(const struct posting *posting)
{
    const char *named = observer_call(posting->region->job);
    if (named)
        return named;
    if (posting->kind == POSTING_UPDATE)
        return posting->expected     ? "far_compare_swap"
               : posting->count == 1 ? "far_atomic"
                                     : "far_accumulate";
    bool is_put = posting->kind == POSTING_PUT;
    if (posting->strides)
        return is_put ? "far_put_strided" : "far_get_strided";
    if (posting->notice && (posting->pieces || !is_put))
        return is_put ? "far_put_list_notify" : "far_get_list_notify";
    if (posting->pieces)
        return is_put ? "far_put_list" : "far_get_list";
    if (posting->signal || posting->notice)
        return posting->signal ? "far_put_signal" : "far_put_notify";
    return is_put ? "far_put" : "far_get";
}

const char *event_call(const far_job *job, const struct event *event)
{
    static const char *const collectives[] = {
        [COLLECTIVE_BARRIER] = "far_barrier",         [COLLECTIVE_BROADCAST] = "far_broadcast",
        [COLLECTIVE_REDUCE] = "far_reduce",           [COLLECTIVE_SCAN] = "far_scan",
        [COLLECTIVE_GATHER] = "far_gather",           [COLLECTIVE_ALLTOALL] = "far_alltoall",
        [COLLECTIVE_ALLOCATE] = "an allocation",      [COLLECTIVE_EXPOSE] = "making a region",
        [COLLECTIVE_WITHDRAW] = "far_region_destroy", [COLLECTIVE_LEAVE] = "far_job_leave"};
    static const char *const others[EVENT_MISTAKE + 1] = {[EVENT_FENCE] = "far_fence",
                                                          [EVENT_FLUSH] = "far_flush",
                                                          [EVENT_LOCK] = "far_lock",
                                                          [EVENT_UNLOCK] = "far_unlock",
                                                          [EVENT_WATCH] = "far_wait_signal"};
    const char *call = event->call ? event->call : observer_call(job);
    if (!call)
        call =
            event->kind == EVENT_COLLECTIVE ? collectives[event->collective] : others[event->kind];
    return call ? call : "a call";
}

/* ---- Events ---- */

void observer_begin(far_job *job, struct observation *observation)
{
    observation->before = observed_thread;
    observed_thread.hidden_in = observer_frame();
    observed_thread.event = &observation->event;
    for (struct observer *observer = job->observer; observer; observer = observer->next)
        if (observer->begin)
            observer->begin(observer, &observation->event);
}

int observer_end(far_job *job, struct observation *observation, int status)
{
    for (struct observer *observer = job->observer; observer; observer = observer->next)
        if (observer->end)
            observer->end(observer, &observation->event, status);
    observed_thread = observation->before;
    return status;
}

void observer_notice(far_job *job, const struct event *event)
{
    struct observation observation = {.event = *event};
    observer_begin(job, &observation);
    observer_end(job, &observation, FAR_OK);
}

bool observers_object(far_job *job)
{
    struct observer *observer = job->observer;
    while (observer && !(observer->objects && observer->objects(observer)))
        observer = observer->next;
    return observer != NULL;
}

void observers_close(far_job *job)
{
    const void *before = observer_hide();
    for (struct observer *observer; (observer = job->observer);) {
        job->observer = observer->next;
        if (observer->close)
            observer->close(observer);
    }
    observed_thread.hidden_in = before;
}
