/* Each member's lock in a region. A neighbour takes its ticket itself; anybody else has the
 * member's agent take one, and is sent a note when it is called, so nobody polls over a network. */
#include "base/error.h"
#include "core/note.h"
#include "core/observer.h"
#include "core/operation.h"
#include "core/post.h"
#include "core/roll.h"
#include "core/ticket.h"
#include "core/wait.h"

static struct region_header *direct_header(const far_region *region, int rank)
{
    return region->job->settings.way == WAY_AGENT ? NULL : region->targets[rank].header;
}

static int check(const far_region *region, int rank, int mode)
{
    if (UNLIKELY(!region))
        return fail(FAR_ERR_ARGUMENT, "the region is NULL");
    if (UNLIKELY((unsigned)rank >= region->members))
        return fail_rank(rank, region->team->size);
    if (UNLIKELY(mode != FAR_LOCK_EXCLUSIVE && mode != FAR_LOCK_SHARED))
        return fail(FAR_ERR_ARGUMENT, "%d is no mode of locking", mode);
    return UNLIKELY(completion_in_callback()) ? completion_forbid_in_callback("a lock") : FAR_OK;
}

static int send(far_context *context, far_region *region, int rank, struct command command)
{
    struct operation operation;
    TRY(operation_begin(&operation, context, region, rank, NULL, false));
    operation.needs_lane = true;
    TRY(operation_start(&operation));
    operation_command(&operation, region, rank, command, NULL);
    return operation_finish(&operation);
}

static NOINLINE int lock_by_agent(far_context *context, far_region *region, int rank, int mode)
{
    static _Atomic uint64_t requests;
    uint64_t tag = NOTE_TAG_BIT | atomic_fetch_add(&requests, 1);
    TRY(send(context, region, rank,
             (struct command){.kind = COMMAND_LOCK, .op = (uint8_t)mode, .offset = tag}));
    return note_receive_tagged(region->team, region->targets[rank].process, tag, NULL, 0);
}

int far_lock(far_context *context, far_region *region, int rank, int mode)
{
    TRY(check(region, rank, mode));
    OBSERVE(region->job, far_lock(context, region, rank, mode), EVENT_LOCK, .region = region,
            .rank = rank, .mode = mode);
    struct region_header *header = direct_header(region, rank);
    if (!header)
        return lock_by_agent(context, region, rank, mode);
    if (UNLIKELY(job_is_dead(region->job, region->targets[rank].process)))
        return roll_fail(region->job, region->targets[rank].process);
    uint64_t ticket = ticket_take(header, mode);
    int status;
    WAIT_UNTIL(status, ticket_is_called(header, mode, ticket), .job = region->job,
               .team = region->team, .what = "a region's lock");
    return status;
}

int far_unlock(far_context *context, far_region *region, int rank, int mode)
{
    TRY(check(region, rank, mode));
    far_job *job = region->job;
    if (observer_is_due(job))
        observer_imply_flush(job, context, region->targets[rank].process);
    OBSERVE(job, far_unlock(context, region, rank, mode), EVENT_UNLOCK, .region = region,
            .rank = rank, .mode = mode);
    struct region_header *header = direct_header(region, rank);
    if (!header) {
        /* The lane's order puts it behind the operations, so one round trip does for both. */
        TRY(send(context, region, rank,
                 (struct command){.kind = COMMAND_UNLOCK, .op = (uint8_t)mode}));
        return far_flush(context, region->team, rank);
    }
    if (UNLIKELY(!ticket_is_out(header, mode)))
        return fail(FAR_ERR_STATE, "member %d's lock is not held in that mode", rank);
    /* With nothing to wait for, the ticket's return publishes the holder's stores by itself. */
    bool is_quiet = atomic_load(&job->busy_contexts) == 0 && atomic_load(&job->deaths) == 0 &&
                    (!context || context->job == job);
    int status = is_quiet ? FAR_OK : far_flush(context, region->team, rank);
    ticket_return(header, mode);
    order_completion_after_atomic();
    if (UNLIKELY(atomic_load(&header->lock_waiters_by_agent) != 0)) {
        struct message nudge = {.kind = MESSAGE_NUDGE};
        post_send(job, region->targets[rank].process, &nudge, sizeof nudge);
    }
    return status;
}
