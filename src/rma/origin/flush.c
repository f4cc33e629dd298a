/* Fence and flush: waiting for a context's lanes to complete. */
#include "rma/origin/flush.h"

#include "base/allocate.h"
#include "core/device_ops.h"
#include "core/liveness.h"
#include "core/observer.h"
#include "core/region.h"
#include "progress/busy_poll.h"
#include "rma/origin/context.h"
#include "rma/origin/lane_queue.h"
#include "rma/origin/observed.h"

enum { GOALS_ON_STACK = 32 };

/* Other threads may go on posting, so a flush waits for positions, and not for idle lanes. */
struct goal {
    struct lane *lane;
    uint64_t position;
};

/* Whether a later direct operation could reach the target before the lane's commands. */
static bool can_be_overtaken(const struct lane *lane)
{
    const far_job *job = lane->context->job;
    return is_neighbour(&job->peers, lane->process) && job->settings.way != WAY_AGENT;
}

static struct goal set_goal(struct lane *lane)
{
    lane_ask(lane);
    lane->flush_follows = true;
    lane->awaits_flush = false;
    this_thread.small_transfers = 0;
    return (struct goal){lane, lane->posted};
}

static size_t set_goals(far_context *context, int process, bool is_fence, struct goal *goals)
{
    size_t count = 0;
    if (process >= 0) {
        struct lane *lanes[] = {route_to(context, process), lane_of(context, process)};
        for (size_t i = 0; i < 2; i++)
            if (lanes[i] && !list_is_empty(&lanes[i]->in_busy))
                goals[count++] = set_goal(lanes[i]);
        return count;
    }
    LIST_EACH (item, &context->busy_lanes) {
        struct lane *lane = CONTAINER_OF(item, struct lane, in_busy);
        if (job_is_outsider(context->job, lane->process) && process != ALL_AND_OUTSIDERS)
            continue;
        lane->is_fenced |= is_fence;
        if (!is_fence || can_be_overtaken(lane))
            goals[count++] = set_goal(lane);
    }
    return count;
}

static int collect_failures(far_context *context, const struct goal *goals, size_t count)
{
    int status = FAR_OK;
    spin_lock(&context->lock);
    for (size_t i = 0; i < count; i++) {
        struct lane *lane = goals[i].lane;
        if (status == FAR_OK && lane->failure != FAR_OK)
            status = completion_fail(context->job, lane->process, lane->failure);
        lane->failure = FAR_OK;
        lane_settle(lane);
    }
    spin_unlock(&context->lock);
    return status;
}

static NOINLINE int wait_for_lanes(far_context *context, int process, bool is_fence)
{
    struct goal few[GOALS_ON_STACK];
    struct waiter waiter = {.job = context->job, .what = "operations to complete"};
    bool expects_answer = !is_fence && !completion_in_callback();
    if (expects_answer)
        wait_expect_answer(&waiter);
    if (expects_answer && context->job->network)
        busy_poll_before_flush(context->job);
    spin_lock(&context->lock);
    bool are_many = process < 0 && context->busy_count > GOALS_ON_STACK;
    struct goal *goals = are_many ? allocate_or_wait(context->busy_count * sizeof *goals) : few;
    size_t count = set_goals(context, process, is_fence, goals);
    spin_unlock(&context->lock);

    /* A dead target's lane completes, with a failure, so this need not look for deaths. */
    int status = FAR_OK;
    for (size_t i = 0; i < count; i++)
        while (status == FAR_OK && atomic_load_explicit(&goals[i].lane->completed,
                                                        memory_order_acquire) < goals[i].position) {
            waiter.peer_plus_one = 1 + goals[i].lane->process;
            status = wait_step(&waiter);
        }
    if (expects_answer && context->job->network)
        busy_poll_after_flush(&waiter);
    wait_end(&waiter);
    if (status == FAR_OK && count > 0 && !is_fence && atomic_load(&context->is_busy))
        status = collect_failures(context, goals, count);
    if (are_many)
        free(goals);
    return status;
}

/* Acquire pairs with lane_settle. */
static bool is_busy(const far_context *context)
{
    return atomic_load_explicit(&context->is_busy, memory_order_acquire);
}

int context_complete(far_context *context, int process)
{
    return is_busy(context) ? wait_for_lanes(context, process, false) : FAR_OK;
}

int contexts_complete(far_job *job, int process, bool private_too)
{
    int first_failure = FAR_OK;
    if (atomic_load(&job->busy_contexts) != 0)
        for (far_context *context = atomic_load(&job->contexts); context;
             context = context->older) {
            int status =
                private_too || !context->is_private ? context_complete(context, process) : FAR_OK;
            first_failure = first_failure_of(first_failure, status);
        }
    order_completion();
    return first_failure;
}

void contexts_before_wait(far_job *job)
{
    this_thread.waits++;
    this_thread.small_copies = this_thread.small_transfers = 0;
    if (!this_thread.left_batch_open)
        return;
    this_thread.left_batch_open = false;
    /* This is only an optimisation: a batch that it misses is sent when the next reply comes. */
    for (far_context *context = atomic_load(&job->contexts); context; context = context->older) {
        if (!is_busy(context) || !spin_try_lock(&context->lock))
            continue;
        LIST_EACH (item, &context->busy_lanes)
            lane_commit(CONTAINER_OF(item, struct lane, in_busy), NULL, true);
        spin_unlock(&context->lock);
    }
}

void contexts_hurry(far_job *job, bool has_waited_long)
{
    if (atomic_load(&job->busy_contexts) == 0 || job->peers.neighbour_count == 1)
        return;
    for (far_context *context = atomic_load(&job->contexts); context; context = context->older) {
        if (!is_busy(context) || !spin_try_lock(&context->lock))
            continue;
        LIST_EACH (item, &context->busy_lanes) {
            int neighbour =
                neighbour_of(&job->peers, CONTAINER_OF(item, struct lane, in_busy)->process);
            if (neighbour >= 0)
                ring_hurry(&job->peers.inboxes[neighbour], has_waited_long);
        }
        spin_unlock(&context->lock);
    }
}

static struct lane *find_dead_lane(far_context *context)
{
    struct lane *found = NULL;
    spin_lock(&context->lock);
    LIST_EACH (item, &context->busy_lanes) {
        struct lane *lane = CONTAINER_OF(item, struct lane, in_busy);
        if (!lane_is_complete(lane) && lane_is_broken(lane) && lane_queue_can_abandon(lane))
            found = lane;
    }
    spin_unlock(&context->lock);
    return found;
}

void contexts_fail_dead_lanes(far_job *job)
{
    for (far_context *context = atomic_load(&job->contexts); context; context = context->older)
        for (struct lane *lane; (lane = find_dead_lane(context));)
            lane_fail(lane);
}

static bool anything_is_outstanding(const far_context *context, const far_job *job)
{
    if (context)
        return context->job != job || is_busy(context) || job->observer;
    return atomic_load(&job->busy_contexts) != 0;
}

static NOINLINE int fence_slowly(far_context *context, far_job *job)
{
    TRY(context_resolve(job, &context));
    OBSERVE(job, fence_slowly(context, job), EVENT_FENCE, .context = context);
    return is_busy(context) ? wait_for_lanes(context, FAR_ALL, true) : FAR_OK;
}

int far_fence(far_context *context, far_job *job)
{
    if (UNLIKELY(!job))
        return fail(FAR_ERR_ARGUMENT, "the job is NULL");
    if (anything_is_outstanding(context, job))
        TRY(fence_slowly(context, job));
    order_payload_before_flag();
    return FAR_OK;
}

static int process_of(const far_team *team, int rank, int *process)
{
    if (rank != FAR_ALL)
        TRY(team_check_rank(team, rank));
    *process = rank == FAR_ALL ? FAR_ALL : team_process(team, rank);
    return FAR_OK;
}

/* A direct store to a dead process succeeds, so a flush that names it has to report the death. */
static int check_alive(const far_team *team, int process)
{
    if (process == FAR_ALL)
        return team->job->face.fails_as_a_whole ? liveness_check_team(team) : FAR_OK;
    return job_is_dead(team->job, process) ? liveness_fail(team->job, process) : FAR_OK;
}

static NOINLINE int flush_slowly(far_context *context, far_team *team, int rank)
{
    int process;
    if (!team)
        return fail(FAR_ERR_ARGUMENT, "the team is NULL");
    TRY(process_of(team, rank, &process));
    TRY(context_resolve(team->job, &context));
    OBSERVE(team->job, flush_slowly(context, team, rank), EVENT_FLUSH, .context = context,
            .process = process);
    int status = context_complete(context, process);
    order_completion();
    return status != FAR_OK ? status : check_alive(team, process);
}

int far_flush(far_context *context, far_team *team, int rank)
{
    if (UNLIKELY(!team || rank < FAR_ALL || rank >= team->size ||
                 anything_is_outstanding(context, team->job) ||
                 atomic_load_explicit(&team->job->liveness.deaths, memory_order_relaxed) != 0))
        return flush_slowly(context, team, rank);
    order_completion();
    return FAR_OK;
}

/* Private contexts are included, since there is no team with which to call far_flush. */
static int flush_connected(const far_region *region)
{
    far_job *job = region->job;
    int process = region_process(region, 0);
    liveness_hold_outsider(job, process);
    int status = contexts_complete(job, process, true);
    if (status == FAR_OK)
        status = check_alive(region->team, process);
    liveness_release_outsider(job, process);
    return status;
}

int far_region_flush(far_region *region, int rank)
{
    int process;
    if (UNLIKELY(!region))
        return fail(FAR_ERR_ARGUMENT, "the region is NULL");
    TRY(process_of(region->team, rank, &process));
    if (region_is_connected(region))
        return flush_connected(region);
    OBSERVE(region->job, far_region_flush(region, rank), EVENT_FLUSH, .process = process);
    struct proxy_region *served = atomic_load(&region->proxy);
    int asked = UNLIKELY(served) ? region->job->device_ops->flush(served) : FAR_OK;
    TRY(contexts_complete(region->job, process, false));
    TRY(asked);
    return check_alive(region->team, process);
}

int far_context_destroy(far_context *context)
{
    if (!context)
        return fail(FAR_ERR_ARGUMENT, "the context is NULL");
    TRY(completion_forbid_in_callback("far_context_destroy"));
    if (observer_is_due(context->job) && !context->is_destroyed)
        observer_imply_flush(context->job, context, FAR_ALL);
    if (atomic_exchange(&context->is_destroyed, true))
        return fail(FAR_ERR_ARGUMENT, "the context has been destroyed already");
    far_job *job = context->job;
    int status = context_complete(context, ALL_AND_OUTSIDERS);
    order_completion();
    spin_lock(&context->lock);
    lanes_shed_memory(context);
    spin_unlock(&context->lock);
    pthread_mutex_lock(&job->objects.lock);
    context->next_spare = job->objects.spare_contexts;
    job->objects.spare_contexts = context;
    pthread_mutex_unlock(&job->objects.lock);
    return status;
}
