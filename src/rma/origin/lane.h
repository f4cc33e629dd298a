/* Lanes: the commands from one context to one process, which executes them in order.
 *
 * Commands collect in an open batch. The batch is sent at once if no reply is outstanding.
 * Otherwise it is sent when that reply comes, when it is full, or when its thread waits. So a lone
 * operation is not delayed, a stream is batched, and no timer is needed. */
#ifndef FARSIDE_RMA_ORIGIN_LANE_H
#define FARSIDE_RMA_ORIGIN_LANE_H

#include "base/kernels.h"
#include "core/context.h"
#include "core/message.h"
#include "rma/origin/route.h"

/* Where fetched bytes go: blocks a stride apart, or one piece if `block` is zero. */
struct reply_buffer {
    char *local;
    ptrdiff_t stride;
    size_t block;
    struct rendezvous_transfer *rendezvous; /* to withdraw later, or NULL */
};

/* An awaited answer to a command, or the completion to report at the end of an operation. */
struct pending {
    struct pending *next;
    uint64_t position;
    bool is_report;
    /* Only an answer uses these. */
    size_t size;
    struct reply_buffer reply_buffer;
    struct pending *report;
    /* Only a report uses these. */
    far_completion completion;
    int rank, status, origin_failure;
};

/* Full batches of one put each, which precede the open batch. Their payloads are still in the
 * poster's buffer, so they leave before its operation returns. */
struct uncopied {
    struct command command; /* the first batch's */
    const char *source;
    int count;
};

/* A position is a running count of what has been posted, weighted by the memory that it may use. */
struct lane {
    far_context *context;
    int process;
    uint32_t id;
    uint16_t port;
    uint64_t window;              /* how far `posted` may run ahead of `completed` */
    uint64_t posted, sent, asked; /* `asked`: a reply will come for everything up to here */
    _Atomic uint64_t completed;
    struct message *batch;
    size_t length, capacity, reply_length;
    size_t reported_length;  /* of the open batch's commands that have a report */
    uint64_t unreported_end; /* of the last batch or transfer whose failure only a flush tells */
    struct gaps *gaps;       /* NULL unless the open batch is paced; see lane_queue.h */
    bool batch_needs_reply, flush_follows;
    uint32_t waits_at_last_send, batches_at_last_send; /* see lane_commit */
    int failure;                                       /* for the next flush to report */
    struct pending *pendings, **pendings_end;
    struct link in_buffered, in_busy;
    struct link queue;           /* see lane_queue.h; usually empty */
    _Atomic size_t held_batches; /* in the queue */
    /* `completed` catches up with this after the reports, on which a caller may act at once. */
    uint64_t answered;
    /* It stays busy after a small transfer, so that a flush shows even if it need not wait. */
    bool awaits_flush;
    bool is_fenced;    /* since the last transfer joined the queue */
    bool is_to_report; /* it is among the network's `lanes_to_report` */
    struct lane *next_to_report;
    struct lane_route route;
    bool is_stream, takes_runs; /* see net_is_stream */
    struct uncopied uncopied;
};

/* The caller holds the context's lock in all of these. */

/* Returns NULL if the context has never used the process. */
static ALWAYS_INLINE struct lane *lane_of(const far_context *context, int process)
{
    return LIKELY(process < context->lanes.count)
               ? sparse_find_pointer(&context->lanes, process)
               : sparse_find_pointer(&context->outside_lanes, process - context->lanes.count);
}

int lane_find(far_context *context, int process, struct lane **lane);
struct pending *lane_new_report(struct lane *lane, const far_completion *completion, int rank);
/* Whether an operation that may not wait is accepted now. If not, replies will come for all that is
 * outstanding. */
bool lane_admits(struct lane *lane);
/* Returns where to write the payload. It may drop the lock, and waits for room unless the report
 * has FAR_NO_WAIT. `reply_buffer` is for a command that fetches. `report`, unless it is NULL,
 * receives the failure of the answer. */
void *lane_append(struct lane *lane, const struct command *command,
                  const struct reply_buffer *reply_buffer, struct pending *report);
/* Adds the first bytes of a put of `size` bytes without copying them, if that pays and they can
 * leave at once. Returns how many, which is less than `size`. It may drop the lock. */
size_t lane_append_uncopied(struct lane *lane, struct command command, const void *source,
                            size_t size, const struct pending *report);
/* Call this just before lane_append. The command is then carried out only if all that `report` has
 * been given so far succeeds. It may drop the lock. */
void lane_make_conditional(struct lane *lane, const struct command *command,
                           const struct pending *report);
/* For route.c: leaves an open batch with space for a command. It may drop the lock. */
void lane_make_room(struct lane *lane, size_t length, size_t answer_length,
                    const struct pending *report);
/* Ends an operation, and sends the batch if it is due. */
void lane_commit(struct lane *lane, struct pending *report, bool is_urgent);
/* Sends the open batch, or else an empty one. */
void lane_send(struct lane *lane, bool wants_reply);
/* Makes sure that a reply will come for all that is posted. */
void lane_ask(struct lane *lane);
/* Takes the lane off the busy list if nothing is left to complete or to report. */
void lane_settle(struct lane *lane);
void lanes_shed_memory(far_context *context);

/* For lane_queue.c. lane_skip ends the open batch, advances the lane by `weight` with no command,
 * and returns the position before that. It may drop the lock to wait for room. lane_complete_to is
 * for one thread at a time, and may drop it too. */
uint64_t lane_skip(struct lane *lane, uint64_t weight, const struct pending *report);
void lane_complete_to(struct lane *lane, uint64_t position);
void lane_notice_death(const struct lane *lane);

static ALWAYS_INLINE bool lane_has_space(const struct lane *lane, size_t length)
{
    return lane->length > 0 && lane->length + length <= lane->capacity;
}

/* Writes a command into an open batch that has room, and returns where its payload goes. */
static ALWAYS_INLINE void *lane_write_command(struct lane *lane, const struct command *command,
                                              size_t length)
{
    char *place = (char *)lane->batch + lane->length;
    memset(place + length - 8, 0, 8); /* the padding, so that no stale byte is sent */
    memcpy(place, command, sizeof *command);
    lane->length += length;
    lane->posted += length;
    return place + sizeof *command;
}

/* Call this when the open batch has been sent or dropped. */
static inline void lane_end_batch(struct lane *lane)
{
    if (lane->length > sizeof(struct message) + lane->reported_length)
        lane->unreported_end = lane->posted;
    lane->length = lane->reply_length = lane->reported_length = 0;
    lane->batch_needs_reply = false;
    lane->uncopied.count = 0;
}

static inline bool lane_is_complete(const struct lane *lane)
{
    return atomic_load_explicit(&lane->completed, memory_order_relaxed) == lane->posted;
}

/* Whether nothing more can reach the process by this lane. */
static inline bool lane_is_broken(const struct lane *lane)
{
    return job_is_dead(lane->context->job, lane->process) ||
           (lane->route.follows && lane->route.follows->route.has_failed);
}

/* These take the lock themselves. The first two are for the progressing thread. */

void lane_take_reply(far_job *job, const struct message *reply, size_t size);
void lane_fail(struct lane *lane);
void lanes_free(far_context *context);

/* The quick path of a stream: adds a small command that needs no answer to an open batch, which the
 * next reply will send, or else routes it. Returns false if it can do neither. `size` is the
 * payload's, with or without its padding. */
enum { LARGEST_QUICK_PAYLOAD = 64 };
static ALWAYS_INLINE bool lane_join_stream(far_context *context, const far_region *region,
                                           int process, struct command command, const void *payload,
                                           size_t size)
{
    size_t length = sizeof command + round_up(size, 8);
    if (!atomic_load_explicit(&context->is_busy, memory_order_relaxed))
        return false;
    spin_lock(&context->lock);
    struct lane *lane = sparse_find_pointer(&context->lanes, process); /* never an outsider */
    bool joins = lane && lane_has_space(lane, length) &&
                 lane->asked > atomic_load_explicit(&lane->completed, memory_order_relaxed);
    if (LIKELY(joins)) {
        copy_bytes(lane_write_command(lane, &command, length), payload, size);
        this_thread.left_batch_open = true;
    } else if (context->may_route) {
        joins = route_write(context, region, process, command, payload, size);
    }
    spin_unlock(&context->lock);
    return joins;
}

#endif
