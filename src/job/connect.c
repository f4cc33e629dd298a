/* Publishing regions, and connecting to those of other jobs. */
#include "job/connect.h"

#include "core/liveness.h"
#include "net/admission/dial.h"
#include "net/admission/listener.h"
#include "net/outside.h"
#include "net/outside_socket.h"
#include "progress/agent.h"
#include "progress/wait.h"
#include "rma/origin/outside_lanes.h"
#include "rma/target/client.h"

/* Neither is in the job's lists. The team's one member is the outsider. */
struct connected {
    far_region region;
    far_team team;
};

static bool take(far_job *job, const struct outsider *from, const struct message *message,
                 size_t size)
{
    if (from->is_client)
        return client_take(from->region, message, size);
    if (message->kind == MESSAGE_REPLY)
        lane_take_reply(job, message, size);
    return message->kind == MESSAGE_REPLY;
}

static bool abandon(far_job *job, const struct outsider *outsider)
{
    if (outsider->is_client)
        return client_is_done(job, outsider->process);
    outside_lanes_fail(job, outsider->process);
    return true;
}

static void forget(far_job *job, const struct outsider *outsider)
{
    if (outsider->is_client)
        return;
    outside_lanes_reset(job, outsider->process);
    free(CONTAINER_OF(outsider->region, struct connected, region));
}

static int open_outside(far_job *job, const char *call)
{
    static const struct outside_handlers handlers = {take, abandon, forget};
    TRY(completion_forbid_in_callback(call));
    if (job->observer)
        return fail(FAR_ERR_UNSUPPORTED,
                    "%s does not work with the checker, lazy mode or the profiler, which see only "
                    "the job's own processes",
                    call);
    TRY(agent_start(job));
    return outside_open(job, &handlers);
}

void connections_close(far_job *job)
{
    listener_close(job);
    outside_close(job);
}

/* ---- Publishing ---- */

static int publish(far_region *region, struct descriptor *descriptor)
{
    TRY(open_outside(region->job, "far_region_publish"));
    return listener_publish(region, descriptor);
}

int far_region_publish(far_region *region, void *descriptor, size_t *size)
{
    if (!region || !descriptor || !size)
        return fail(FAR_ERR_ARGUMENT,
                    "far_region_publish needs a region, and room for a descriptor and its size");
    TRY(region_forbid_connected(region, "far_region_publish"));
    if (region->is_dynamic)
        return fail(FAR_ERR_UNSUPPORTED, "a dynamic region cannot be published");
    struct descriptor made;
    int state = cancellation_disable();
    int status = publish(region, &made);
    cancellation_restore(state);
    TRY(status);
    descriptor_write(&made, descriptor);
    *size = DESCRIPTOR_SIZE;
    return FAR_OK;
}

int far_region_withdraw(far_region *region)
{
    if (!region)
        return fail(FAR_ERR_ARGUMENT, "the region is NULL");
    TRY(region_forbid_connected(region, "far_region_withdraw"));
    TRY(completion_forbid_in_callback("far_region_withdraw"));
    far_job *job = region->job;
    if (!outside_of(job))
        return FAR_OK;
    listener_withdraw(region);
    int status;
    WAIT_UNTIL(status, !outside_end_clients(job, region), .job = job, .what = "connections to end");
    return status;
}

/* ---- Connecting ---- */

/* It has no slots and no `stream_members`. That keeps the region off the quick paths, which know
 * only the job's own processes. Its atomics are commands, as on one node, whatever the job's cards
 * can do. */
static void describe(struct connected *made, far_job *job, const struct admission *admission)
{
    const struct welcome *welcome = &admission->welcome;
    far_region *region = &made->region;
    made->team = (far_team){.job = job, .rank = -1, .size = 1, .step = 1, .on_one_node = true};
    region->job = job;
    region->team = &made->team;
    region->members = 1;
    region->is_connected_locally = admission->is_local;
    region->locks_atomics = welcome->locks_atomics;
    region->is_updated_by_word = welcome->has_exclusive_atomics;
    region->parts = &region->own_part;
    region->own_part = (struct region_part){.size = welcome->size,
                                            .id = welcome->region,
                                            .misalignment = welcome->misalignment & 7U,
                                            .takes_notifications = welcome->takes_notifications,
                                            .is_device = welcome->is_device,
                                            .is_read_only = welcome->is_read_only};
}

static int connect_to(far_job *job, const struct descriptor *descriptor, int64_t timeout_ns,
                      struct connected *made)
{
    struct admission admission;
    struct outsider *publisher;
    TRY(open_outside(job, "far_region_connect"));
    TRY(dial(job, descriptor, timeout_ns, &admission));
    describe(made, job, &admission);
    pthread_mutex_lock(&outside_of(job)->lock);
    int status = outsider_add(job, admission.socket, &made->region, false, &publisher);
    pthread_mutex_unlock(&outside_of(job)->lock);
    if (status == FAR_OK)
        made->team.first = publisher->process;
    else
        socket_close(admission.socket);
    return status;
}

int far_region_connect(far_job *job, const void *descriptor, size_t size, int64_t timeout_ns,
                       far_region **region)
{
    if (!job || !descriptor || !region)
        return fail(FAR_ERR_ARGUMENT,
                    "far_region_connect needs a job, a descriptor, and somewhere for the region");
    *region = NULL;
    struct descriptor parsed;
    TRY(descriptor_read(descriptor, size, &parsed));
    struct connected *made = allocate_apart(sizeof *made);
    if (!made)
        return fail_memory("a region");
    int state = cancellation_disable();
    int status = connect_to(job, &parsed, timeout_ns, made);
    cancellation_restore(state);
    if (status == FAR_OK)
        *region = &made->region;
    else
        free(made);
    return status;
}

int far_region_disconnect(far_region *region)
{
    if (!region)
        return fail(FAR_ERR_ARGUMENT, "the region is NULL");
    if (!region_is_connected(region))
        return fail(FAR_ERR_ARGUMENT, "far_region_disconnect takes only a connected region");
    TRY(completion_forbid_in_callback("far_region_disconnect"));
    far_job *job = region->job;
    int process = region_process(region, 0);
    outsider_end(job, job_outsider(job, process));
    int status;
    WAIT_UNTIL(status,
               job_peer_state(job, process) == PEER_CLEANED_UP && outside_lanes_reset(job, process),
               .job = job, .what = "a connection to end");
    liveness_release_outsider(job, process);
    return status;
}
