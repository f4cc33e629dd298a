/* Finding out that a collective waits for a process that has begun to leave the job. */
#ifndef FARSIDE_PROGRESS_DEPARTURE_H
#define FARSIDE_PROGRESS_DEPARTURE_H

#include "core/job.h"

/* How a process leaves. DEPARTURE_BY_EXIT is added to its exit status. */
enum { DEPARTURE_STATUS = 0xff, DEPARTURE_BY_EXIT = 0x100, DEPARTURE_BY_CALL = 0x200 };

/* The caller frees `job->departures`. */
int departures_open(far_job *job);
void departures_close(far_job *job);

/* Declares that this process will make no more collective calls. */
void departure_begin(far_job *job, int how);
int departure_of(const far_job *job, int process);

/* Called at each step of a long wait. Returns a process that is leaving without having joined the
 * awaited collective, or -1. Any part that the process did send has arrived by then. */
struct waiter;
int departure_watch(const struct waiter *waiter);

/* For the progressing thread. */
struct message;
void departure_take(far_job *job, const struct message *message, size_t size);

#endif
