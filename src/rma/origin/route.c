/* When a write is routed, and the order between routed writes and all else. */
#include "rma/origin/route.h"

#include "rma/origin/lane_queue.h"

/* A thread routes once it has written to more than so many processes between two waits. */
enum { FEW_TARGETS = 8 };
/* An operation that follows routed writes waits a round trip for them. After one, its thread leaves
 * this many writes unrouted. */
enum { PAUSE = 256 };
/* After LONG_STREAM writes for each process with no wait, every target's own batches are full, and
 * those are quicker than routing. That holds only if the pool has a whole buffer for each. */
enum { LONG_STREAM = 4096, MOST_WHOLE_BUFFERS = 256 };

static uint64_t bit_of(int process)
{
    return UINT64_C(1) << (unsigned)process % 64;
}

static struct lane *forwarder_lane(const far_context *context, int process)
{
    return sparse_find_pointer(&context->forwarders, node_of(&context->job->peers.map, process));
}

struct lane *route_to(const far_context *context, int process)
{
    struct lane *lane = context->may_route ? forwarder_lane(context, process) : NULL;
    return lane && lane->process != process && lane->route.targets & bit_of(process) ? lane : NULL;
}

static void note_target(int process)
{
    struct burst *burst = &this_thread.burst;
    if (burst->waits != this_thread.waits)
        *burst = (struct burst){.waits = this_thread.waits,
                                .last_was_wide = burst->count > FEW_TARGETS,
                                .pause = burst->pause};
    burst->count += !(burst->targets & bit_of(process));
    burst->targets |= bit_of(process);
}

static bool fills_own_batches(const far_job *job)
{
    struct burst *burst = &this_thread.burst;
    if (job->size > MOST_WHOLE_BUFFERS)
        return false;
    burst->writes += burst->writes <= LONG_STREAM * job->size;
    return burst->writes > LONG_STREAM * job->size;
}

static bool routing_pays(void)
{
    struct burst *burst = &this_thread.burst;
    if (burst->pause == 0)
        return burst->last_was_wide || burst->count > FEW_TARGETS;
    burst->pause--;
    return false;
}

/* The processes of this node each take another forwarder, which spreads the work. */
static COLD struct lane *choose_forwarder(far_context *context, int process)
{
    const struct peers *peers = &context->job->peers;
    int node = node_of(&peers->map, process);
    int forwarder = node_member(&peers->map, node, peers->self % node_size(&peers->map, node));
    struct lane **slot =
        node != peers->node ? sparse_get(&context->forwarders, node, malloc) : NULL;
    return slot && lane_find(context, forwarder, slot) == FAR_OK ? *slot : NULL;
}

static bool is_idle(const far_context *context, int process)
{
    const struct lane *lane = lane_of(context, process);
    return !lane || lane_is_complete(lane);
}

bool route_write(far_context *context, const far_region *region, int process,
                 struct command command, const void *payload, size_t size)
{
    if (!region->allows_routing ||
        !job_allows_direct(context->job, UNLESS_OBSERVED | UNLESS_DEVICES | UNLESS_DEATHS))
        return false;
    note_target(process);
    if (fills_own_batches(context->job))
        return false;
    struct lane *lane = forwarder_lane(context, process);
    bool is_routed = lane && lane->route.targets & bit_of(process);
    if (!is_idle(context, process) || !(is_routed || routing_pays()))
        return false;
    lane = lane ? lane : choose_forwarder(context, process);
    if (!lane || lane->process == process || !command_forward(&command, process - lane->process))
        return false;
    command.region = region_part(region, lane->process)->id;

    size_t length = sizeof command + round_up(size, 8);
    bool may_join = true;
    if (UNLIKELY(!lane_has_space(lane, length))) {
        lane_make_room(lane, length, 0, NULL);
        may_join = is_idle(context, process); /* another thread may have posted meanwhile */
    }
    if (may_join) {
        copy_bytes(lane_write_command(lane, &command, length), payload, size);
        lane->route.targets |= bit_of(process);
        lane->route.end = lane->posted;
    }
    lane->flush_follows = true; /* the reply clears `targets`, and so ends the routing */
    lane_commit(lane, NULL, false);
    return may_join;
}

void route_follow(struct lane *lane)
{
    struct lane *forwarder = route_to(lane->context, lane->process);
    if (!forwarder)
        return;
    if (!lane->route.follows) {
        lane->route.next_follower = forwarder->route.followers;
        forwarder->route.followers = lane;
    }
    lane->route.follows = forwarder;
    lane->route.follows_until = forwarder->route.end;
    if (forwarder->asked < forwarder->route.end)
        lane_ask(forwarder);
    this_thread.burst.pause = PAUSE;
}

/* After a failure the followers fail too, or a flag could arrive without the data before it. */
void route_advance(struct lane *lane)
{
    uint64_t completed = atomic_load_explicit(&lane->completed, memory_order_relaxed);
    lane->route.has_failed |= lane->failure != FAR_OK;
    for (struct lane **at = &lane->route.followers, *follower; (follower = *at);) {
        if (lane->route.has_failed || follower->route.follows_until > completed) {
            lane_notice_death(follower);
            at = &follower->route.next_follower;
            continue;
        }
        *at = follower->route.next_follower;
        follower->route.follows = NULL;
        lane_queue_advance(follower);
    }
    if (!lane->route.has_failed && completed >= lane->route.end)
        lane->route.targets = 0;
}
