/* Contexts and threads; progress while the application is away; and origins that are held back. */
#include "support/world.h"

#include <sched.h>
#include <sys/resource.h>

enum { SIZE = 64 * 1024, THREADS = 4, ROUNDS = 200 };
static struct area area;
static far_context *context;
static far_queue *queue;

static void add(far_context *on, int rank, size_t index, const far_completion *completion)
{
    CHECK_OK(far_atomic(on, area.region, rank, area.starts[rank] + 8 * index, FAR_UINT64, FAR_SUM,
                        &(uint64_t){1}, NULL, completion));
}

static void stay_away_until(size_t index, uint64_t value)
{
    while (area_word(&area, index) != value)
        sched_yield();
}

/* Every member posts a stream, the end of which sits in an open batch, and calls nothing more. */
static void both_sides_go_away(void)
{
    far_counter *counter = new_counter();
    for (int i = 0; i < 20000; i++)
        add(NULL, next, 0, NULL);
    stay_away_until(0, 20000);
    for (int i = 0; i < ROUNDS; i++)
        add(NULL, next, 1, &(far_completion){.counter = counter});
    while (far_counter_read(counter) < ROUNDS)
        sched_yield();
}

static void fetch_from_a_spinning_target(void)
{
    for (int rank = 1; rank < members && me == 0; rank++)
        for (uint64_t i = 0; i < 20; i++)
            CHECK_EQUAL(fetch_add(&area, rank, 0, 1), i);
    while (me != 0 && area_word(&area, 0) != 20)
        continue;
}

static void post_and_exit(int thread)
{
    for (int i = 0; i < ROUNDS; i++)
        add(NULL, next, (size_t)thread, NULL);
}

static void exit_completes_a_threads_work(void)
{
    for (int generation = 1; generation <= 10; generation++) {
        in_threads(THREADS, post_and_exit);
        barrier();
        for (size_t thread = 0; thread < THREADS; thread++)
            CHECK_EQUAL(area_word(&area, thread), generation * ROUNDS);
        barrier();
    }
}

static void post_and_flush(int thread)
{
    for (uint64_t i = 1; i <= (uint64_t)repeats(ROUNDS); i++) {
        uint64_t seen = 0;
        size_t at = area.starts[0] + 8 * (size_t)(me * THREADS + thread);
        CHECK_OK(far_put(context, area.region, 0, at, &i, sizeof i, NULL));
        CHECK_OK(thread % 2 ? far_flush(context, team, 0) : far_region_flush(area.region, 0));
        CHECK_OK(far_get(context, area.region, 0, at, &seen, sizeof seen, FAR_BY_FLUSH));
        CHECK_OK(far_flush(context, team, FAR_ALL));
        CHECK_EQUAL(seen, i);
    }
}

static void every_flush_returns(void)
{
    context = NULL;
    in_threads(THREADS, post_and_flush);
    CHECK_OK(far_context_create(job, 0, &context));
    in_threads(THREADS, post_and_flush);
    CHECK_OK(far_context_destroy(context));
    CHECK_FAILS(far_context_destroy(context), FAR_ERR_ARGUMENT, "destroyed");
}

static _Atomic int stage;

static void post_or_flush_for_all(int flushes)
{
    if (!flushes)
        post_and_exit(0);
    stage++;
    while (stage < 2 + !flushes)
        sched_yield();
    if (!flushes)
        return;
    CHECK_OK(far_region_flush(area.region, next));
    barrier();
    CHECK_EQUAL(area_word(&area, 0), ROUNDS);
    stage++;
}

static void region_flush_covers_other_threads(void)
{
    stage = 0;
    in_threads(2, post_or_flush_for_all);
}

/* Fills the target's queue of one, so that all that follows on this context is stuck. */
static void block(far_context *on)
{
    for (uint64_t i = 0; i < 2; i++)
        CHECK_OK(far_put_notify(on, area.region, next, area.starts[next], NULL, 0, i, NULL));
}

static void unblock(void)
{
    barrier();
    for (uint64_t i = 0; i < 2; i++)
        CHECK_EQUAL(next_event(queue).value, i);
}

static void private_context_is_left_alone(void)
{
    CHECK_OK(far_context_create(job, FAR_CONTEXT_PRIVATE, &context));
    block(context);
    add(NULL, next, 0, NULL);
    CHECK_OK(far_region_flush(area.region, FAR_ALL));
    barrier();
    CHECK_EQUAL(area_word(&area, 0), 1);
    unblock();
    CHECK_OK(far_context_destroy(context));
}

static _Atomic size_t flooded;
static unsigned char source[SIZE / 2], sink[SIZE / 2 - 8];

static void flood_or_watch(int watches)
{
    if (watches) {
        usleep(30000);
        CHECK(flooded < 16 * MIB);
        unblock();
        return;
    }
    block(NULL);
    for (; flooded < 32 * MIB; flooded += 8 * KIB) /* a larger put might need no command */
        CHECK_OK(far_put(NULL, area.region, next, 0, source, 8 * KIB, NULL));
}

static void stuck_target_holds_the_origin_back(void)
{
    if (members > 1)
        in_threads(2, flood_or_watch);
}

static struct rusage before;
static _Atomic int connected;

static void flood_once(int thread)
{
    if (thread)
        CHECK_OK(far_get(NULL, area.region, previous, 8, sink, sizeof sink, FAR_BY_FLUSH));
    else
        CHECK_OK(far_put(NULL, area.region, next, SIZE / 2, source, sizeof source, NULL));
    for (int i = 0; i < 100; i++)
        add(NULL, thread ? next : previous, 0, NULL);
}

/* The first round opens and connects each thread's port. On a card, that alone takes tens of MiB.
 */
static void flood(int thread)
{
    flood_once(thread);
    CHECK_OK(far_flush(NULL, team, FAR_ALL));
    connected++;
    while (connected < 2 + thread)
        sched_yield();
    if (thread == 0) {
        barrier();
        getrusage(RUSAGE_SELF, &before);
        connected++;
    }
    for (int i = 0; i < 1000; i++)
        flood_once(thread);
}

static void floods_cross_in_bounded_memory(void)
{
    struct rusage after;
    in_threads(2, flood);
    barrier();
    getrusage(RUSAGE_SELF, &after);
    CHECK_EQUAL(area_word(&area, 0), 2 * 1001 * 100);
    /* A sanitizer keeps what has been freed. */
    CHECK(IS_SANITIZED || (size_t)(after.ru_maxrss - before.ru_maxrss) * KIB < 24 * MIB);
}

static void on_area(enum kind kind, void (*test)(void))
{
    area = area_open(kind, SIZE, 0, queue);
    test();
    area_close(&area);
}

int main(void)
{
    world_join(NULL);
    queue = new_queue(1);
    RUN(on_area(NOT_DIRECT, floods_cross_in_bounded_memory));
    RUN(on_area(NOT_DIRECT, stuck_target_holds_the_origin_back));
    EACH_KIND (kind) {
        RUN(on_area(kind, both_sides_go_away));
        RUN(on_area(kind, fetch_from_a_spinning_target));
        RUN(on_area(kind, exit_completes_a_threads_work));
        RUN(on_area(kind, every_flush_returns));
        RUN(on_area(kind, region_flush_covers_other_threads));
        RUN(on_area(kind, private_context_is_left_alone));
    }
    world_leave();
    return 0;
}
