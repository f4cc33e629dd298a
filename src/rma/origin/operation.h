/* Operations on the slow path. The whole operation is checked first, and then each part goes
 * directly or by a command. Only a device can fail between operation_start and operation_finish. */
#ifndef FARSIDE_RMA_ORIGIN_OPERATION_H
#define FARSIDE_RMA_ORIGIN_OPERATION_H

#include "core/completion.h"
#include "core/traffic.h"
#include "rma/origin/lane_queue.h"

struct operation {
    far_context *context;
    far_job *job;
    int rank, process;
    const far_completion *completion;
    bool fetches;      /* it fetches, or otherwise uses its buffer until it is complete */
    bool needs_lane;   /* some part was found not to be direct */
    bool keeps_order;  /* every part goes by a command, behind those that are outstanding */
    bool has_parts;    /* set before checking, if it is more than one range */
    bool is_unchecked; /* it may not wait to ask, so only its target knows what is attached */
    const far_region *has_invalidated;
    bool has_commands, holds_lock;
    bool is_staging;              /* a device's buffer is being taken apart into commands */
    int failure;                  /* a failure of a device */
    struct region_header *locked; /* whose lock for atomics it has taken in advance, or NULL */
    struct lane *lane;
    struct pending *report;
    far_counter arrival; /* for a fetch that has no completion */
};

int operation_set_up(struct operation *operation, far_context *context, far_region *region,
                     int rank, const far_completion *completion, bool fetches);

static inline int operation_begin(struct operation *operation, far_context *context,
                                  far_region *region, int rank, const far_completion *completion,
                                  bool fetches)
{
    if (UNLIKELY(!region))
        return fail(FAR_ERR_ARGUMENT, "the region is NULL");
    return operation_set_up(operation, context, region, rank, completion, fetches);
}
/* Call this for each range that the operation will touch, before operation_start. */
int operation_check(struct operation *operation, far_region *region, int rank, size_t offset,
                    size_t size, enum direction direction);
/* With FAR_NO_WAIT this gives FAR_ERR_BUSY, or else nothing that follows may wait. */
int operation_start(struct operation *operation);

static inline bool operation_is_no_wait(const struct operation *operation)
{
    return completion_is_no_wait(operation->completion);
}

static inline bool operation_may_wait(const struct operation *operation)
{
    return !operation_is_no_wait(operation) && !completion_in_callback();
}

/* Whether the context has incomplete commands to the same process. */
bool operation_has_outstanding(struct operation *operation);

/* Returns the span that holds a checked offset. The caller may use its pointer, if any, at once. */
struct span operation_route(struct operation *operation, far_region *region, int rank,
                            size_t offset);
/* Fills in the command's region and flags, and returns where its payload goes. */
void *operation_command(struct operation *operation, far_region *region, int rank,
                        struct command command, const struct reply_buffer *reply_buffer);

/* Gives the latest command its payload: `count` blocks, a stride apart in the caller's buffer. */
static inline void operation_fill(struct operation *operation, void *payload, const void *source,
                                  ptrdiff_t stride, size_t block, size_t count)
{
    if (UNLIKELY(operation->lane->gaps) && block * count >= LEAST_GAP &&
        operation_is_no_wait(operation) && !operation->is_staging)
        lane_queue_leave_gap(operation->lane, payload, source, stride, block, count);
    else if (count == 1)
        copy_bytes(payload, source, block);
    else
        copy_strided(payload, (ptrdiff_t)block, source, stride, block, count);
}

/* Takes the context's lock, and prepares the report. Call it before each addition to the lane. */
void operation_use_lane(struct operation *operation);

void operation_lock(struct operation *operation);
/* Drops the context's lock, if it is held, so that a slow step does not block other threads. */
void operation_unlock(struct operation *operation);

int operation_finish(struct operation *operation);

/* Like far_region_address, but it checks for either direction, and gives any mapped range. */
int operation_address(far_region *region, int rank, size_t offset, size_t size,
                      enum direction direction, char **mapped);

/* Any atomic but a read counts as a write, even a comparison that would fail. */
static ALWAYS_INLINE enum direction direction_of(far_op op)
{
    return op == FAR_READ ? GET : PUT;
}

static inline struct recent_span *recent_span_for(far_context *own, int rank, size_t address)
{
    return &own->recent[((size_t)rank + address / 4096) % RECENT_SPANS];
}

/* Like region_quick, but it also finds an attachment that this thread has used lately. */
static ALWAYS_INLINE char *operation_quick(far_region *region, int rank, size_t offset, size_t size,
                                           enum direction direction)
{
    char *mapped = region_quick(region, rank, offset, size, direction);
    if (LIKELY(mapped) || !region || !region->is_dynamic || (unsigned)rank >= region->members)
        return mapped;
    if (region_refuses(region, rank, direction, 1))
        return NULL;
    const far_job *job = region->job;
    if (this_thread.own.job_serial != job->serial ||
        !job_allows_direct(job, UNLESS_ORDERED | UNLESS_OBSERVED | UNLESS_DEVICES | UNLESS_DEATHS))
        return NULL;
    const struct recent_span *recent = recent_span_for(this_thread.own.context, rank, offset);
    const struct span *span = &recent->span;
    if (recent->region_serial != region->serial || recent->rank != rank || !span->pointer ||
        !range_fits(offset - span->begin, size, span->end - span->begin) ||
        recent->detaches != atomic_load(&region_mapped_peer(region, rank)->header->detaches))
        return NULL;
    return span->pointer + (offset - span->begin);
}

/* Gives the whole direct range around `offset`, or false if operation_quick would refuse a put. */
bool operation_find_direct(far_region *region, int rank, size_t offset, struct direct_range *range);

/* The quick path for a stream of small writes that ask for no report, to a target with no direct
 * memory. The command's payload is its `size` bytes. */
static ALWAYS_INLINE bool operation_join_stream(far_context *context, far_region *region, int rank,
                                                struct command command, const void *payload)
{
    if (!region || (unsigned)rank >= region->stream_members || !payload || devices_in_use())
        return false;
    if (!context && this_thread.own.job_serial == region->job->serial)
        context = this_thread.own.context;
    traffic_count(region, rank, command.offset, STREAMED_NS);
    if (!context || context->job != region->job || command.size == 0)
        return false;
    int process = region_aim(region, rank, &command);
    return process >= 0 &&
           lane_join_stream(context, region, process, command, payload, command.size);
}

#endif
