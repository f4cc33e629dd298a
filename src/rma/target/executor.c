/* Executing batches, replying to them, and deferring what cannot be done yet. It never waits. */
#include "rma/target/executor.h"

#include "base/allocate.h"
#include "core/observer.h"
#include "core/ticket.h"
#include "core/tsan.h"
#include "net/messages.h"
#include "net/rendezvous.h"
#include "progress/progress.h"
#include "rma/target/command.h"
#include "rma/target/device_command.h"
#include "rma/target/loopback.h"

enum { LOOK_AHEAD = 384 }; /* bytes: sixteen small commands */

/* A forwarded command that has been sent on to a neighbour that this process could not map. */
struct relay {
    uint64_t tag; /* zero if there is none */
    int process;
    int8_t status; /* FAR_ERR_BUSY until the neighbour has replied */
};

struct run {
    const struct message *batch;
    size_t size, done;
    size_t reply_length;
    struct message *reply;
    struct rendezvous_transfer *transfer; /* of the command at `done` */
    struct loopback *loopback;            /* the same */
    struct relay relay;                   /* the same */
};

struct deferred {
    struct link in_executor;
    bool is_first_of_lane;
    uint32_t footprint;
    struct run run;
    uint64_t storage[];
};

/* A lock that was asked for by a command, and is not yet granted. */
struct lock_waiter {
    struct link in_executor;
    uint32_t region;
    uint64_t region_serial, ticket, tag;
    int process, mode;
};

struct executor {
    struct link deferred, lock_waiters;
    struct observer *_Atomic listener;
    uint64_t relays;
    bool has_woken_agent; /* since the first of the deferred batches */
    struct {
        struct message header;
        char body[MAX_BODY];
    } reply;
};

int executor_open(far_job *job)
{
    job->executor = allocate_apart(sizeof *job->executor);
    if (!job->executor)
        return fail_memory("the job's executor");
    list_init(&job->executor->deferred);
    list_init(&job->executor->lock_waiters);
    return FAR_OK;
}

void executor_close(far_job *job)
{
    if (!job->executor)
        return;
    LIST_EACH (item, &job->executor->deferred) {
        struct deferred *kept = CONTAINER_OF(item, struct deferred, in_executor);
        free(kept->run.transfer); /* the ports are closed */
        free(kept->run.loopback);
        free(kept);
    }
    LIST_EACH (item, &job->executor->lock_waiters)
        free(CONTAINER_OF(item, struct lock_waiter, in_executor));
    free(job->executor);
}

static int run_lock(far_region *region, int origin, const struct command *command)
{
    if (command->kind == COMMAND_UNLOCK) {
        if (!ticket_is_out(region->header, command->op))
            return FAR_ERR_STATE;
        ticket_return(region->header, command->op);
        return FAR_OK;
    }
    /* Count first: a direct unlock sees this and sends a wakeup, or grant_locks sees the unlock. */
    atomic_fetch_add(&region->header->lock_waiters_by_agent, 1);
    struct lock_waiter *waiter = allocate_or_wait(sizeof *waiter);
    *waiter = (struct lock_waiter){.region = region->id,
                                   .region_serial = region->serial,
                                   .ticket = ticket_take(region->header, command->op),
                                   .tag = command->offset,
                                   .process = origin,
                                   .mode = command->op};
    list_append(&region->job->executor->lock_waiters, &waiter->in_executor);
    return FAR_OK;
}

static void tell_waiter(far_region *region, const struct lock_waiter *waiter, int status)
{
    atomic_fetch_sub(&region->header->lock_waiters_by_agent, 1);
    struct {
        struct message header;
        int status;
    } message = {{.kind = MESSAGE_TAGGED, .tag = waiter->tag}, status};
    net_send(region->job, waiter->process, &message.header, sizeof message.header + sizeof status);
}

static int grant_locks(far_job *job)
{
    struct executor *executor = job->executor;
    int told = 0;
    bool has_stalled = false;
    LIST_EACH (item, &executor->lock_waiters) {
        struct lock_waiter *waiter = CONTAINER_OF(item, struct lock_waiter, in_executor);
        far_region *region = table_find(job->regions, waiter->region);
        if (region && region->serial == waiter->region_serial) {
            enum ticket_state state = ticket_poll(region->header, waiter->mode, waiter->ticket);
            has_stalled |= state == TICKET_STALLED;
            if (state == TICKET_QUEUED || state == TICKET_STALLED)
                continue;
            if (state == TICKET_WITHDRAWN)
                ticket_return(region->header, waiter->mode);
            tell_waiter(region, waiter, state == TICKET_CALLED ? FAR_OK : FAR_ERR_BUSY);
            told++;
        }
        list_remove(item);
        free(waiter);
    }
    if (UNLIKELY(has_stalled != atomic_load(&job->has_stalled_locks))) {
        atomic_store(&job->has_stalled_locks, has_stalled);
        if (has_stalled)
            doorbell_wake_agent(&job->inbox->doorbell);
    }
    return told;
}

static void answer(struct run *run, const struct command *command, int64_t status)
{
    size_t length = command_answer_length(command);
    char *place = (char *)run->reply + run->reply_length;
    if (length == 0) {
        if (status != FAR_OK && run->reply->status == FAR_OK)
            run->reply->status = (int8_t)status;
        return;
    }
    size_t written =
        sizeof status + (status == FAR_OK && length > sizeof status ? command->size : 0);
    memcpy(place, &status, sizeof status);
    memset(place + written, 0, length - written);
    run->reply_length += length;
}

/* Prefetches for the next few commands. Returns the offset of the first that it did not reach. */
static size_t look_ahead(const struct run *run, size_t at, const far_region *region)
{
    while (at < run->size && at < run->done + LOOK_AHEAD) {
        const struct command *command = (const void *)((const char *)run->batch + at);
        if (command->region == region->id)
            command_prefetch(region, command);
        at += command_length(command);
    }
    return at;
}

static bool stays_on_device(const far_job *job, const far_region *region,
                            const struct command *command)
{
    return region && region->device == job->progress.unsettled_device &&
           command->kind <= COMMAND_COMPARE_SWAP;
}

static COLD void settle(far_job *job, struct run *run)
{
    run->reply->status = (int8_t)first_failure_of(run->reply->status, device_commands_settle(job));
}

/* The rest of the origin's lane is deferred until the reply, which keeps it in order. */
static COLD int start_relay(struct run *run, const far_region *region,
                            const struct command *forwarded)
{
    far_job *job = region->job;
    int rank = region->team->rank + forwarded_distance(forwarded);
    run->relay =
        (struct relay){++job->executor->relays, region_process(region, rank), FAR_ERR_BUSY};
    size_t size = sizeof(struct message) + command_length(forwarded);
    struct message *batch = allocate_or_wait(size);
    *batch = (struct message){
        .kind = MESSAGE_BATCH, .tag = run->relay.tag, .lane = RELAY_LANE, .wants_reply = true};
    struct command *command = memcpy(batch + 1, forwarded, command_length(forwarded));
    command->flags = 0;
    command->region = region_part(region, rank)->id;
    command->offset = forwarded_offset(forwarded);
    order_completion(); /* as before a reply: the lane's earlier commands are visible first */
    net_send(job, run->relay.process, batch, size);
    free(batch);
    return FAR_ERR_BUSY;
}

void executor_take_reply(far_job *job, const struct message *reply)
{
    LIST_EACH (item, &job->executor->deferred) {
        struct relay *relay = &CONTAINER_OF(item, struct deferred, in_executor)->run.relay;
        if (relay->tag == reply->tag && relay->process == (int)reply->from)
            relay->status = reply->status;
    }
}

static COLD int finish_relay(const far_job *job, struct relay *relay)
{
    if (relay->status == FAR_ERR_BUSY && !job_is_dead(job, relay->process))
        return FAR_ERR_BUSY;
    relay->tag = 0;
    return relay->status == FAR_ERR_BUSY ? FAR_ERR_PEER : relay->status;
}

static ALWAYS_INLINE int run_one(far_job *job, struct run *run, far_region *region, int origin,
                                 const struct command *command)
{
    if (UNLIKELY(run->batch->is_ordered))
        order_completion();
    if (run->transfer)
        return rendezvous_finish(&run->transfer);
    if (UNLIKELY(run->relay.tag))
        return finish_relay(job, &run->relay);
    if (region && command->flags == COMMAND_FORWARDED) {
        int status = command_run_forwarded(region, command);
        return status == FAR_ERR_MEMORY ? start_relay(run, region, command) : status;
    }
    char *fetched = (char *)run->reply + run->reply_length + sizeof(int64_t);
    if (region && command_is_for_card(region, command))
        return command_run_by_card(region, command, fetched, &run->loopback);
    if (UNLIKELY(run->loopback) && !loopback_drop(&run->loopback)) /* its region has ended */
        return FAR_ERR_BUSY;
    if (!region)
        return FAR_ERR_ARGUMENT;
    if (command->kind == COMMAND_LOCK || command->kind == COMMAND_UNLOCK)
        return run_lock(region, origin, command);
    if (command->kind == COMMAND_RENDEZVOUS_PUT || command->kind == COMMAND_RENDEZVOUS_GET)
        return command_run_rendezvous(region, origin, command, &run->transfer);
    return command_run(region, origin, command, fetched);
}

static bool run_commands(far_job *job, struct run *run)
{
    int origin = (int)run->batch->from;
    far_region *region = NULL;
    size_t ahead = run->done;
    struct observer *listener = atomic_load(&job->executor->listener);
    while (run->done < run->size) {
        const struct command *command = (const void *)((const char *)run->batch + run->done);
        if (!region || region->id != command->region) {
            region = table_find(job->regions, command->region);
            /* client.c has checked that an outsider names only the region that it has the key to.
             */
            if (region && team_rank_of(region->team, origin) < 0 && !job_is_outsider(job, origin))
                region = NULL;
        }
        if (region)
            ahead = look_ahead(run, max_size(ahead, run->done), region);
        if (region && !listener && !job->progress.unsettled_device && !run->batch->is_ordered) {
            size_t words = command_run_words(region, command, run->size - run->done);
            run->done += words;
            if (words > 0)
                continue;
        }
        if (UNLIKELY(listener) && region)
            listener->command(listener, region, origin, command);
        if (UNLIKELY(job->progress.unsettled_device) && !stays_on_device(job, region, command))
            settle(job, run);
        int status = run_one(job, run, region, origin, command);
        if (status == FAR_ERR_BUSY)
            return false;
        if (UNLIKELY(job->progress.unsettled_device) && command->flags == COMMAND_ANSWERED)
            status = first_failure_of(status, device_commands_settle(job));
        answer(run, command, status);
        run->done += command_length(command);
    }
    return true;
}

/* Executes a batch and replies. Returns false if the rest of the batch must be deferred. */
static bool run_batch(far_job *job, struct run *run)
{
    tsan_ignore_begin();
    bool is_done = run_commands(job, run);
    tsan_ignore_end();
    if (is_done && (run->batch->wants_reply || run->reply->status != FAR_OK)) {
        if (UNLIKELY(job->progress.unsettled_device))
            settle(job, run);
        order_completion();
        net_send(job, (int)run->batch->from, run->reply, run->reply_length);
    }
    return is_done;
}

static struct deferred *next_of_lane(struct executor *executor, struct link *after,
                                     const struct message *batch)
{
    for (struct link *item = after->next; item != &executor->deferred; item = item->next) {
        struct deferred *other = CONTAINER_OF(item, struct deferred, in_executor);
        if (other->run.batch->from == batch->from && other->run.batch->lane == batch->lane)
            return other;
    }
    return NULL;
}

/* `sign` is 1 as the batch is deferred, and -1 as it is dropped. */
static void count_deferred(far_job *job, const struct deferred *kept, int sign)
{
    int origin = (int)kept->run.batch->from;
    if (job_is_outsider(job, origin))
        job_outsider(job, origin)->deferred += (size_t)sign * kept->footprint;
    else
        job->progress.deferred_of_members += sign;
}

/* A transfer on a stream ends with an event, which the agent watches for anyway. Waking it would
 * only take a core from a thread that is moving the bytes. */
static void have_agent_retry(far_job *job, const struct run *run)
{
    if (job->executor->has_woken_agent ||
        (run->transfer && net_is_stream(job, (int)run->batch->from)))
        return;
    job->executor->has_woken_agent = true;
    doorbell_wake_agent(&job->inbox->doorbell);
}

static COLD void defer(far_job *job, const struct run *run, bool is_first_of_lane)
{
    size_t reply_room = run->reply_length;
    for (size_t at = run->done; at < run->size;) {
        const struct command *command = (const void *)((const char *)run->batch + at);
        reply_room += command_answer_length(command);
        at += command_length(command);
    }
    size_t footprint = sizeof(struct deferred) + run->size + reply_room + sizeof(int64_t);
    struct deferred *kept = allocate_or_wait(footprint);
    kept->footprint = (uint32_t)footprint;
    kept->is_first_of_lane = is_first_of_lane;
    kept->run = *run;
    kept->run.batch = memcpy(kept->storage, run->batch, run->size);
    kept->run.reply = memcpy((char *)kept->storage + run->size, run->reply, run->reply_length);
    list_append(&job->executor->deferred, &kept->in_executor);
    count_deferred(job, kept, 1);
    atomic_store(&job->has_deferred, true);
    if (is_first_of_lane)
        have_agent_retry(job, run);
}

void executor_take(far_job *job, const struct message *batch, size_t size)
{
    struct executor *executor = job->executor;
    if (batch->wants_reply)
        net_prepare_to_send(job, (int)batch->from);
    if (!batch_is_well_formed(batch, size))
        return;
    executor->reply.header =
        (struct message){.kind = MESSAGE_REPLY, .tag = batch->tag, .lane = batch->lane};
    struct run run = {.batch = batch,
                      .size = size,
                      .done = sizeof *batch,
                      .reply_length = sizeof(struct message),
                      .reply = &executor->reply.header};
    if (next_of_lane(executor, &executor->deferred, batch))
        defer(job, &run, false);
    else if (!run_batch(job, &run))
        defer(job, &run, true);
}

int executor_retry(far_job *job)
{
    struct executor *executor = job->executor;
    int moved = 0;
    LIST_EACH (item, &executor->deferred) {
        struct deferred *kept = CONTAINER_OF(item, struct deferred, in_executor);
        size_t done_before = kept->run.done;
        if (!kept->is_first_of_lane)
            continue;
        if (job_is_dead(job, (int)kept->run.batch->from)
                ? !loopback_drop(&kept->run.loopback) ||
                      (kept->run.transfer &&
                       rendezvous_cancel(job, &kept->run.transfer) == FAR_ERR_BUSY)
                : !run_batch(job, &kept->run)) {
            moved += kept->run.done != done_before;
            have_agent_retry(job, &kept->run);
            continue;
        }
        struct deferred *next = next_of_lane(executor, item, kept->run.batch);
        if (next)
            next->is_first_of_lane = true;
        count_deferred(job, kept, -1);
        list_remove(item);
        free(kept);
        moved++;
    }
    if (moved > 0 && list_is_empty(&executor->deferred)) {
        atomic_store(&job->has_deferred, false);
        executor->has_woken_agent = false;
    }
    return moved + grant_locks(job);
}

void executor_listen(far_job *job, struct observer *listener)
{
    atomic_store(&job->executor->listener, listener);
    progress_let_finish(job);
}

void executor_tell_listener(far_job *job, const struct message *message, size_t size)
{
    struct observer *listener = atomic_load(&job->executor->listener);
    if (listener)
        listener->message(listener, message, size);
}
