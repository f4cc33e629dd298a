/* Joining and leaving a job. */
#include "base/allocate.h"
#include "core/liveness.h"
#include "core/observer.h"
#include "core/queue.h"
#include "gpu/notice.h"
#include "gpu/proxy.h"
#include "gpu/region.h"
#include "gpu/transfer.h"
#include "job/connect.h"
#include "job/face.h"
#include "job/inspect.h"
#include "job/late_adoption.h"
#include "job/neighbours.h"
#include "job/region.h"
#include "job/wireup.h"
#include "memory/alloc.h"
#include "memory/huge.h"
#include "net/heartbeat.h"
#include "net/messages.h"
#include "net/probe.h"
#include "net/rendezvous.h"
#include "net/setup.h"
#include "progress/abort.h"
#include "progress/agent.h"
#include "progress/departure.h"
#include "progress/progress.h"
#include "progress/tagged.h"
#include "progress/wait.h"
#include "rma/origin/atomic.h"
#include "rma/origin/flush.h"
#include "rma/origin/keys.h"
#include "rma/origin/lane_queue.h"
#include "rma/origin/lock.h"
#include "rma/origin/observed.h"
#include "rma/origin/operation.h"
#include "rma/target/executor.h"
#include "rma/target/grant.h"

enum { MAX_LANES = 1 << 24 };

static int retry(far_job *job)
{
    return executor_retry(job) + lane_queues_report(job);
}

static void take_reply(far_job *job, const struct message *reply, size_t size)
{
    if (UNLIKELY(reply->lane == RELAY_LANE))
        executor_take_reply(job, reply);
    else
        lane_take_reply(job, reply, size);
}

static void on_peer_failure(far_job *job)
{
    grants_withdraw_from_dead(job);
    contexts_fail_dead_lanes(job);
    neighbours_release_dead(job);
}

/* Through these tables the lower layers call those above them, and the MPI layer calls the library.
 */

static const struct progress_handlers handlers = {
    .on_message = {[MESSAGE_BATCH] = executor_take,
                   [MESSAGE_REPLY] = take_reply,
                   [MESSAGE_TAGGED] = tagged_arrived,
                   [MESSAGE_ABORT_NOTICE] = abort_notice_take,
                   [MESSAGE_DEPARTURE] = departure_take,
                   [MESSAGE_OBSERVER] = executor_tell_listener,
                   [MESSAGE_PING] = heartbeat_take,
                   [MESSAGE_PONG] = heartbeat_take,
                   [MESSAGE_DEATH] = heartbeat_take,
                   [MESSAGE_SILENCE] = heartbeat_take,
                   [MESSAGE_TCP_PORTS] = rendezvous_take_ports,
                   [MESSAGE_RENDEZVOUS_PART] = rendezvous_take_part,
                   [MESSAGE_KEY_REQUEST] = grant_take_request,
                   [MESSAGE_KEY] = keys_take,
                   [MESSAGE_KEY_RECALL] = keys_take_recall,
                   [MESSAGE_KEY_RETURN] = grant_take_return},
    .retry = retry,
    .on_peer_failure = on_peer_failure,
    .before_wait = contexts_before_wait,
    .hurry = contexts_hurry,
};

static const struct device_ops device_ops = {transfer_by_device, proxy_flush};

static const struct face_ops face_ops = {
    .version = FACE_VERSION,
    .find_direct = operation_find_direct,
    .lock_attempt = lock_attempt,
    .lock_release = lock_release,
    .alloc_private = alloc_private,
    .alloc_owns = alloc_owns,
    .copy_anywhere = copy_anywhere,
    .accumulate_strided = accumulate_strided,
    .stand_in = wait_stand_in,
    .adopt_earned = regions_adopt_earned,
    .accumulate_list = accumulate_list,
    .observers = {observer_name_call, observer_begin, observer_end},
};

static far_job *new_job(const struct boot *boot, const far_job_options *options)
{
    static _Atomic uint64_t jobs_made;
    far_job *job = allocate_apart(sizeof *job);
    if (!job)
        return NULL;
    job->rank = boot->rank;
    job->size = boot->size;
    sparse_init(&job->liveness.peer_states, job->size, sizeof(_Atomic uint8_t));
    job->face.idle = options->idle;
    job->face.idle_argument = options->idle_argument;
    job->serial = atomic_fetch_add(&jobs_made, 1) + 1;
    job->ops = &face_ops;
    job->handlers = &handlers;
    job->device_ops = &device_ops;
    pthread_mutex_init(&job->objects.lock, NULL);
    list_init(&job->objects.teams);
    list_init(&job->objects.region_list);
    list_init(&job->objects.queues);
    list_init(&job->objects.spare_queues);
    list_init(&job->objects.counters);
    list_init(&job->objects.in_process);
    return job;
}

static void contexts_free(far_job *job)
{
    for (far_context *context = job->contexts, *older; context; context = older) {
        older = context->older;
        lanes_free(context);
        free(context);
    }
}

/* Frees a job, however little of it has been constructed. */
static void free_job(far_job *job, bool cleanly)
{
    if (!job)
        return;
    observers_close(job);
    job_delist(job);
    agent_stop(job);
    connections_close(job);
    LIST_EACH (item, &job->objects.region_list)
        grants_close(CONTAINER_OF(item, far_region, in_job));
    network_close(job);
    executor_close(job);
    LIST_EACH (item, &job->objects.region_list)
        region_free(CONTAINER_OF(item, far_region, in_job));
    LIST_EACH (item, &job->objects.teams)
        team_free(CONTAINER_OF(item, far_team, in_job));
    contexts_free(job);
    queues_free(job);
    counters_free(job);
    mailbox_close(job);
    departures_close(job);
    net_close(job);
    table_destroy(job->lanes);
    table_destroy(job->regions);
    header_table_close(job);
    liveness_close(job, cleanly);
    wireup_close(job);
    sparse_free(&job->liveness.peer_states);
    pthread_mutex_destroy(&job->objects.lock);
    free(job);
}

static int configure(far_job *job, const far_job_options *options)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (job->rank == 0 && !atomic_flag_test_and_set(&warned))
        settings_warn_of_unknown();
    TRY(settings_read(&job->settings));
    TRY(check_reserved("far_job_options", options->reserved, sizeof options->reserved));
    TRY(far_negotiate(&options->needs, &job->features));
    job->ordered = job->features.ordering != 0;
    return FAR_OK;
}

static int make_teams(far_job *job)
{
    TRY(team_assemble(job, (struct members){.step = 1, .count = job->size}, WORLD_TEAM_ID,
                      &job->world));
    const struct team_nodes *nodes = &job->world->nodes;
    struct members node = {nodes->local_first, nodes->local_step, nodes->local_size, NULL};
    if (nodes->as_in_job)
        node.listed = allocate_or_wait((size_t)node.count * sizeof(int));
    for (int i = 0; node.listed && i < node.count; i++)
        node.listed[i] = team_local_member(job->world, i);
    return team_assemble(job, node, NODE_TEAM_ID, &job->node_team);
}

static int init_job(far_job *job)
{
    TRY(table_create("regions", MAX_REGIONS, &job->regions));
    TRY(table_create("pairs of a context and a target", MAX_LANES, &job->lanes));
    TRY(header_table_open(job));
    TRY(departures_open(job));
    TRY(mailbox_open(job));
    TRY(executor_open(job));
    return net_open(job);
}

/* Refused probes are believed if every node has answered another. The agreement also keeps each
 * process here until its watcher has heard it. A death meanwhile is left to the next call. */
static int start_watching(far_job *job)
{
    struct probe *probe = job->network->heartbeat->probe;
    uint64_t is_blocked = !probe_try_out(probe);
    TRY(agent_start(job));
    if ((job->peers.on_one_host || tagged_agree_on(job->world, FAR_OK, &is_blocked, 1) == FAR_OK) &&
        !is_blocked)
        probe_believe_refusals(probe);
    return FAR_OK;
}

static int join(struct boot *boot, bool by_caller, const far_job_options *options, far_job **job)
{
    /* Count the job now, because peers may finish joining and see a death before this process. */
    if (boot->count_job)
        boot->count_job(boot, 1);
    far_job *made = new_job(boot, options);
    bool is_agreed;
    int status = wireup_run(made, boot, made ? configure(made, options) : fail_memory("the job"),
                            init_job, &is_agreed);
    if (status == FAR_OK && made)
        status = make_teams(made);
    if (status == FAR_OK && made && made->network)
        status = start_watching(made);
    if (status == FAR_OK && made)
        status = inspect_attach(made);
    if (status != FAR_OK || !made) {
        free_job(made, is_agreed); /* the others must take any other failure for a death */
        if (boot->count_job)
            boot->count_job(boot, -1);
        return status;
    }
    if (!by_caller)
        made->launcher = boot;
    huge_count_job(1);
    job_enlist(made);
    job_watch_for_devices(made);
    *job = made;
    return FAR_OK;
}

int far_job_join(const far_job_options *options, far_job **job)
{
    static const far_job_options defaults;
    if (!job)
        return fail(FAR_ERR_ARGUMENT, "far_job_join has nowhere to put the job");
    *job = NULL;
    options = options ? options : &defaults;
    struct caller_boot caller;
    struct boot *boot = &caller.boot;
    bool by_caller = options->allgather || options->size != 0;
    TRY(by_caller ? boot_from_caller(&caller, options) : boot_from_launcher(&boot));
    return join(boot, by_caller, options, job);
}

int far_face_join(const far_job_options *options, const struct leaders *leaders, far_job **job)
{
    struct caller_boot caller;
    *job = NULL;
    TRY(boot_from_caller(&caller, options));
    caller.boot.allgather = NULL;
    caller.boot.store = leaders_open(leaders, options->size);
    int status = join(&caller.boot, true, options, job);
    leaders_close();
    return status;
}

int far_job_leave(far_job *job)
{
    if (!job)
        return fail(FAR_ERR_ARGUMENT, "the job is NULL");
    TRY(completion_forbid_in_callback("far_job_leave"));
    if (observer_is_due(job))
        observer_imply_flush_of_all(job);
    NOTICE(job, EVENT_COLLECTIVE, COLLECTIVE_LEAVE, .team = job->world);
    observers_close(job);
    atomic_store(&job->leaving, true);
    LIST_EACH (item, &job->objects.region_list)
        proxy_abandon(CONTAINER_OF(item, far_region, in_job));
    int left = FAR_OK;
    LIST_EACH (item, &job->objects.region_list)
        left = first_failure_of(left, region_leave_devices(CONTAINER_OF(item, far_region, in_job)));
    int flushed = first_failure_of(contexts_complete(job, ALL_AND_OUTSIDERS, true), left);
    /* Use a separate team id, so that no other collective's messages are mistaken for a leave. */
    far_team leavers = {
        .job = job, .rank = job->rank, .size = job->size, .id = LEAVING_TEAM_ID, .step = 1};
    leavers.nodes = job->world->nodes;
    int status = tagged_agree(&leavers, FAR_OK);
    char cause[ERROR_MESSAGE_SIZE] = "";
    if (status != FAR_OK || flushed != FAR_OK) /* later time-outs overwrite the message */
        snprintf(cause, sizeof cause, "%s", far_error_message());
    if (status != FAR_OK)
        tagged_await_survivors(job);
    if (job->network)
        tagged_linger(job->world);
    struct boot *launcher = job->launcher;
    free_job(job, status == FAR_OK);
    huge_count_job(-1);
    if (launcher && launcher->count_job)
        launcher->count_job(launcher, -1);
    status = first_failure_of(status, flushed);
    return status == FAR_OK ? FAR_OK : fail(status, "%s", cause);
}
