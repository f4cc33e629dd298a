/* Completions by counter, callback and queue, and notifications. */
#include "support/world.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>

enum { SIZE = 64 * 1024, MIDDLE = 8192, MANY = 2000 };
static struct area area;
static far_queue *queue;

static int add_one(const far_completion *completion)
{
    return far_atomic(NULL, area.region, next, area.starts[next] + MIDDLE, FAR_UINT64, FAR_SUM,
                      &(uint64_t){1}, NULL, completion);
}

static uint64_t added_here(void)
{
    return area_word(&area, MIDDLE / 8);
}

static void tally(const far_event *event, void *calls)
{
    CHECK(event->status == FAR_OK && event->rank == next && event->kind == FAR_EVENT_COMPLETION);
    ((_Atomic int *)calls)[event->value]++;
}

static void each_is_told_once(void)
{
    static _Atomic int calls[MANY];
    static int entries[MANY];
    far_counter *counter = new_counter();
    queue = new_queue(MANY);
    for (uint64_t i = 0; i < MANY; i++)
        CHECK_OK(add_one(&(far_completion){queue, counter, tally, calls, i, 0}));
    CHECK_OK(far_counter_wait(counter, MANY, FAR_FOREVER));
    barrier(); /* with no flush: complete means visible */
    CHECK_EQUAL(added_here(), MANY);
    settle();
    for (far_event event; far_queue_read(queue, &event, 1, 0) == 1;)
        entries[event.value]++;
    for (int i = 0; i < MANY; i++) {
        CHECK(calls[i] == 1 && entries[i] == 1);
        calls[i] = entries[i] = 0;
    }
    CHECK_FAILS(far_counter_wait(counter, MANY + 1, MILLISECOND), FAR_ERR_TIMEOUT, "counter");
    CHECK_EQUAL(far_queue_read(queue, &(far_event){0}, 1, MILLISECOND), 0);
    CHECK_OK(far_counter_destroy(counter));
    CHECK_OK(far_queue_destroy(queue));
}

static int is_set(void *flag)
{
    return *(_Atomic bool *)flag;
}

static void post_again(const far_event *event, void *done)
{
    static _Thread_local int depth;
    CHECK_OK(event->status);
    CHECK_EQUAL(++depth, 1);
    if (event->value > 1)
        CHECK_OK(add_one(&(far_completion){
            .callback = post_again, .argument = done, .value = event->value - 1}));
    else
        *(_Atomic bool *)done = true;
    depth--;
}

static void callbacks_post_again_without_nesting(void)
{
    _Atomic bool done = false;
    CHECK_OK(add_one(&(far_completion){.callback = post_again, .argument = &done, .value = 500}));
    CHECK_OK(far_wait(team, is_set, &done, FAR_FOREVER));
    barrier();
    CHECK_EQUAL(added_here(), 500);
}

static void try_to_wait(const far_event *event, void *done)
{
    _Atomic bool never = false;
    CHECK_OK(event->status);
    CHECK_FAILS(far_wait(team, is_set, &never, FAR_FOREVER), FAR_ERR_STATE, "callback");
    CHECK_FAILS(far_lock(NULL, area.region, next, FAR_LOCK_SHARED), FAR_ERR_STATE, "callback");
    CHECK_FAILS(far_region_destroy(area.region), FAR_ERR_STATE, "callback");
    CHECK_FAILS(far_job_leave(job), FAR_ERR_STATE, "callback");
    CHECK_FAILS(add_one(&(far_completion){.queue = queue}), FAR_ERR_BUSY, "full");
    /* Any fetch from a dynamic region may have to wait, if another thread detaches something. */
    if (area.starts[me] != 0)
        CHECK_FAILS(far_get(NULL, area.region, me, area.starts[me], &(char){0}, 1, NULL),
                    FAR_ERR_STATE, "callback");
    *(_Atomic bool *)done = true;
}

static void callbacks_may_not_wait(void)
{
    _Atomic bool done = false;
    queue = new_queue(1);
    CHECK_OK(add_one(&(far_completion){queue, NULL, try_to_wait, &done, 0, 0}));
    settle();
    CHECK(done);
    CHECK_EQUAL(added_here(), 1);
    CHECK_OK(far_queue_destroy(queue));
}

static _Atomic uint64_t posted;

static void post_or_read(int is_reader)
{
    for (uint64_t i = 0; i < MANY && !is_reader; i++) {
        CHECK_OK(add_one(&(far_completion){.queue = queue, .value = i}));
        posted++;
    }
    uint64_t sum = 0;
    for (uint64_t i = 0; i < MANY && is_reader; i++) {
        if (i % 500 == 0)
            usleep(3000);
        CHECK(posted <= i + 4);
        sum += next_event(queue).value;
    }
    CHECK(!is_reader || sum == MANY * (MANY - 1) / 2);
}

static void full_queue_holds_the_poster_back(void)
{
    queue = new_queue(3);
    far_completion impatient = {.queue = queue, .flags = FAR_NO_WAIT};
    for (int i = 0; i < 4; i++)
        CHECK_OK(add_one(&impatient));
    CHECK_FAILS(add_one(&impatient), FAR_ERR_BUSY, "full");
    settle();
    far_event events[8];
    CHECK_EQUAL(far_queue_read(queue, events, 8, 0), 4);
    posted = 0;
    in_threads(2, post_or_read);
    barrier();
    CHECK_EQUAL(added_here(), 4 + MANY);
    CHECK_OK(far_queue_destroy(queue));
}

static void descriptor_wakes_epoll(void)
{
    queue = new_queue(64);
    CHECK_OK(add_one(&(far_completion){.queue = queue}));
    settle();
    int descriptor = far_queue_descriptor(queue);
    int loop = epoll_create1(0);
    struct epoll_event watch = {.events = EPOLLIN | EPOLLET};
    CHECK_EQUAL(epoll_ctl(loop, EPOLL_CTL_ADD, descriptor, &watch), 0);
    for (int round = 0, outstanding = 1; round < 200; round++) {
        while (outstanding > 0) {
            CHECK_EQUAL(epoll_wait(loop, &watch, 1, -1), 1);
            while (far_queue_read(queue, &(far_event){0}, 1, 0) == 1)
                outstanding--;
        }
        for (; outstanding < round % 7; outstanding++)
            CHECK_OK(add_one(&(far_completion){.queue = queue}));
    }
    settle();
    while (far_queue_read(queue, &(far_event){0}, 1, 0) == 1)
        continue;
    CHECK_EQUAL(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 0), 0);
    close(loop);
    CHECK_OK(far_queue_destroy(queue));
}

enum { NOTICES = 200, BLOCK = 64 };

static void notify_or_read(int is_reader)
{
    if (!is_reader) {
        for (uint64_t i = 0; i < NOTICES; i++) {
            unsigned char block[BLOCK];
            fill(block, BLOCK, i);
            CHECK_OK(far_put_notify(NULL, area.region, 0,
                                    area.starts[0] + ((size_t)me * NOTICES + i) * BLOCK, block,
                                    BLOCK, ~i, NULL));
        }
        return;
    }
    uint64_t *arrived = calloc((size_t)members, sizeof *arrived);
    usleep(5000);
    for (int i = 0; i < NOTICES * members; i++) {
        far_event event = next_event(queue);
        uint64_t number = arrived[event.rank]++;
        CHECK(event.kind == FAR_EVENT_NOTIFICATION && event.status == FAR_OK);
        CHECK(event.value == ~number);
        CHECK(
            is_filled(area.base + ((size_t)event.rank * NOTICES + number) * BLOCK, BLOCK, number));
    }
    free(arrived);
}

static void full_queue_drops_no_notification(enum kind kind)
{
    queue = new_queue(8);
    area = area_open(kind, (size_t)members * NOTICES * BLOCK, 0, me == 0 ? queue : NULL);
    if (members > 1)
        CHECK_FAILS(far_put_notify(NULL, area.region, 1, area.starts[1], NULL, 0, 0, NULL),
                    FAR_ERR_STATE, "no queue");
    if (me == 0)
        CHECK_FAILS(far_queue_destroy(queue), FAR_ERR_STATE, "region");
    in_threads(me == 0 ? 2 : 1, notify_or_read);
    area_close(&area);
    CHECK_EQUAL(far_queue_read(queue, &(far_event){0}, 1, 0), 0);
    CHECK_OK(far_queue_destroy(queue));
}

/* The second notification cannot be complete before the first has been read. */
static void awaited_objects_stay(void)
{
    far_queue *arrivals = new_queue(1);
    far_counter *counter = new_counter();
    queue = new_queue(2);
    area = area_open(ALLOCATED, SIZE, 0, arrivals);
    for (uint64_t i = 0; i < 2; i++)
        CHECK_OK(far_put_notify(NULL, area.region, next, 0, NULL, 0, i,
                                &(far_completion){.queue = queue, .counter = counter}));
    CHECK_FAILS(far_queue_destroy(queue), FAR_ERR_STATE, "not complete");
    CHECK_FAILS(far_counter_destroy(counter), FAR_ERR_STATE, "not complete");
    barrier();
    for (uint64_t i = 0; i < 2; i++)
        CHECK_EQUAL(next_event(arrivals).value, i);
    settle();
    CHECK_OK(far_queue_destroy(queue));
    CHECK_OK(far_counter_destroy(counter));

    /* Leaving the job frees all this, and does not wait for a reader that will never come. */
    for (uint64_t i = 0; i < 3; i++)
        CHECK_OK(far_put_notify(NULL, area.region, next, 0, NULL, 0, i, NULL));
    free(area.starts);
}

static void offer_to_be_cancelled(const far_event *event, void *unused)
{
    (void)event, (void)unused;
    pthread_testcancel();
}

static void *post_while_cancelled(void *has_returned)
{
    pthread_cancel(pthread_self());
    CHECK(far_queue_descriptor(queue) >= 0);
    CHECK_OK(add_one(&(far_completion){.queue = queue, .callback = offer_to_be_cancelled}));
    CHECK_OK(far_flush(NULL, team, next));
    *(bool *)has_returned = true;
    return NULL;
}

static void no_call_is_a_cancellation_point(void)
{
    pthread_t thread;
    bool has_returned = false;
    queue = new_queue(1);
    CHECK_EQUAL(pthread_create(&thread, NULL, post_while_cancelled, &has_returned), 0);
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
    CHECK(has_returned);
    CHECK_OK(next_event(queue).status);
    CHECK_OK(far_queue_destroy(queue));
}

static void on_area(enum kind kind, void (*test)(void))
{
    area = area_open(kind, SIZE, 0, NULL);
    test();
    area_close(&area);
}

int main(void)
{
    world_join(NULL);
    EACH_KIND (kind) {
        RUN(on_area(kind, each_is_told_once));
        RUN(on_area(kind, callbacks_post_again_without_nesting));
        RUN(on_area(kind, callbacks_may_not_wait));
        RUN(on_area(kind, full_queue_holds_the_poster_back));
        RUN(on_area(kind, descriptor_wakes_epoll));
        RUN(on_area(kind, no_call_is_a_cancellation_point));
        RUN(full_queue_drops_no_notification(kind));
    }
    CHECK_FAILS(far_queue_create(job, 0, &queue), FAR_ERR_ARGUMENT, "from 1");
    CHECK_FAILS(far_queue_create(job, SIZE_MAX, &queue), FAR_ERR_ARGUMENT, "from 1");
    RUN(awaited_objects_stay());
    world_leave();
    return 0;
}
