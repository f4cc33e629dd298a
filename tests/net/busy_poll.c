/* When a thread polls on after its flushes. The programs, the wait and the clock are simulated. */
#include "progress/busy_poll.h"
#include "net/ports.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { FLUSHES = 10000 };
/* Times are in microseconds. */
enum { ROUND_TRIP = 10, WAKE_UP = 25, LONGEST_POLL = 50, NEVER = -1 };

struct program {
    int batch_after; /* from the end of a flush until a peer's batch comes */
    int computes;    /* after each flush */
    bool spins;      /* on its own memory for that batch, after it has computed */
    bool waits;      /* for that batch, in the library */
};

static const struct program spinner = {.batch_after = 5, .spins = true};
static const struct program stencil = {.batch_after = 30, .computes = 100};

static far_job job;
static struct network network;
static struct inbox inbox;
static int64_t now, batch_due, polled;

FAST_THREAD_LOCAL struct thread_state this_thread;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = timespec_of(now * MICROSECOND);
    return 0;
}

bool thread_is_short_of_stack(void)
{
    return false;
}

void doorbell_ring_socket(const struct doorbell *doorbell)
{
    (void)doorbell;
}

static void take_batch(void)
{
    network.batches++;
    batch_due = NEVER;
}

int wait_step(struct waiter *waiter)
{
    (void)waiter;
    polled++;
    if (++now == batch_due)
        take_batch();
    return FAR_OK;
}

static void flush(int batch_after)
{
    busy_poll_before_flush(&job);
    this_thread.waits++;
    now += ROUND_TRIP;
    batch_due = batch_after == NEVER ? NEVER : now + batch_after;
    int64_t before = now;
    busy_poll_after_flush(&(struct waiter){.job = &job});
    assert_true(now - before <= LONGEST_POLL);
}

/* Returns how long it took, and leaves in `polled` how much of that was spent polling on. */
static int64_t run(struct program program, int flushes)
{
    int64_t began = now;
    polled = 0;
    for (int i = 0; i < flushes; i++) {
        flush(program.batch_after);
        now += program.computes;
        this_thread.waits += program.waits;
        if (batch_due == NEVER)
            continue;
        int64_t taken = batch_due + (program.spins ? WAKE_UP : 0);
        if ((program.spins || program.waits) && taken > now)
            now = taken;
        take_batch();
    }
    return now - began;
}

static int begin_job(void **state)
{
    (void)state;
    this_thread = (struct thread_state){0};
    job.network = &network;
    job.inbox = &inbox;
    job.peers.oversubscribed = false;
    network_keep_agent_watching(&network);
    return 0;
}

static void a_spinner_seldom_needs_the_agent(void **state)
{
    (void)state;
    assert_true(run(spinner, FLUSHES) < (ROUND_TRIP + spinner.batch_after + 1) * FLUSHES);
}

static void a_program_that_computes_loses_under_a_hundredth(void **state)
{
    for (int computes = 10; computes <= 320; computes *= 2) {
        for (int batch_after = 1; batch_after <= 2 * computes; batch_after *= 3) {
            begin_job(state);
            int64_t took =
                run((struct program){.batch_after = batch_after, .computes = computes}, FLUSHES);
            assert_true(polled * 100 < took);
        }
    }
}

static void it_stops_soon_when_a_spinner_begins_to_compute(void **state)
{
    (void)state;
    run(spinner, 100);
    assert_int_equal(network.waits_with_agent, 0);
    network.was_polled = true;
    run(stencil, 6);
    assert_true(network.waits_with_agent > 0 && !network.was_polled);
}

static void it_begins_again_when_a_program_goes_back_to_spinning(void **state)
{
    run(stencil, FLUSHES);
    run(spinner, FLUSHES / 8);
    a_spinner_seldom_needs_the_agent(state);
}

static void these_never_poll_on(void **state)
{
    static const struct program programs[] = {
        {.batch_after = NEVER},
        {.batch_after = 5, .waits = true},
        {.batch_after = 5, .computes = 1000},
    };
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++) {
        begin_job(state);
        run(programs[i], FLUSHES);
        assert_int_equal(polled, 0);
    }
    begin_job(state);
    job.peers.oversubscribed = true;
    run(spinner, FLUSHES);
    assert_int_equal(polled, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_spinner_seldom_needs_the_agent, begin_job),
        cmocka_unit_test(a_program_that_computes_loses_under_a_hundredth),
        cmocka_unit_test_setup(it_stops_soon_when_a_spinner_begins_to_compute, begin_job),
        cmocka_unit_test_setup(it_begins_again_when_a_program_goes_back_to_spinning, begin_job),
        cmocka_unit_test(these_never_poll_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
