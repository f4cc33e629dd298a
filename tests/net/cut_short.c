/* An origin dies in the middle of a large put. The notification that was to follow it has reached
 * the target already, and must not be delivered. */
#include "support/troupe.h"

#include <signal.h>
#include <string.h>

enum { UNTOUCHED, SENT };
enum { TARGET, ORIGIN, BLOCKS = 384 };

#define SIZE (24 * MIB) /* one rendezvous, and more than a connection's buffers hold */

static char memory[SIZE];
static size_t count;

/* The agent is writing there. A sleep would let the rest arrive. */
__attribute__((no_sanitize("thread"))) static void await_first_byte(void)
{
    while (*(volatile char *)memory == UNTOUCHED)
        continue;
}

static void put_and_wait_for_death(far_region *region)
{
    far_piece pieces[BLOCKS];
    for (size_t i = 0; i < count; i++)
        pieces[i] = (far_piece){memory + i * SIZE / count, i * SIZE / count, SIZE / count};
    CHECK_OK(far_put_list_notify(NULL, region, TARGET, pieces, count, 1, FAR_BY_FLUSH));
    sleep_ms(60000);
}

static void member(void)
{
    far_region *region;
    far_queue *queue;
    far_event event;
    memset(memory, rank == TARGET ? UNTOUCHED : SENT, SIZE);
    join();
    CHECK_OK(far_queue_create(job, 4, &queue));
    CHECK_OK(far_region_expose(world, memory, SIZE, &(far_region_options){.notifications = queue},
                               &region));
    if (rank == ORIGIN)
        put_and_wait_for_death(region);
    await_first_byte();
    CHECK_EQUAL(kill(stage->pids[ORIGIN], SIGKILL), 0);
    CHECK_EQUAL(far_queue_read(queue, &event, 1, FAR_FOREVER), 1);
    /* The origin may have been quick enough to finish. */
    CHECK(event.status == FAR_ERR_PEER || !memchr(memory, UNTOUCHED, SIZE));
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

int main(int argc, char **argv)
{
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    count = argc > 1 && strcmp(argv[1], "listed") == 0 ? BLOCKS : 1;
    troupe_run(2, member, ORIGIN);
    return 0;
}
