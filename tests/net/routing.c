/* Routed writes keep their order with all else, whichever process is stopped or killed. */
#include "support/troupe.h"

#include "core/context.h"
#include "core/job.h"
#include <pthread.h>
#include <signal.h>

/* Nodes have two members, and member 0 routes through the first of each. */
enum { MEMBERS = 12, FORWARDER = 10, TARGET = 11 };
enum { DATA = 0, FLAG = 8, SCATTERED = 16 };

#define SIZE (256 * KIB)

static far_region *region;
static far_context *context;
static uint64_t large[SIZE / sizeof(uint64_t)];

static void set_up(void)
{
    join();
    CHECK_OK(far_region_allocate(world, SIZE, NULL, NULL, &region));
    if (rank == 0) /* a card fetches its key, for which a later transfer would wait */
        CHECK_OK(far_get(NULL, region, TARGET, 0, large, SIZE, NULL));
    CHECK_OK(far_barrier(world));
    troupe_meet();
}

static void make_context(void)
{
    CHECK_OK(far_context_create(job, 0, &context));
    context->may_route = true;
}

static void write_word(size_t offset, uint64_t value)
{
    CHECK_OK(far_put(context, region, TARGET, offset, &value, sizeof value, NULL));
}

/* The thread's own context is never routed, so this shows what has reached the target. */
static uint64_t arrived(size_t offset)
{
    uint64_t value;
    CHECK_OK(
        far_atomic(NULL, region, TARGET, offset, FAR_UINT64, FAR_OR, &(uint64_t){0}, &value, NULL));
    return value;
}

static void touch(int member)
{
    CHECK_OK(far_atomic(context, region, member, SCATTERED, FAR_UINT64, FAR_XOR, &(uint64_t){1},
                        NULL, NULL));
}

/* A write on an idle context is neither routed nor counted. These keep it busy until a flush. */
static void scatter(void)
{
    for (int other = 2; other < FORWARDER; other++)
        touch(other);
    touch(2);
}

static void route_to_stopped_forwarder(uint64_t value)
{
    stop_member(FORWARDER);
    scatter();
    write_word(DATA, value);
}

static void resume_and_flush(int member)
{
    kill(stage->pids[member], SIGCONT);
    CHECK_OK(far_flush(context, world, TARGET));
}

static void pass_a_stopped_target(void)
{
    stop_member(TARGET);
    scatter();
    write_word(DATA, 1);
    CHECK_EQUAL(far_put(context, region, TARGET, SIZE - 4, large, 8, NULL), FAR_ERR_RANGE);
    CHECK_OK(far_flush(context, world, FAR_ALL));
    resume_and_flush(TARGET);
    CHECK_EQUAL(arrived(DATA), 1);
}

static void get_after_write(void)
{
    uint64_t got = 0;
    route_to_stopped_forwarder(2);
    CHECK_OK(far_get(context, region, TARGET, DATA, &got, sizeof got, FAR_BY_FLUSH));
    CHECK_EQUAL(arrived(DATA), 1);
    resume_and_flush(FORWARDER);
    CHECK_EQUAL(got, 2);
}

static void fetch_after_write(void)
{
    uint64_t old = 0;
    route_to_stopped_forwarder(3);
    CHECK_OK(far_atomic(context, region, TARGET, DATA, FAR_UINT64, FAR_SUM, &(uint64_t){1}, &old,
                        FAR_BY_FLUSH));
    write_word(FLAG, 1);
    CHECK(arrived(DATA) == 2 && arrived(FLAG) == 0);
    resume_and_flush(FORWARDER);
    CHECK(old == 3 && arrived(DATA) == 4 && arrived(FLAG) == 1);
}

static void transfer_after_write(void)
{
    route_to_stopped_forwarder(5);
    CHECK_OK(far_fence(context, job));
    large[0] = 6;
    CHECK_OK(far_put(context, region, TARGET, DATA, large, SIZE, FAR_BY_FLUSH));
    CHECK_EQUAL(arrived(DATA), 4);
    resume_and_flush(FORWARDER);
    CHECK_EQUAL(arrived(DATA), 6);
}

static void write_after_command(void)
{
    stop_member(TARGET);
    CHECK_OK(far_atomic(context, region, TARGET, DATA, FAR_UINT64, FAR_REPLACE, &(uint64_t){7},
                        NULL, NULL));
    scatter();
    CHECK_OK(far_fence(context, job));
    write_word(DATA, 8);
    CHECK_OK(far_flush(context, world, FORWARDER));
    resume_and_flush(TARGET);
    CHECK_EQUAL(arrived(DATA), 8);
}

static void *resume_later(void *unused)
{
    sleep_ms(50);
    stage->cue = 1;
    kill(stage->pids[FORWARDER], SIGCONT);
    return unused;
}

static void flush_of_the_target(void)
{
    pthread_t thread;
    route_to_stopped_forwarder(9);
    CHECK_EQUAL(pthread_create(&thread, NULL, resume_later, NULL), 0);
    CHECK_OK(far_flush(context, world, TARGET));
    CHECK(stage->cue == 1 && arrived(DATA) == 9);
    pthread_join(thread, NULL);
}

static void (*const steps[])(void) = {pass_a_stopped_target, get_after_write,
                                      fetch_after_write,     transfer_after_write,
                                      write_after_command,   flush_of_the_target};

static void *take_step(void *index)
{
    make_context();
    steps[*(size_t *)index]();
    CHECK_OK(far_flush(context, world, FAR_ALL));
    return NULL;
}

/* Each step has a new thread and context, because both remember what they have done. */
static void keep_order(void)
{
    set_up();
    for (size_t i = 0; rank == 0 && i < COUNT_OF(steps); i++) {
        pthread_t thread;
        CHECK_EQUAL(pthread_create(&thread, NULL, take_step, &i), 0);
        pthread_join(thread, NULL);
    }
    troupe_meet();
    leave();
}

static void expect_named(int status, const char *name)
{
    CHECK_EQUAL(status, FAR_ERR_PEER);
    CHECK(strstr(far_error_message(), name));
}

static void lose_the_forwarder(void)
{
    set_up();
    if (rank == 0) {
        make_context();
        route_to_stopped_forwarder(1);
        CHECK_OK(far_put(context, region, TARGET, FLAG, (uint64_t[16]){1}, 128, NULL));
        kill(stage->pids[FORWARDER], SIGKILL);
        expect_named(far_flush(context, world, TARGET), "process 10 ");
        write_word(FLAG, 1);
        expect_named(far_flush(context, world, TARGET), "process 10 ");
        CHECK(arrived(DATA) == 0 && arrived(FLAG) == 0);
        stage->cue = 1;
    }
    await_cue(1);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

static void lose_the_target(void)
{
    set_up();
    if (rank == 0) {
        make_context();
        route_to_stopped_forwarder(1);
        CHECK_OK(far_get(context, region, TARGET, DATA, large, 8, FAR_BY_FLUSH));
        kill(stage->pids[TARGET], SIGKILL);
        AWAIT(far_flush(NULL, world, TARGET) != FAR_OK);
        kill(stage->pids[FORWARDER], SIGCONT);
        expect_named(far_flush(context, world, TARGET), "process 11 ");
        CHECK_OK(far_get(context, region, FORWARDER, DATA, large, 8, NULL));
        stage->cue = 1;
    }
    await_cue(1);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

static _Atomic bool has_refused;

static int refuse_to_map(int neighbour, uint64_t address, size_t size, char **local)
{
    (void)neighbour;
    (void)address;
    (void)size;
    *local = NULL;
    has_refused = true;
    return FAR_ERR_MEMORY;
}

static void relay_to_an_unmapped_target(void)
{
    enum { ROUNDS = 100 };
    set_up();
    if (rank == FORWARDER)
        job->face.find_mapped = refuse_to_map;
    CHECK_OK(far_barrier(world));
    if (rank == 0) {
        make_context();
        route_to_stopped_forwarder(1);
        for (uint64_t round = 1; round <= ROUNDS; round++) {
            CHECK_OK(far_atomic(context, region, TARGET, DATA, FAR_UINT64, FAR_SUM, &(uint64_t){1},
                                NULL, NULL));
            write_word(FLAG, round);
        }
        resume_and_flush(FORWARDER);
        CHECK(arrived(DATA) == 1 + ROUNDS && arrived(FLAG) == ROUNDS);
        CHECK_OK(far_flush(context, world, FAR_ALL));
    }
    troupe_meet();
    CHECK_EQUAL(has_refused, rank == FORWARDER);
    troupe_meet();
    if (rank == 0) {
        make_context();
        stop_member(TARGET);
        scatter();
        write_word(DATA, 0);
        kill(stage->pids[TARGET], SIGKILL);
        CHECK_EQUAL(far_flush(context, world, TARGET), FAR_ERR_PEER);
        stage->cue = 1;
    }
    await_cue(1);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

int main(void)
{
    setenv("FARSIDE_NODE_SIZE", "2", 1);
    setenv("FARSIDE_PORTS", "1", 1);
    troupe_run(MEMBERS, keep_order, NOBODY);
    troupe_run(MEMBERS, lose_the_forwarder, FORWARDER);
    troupe_run(MEMBERS, lose_the_target, TARGET);
    troupe_run(MEMBERS, relay_to_an_unmapped_target, TARGET);
    return 0;
}
