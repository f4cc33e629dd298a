/* A process is stopped in a large transfer, is declared dead, and resumes. Meanwhile the other has
 * taken its memory back, and nothing may touch it. */
#include "support/troupe.h"

#include <signal.h>
#include <string.h>

enum { UNTOUCHED, SENT, REUSED };
enum { MAY_PUT = 1 };

#define SIZE (48 * MIB) /* more than a connection's buffers hold */

#define BLOCK (16 * KIB)

static far_region *region;
static char memory[SIZE];

static const char *moment;
static bool is_listed;

static bool is_at(const char *name)
{
    return strcmp(moment, name) == 0;
}

/* The agent is writing there. A sleep would let the rest arrive. */
__attribute__((no_sanitize("thread"))) static void await_first_byte(void)
{
    while (*(volatile char *)memory == UNTOUCHED)
        continue;
}

static _Atomic int completions, outcome;

static void count_completion(const far_event *event, void *unused)
{
    (void)unused;
    outcome = event->status;
    completions++;
}

/* A list takes several rendezvous, so that one is under way and others have yet to begin. */
static int move(bool is_put, size_t size)
{
    static far_piece pieces[SIZE / BLOCK];
    if (!is_listed && is_put)
        return far_put(NULL, region, 1 - rank, 0, memory, size, FAR_BY_FLUSH);
    if (!is_listed)
        return far_get(NULL, region, 1 - rank, 0, memory, size, FAR_BY_FLUSH);
    for (size_t i = 0; i < size / BLOCK; i++)
        pieces[i] = (far_piece){memory + i * BLOCK, i * BLOCK, BLOCK};
    return (is_put ? far_put_list : far_get_list)(NULL, region, 1 - rank, pieces, size / BLOCK,
                                                  &(far_completion){.callback = count_completion});
}

/* Before it has begun, or after. If it was quick enough to finish, a second get fails. */
static void stop_a_target(bool has_begun)
{
    CHECK_OK(far_get(NULL, region, 1, 0, memory + MIB, MIB, NULL)); /* it sets everything up */
    if (!has_begun)
        stop_member(1);
    CHECK_OK(move(false, has_begun ? SIZE : MIB));
    if (has_begun) {
        await_first_byte();
        stop_member(1);
    }
    int status = far_flush(NULL, world, 1);
    CHECK(!is_listed || outcome == FAR_ERR_PEER || !memchr(memory, UNTOUCHED, SIZE));
    if (status == FAR_OK)
        CHECK_EQUAL(far_get(NULL, region, 1, 0, memory, 8, NULL), FAR_ERR_PEER);
}

static void stop_an_origin(void)
{
    stage->cue = MAY_PUT;
    await_first_byte();
    stop_member(1);
}

static void expect_no_writes(void)
{
    memset(memory, REUSED, SIZE);
    kill(stage->pids[1], SIGCONT);
    sleep_ms(500);
    if (memchr(memory, SENT, SIZE))
        FAIL("a process that counts as dead has written to memory that had been taken back");
    kill(stage->pids[1], SIGKILL);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
    CHECK_EQUAL(completions, is_listed && !is_at("put"));
}

static void survive(void)
{
    if (is_at("put")) {
        stop_an_origin();
        CHECK_EQUAL(far_region_destroy(region), FAR_ERR_PEER);
    } else {
        stop_a_target(is_at("get"));
    }
    stage->cue = MAY_PUT;
    expect_no_writes();
}

static void member(void)
{
    memset(memory, rank == 0 ? UNTOUCHED : SENT, SIZE);
    join();
    CHECK_OK(far_region_expose(world, memory, SIZE, NULL, &region));
    if (rank == 0) {
        survive();
        return;
    }
    await_cue(MAY_PUT);
    (void)move(true, is_at("put") ? SIZE : 8);
    sleep_ms(60000);
}

int main(int count, char **arguments)
{
    CHECK(count >= 2);
    is_listed = count > 2;
    moment = arguments[1];
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    setenv("FARSIDE_TIMEOUT", "1", 0);
    troupe_run(2, member, 1);
    return 0;
}
