/* Peers that are slow, busy, stopped or killed: only the dead are blamed, and by name. */
#include "support/troupe.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

enum { MEMBERS = 4, VICTIM = 2, CONTEXTS = 32 };

#define FLOOD (96 * MIB)
#define PIECE (4 * KIB)

static far_region *region;
static uint64_t *memory;
static char buffer[MIB];

static void set_up(void)
{
    join();
    CHECK_OK(far_region_allocate(world, MIB, NULL, (void **)&memory, &region));
    for (int target = 0; target < members; target++)
        CHECK_OK(far_get(NULL, region, target, 0, buffer, 8, NULL));
    CHECK_OK(far_barrier(world));
    troupe_meet();
}

static _Atomic size_t posted;

/* On many contexts, so that more is on its way than any socket holds. */
static void *flood(void *target)
{
    far_context *contexts[CONTEXTS];
    for (int i = 0; i < CONTEXTS; i++)
        CHECK_OK(far_context_create(job, 0, &contexts[i]));
    for (posted = 0; posted < FLOOD; posted += PIECE)
        CHECK_OK(far_put(contexts[posted / (256 * KIB) % CONTEXTS], region, *(int *)target, 0,
                         buffer, PIECE, NULL));
    for (int i = 0; i < CONTEXTS; i++)
        CHECK_OK(far_context_destroy(contexts[i]));
    return NULL;
}

static void await_standstill(void)
{
    AWAIT(posted > 0);
    for (size_t before = 0; before != posted; sleep_ms(100))
        before = posted;
}

/* A stopped target holds its origin back, who meanwhile still serves the others. */
static void be_patient(void)
{
    int target = VICTIM;
    set_up();
    if (rank == 0) {
        pthread_t thread;
        stop_member(VICTIM);
        CHECK_EQUAL(pthread_create(&thread, NULL, flood, &target), 0);
        await_standstill();
        CHECK(posted <= CONTEXTS * MIB);
        stage->cue = 1;
        await_cue(2);
        kill(stage->pids[VICTIM], SIGCONT);
        pthread_join(thread, NULL);
    } else if (rank == 1) {
        await_cue(1);
        CHECK_OK(far_get(NULL, region, 0, 0, buffer, 64 * KIB, NULL));
        stage->cue = 2;
    }
    CHECK_OK(far_barrier(world));

    /* Two that flood each other both finish. */
    target = 1 - rank;
    if (rank < 2)
        flood(&target);
    leave();
}

static void expect_named(int status)
{
    CHECK_EQUAL(status, FAR_ERR_PEER);
    if (!strstr(far_error_message(), "process 2 "))
        FAIL("process %d blames another: %s", rank, far_error_message());
}

/* One waits for a transfer, one for a signal, and one in a barrier. */
static void outlive(int signal)
{
    set_up();
    if (rank == VICTIM) {
        sleep_ms(60000);
    } else if (rank == 0) {
        stop_member(VICTIM);
        CHECK_OK(far_put(NULL, region, VICTIM, 0, buffer, MIB / 2, FAR_BY_FLUSH));
        /* A card may finish the put alone. */
        CHECK_OK(
            far_atomic(NULL, region, VICTIM, 0, FAR_UINT64, FAR_SUM, &(uint64_t){0}, NULL, NULL));
        kill(stage->pids[VICTIM], signal);
        expect_named(far_flush(NULL, world, VICTIM));
    } else if (rank == 1) {
        expect_named(far_wait_signal(region, 0, FAR_EQ, 1, FAR_FOREVER, NULL));
    } else {
        expect_named(far_barrier(world));
    }
    expect_named(far_get(NULL, region, VICTIM, 0, buffer, 8, NULL));
    CHECK(signal == SIGKILL ||
          strstr(far_error_message(), "silent for longer than FARSIDE_TIMEOUT"));
    /* The living still reach each other. */
    CHECK_OK(far_get(NULL, region, rank == 0 ? 3 : 0, 0, buffer, MIB, NULL));
    stage->cue++;
    await_cue(MEMBERS - 1);
    if (rank == 0 && signal != SIGKILL)
        kill(stage->pids[VICTIM], SIGKILL);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

static void outlive_the_killed(void)
{
    outlive(SIGKILL);
}

static void outlive_the_silent(void)
{
    outlive(SIGSTOP);
}

/* The child has copies of the victim's sockets, and outlives it. */
static void outlive_a_parent(void)
{
    set_up();
    if (rank == VICTIM) {
        if (fork() == 0) {
            await_cue(MEMBERS - 1);
            _exit(0);
        }
        raise(SIGKILL);
    }
    expect_named(far_wait_signal(region, 0, FAR_EQ, 1, FAR_FOREVER, NULL));
    stage->cue++;
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

static void leave_without_the_victim(void)
{
    set_up();
    if (rank == VICTIM) {
        sleep_ms(200);
        raise(SIGKILL);
    }
    expect_named(far_job_leave(job));
}

/* The victim's two neighbours in rank are stopped, so the origin has to notice by itself. */
static void outlive_alone(void)
{
    set_up();
    if (rank == 0) {
        for (int other = 1; other < MEMBERS; other++)
            stop_member(other);
        CHECK_OK(far_get(NULL, region, VICTIM, 0, buffer, 8, FAR_BY_FLUSH));
        kill(stage->pids[VICTIM], SIGKILL);
        expect_named(far_flush(NULL, world, VICTIM));
        kill(stage->pids[VICTIM - 1], SIGCONT);
        kill(stage->pids[VICTIM + 1], SIGCONT);
        stage->cue = 1;
    }
    await_cue(1);
    expect_named(far_job_leave(job));
}

static void dawdle(const far_event *event, void *unused)
{
    (void)unused;
    CHECK_OK(event->status);
    stage->cue++;
    sleep_ms(3500);
}

/* Two hear nothing for longer than the time-out, as during a large adoption: a callback holds up
 * the agent of one, and the waiting thread of the other, whose agent must blame nobody. */
static void sit_out_a_callback(void)
{
    set_up();
    if (rank == 0 || rank == VICTIM)
        CHECK_OK(far_get(NULL, region, 1, 0, buffer, 8, &(far_completion){.callback = dawdle}));
    if (rank == 0)
        CHECK_OK(far_flush(NULL, world, 1));
    await_cue(2);
    CHECK_OK(far_get(NULL, region, (rank + 1) % MEMBERS, 0, buffer + 8, 8, NULL));
    leave();
}

/* Long enough to be pinged more than once, with and without operations waiting for it. */
static void sit_out_a_stop(void)
{
    set_up();
    if (rank == 0) {
        stop_member(VICTIM);
        CHECK_OK(far_put(NULL, region, VICTIM, 0, buffer, MIB / 2, FAR_BY_FLUSH));
        sleep_ms(1200);
        kill(stage->pids[VICTIM], SIGCONT);
        CHECK_OK(far_flush(NULL, world, VICTIM));
    }
    leave();
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name, *timeout;
        void (*member)(void);
        int victim;
    } cases[] = {
        {"flooded", "60", be_patient, NOBODY},
        {"stopped", "3", sit_out_a_stop, NOBODY},
        {"busy", "2", sit_out_a_callback, NOBODY},
        {"killed", "0", outlive_the_killed, VICTIM},
        {"killed_parent", "0", outlive_a_parent, VICTIM},
        {"killed_last", "0", leave_without_the_victim, VICTIM},
        {"killed_unwatched", "0", outlive_alone, VICTIM},
        {"silent", "2", outlive_the_silent, VICTIM},
    };
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    setenv("FARSIDE_PORTS", "1", 1);
    for (size_t i = 0; count == 2 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(arguments[1], cases[i].name) == 0) {
            setenv("FARSIDE_TIMEOUT", cases[i].timeout, 1);
            troupe_run(MEMBERS, cases[i].member, cases[i].victim);
            return 0;
        }
    FAIL("no such case");
}
