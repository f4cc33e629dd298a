/* soak_peers ROUNDS: in each round a new worker and this process connect to each other, and then
 * the worker is dropped or killed, often with operations outstanding. */
#include "soak/gauges.h"
#include "support/stop.h"
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { GETS = 4, BLOCK = 64 * 1024, SEED = 5 };
enum fate { LEAVES, KILLED, STOPPED_AND_KILLED, STOPPED_AND_DROPPED, FATES };

static char blocks[GETS][BLOCK];

static void send_descriptor(int channel, far_region *region)
{
    char descriptor[FAR_MAX_DESCRIPTOR];
    size_t size;
    CHECK_OK(far_region_publish(region, descriptor, &size));
    CHECK_EQUAL(write(channel, descriptor, size), size);
}

static far_region *receive_region(int channel)
{
    char descriptor[FAR_MAX_DESCRIPTOR];
    far_region *region;
    ssize_t size = read(channel, descriptor, sizeof descriptor);
    CHECK(size > 0);
    CHECK_OK(far_region_connect(job, descriptor, (size_t)size, FAR_FOREVER, &region));
    return region;
}

static int serve(void)
{
    far_region *region;
    fill(blocks, sizeof blocks, SEED);
    CHECK_OK(far_region_expose(team, blocks, sizeof blocks, NULL, &region));
    CHECK_OK(far_put_notify(NULL, receive_region(STDIN_FILENO), 0, 0, "x", 1, SEED, NULL));
    send_descriptor(STDIN_FILENO, region);
    CHECK_EQUAL(read(STDIN_FILENO, &(char){0}, 1), 0);
    return far_job_leave(job);
}

static pid_t start_worker(int *channel)
{
    int ends[2];
    pid_t worker;
    posix_spawn_file_actions_t actions;
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    CHECK_EQUAL(posix_spawn(&worker, "/proc/self/exe", &actions, NULL,
                            (char *[]){"soak_peers", "worker", NULL}, environ),
                0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    *channel = ends[0];
    return worker;
}

static void one_round(far_region *own, far_queue *queue, enum fate fate)
{
    int channel;
    pid_t worker = start_worker(&channel);
    send_descriptor(channel, own);
    far_region *region = receive_region(channel);
    far_event event = next_event(queue);
    CHECK(event.kind == FAR_EVENT_NOTIFICATION && event.status == FAR_OK && event.value == SEED);
    memset(blocks, 0, sizeof blocks);
    CHECK_OK(far_get(NULL, region, 0, 0, blocks, sizeof blocks, NULL));
    CHECK(is_filled(blocks, sizeof blocks, SEED));

    if (fate >= STOPPED_AND_KILLED)
        stop_process(worker);
    unsigned awaited = 0;
    for (unsigned i = 0; i < GETS; i++) {
        far_completion completion = {.queue = queue, .value = i, .flags = FAR_NO_WAIT};
        int status = far_get(NULL, region, 0, (size_t)i * BLOCK, blocks[i], BLOCK, &completion);
        CHECK(status == FAR_OK || status == FAR_ERR_BUSY);
        awaited |= (unsigned)(status == FAR_OK) << i;
    }
    if (fate == STOPPED_AND_DROPPED)
        CHECK_OK(far_region_disconnect(region));
    else if (fate != LEAVES)
        CHECK_EQUAL(kill(worker, SIGKILL), 0);
    while (awaited) {
        event = next_event(queue);
        CHECK(event.kind == FAR_EVENT_COMPLETION && awaited >> event.value & 1);
        CHECK(event.status == FAR_OK || (event.status == FAR_ERR_PEER && fate != LEAVES));
        awaited &= ~(1U << event.value);
    }
    if (fate != STOPPED_AND_DROPPED)
        CHECK_OK(far_region_disconnect(region));
    if (fate >= STOPPED_AND_KILLED)
        resume_process();

    int status;
    close(channel);
    CHECK_EQUAL(waitpid(worker, &status, 0), worker);
    CHECK_EQUAL(status, fate == KILLED || fate == STOPPED_AND_KILLED ? SIGKILL : 0);
    CHECK_EQUAL(far_queue_read(queue, &event, 1, 0), 0);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    world_join(NULL);
    if (strcmp(argv[1], "worker") == 0)
        return serve();
    long rounds = strtol(argv[1], NULL, 10);
    far_queue *queue = new_queue(GETS);
    far_region *own;
    void *base;
    CHECK_OK(
        far_region_allocate(team, 1, &(far_region_options){.notifications = queue}, &base, &own));
    for (long round = 0; round < rounds; round++) {
        one_round(own, queue, (enum fate)(round % FATES));
        read_gauges(4 * round / rounds);
    }
    world_leave();
    return judge_gauges();
}
