/* Completions, and counters. */
#include "core/completion.h"

#include "base/allocate.h"
#include "base/cancellation.h"
#include "core/liveness.h"
#include "core/queue.h"

struct later_callback {
    struct later_callback *next;
    far_callback *callback;
    void *argument;
    far_event event;
};

/* If a callback posts operations, their callbacks are queued here and run after it returns, so a
 * chain of callbacks does not grow the stack. */
struct callback_frame {
    struct later_callback *first, **end;
};

FAST_THREAD_LOCAL struct callback_frame *running_callback;

int completion_forbid_in_callback(const char *what)
{
    if (completion_in_callback())
        return fail(FAR_ERR_STATE, "%s may wait, which a callback may not", what);
    return FAR_OK;
}

static NOINLINE void call_back(const far_completion *completion, const far_event *event)
{
    if (running_callback) {
        struct later_callback *later = allocate_or_wait(sizeof *later);
        *later = (struct later_callback){NULL, completion->callback, completion->argument, *event};
        *running_callback->end = later;
        running_callback->end = &later->next;
        return;
    }
    struct callback_frame frame = {NULL, &frame.first};
    /* A callback may run in the middle of a wait, where its thread must not end. */
    int cancel_state = cancellation_disable();
    running_callback = &frame;
    completion->callback(event, completion->argument);
    while (frame.first) {
        struct later_callback *later = frame.first;
        later->callback(&later->event, later->argument);
        frame.first = later->next;
        if (!frame.first)
            frame.end = &frame.first;
        free(later);
    }
    running_callback = NULL;
    cancellation_restore(cancel_state);
}

static void count(far_counter *counter, int process, int status)
{
    /* A waiter may destroy the counter once it is incremented, so use the job's eventcount. */
    struct eventcount *eventcount = &counter->job->inbox->doorbell.waiters;
    if (status != FAR_OK)
        atomic_compare_exchange_strong(&counter->failure, &(uint64_t){0},
                                       (uint64_t)process << 32 | (uint32_t)-status);
    atomic_fetch_add(&counter->count, 1);
    eventcount_signal(eventcount);
}

void completion_report(const far_completion *completion, int rank, int process, int status)
{
    /* Copy the completion, because the first recipient of the report may free it. */
    far_completion told = *completion;
    far_event event = {told.value, rank, (int16_t)status, FAR_EVENT_COMPLETION};
    if (told.queue || told.counter)
        order_completion_before_update();
    else
        order_completion();
    if (told.queue)
        queue_push(told.queue, &event);
    if (told.counter)
        count(told.counter, process, status);
    if (told.callback)
        call_back(&told, &event);
}

int completion_fail(const far_job *job, int process, int status)
{
    if (status == FAR_ERR_PEER)
        return liveness_fail(job, process);
    if (job_is_outsider(job, process))
        return fail(status, "a connected region refused an operation: %s", far_strerror(status));
    return fail(status, "process %d refused an operation: %s", process, far_strerror(status));
}

int counter_failure(const far_counter *counter)
{
    uint64_t failure = atomic_load(&counter->failure);
    return failure ? completion_fail(counter->job, (int)(failure >> 32), -(int)(uint32_t)failure)
                   : FAR_OK;
}

int far_counter_create(far_job *job, far_counter **counter)
{
    if (!job || !counter)
        return fail(FAR_ERR_ARGUMENT, "a counter needs a job, and somewhere to go");
    far_counter *made = allocate_apart(sizeof *made);
    if (!made)
        return fail_memory("a counter");
    made->job = job;
    pthread_mutex_lock(&job->objects.lock);
    list_append(&job->objects.counters, &made->in_job);
    pthread_mutex_unlock(&job->objects.lock);
    *counter = made;
    return FAR_OK;
}

int far_counter_destroy(far_counter *counter)
{
    if (!counter)
        return fail(FAR_ERR_ARGUMENT, "the counter is NULL");
    if (atomic_load(&counter->posted) > atomic_load(&counter->count))
        return fail(FAR_ERR_STATE, "operations that report to this counter are not complete");
    pthread_mutex_lock(&counter->job->objects.lock);
    list_remove(&counter->in_job);
    pthread_mutex_unlock(&counter->job->objects.lock);
    free(counter);
    return FAR_OK;
}

void counters_free(far_job *job)
{
    LIST_EACH (item, &job->objects.counters)
        free(CONTAINER_OF(item, far_counter, in_job));
}

uint64_t far_counter_read(const far_counter *counter)
{
    return counter ? atomic_load(&counter->count) : 0;
}
