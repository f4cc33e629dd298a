/* Telling an operation's queue, counter and callback that it is complete. */
#ifndef FARSIDE_CORE_COMPLETION_H
#define FARSIDE_CORE_COMPLETION_H

#include "core/job.h"

struct far_counter {
    far_job *job;
    _Atomic uint64_t count;
    _Atomic uint64_t failure; /* the first failure, with its process in the high half */
    _Atomic uint64_t posted;
    struct link in_job;
};

/* False for NULL and FAR_BY_FLUSH, which ask for no report. */
static inline bool completion_reports(const far_completion *completion)
{
    return (uintptr_t)completion > (uintptr_t)FAR_BY_FLUSH;
}

static inline bool completion_is_no_wait(const far_completion *completion)
{
    return completion_reports(completion) && completion->flags & FAR_NO_WAIT;
}

void completion_report(const far_completion *completion, int rank, int process, int status);

/* Sets the error message for an operation on `process` that failed, and returns `status`. */
COLD int completion_fail(const far_job *job, int process, int status);
int counter_failure(const far_counter *counter);
void counters_free(far_job *job);

extern FAST_THREAD_LOCAL struct callback_frame *running_callback;

static inline bool completion_in_callback(void)
{
    return running_callback != NULL;
}

int completion_forbid_in_callback(const char *what);

#endif
