/* With FAR_NO_WAIT no post waits for a stopped process, and traffic to another goes on. */
#include "support/troupe.h"
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

enum { ORIGIN, STALLED, HEALTHY };
/* clang-format off */
enum form {
    PUT, GET, PUT_STRIDED, GET_STRIDED, PUT_LIST, GET_LIST, SIGNAL, NOTIFY, ACCUMULATE, FETCH, FORMS
};
/* clang-format on */

/* SLOT is beyond any lane's limit. Each form has a slot of its own, and the signal lies after them.
 */
#define SLOT (1536 * KIB)
#define HUGE_PUT (48 * MIB)
#define SIGNAL_OFFSET (FORMS * SLOT)
#define REGION_SIZE (SIGNAL_OFFSET + 8)
enum { BLOCK = 512, BLOCKS = SLOT / BLOCK, WORDS = SLOT / 8, MOST_LARGE = 3, MOST_SMALL = 30000 };
enum { FLOODING_CONTEXTS = 48, MOST_IN_FLOOD = 500 };

static far_region *region;
static far_queue *arrivals;
static far_counter *counters[3];
static size_t starts[3];
static uint64_t *base, *source, *fetched[3];
static uint64_t accepted[3][FORMS];
static _Atomic uint64_t failures;

static uint64_t pattern(size_t word)
{
    return word * UINT64_C(0x9e3779b97f4a7c15) + 1;
}

static void count_failure(const far_event *event, void *unused)
{
    (void)unused;
    CHECK(event->status == FAR_OK || event->status == FAR_ERR_PEER);
    failures += event->status != FAR_OK;
}

static far_completion no_wait(int target)
{
    return (far_completion){
        .counter = counters[target], .callback = count_failure, .flags = FAR_NO_WAIT};
}

static int is_get(enum form form)
{
    return form == GET || form == GET_STRIDED || form == GET_LIST;
}

/* The strided and listed forms take the blocks from last to first. */
static int post(far_context *context, enum form form, int target)
{
    static far_piece pieces[BLOCKS];
    far_completion done = no_wait(target);
    size_t at = starts[target] + form * SLOT;
    size_t last = SLOT - BLOCK;
    char *local = (char *)(is_get(form) ? fetched[target] + (size_t)form * WORDS : source);
    far_strides strides = {BLOCK, BLOCKS, -BLOCK, -BLOCK};
    for (size_t i = 0; (form == PUT_LIST || form == GET_LIST) && i < BLOCKS; i++)
        pieces[i] = (far_piece){local + last - i * BLOCK, at + last - i * BLOCK, BLOCK};
    switch (form) {
    case PUT:
        return far_put(context, region, target, at, local, SLOT, &done);
    case GET:
        return far_get(context, region, target, at, local, SLOT, &done);
    case PUT_STRIDED:
        return far_put_strided(context, region, target, at + last, local + last, &strides, &done);
    case GET_STRIDED:
        return far_get_strided(context, region, target, at + last, local + last, &strides, &done);
    case PUT_LIST:
        return far_put_list(context, region, target, pieces, BLOCKS, &done);
    case GET_LIST:
        return far_get_list(context, region, target, pieces, BLOCKS, &done);
    case SIGNAL:
        return far_put_signal(context, region, target, at, local, SLOT,
                              &(far_signal){NULL, starts[target] + SIGNAL_OFFSET, FAR_SUM, 1},
                              &done);
    case NOTIFY:
        return far_put_notify(context, region, target, at, local, SLOT, 7, &done);
    case ACCUMULATE:
        return far_accumulate(context, region, target, at, FAR_UINT64, FAR_SUM, local, NULL, WORDS,
                              &done);
    default:
        return far_atomic(context, region, target, at, FAR_UINT64, FAR_SUM, &(uint64_t){1},
                          fetched[target] + (size_t)form * WORDS, &done);
    }
}

static uint64_t total(int target)
{
    uint64_t sum = 0;
    for (enum form form = 0; form < FORMS; form++)
        sum += accepted[target][form];
    return sum;
}

/* The memory is not direct. In a dynamic region each slot is three attachments. */
static void open_region(bool is_dynamic)
{
    far_region_options options = {.notifications = arrivals, .flags = FAR_REGION_NO_ADOPT};
    base = mmap(NULL, REGION_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(base != MAP_FAILED);
    for (enum form form = 0; form < FORMS; form++)
        for (size_t i = 0; rank != ORIGIN && is_get(form) && i < WORDS; i++)
            base[(size_t)form * WORDS + i] = pattern(i);
    if (is_dynamic) {
        CHECK_OK(far_region_dynamic(world, &options, &region));
        for (size_t at = 0; at < REGION_SIZE; at += SLOT / 3)
            CHECK_OK(
                far_region_attach(region, (char *)base + at, at < SIGNAL_OFFSET ? SLOT / 3 : 8));
    } else {
        CHECK_OK(far_region_expose(world, base, REGION_SIZE, &options, &region));
    }
    size_t start = is_dynamic ? (uintptr_t)base : 0;
    CHECK_OK(far_gather(world, starts, &start, sizeof start));
    for (int i = 0; i < members; i++) {
        CHECK_OK(far_counter_create(job, &counters[i]));
        free(fetched[i]);
        CHECK(fetched[i] = calloc(FORMS, SLOT));
    }
    memset(accepted, 0, sizeof accepted);
    troupe_meet();
}

/* Each form has a context, so that each finds its lane empty. A transfer that needs no command, or
 * few, is not refused this soon. */
static void fill_lanes(void)
{
    for (enum form form = 0; form < FORMS; form++) {
        far_context *context;
        CHECK_OK(far_context_create(job, 0, &context));
        uint64_t most = form == FETCH ? MOST_SMALL : MOST_LARGE;
        int status = FAR_OK;
        while (accepted[STALLED][form] < most && (status = post(context, form, STALLED)) == FAR_OK)
            accepted[STALLED][form]++;
        CHECK(status == FAR_ERR_BUSY || (status == FAR_OK && form < ACCUMULATE));
        CHECK_OK(post(context, form, HEALTHY));
        accepted[HEALTHY][form]++;
        CHECK_OK(far_counter_wait(counters[HEALTHY], total(HEALTHY), FAR_FOREVER));
    }
}

/* What was refused while the pool was full is accepted in the end. */
static void post_the_rest(void)
{
    for (enum form form = 0; form < FORMS; form++) {
        int status;
        AWAIT((status = post(NULL, form, STALLED)) != FAR_ERR_BUSY);
        CHECK_OK(status);
        accepted[STALLED][form]++;
    }
}

static void check_fetched(int target)
{
    for (enum form form = 0; form < FORMS; form++)
        for (size_t i = 0; is_get(form) && i < WORDS; i++)
            CHECK_EQUAL(fetched[target][(size_t)form * WORDS + i], pattern(i));
    CHECK_EQUAL(fetched[target][(size_t)FETCH * WORDS], accepted[target][FETCH] - 1);
}

/* The sums show that each accepted operation took effect once, and that no refused one did. */
static void check_own_part(void)
{
    far_event events[2 * MOST_LARGE];
    const uint64_t *counts = accepted[rank];
    for (enum form form = 0; form < FETCH; form++)
        for (size_t i = 0; i < WORDS; i++)
            CHECK_EQUAL(base[(size_t)form * WORDS + i],
                        pattern(i) * (form == ACCUMULATE ? counts[form] : 1));
    CHECK_EQUAL(base[(size_t)FETCH * WORDS], counts[FETCH]);
    CHECK_EQUAL(base[SIGNAL_OFFSET / 8], counts[SIGNAL]);
    CHECK_EQUAL(far_queue_read(arrivals, events, 2 * MOST_LARGE, 0), counts[NOTIFY]);
}

static void post_unattached_data(const far_event *unused, void *done)
{
    (void)unused;
    far_signal signal = {NULL, starts[HEALTHY] + SIGNAL_OFFSET, FAR_SUM, 1};
    size_t beyond = starts[HEALTHY] + REGION_SIZE;
    CHECK_OK(far_put_signal(NULL, region, HEALTHY, beyond, source, 8, &signal, done));
    CHECK_OK(far_put_notify(NULL, region, HEALTHY, beyond, source, 8, 7, done));
}

/* Neither a post with FAR_NO_WAIT nor a callback can ask what is attached. The target's sums will
 * show that their signals and notifications had no effect. */
static void announce_unattached_data(void)
{
    far_queue *queue;
    far_event event;
    uint64_t word;
    CHECK_OK(far_queue_create(job, 4, &queue));
    far_completion no_wait = {.queue = queue, .flags = FAR_NO_WAIT};
    far_completion plain = {.queue = queue};
    post_unattached_data(NULL, &no_wait);
    far_completion then_post = {.callback = post_unattached_data, .argument = &plain};
    CHECK_OK(far_get(NULL, region, HEALTHY, starts[HEALTHY], &word, sizeof word, &then_post));
    for (int i = 0; i < 4; i++)
        CHECK(far_queue_read(queue, &event, 1, FAR_FOREVER) == 1 && event.status == FAR_ERR_RANGE);
    CHECK_OK(far_flush(NULL, world, FAR_ALL));
}

/* Two blocks lie in attachments of their own, and what is between them is not attached. */
static void stride_over_a_hole(void)
{
    if (rank == HEALTHY)
        CHECK_OK(far_region_detach(region, (char *)base + SLOT / 3));
    troupe_meet();
    if (rank != ORIGIN)
        return;
    far_completion done = no_wait(HEALTHY);
    far_strides strides = {
        .block = 8, .count = 2, .local_stride = 8, .remote_stride = 2 * SLOT / 3};
    uint64_t words[2] = {0};
    uint64_t count = far_counter_read(counters[HEALTHY]);
    done.callback = NULL;
    CHECK_OK(far_put_strided(NULL, region, HEALTHY, starts[HEALTHY], source + 1, &strides, &done));
    CHECK_OK(far_counter_wait(counters[HEALTHY], ++count, FAR_FOREVER));
    CHECK_OK(far_get_strided(NULL, region, HEALTHY, starts[HEALTHY], words, &strides, &done));
    CHECK_OK(far_counter_wait(counters[HEALTHY], ++count, FAR_FOREVER));
    CHECK(words[0] == pattern(1) && words[1] == pattern(2));
    strides.remote_stride /= 2;
    CHECK_OK(far_get_strided(NULL, region, HEALTHY, starts[HEALTHY], words, &strides, &done));
    CHECK_EQUAL(far_counter_wait(counters[HEALTHY], ++count, FAR_FOREVER), FAR_ERR_RANGE);
}

static void stall_and_resume(bool is_dynamic)
{
    open_region(is_dynamic);
    if (rank == ORIGIN) {
        stop_member(STALLED);
        fill_lanes();
        CHECK_EQUAL(kill(stage->pids[STALLED], SIGCONT), 0);
        AWAIT(far_counter_read(counters[STALLED]) == total(STALLED));
        post_the_rest();
        AWAIT(far_counter_read(counters[STALLED]) == total(STALLED));
        CHECK_EQUAL(failures, 0);
        check_fetched(STALLED);
        check_fetched(HEALTHY);
        if (is_dynamic)
            announce_unattached_data();
    }
    troupe_meet();
    CHECK_OK(far_broadcast(world, accepted, accepted, sizeof accepted, ORIGIN));
    if (rank != ORIGIN)
        check_own_part();
    if (is_dynamic)
        stride_over_a_hole();
    CHECK_OK(far_region_destroy(region));
    munmap(base, REGION_SIZE);
}

/* More is posted than sockets, ring and pool hold together, in commands and in rendezvous. */
static void flood_and_resume(void)
{
    open_region(false);
    if (rank == ORIGIN) {
        far_completion done = no_wait(STALLED);
        stop_member(STALLED);
        for (size_t i = 0; i < FLOODING_CONTEXTS; i++) {
            far_context *context;
            size_t size = i < 2 ? 64 * KIB : 4 * KIB;
            int status = FAR_OK;
            CHECK_OK(far_context_create(job, 0, &context));
            for (int count = 0; count < MOST_IN_FLOOD && status == FAR_OK; count++) {
                status = far_put(context, region, STALLED, 0, source, size, &done);
                accepted[STALLED][PUT] += status == FAR_OK;
            }
            CHECK(status == FAR_OK || status == FAR_ERR_BUSY);
        }
        for (enum form form = 0; form < FORMS; form++) {
            CHECK_OK(post(NULL, form, HEALTHY));
            accepted[HEALTHY][form]++;
            CHECK_OK(far_counter_wait(counters[HEALTHY], total(HEALTHY), FAR_FOREVER));
        }
        check_fetched(HEALTHY);
        CHECK_EQUAL(kill(stage->pids[STALLED], SIGCONT), 0);
        AWAIT(far_counter_read(counters[STALLED]) == total(STALLED));
    }
    troupe_meet(); /* a neighbour that was stopped while sending would hold the receiver's ring */
    CHECK_OK(far_region_destroy(region));
    munmap(base, REGION_SIZE);
}

/* Lazy mode holds an ordinary put. The posts behind its fence are more than lazy mode would hold of
 * others, and more than a lane takes. */
static void follow_a_fence(bool is_dynamic)
{
    enum { MOST_POSTS = 1200, SIZE = 4 * KIB };
    open_region(is_dynamic);
    if (rank == ORIGIN) {
        far_completion done = no_wait(STALLED);
        size_t at = starts[STALLED];
        uint64_t posts = 0;
        int status = FAR_OK;
        CHECK_OK(far_put(NULL, region, STALLED, at, &(uint64_t){0}, 8, NULL));
        CHECK_OK(far_fence(NULL, job));
        stop_member(STALLED);
        while (posts < MOST_POSTS && status == FAR_OK) {
            status = far_put(NULL, region, STALLED, at + posts % 2 * SLOT / 3, source, SIZE, &done);
            posts += status == FAR_OK;
        }
        CHECK(posts > 1 && (status == FAR_OK || status == FAR_ERR_BUSY));
        CHECK_EQUAL(kill(stage->pids[STALLED], SIGCONT), 0);
        CHECK_OK(far_counter_wait(counters[STALLED], posts, FAR_FOREVER));
        CHECK_OK(far_flush(NULL, world, FAR_ALL));
    }
    troupe_meet();
    CHECK(rank != STALLED || (base[0] == pattern(0) && base[SLOT / 3 / 8] == pattern(0)));
    CHECK_OK(far_region_destroy(region));
    munmap(base, REGION_SIZE);
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Blocks that all have one source and one place make an operation that is far larger than either.
 */
static void post_huge_ones(void)
{
    far_completion done = no_wait(STALLED);
    far_strides strides = {BLOCK, HUGE_PUT / BLOCK, 0, 0};
    far_context *contexts[2];
    size_t before = heap_in_use();
    for (int i = 0; i < 2; i++)
        CHECK_OK(far_context_create(job, 0, &contexts[i]));
    CHECK_OK(far_put_strided(contexts[0], region, STALLED, 0, source, &strides, &done));
    CHECK_OK(far_get_strided(contexts[1], region, STALLED, 0, fetched[STALLED], &strides, &done));
    accepted[STALLED][PUT] += 2;
    CHECK(heap_in_use() < before + HUGE_PUT / 8);
    CHECK_EQUAL(post(contexts[0], FETCH, STALLED), FAR_ERR_BUSY);
    CHECK(strstr(far_error_message(), "member 1 has not caught up"));

    /* A caller may answer FAR_ERR_BUSY by waiting on its queue, so an event has to be due there. */
    CHECK_OK(far_queue_create(job, 2, &done.queue));
    CHECK_OK(far_put(contexts[0], region, STALLED, 0, source, 8, &done));
    accepted[STALLED][PUT]++;
    CHECK_EQUAL(far_put(contexts[0], region, STALLED, 0, source, 8, &done), FAR_ERR_BUSY);
}

/* A failure goes to the operation's completion, or else to one flush. */
static void stall_and_die(void)
{
    open_region(false);
    if (rank == STALLED)
        for (;;)
            pause();
    if (rank == ORIGIN) {
        far_context *unreported;
        CHECK_OK(far_context_create(job, FAR_CONTEXT_PRIVATE, &unreported));
        stop_member(STALLED);
        CHECK_OK(far_put(unreported, region, STALLED, 0, source, 8, NULL));
        post_huge_ones();
        fill_lanes();
        uint64_t succeeded = far_counter_read(counters[STALLED]);
        CHECK_EQUAL(kill(stage->pids[STALLED], SIGKILL), 0);
        AWAIT(far_counter_read(counters[STALLED]) >= total(STALLED));
        CHECK_OK(far_put(NULL, region, HEALTHY, 0, source, 8, NULL));
        CHECK_OK(far_region_flush(region, FAR_ALL));
        CHECK_EQUAL(far_counter_read(counters[STALLED]), total(STALLED));
        CHECK(failures > 0 && failures <= total(STALLED) - succeeded);
        CHECK_EQUAL(far_flush(unreported, world, FAR_ALL), FAR_ERR_PEER);
        CHECK_OK(far_flush(unreported, world, FAR_ALL));
        CHECK_EQUAL(far_flush(unreported, world, STALLED), FAR_ERR_PEER);
        stage->cue = 1;
    }
    await_cue(1);
    CHECK_EQUAL(far_region_destroy(region), FAR_ERR_PEER);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

static void stall(void)
{
    join();
    CHECK_OK(far_queue_create(job, 64, &arrivals));
    CHECK(source = malloc(SLOT));
    for (size_t i = 0; i < WORDS; i++)
        source[i] = pattern(i);
    stall_and_resume(false);
    stall_and_resume(true);
    flood_and_resume();
    follow_a_fence(false);
    follow_a_fence(true);
    stall_and_die();
}

/* ---- The lock for atomics ---- */

static void stay_in_the_update(int number)
{
    (void)number;
    stage->cue = 1;
    for (;;)
        pause();
}

/* The holder faults on its operands, and never returns from the handler. */
static void hold_the_lock(void)
{
    void *operands = mmap(NULL, BLOCK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = stay_in_the_update}, NULL);
    far_accumulate(NULL, region, HEALTHY, BLOCK, FAR_UINT64, FAR_SUM, operands, NULL, 8, NULL);
    FAIL("the operands were not read");
}

/* The target calls nothing, so its agent must carry the updates out once the lock is free. */
static void meet_a_held_lock(void)
{
    join();
    CHECK_OK(far_region_allocate(world, 2 * (size_t)BLOCK,
                                 &(far_region_options){.flags = FAR_REGION_LOCKED_ATOMICS},
                                 (void **)&base, &region));
    if (rank == STALLED)
        hold_the_lock();
    if (rank == ORIGIN) {
        CHECK_OK(far_counter_create(job, &counters[HEALTHY]));
        far_completion done = {.counter = counters[HEALTHY], .flags = FAR_NO_WAIT};
        far_signal signal = {NULL, 8, FAR_SUM, 1};
        uint64_t word = 5;
        await_cue(1);
        CHECK_OK(far_put_signal(NULL, region, HEALTHY, 0, &word, 8, &signal, &done));
        CHECK_OK(far_atomic(NULL, region, HEALTHY, 16, FAR_UINT64, FAR_SUM, &word, NULL, &done));
        CHECK_EQUAL(far_counter_read(done.counter), 0);
        CHECK_EQUAL(kill(stage->pids[STALLED], SIGKILL), 0);
        CHECK_OK(far_counter_wait(done.counter, 2, FAR_FOREVER));
        stage->cue = 2;
    } else {
        await_cue(2);
        CHECK(base[0] == 5 && base[1] == 1 && base[2] == 5);
    }
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

int main(int argc, char **argv)
{
    setenv("FARSIDE_NODE_SIZE", "1", 0);
    if (argc > 1 && strcmp(argv[1], "lock") == 0)
        troupe_run(3, meet_a_held_lock, STALLED);
    else
        troupe_run(3, stall, STALLED);
    return 0;
}
