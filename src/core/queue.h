/* The writers' side of a queue. A writer reserves room first, so no event is ever dropped. */
#ifndef FARSIDE_CORE_QUEUE_H
#define FARSIDE_CORE_QUEUE_H

#include "base/eventcount.h"
#include "core/job.h"

struct cell {
    _Atomic uint64_t ticket_plus_one; /* the event's ticket + 1, once it is whole */
    _Atomic uint64_t words[2];        /* atomic, because a reader that loses a race may read late */
};

_Static_assert(sizeof(far_event) == 2 * sizeof(uint64_t), "an event fills a cell");

/* A writer still touches the queue after publishing its event, when the reader may already have
 * destroyed it. So a queue is recycled, with its descriptor, and freed only with the job. */
struct far_queue {
    far_job *job;
    struct cell *cells;
    uint64_t capacity;
    struct eventcount arrival, room;
    _Atomic int descriptor;
    _Atomic bool is_watched, wants_signal;
    _Atomic int regions; /* how many notify this queue, which prevents destroying it */
    struct link in_job;
    _Alignas(CACHE_PAIR) _Atomic uint64_t reserved, tail;
    _Atomic uint64_t known_head; /* the writers' copy, refreshed when the queue seems full */
    _Alignas(CACHE_PAIR) _Atomic uint64_t head;
};

bool queue_try_reserve(far_queue *queue);
/* Whether an event is unread, or has its room reserved. */
bool queue_has_event_due(const far_queue *queue);
/* Adds an event, for which queue_try_reserve has reserved room. */
void queue_push(far_queue *queue, const far_event *event);

void queues_free(far_job *job);

#endif
