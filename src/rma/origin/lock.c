/* Each member's lock in a region. A neighbour takes its ticket directly. Any other process asks the
 * member's agent to take one, and gets a tagged message when it is called or withdrawn. */
#include "rma/origin/lock.h"

#include "core/liveness.h"
#include "core/observer.h"
#include "core/ticket.h"
#include "net/card.h"
#include "net/messages.h"
#include "progress/tagged.h"
#include "progress/wait.h"
#include "rma/origin/observed.h"
#include "rma/origin/operation.h"

static struct region_header *direct_header(const far_region *region, int rank)
{
    return region->job->settings.way == WAY_AGENT ? NULL : region_peer(region, rank)->header;
}

static int check(const far_region *region, int rank, int mode)
{
    if (UNLIKELY(!region))
        return fail(FAR_ERR_ARGUMENT, "the region is NULL");
    TRY(region_forbid_connected(region, "a lock"));
    TRY(team_check_rank(region->team, rank));
    if (UNLIKELY(mode != FAR_LOCK_EXCLUSIVE && mode != FAR_LOCK_SHARED))
        return fail(FAR_ERR_ARGUMENT, "%d is no mode of locking", mode);
    return UNLIKELY(completion_in_callback()) ? completion_forbid_in_callback("a lock") : FAR_OK;
}

static int send_command(far_context *context, far_region *region, int rank, struct command command)
{
    struct operation operation;
    TRY(operation_begin(&operation, context, region, rank, NULL, false));
    operation.needs_lane = true;
    TRY(operation_start(&operation));
    operation_command(&operation, region, rank, command, NULL);
    /* A reply would only delay the grant. With a card it lets the next transfer go by the card. */
    if (command.kind == COMMAND_LOCK && !card_is_present(region->job))
        operation.lane->flush_follows = false;
    return operation_finish(&operation);
}

static NOINLINE int lock_by_agent(far_context *context, far_region *region, int rank, int mode)
{
    static _Atomic uint64_t requests;
    uint64_t tag = FREE_TAG_BIT | atomic_fetch_add(&requests, 1);
    TRY(send_command(context, region, rank,
                     (struct command){.kind = COMMAND_LOCK, .op = (uint8_t)mode, .offset = tag}));
    int status;
    TRY(tagged_receive_from(region->team, region_process(region, rank), tag, &status,
                            sizeof status));
    return status;
}

static NOINLINE void send_wakeup(far_region *region, int rank)
{
    net_send_empty(region->job, region_process(region, rank), MESSAGE_WAKEUP, 0);
}

/* Returning the ticket publishes the holder's stores, but completes them only on x86. */
static ALWAYS_INLINE void unlock_directly(far_region *region, int rank,
                                          struct region_header *header, int mode)
{
    ticket_return(header, mode);
    order_completion_after_atomic();
    if (UNLIKELY(atomic_load(&header->lock_waiters_by_agent) != 0))
        send_wakeup(region, rank);
}

static NOINLINE int wait_for_call(far_region *region, int rank, int mode, uint64_t ticket)
{
    struct region_header *header = region_peer(region, rank)->header;
    enum ticket_state state;
    int status;
    WAIT_UNTIL(status,
               (state = ticket_poll(header, mode, ticket)) == TICKET_CALLED ||
                   state == TICKET_WITHDRAWN,
               .job = region->job, .team = region->team, .what = "a region's lock");
    if (status != FAR_OK || state == TICKET_CALLED)
        return status;
    unlock_directly(region, rank, header, mode);
    return FAR_ERR_BUSY;
}

int lock_attempt(far_context *context, far_region *region, int rank, int mode)
{
    struct region_header *header = direct_header(region, rank);
    if (!header)
        return lock_by_agent(context, region, rank, mode);
    if (UNLIKELY(job_is_dead(region->job, region_process(region, rank))))
        return liveness_fail(region->job, region_process(region, rank));
    uint64_t ticket = ticket_take(header, mode);
    return LIKELY(ticket_poll(header, mode, ticket) == TICKET_CALLED)
               ? FAR_OK
               : wait_for_call(region, rank, mode, ticket);
}

int lock_release(far_context *context, far_region *region, int rank, int mode)
{
    struct region_header *header = direct_header(region, rank);
    if (!header)
        return send_command(context, region, rank,
                            (struct command){.kind = COMMAND_UNLOCK, .op = (uint8_t)mode});
    unlock_directly(region, rank, header, mode);
    return FAR_OK;
}

struct lock_request {
    far_context *context;
    far_region *region;
    int rank, mode;
};

static int attempt(void *argument)
{
    const struct lock_request *request = argument;
    return lock_attempt(request->context, request->region, request->rank, request->mode);
}

/* Returns NULL if an error, a first use, a death, an observer or an outstanding command needs the
 * slow path. */
static ALWAYS_INLINE struct region_header *quick_header(const far_region *region, int rank,
                                                        int mode)
{
    if (UNLIKELY(!region || !region_has_slot(region, rank) || (unsigned)mode > FAR_LOCK_SHARED ||
                 completion_in_callback() || !job_is_at_rest(region->job)))
        return NULL;
    return region->job->settings.way == WAY_AGENT ? NULL : region_mapped_peer(region, rank)->header;
}

static NOINLINE int lock_slowly(far_context *context, far_region *region, int rank, int mode)
{
    TRY(check(region, rank, mode));
    OBSERVE(region->job, lock_slowly(context, region, rank, mode), EVENT_LOCK, .region = region,
            .rank = rank, .mode = mode);
    return backoff_persist(region->team, attempt,
                           &(struct lock_request){context, region, rank, mode});
}

static NOINLINE int wait_with_ticket(far_context *context, far_region *region, int rank, int mode,
                                     uint64_t ticket)
{
    int status = wait_for_call(region, rank, mode, ticket);
    return status == FAR_ERR_BUSY ? lock_slowly(context, region, rank, mode) : status;
}

int far_lock(far_context *context, far_region *region, int rank, int mode)
{
    struct region_header *header = quick_header(region, rank, mode);
    if (UNLIKELY(!header))
        return lock_slowly(context, region, rank, mode);
    uint64_t ticket = ticket_take(header, mode);
    return LIKELY(ticket_is_called(header, mode, ticket))
               ? FAR_OK
               : wait_with_ticket(context, region, rank, mode, ticket);
}

static NOINLINE int unlock_slowly(far_context *context, far_region *region, int rank, int mode)
{
    TRY(check(region, rank, mode));
    far_job *job = region->job;
    if (observer_is_due(job))
        observer_imply_flush(job, context, region_process(region, rank));
    OBSERVE(job, unlock_slowly(context, region, rank, mode), EVENT_UNLOCK, .region = region,
            .rank = rank, .mode = mode);
    struct region_header *header = direct_header(region, rank);
    if (!header) {
        /* The unlock follows the operations in their lane, so one round trip completes both. */
        TRY(lock_release(context, region, rank, mode));
        return far_flush(context, region->team, rank);
    }
    if (UNLIKELY(!ticket_is_out(header, mode)))
        return fail(FAR_ERR_STATE, "member %d's lock is not held in that mode", rank);
    int status = far_flush(context, region->team, rank);
    unlock_directly(region, rank, header, mode);
    return status;
}

int far_unlock(far_context *context, far_region *region, int rank, int mode)
{
    struct region_header *header = quick_header(region, rank, mode);
    if (UNLIKELY(!header || (context && context->job != region->job) ||
                 !ticket_is_out(header, mode)))
        return unlock_slowly(context, region, rank, mode);
    unlock_directly(region, rank, header, mode);
    return FAR_OK;
}
