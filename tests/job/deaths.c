/* One of three processes is killed. What depends on it fails by its name, and the rest works. */
#include "support/forked.h"
#include <signal.h>

enum { SIZE = 64 * 1024, VICTIM = 1 };
#define CHECK_BEREFT(call) CHECK_FAILS(call, FAR_ERR_PEER, "process 1 ")

static struct area direct, by_agent;
static far_queue *arrivals, *completions;
static far_counter *counter;
static _Atomic int failed_callbacks;

static void count_failure(const far_event *event, void *unused)
{
    (void)unused;
    failed_callbacks += event->status == FAR_ERR_PEER;
}

static int never(void *unused)
{
    (void)unused;
    return 0;
}

/* The victim reads nothing, so all that follows the notification that fills its queue is stuck. */
static void leave_work_outstanding(far_context *context)
{
    static uint64_t fetched;
    far_completion completion = {completions, counter, count_failure, NULL, 7, 0};
    for (int i = 0; i < 2; i++)
        CHECK_OK(far_put_notify(context, by_agent.region, VICTIM, 0, NULL, 0, 0, NULL));
    CHECK_OK(far_get(context, by_agent.region, VICTIM, 0, &fetched, 8, &completion));
}

static void fail_in_a_wait(int thread)
{
    far_context *context;
    CHECK_OK(far_context_create(job, FAR_CONTEXT_PRIVATE, &context));
    if (thread == 0)
        CHECK_BEREFT(far_barrier(team));
    else if (thread == 1)
        CHECK_BEREFT(far_wait(team, never, NULL, FAR_FOREVER));
    else if (thread == 2)
        CHECK_BEREFT(far_wait_signal(direct.region, 0, FAR_EQ, 1, FAR_FOREVER, NULL));
    else if (thread == 3)
        CHECK_BEREFT(far_lock(context, direct.region, 0, FAR_LOCK_EXCLUSIVE));
    else
        CHECK_BEREFT(far_counter_wait(counter, 1, FAR_FOREVER));
}

static void check_outstanding_work_failed(far_context *context)
{
    far_event event = next_event(completions);
    CHECK(event.status == FAR_ERR_PEER && event.rank == VICTIM && event.value == 7);
    CHECK_BEREFT(far_flush(context, team, VICTIM));
    CHECK_EQUAL(failed_callbacks, 1);
}

/* The queue holds one event, so the news has to wait behind the victim's last words. */
static void check_notifications_end_with_the_news(void)
{
    far_event event = next_event(arrivals);
    CHECK(event.status == FAR_OK && event.rank == VICTIM && event.value == 42);
    event = next_event(arrivals);
    CHECK(event.status == FAR_ERR_PEER && event.rank == VICTIM);
    CHECK_EQUAL(event.kind, FAR_EVENT_NOTIFICATION);
    CHECK_EQUAL(far_queue_read(arrivals, &event, 1, MILLISECOND), 0);
}

static void check_new_work_is_refused(far_region *region)
{
    uint64_t word = 0;
    far_completion completion = {.queue = completions};
    CHECK_BEREFT(far_put(NULL, region, VICTIM, 0, &word, 8, NULL));
    CHECK_BEREFT(far_get(NULL, region, VICTIM, 0, &word, 8, &completion));
    CHECK_BEREFT(far_atomic(NULL, region, VICTIM, 0, FAR_UINT64, FAR_SUM, &word, &word, NULL));
    CHECK_BEREFT(far_lock(NULL, region, VICTIM, FAR_LOCK_SHARED));
    CHECK_BEREFT(far_region_flush(region, VICTIM));
    CHECK_OK(far_region_flush(region, FAR_ALL));
    CHECK_EQUAL(far_queue_read(completions, &(far_event){0}, 1, 0), 0);
}

static void check_survivors_work(void)
{
    far_team *survivors;
    far_region *region;
    int *word;
    int other = 2 - me;
    CHECK_EQUAL(fetch_add(&direct, other, 1, 1), 0);
    CHECK_EQUAL(fetch_add(&by_agent, other, 1, 1), 0);
    CHECK_OK(far_flush(NULL, team, other));
    CHECK_OK(far_team_create(team, (int[]){0, 2}, 2, 0, &survivors));
    CHECK_OK(far_region_allocate(survivors, sizeof *word, NULL, (void **)&word, &region));
    CHECK_OK(far_put(NULL, region, other / 2, 0, &(int){me + 1}, sizeof *word, NULL));
    CHECK_OK(far_flush(NULL, survivors, FAR_ALL));
    CHECK_OK(far_barrier(survivors));
    CHECK_EQUAL(*word, other + 1);
    CHECK_OK(far_region_destroy(region));
    CHECK_OK(far_team_destroy(survivors));
}

static void live_or_die(void)
{
    far_job_options options = forked_options();
    far_context *context;
    world_join(&options);
    arrivals = new_queue(1);
    completions = new_queue(4);
    counter = new_counter();
    direct = area_open(ALLOCATED, SIZE, 0, NULL);
    by_agent = area_open(NOT_DIRECT, SIZE, 0, arrivals);
    barrier();
    if (me == VICTIM) {
        CHECK_OK(far_lock(NULL, direct.region, 0, FAR_LOCK_EXCLUSIVE));
        for (int rank = 0; rank < members; rank += 2)
            CHECK_OK(far_put_notify(NULL, by_agent.region, rank, 0, NULL, 0, 42, NULL));
        CHECK_OK(far_flush(NULL, team, FAR_ALL));
        meet_outside();
        usleep(20000);
        die_suddenly();
    }
    CHECK_OK(far_context_create(job, 0, &context));
    leave_work_outstanding(context);
    meet_outside();
    in_threads(5, fail_in_a_wait);
    check_outstanding_work_failed(context);
    check_notifications_end_with_the_news();
    check_new_work_is_refused(direct.region);
    check_new_work_is_refused(by_agent.region);
    check_survivors_work();
    meet_outside();
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

static bool adds_in_callback;

static void add_to_first(const far_event *event, void *unused)
{
    (void)event, (void)unused;
    CHECK_OK(
        far_atomic(NULL, direct.region, 0, 0, FAR_UINT64, FAR_SUM, &(uint64_t){1}, NULL, NULL));
}

/* Most of the victim's time is spent holding the lock for member 0's atomics. */
static void die_in_an_update(void)
{
    static const uint64_t zeros[SIZE / 8];
    far_job_options options = forked_options();
    world_join(&options);
    direct = area_open(ALLOCATED, SIZE, FAR_REGION_LOCKED_ATOMICS, NULL);
    meet_outside();
    if (me == VICTIM)
        die_after(10000);
    while (me == VICTIM)
        CHECK_OK(far_accumulate(NULL, direct.region, 0, 0, FAR_UINT64, FAR_SUM, zeros, NULL,
                                COUNT_OF(zeros), NULL));
    meet_outside();
    if (adds_in_callback)
        CHECK_OK(far_put(NULL, direct.region, me, 0, NULL, 0,
                         &(far_completion){.callback = add_to_first}));
    else
        add_to_first(NULL, NULL);
    CHECK_OK(far_region_flush(direct.region, me));
    CHECK_OK(far_region_flush(direct.region, 0));
    meet_outside();
    CHECK_EQUAL(fetch_add(&direct, 0, 0, 0), 2);
    meet_outside();
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

/* Member 0 is stopped, so it cannot free its own lock. Member 2 first maps it after the death. */
static void die_before_a_first_use(void)
{
    static const uint64_t zeros[SIZE / 8];
    far_job_options options = forked_options();
    world_join(&options);
    far_region *region;
    struct {
        uint64_t *words;
        pid_t pid;
    } owner = {.pid = getpid()};
    CHECK_OK(far_region_dynamic(team, &(far_region_options){.flags = FAR_REGION_LOCKED_ATOMICS},
                                &region));
    CHECK_OK(far_alloc(SIZE, (void **)&owner.words));
    CHECK_OK(far_region_attach(region, owner.words, SIZE));
    CHECK_OK(far_broadcast(team, &owner, &owner, sizeof owner, 0));
    size_t address = (uintptr_t)owner.words;
    uint64_t word = 1;
    meet_outside();
    if (me == VICTIM)
        die_after(10000);
    while (me == VICTIM)
        CHECK_OK(far_accumulate(NULL, region, 0, address, FAR_UINT64, FAR_SUM, zeros, NULL,
                                COUNT_OF(zeros), NULL));
    if (me == 0) {
        raise(SIGSTOP);
    } else {
        CHECK_BEREFT(far_wait(team, never, NULL, FAR_FOREVER));
        /* This wait gives the clean-up after the death time to run. */
        CHECK_EQUAL(far_queue_read(new_queue(1), &(far_event){0}, 1, 10 * MILLISECOND), 0);
    }
    CHECK_OK(far_atomic(NULL, region, 0, address, FAR_UINT64, FAR_SUM, &word, NULL, NULL));
    /* Member 0 may stop itself late, so this goes on until its update shows. */
    for (; me == 2 && word < 2; usleep(1000)) {
        CHECK(kill(owner.pid, SIGCONT) == 0);
        CHECK_OK(far_atomic(NULL, region, 0, address, FAR_UINT64, FAR_READ, NULL, &word, NULL));
    }
    meet_outside();
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

int main(void)
{
    in_processes(3, live_or_die);
    const char *node_size = getenv("FARSIDE_NODE_SIZE");
    if (node_size && strcmp(node_size, "1") == 0)
        return 0; /* only a neighbour can hold a member's lock for atomics */
    in_processes(3, die_in_an_update);
    adds_in_callback = true;
    in_processes(3, die_in_an_update);
    const char *way = getenv("FARSIDE_WAY");
    if (!node_size && !(way && strcmp(way, "agent") == 0)) /* a stopped member serves no commands */
        in_processes(3, die_before_a_first_use);
    return 0;
}
