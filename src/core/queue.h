/* Queues, as their writers see them: room is promised first, so an event is never dropped. */
#ifndef FARSIDE_CORE_QUEUE_H
#define FARSIDE_CORE_QUEUE_H

#include "core/job.h"

far_job *queue_job(const far_queue *queue);

bool queue_try_promise(far_queue *queue);
int queue_promise(far_queue *queue);
/* Keeps a promise. */
void queue_push(far_queue *queue, const far_event *event);

/* A region that notifies to the queue keeps it from being destroyed. */
void queue_count_region(far_queue *queue, int change);
void queues_free(far_job *job);

#endif
