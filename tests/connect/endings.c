/* How connections end: by a kill, a disconnection or a withdrawal, with the other side stopped in
 * the middle of large transfers. */
#include "connect/common.h"
#include "core/job.h"
#include "support/census.h"
#include "support/stop.h"
#include <malloc.h>
#include <pthread.h>
#include <sys/wait.h>

enum { CLIENT, SERVER, OTHER, OTHER_PATTERN = 7, POISON = 0xee };
enum { OPERATIONS = 12 };
/* No socket holds so much. */
#define SIZE ((size_t)24 << 20)

static void serve_until(int cue)
{
    publish_at(rank, make_region(rank, rank == SERVER ? SIZE : MIB, NULL, NULL));
    await_cue(cue);
    leave();
}

static void check_poisoned(const unsigned char *bytes, size_t size)
{
    CHECK(bytes[0] == POISON && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static void check_works(far_region *region, int place)
{
    static unsigned char bytes[MIB];
    memset(bytes, 0, sizeof bytes);
    CHECK_OK(far_get(NULL, region, 0, 0, bytes, 100, NULL));
    check_pattern(bytes, place, 0, 100);
    CHECK_OK(far_get(NULL, region, 0, 0, bytes, sizeof bytes, NULL));
    check_pattern(bytes, place, 0, sizeof bytes);
}

/* The first is a get of everything, and the others are of every kind. */
static void post_all(far_region *region, far_queue *queue, unsigned char *buffer)
{
    for (uint64_t i = 0; i < OPERATIONS; i++) {
        const far_completion done = {.queue = queue, .value = i};
        size_t size = i % 2 ? 8 : SIZE;
        if (i % 4 < 2)
            CHECK_OK(far_get(NULL, region, 0, 0, buffer, size, &done));
        else if (i % 4 == 2)
            CHECK_OK(far_put(NULL, region, 0, 0, buffer, size, &done));
        else
            CHECK_OK(far_atomic(NULL, region, 0, 0, FAR_UINT64, FAR_READ, NULL, buffer + 8, &done));
    }
}

/* Each operation is reported once, and none succeeds after a failure. Returns how many failed. */
static int collect_all(far_queue *queue, int64_t timeout_ns)
{
    int failures = 0;
    far_event event;
    for (uint64_t i = 0; i < OPERATIONS; i++) {
        CHECK_EQUAL(far_queue_read(queue, &event, 1, timeout_ns), 1);
        CHECK_EQUAL(event.value, i);
        CHECK(event.status == FAR_ERR_PEER || (event.status == FAR_OK && failures == 0));
        failures += event.status != FAR_OK;
    }
    CHECK_EQUAL(far_queue_read(queue, &event, 1, 0), 0);
    return failures;
}

static void await_first_bytes(const volatile unsigned char *buffer)
{
    while (buffer[4096] != pattern_at(SERVER, 4096))
        sched_yield();
}

static void check_job_is_unharmed(void)
{
    far_region *region = make_region(0, KIB, NULL, NULL);
    CHECK_OK(far_barrier(world));
    CHECK_OK(far_flush(NULL, world, FAR_ALL));
    CHECK_OK(far_region_flush(region, FAR_ALL));
    CHECK_OK(far_region_destroy(region));
    CHECK(job_allows_direct(job, UNLESS_DEATHS));
}

/* The server's child outlives it, and must not keep its connections open. */
static void killed(void)
{
    join_alone();
    if (rank == SERVER) {
        publish_at(rank, make_region(rank, SIZE, NULL, NULL));
        await_cue(1);
        if (fork() == 0) {
            stage->cue = 2;
            await_cue(3);
            _exit(0);
        }
        for (;;)
            pause();
    }
    if (rank == OTHER) {
        serve_until(3);
        return;
    }
    unsigned char *buffer = calloc(1, SIZE);
    far_queue *queue = make_queue(OPERATIONS);
    far_region *region = connect_to(SERVER);
    far_region *other = connect_to(OTHER);
    stage->cue = 1;
    await_cue(2);
    stop_process(stage->pids[SERVER]);
    post_all(region, queue, buffer);
    CHECK_OK(far_put(NULL, region, 0, 0, buffer, 8, NULL));
    CHECK_EQUAL(kill(stage->pids[SERVER], SIGKILL), 0);
    alarm(0);
    CHECK_EQUAL(collect_all(queue, PATIENCE), OPERATIONS);
    CHECK_FAILS(far_get(NULL, region, 0, 0, buffer, 8, NULL), FAR_ERR_PEER, "connection");
    check_job_is_unharmed();
    CHECK_EQUAL(far_region_flush(region, 0), FAR_ERR_PEER);
    check_works(other, OTHER);
    CHECK_OK(far_region_disconnect(region));
    CHECK(job_is_at_rest(job));
    check_works(connect_to(OTHER), OTHER);
    stage->cue = 3;
    leave();
    free(buffer);
}

/* It posts until the lane is full, or waits for an answer, or flushes. */
static void *get_stuck(void *region)
{
    static _Atomic int threads;
    char bytes[1024] = "";
    int kind = threads++ % 3;
    int status = FAR_OK;
    if (kind == 0) {
        status = far_get(NULL, region, 0, 0, bytes, 8, NULL);
    } else if (kind == 1) {
        status = far_region_flush(region, 0);
    } else {
        /* Too small for a rendezvous, and together more than a lane's window. */
        far_strides blocks = {.block = sizeof bytes, .count = 8192};
        far_counter *counter;
        CHECK_OK(far_counter_create(job, &counter));
        CHECK_OK(far_put_strided(NULL, region, 0, 0, bytes, &blocks,
                                 &(far_completion){.counter = counter}));
        status = far_counter_wait(counter, 1, PATIENCE);
    }
    CHECK_EQUAL(status, FAR_ERR_PEER);
    return NULL;
}

static void stalled_server(void)
{
    join_alone();
    if (rank != CLIENT) {
        serve_until(1);
        return;
    }
    unsigned char *buffer = calloc(1, SIZE);
    far_queue *queue = make_queue(OPERATIONS);
    far_region *region = connect_to(SERVER);
    far_region *other = connect_to(OTHER);
    far_region *late;
    post_all(region, queue, buffer);
    await_first_bytes(buffer);
    stop_process(stage->pids[SERVER]);

    pthread_t threads[3];
    CHECK_OK(far_put(NULL, region, 0, 0, "waiting", 8, NULL));
    for (int i = 0; i < 3; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, get_stuck, region), 0);
    AWAIT(job_outsider(job, job->size)->holds == 1 + 3); /* all three are inside their calls */
    CHECK_FAILS(try_connect(SERVER, 20000000, &late), FAR_ERR_TIMEOUT, "time-out");
    CHECK_EQUAL(try_connect(SERVER, 0, &late), FAR_ERR_TIMEOUT);
    check_works(other, OTHER);
    check_job_is_unharmed();

    CHECK_OK(far_region_disconnect(region));
    collect_all(queue, 0);
    memset(buffer, POISON, SIZE);
    check_works(connect_to(OTHER), OTHER); /* it may not get the threads' commands */
    for (int i = 0; i < 3; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
    check_works(connect_to(OTHER), OTHER);
    resume_process();
    region = connect_to(SERVER);
    CHECK_OK(far_get(NULL, region, 0, SIZE - KIB, buffer + SIZE - KIB, KIB, NULL));
    check_pattern(buffer + SIZE - KIB, SERVER, SIZE - KIB, KIB);
    check_poisoned(buffer, SIZE - KIB);
    stage->cue = 1;
    leave();
    free(buffer);
}

/* The client writes without end, until the server has withdrawn the region under it. */
static void stalled_client(void)
{
    join_alone();
    if (rank == CLIENT) {
        unsigned char *buffer = malloc(SIZE);
        far_region *region = connect_to(SERVER);
        far_region *kept = connect_to(OTHER);
        fill_pattern(buffer, OTHER_PATTERN, 0, SIZE);
        int status;
        while ((status = far_put(NULL, region, 0, 0, buffer, SIZE, NULL)) == FAR_OK)
            continue;
        CHECK_FAILS(status, FAR_ERR_PEER, "withdrawn");
        CHECK_EQUAL(far_put(NULL, region, 0, 0, buffer, 8, NULL), FAR_ERR_PEER);
        CHECK_OK(far_region_disconnect(region));
        CHECK_FAILS(try_connect(SERVER, PATIENCE, &region), FAR_ERR_DESCRIPTOR, "withdrawn");
        check_works(kept, OTHER);
        stage->cue = 1;
        leave();
        free(buffer);
        return;
    }
    unsigned char *base;
    far_region *region = make_region(SERVER, SIZE, NULL, &base);
    publish_at(OTHER, make_region(OTHER, MIB, NULL, NULL));
    publish_at(SERVER, region);
    while (*(volatile unsigned char *)base != pattern_at(OTHER_PATTERN, 0))
        sched_yield();
    stop_process(stage->pids[CLIENT]);
    CHECK_OK(far_region_withdraw(region));
    memset(base, POISON, SIZE);
    publish_at(BOARD_SIZE - 1, region); /* a new publication does not revive the old descriptor */
    check_job_is_unharmed();
    resume_process();
    await_cue(1);
    check_poisoned(base, SIZE);
    leave();
}

/* Of a job of two, only member 0 publishes. Its client is another job in the same process, whose
 * notifications wait for room in their queue, and must not hide member 1's death. */
static void within_a_job(void)
{
    join();
    far_queue *full = make_queue(1);
    far_queue *queue = make_queue(4);
    far_region *published = make_region(0, KIB, &(far_region_options){.notifications = full}, NULL);
    far_region *inner = make_region(0, KIB, &(far_region_options){.notifications = queue}, NULL);
    if (rank == 1) {
        await_cue(1);
        CHECK_OK(far_put_notify(NULL, inner, 0, 0, NULL, 0, 5, NULL));
        CHECK_OK(far_region_flush(inner, 0));
        stage->cue = 2;
        await_cue(3);
        raise(SIGKILL);
    }
    publish_at(0, published);
    far_job *client;
    far_region *region;
    CHECK_OK(far_job_join(NULL, &client));
    CHECK_OK(far_region_connect(client, board->bytes, board->size, PATIENCE, &region));
    for (int i = 0; i < 8; i++)
        CHECK_OK(far_put_notify(NULL, region, 0, 0, NULL, 0, 0, NULL));
    AWAIT(job->has_deferred);
    stage->cue = 1;
    await_cue(2);
    far_event event = next_event(queue);
    CHECK(event.rank == 1 && event.value == 5 && event.status == FAR_OK);
    stage->cue = 3;
    event = next_event(queue);
    CHECK(event.rank == 1 && event.status == FAR_ERR_PEER);
    CHECK_OK(far_region_withdraw(published));
    CHECK_EQUAL(far_region_flush(region, 0), FAR_ERR_PEER);
    CHECK_OK(far_job_leave(client));
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

/* Each round leaves operations outstanding. Their failure must not reach the number's next user. */
static void come_and_go(far_queue *queue, int rounds)
{
    static unsigned char bytes[256 * KIB];
    for (int round = 0; round < rounds; round++) {
        far_region *region = connect_to(SERVER);
        CHECK_OK(far_get(NULL, region, 0, (size_t)round % KIB, bytes, 64, FAR_BY_FLUSH));
        CHECK_OK(far_region_flush(region, 0));
        check_pattern(bytes, SERVER, (size_t)round % KIB, 64);
        CHECK_OK(
            far_get(NULL, region, 0, 0, bytes, sizeof bytes, &(far_completion){.queue = queue}));
        CHECK_OK(far_get(NULL, region, 0, 0, bytes, 8, FAR_BY_FLUSH));
        CHECK_OK(far_region_disconnect(region));
        CHECK_EQUAL(far_queue_read(queue, (far_event[2]){0}, 2, 0), 1);
    }
}

static bool has_no_connection(void)
{
    SPARSE_EACH (index, &job->liveness.outsiders)
        if (job_outsider(job, job->size + index)->is_in_use)
            return false;
    return true;
}

static void churn(void)
{
    const char *asked = getenv("ROUNDS");
    long descriptors = 0;
    long threads = 0;
    size_t heap = 0;
    join_alone();
    far_queue *queue = make_queue(4);
    if (rank == SERVER)
        publish_at(SERVER, make_region(SERVER, MIB, NULL, NULL));
    for (int phase = 0; phase < 2; phase++) {
        if (rank == CLIENT)
            come_and_go(queue, phase == 0 ? 20 : asked ? (int)strtol(asked, NULL, 10) : 500);
        troupe_meet();
        AWAIT(has_no_connection());
        if (phase == 0) {
            descriptors = census_descriptors();
            threads = census_status("Threads:");
            heap = mallinfo2().uordblks;
        }
        troupe_meet();
    }
    CHECK_EQUAL(census_descriptors(), descriptors);
    CHECK_EQUAL(census_status("Threads:"), threads);
    if (mallinfo2().uordblks > heap + 128 * KIB)
        FAIL("the heap has grown by %zu bytes", mallinfo2().uordblks - heap);
    leave();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"killed", killed, 3, SERVER},
                                             {"stalled_server", stalled_server, 3, NOBODY},
                                             {"stalled_client", stalled_client, 2, NOBODY},
                                             {"within_a_job", within_a_job, 2, 1},
                                             {"churn", churn, 2, NOBODY},
                                             {0}};
    return run_case(cases, argc, argv);
}
