/* Rank 0 hands out tasks from an epoll loop, and threads on every rank carry them out. Tasks and
 * results both travel as a put whose notification says which slot has been filled.
 *
 *     oshcc -pthread work_queue.c -o work_queue && oshrun -n 4 ./work_queue
 */
#include <farside.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { TASKS = 2000, NUMBERS = 64, THREADS = 2, SLOTS = 8, BOSS = 0, PATIENCE_MS = 60000 };
#define STOP UINT64_MAX /* in place of a slot */

struct task {
    uint64_t numbers[NUMBERS];
};

/* Slots that any rank can fill, and the queue that says when one has been. */
struct tray {
    far_region *region;
    far_queue *arrivals;
    void *slots;
};

static struct tray tasks, results;
static int rank, ranks;

static int must(int status)
{
    if (status < 0) {
        (void)fprintf(stderr, "work_queue: %s\n", far_error_message());
        exit(1);
    }
    return status;
}

static void open_tray(far_job *job, size_t size, struct tray *tray)
{
    must(far_queue_create(job, SLOTS, &tray->arrivals));
    far_region_options options = {.notifications = tray->arrivals};
    must(far_region_allocate(far_job_team(job), size, &options, &tray->slots, &tray->region));
}

static void *work(void *unused)
{
    for (;;) {
        far_event event;
        must(far_queue_read(tasks.arrivals, &event, 1, FAR_FOREVER));
        must(event.status);
        if (event.value == STOP)
            return unused;

        const struct task *task = (struct task *)tasks.slots + event.value;
        uint64_t sum = 0;
        for (int i = 0; i < NUMBERS; i++)
            sum += task->numbers[i];

        size_t place = (size_t)rank * SLOTS + event.value;
        must(far_put_notify(NULL, results.region, BOSS, place * sizeof sum, &sum, sizeof sum, place,
                            NULL));
    }
}

/* A place is one slot of one rank. The tasks together hold 1, 2, 3 and so on. */
static void hand_out(int number, size_t place)
{
    struct task task;
    for (int i = 0; i < NUMBERS; i++)
        task.numbers[i] = (uint64_t)number * NUMBERS + (uint64_t)i + 1;
    size_t slot = place % SLOTS;
    must(far_put_notify(NULL, tasks.region, (int)(place / SLOTS), slot * sizeof task, &task,
                        sizeof task, slot, NULL));
}

static uint64_t manage(void)
{
    /* A server would watch its sockets and timers here too. */
    int loop = epoll_create1(0);
    struct epoll_event watch = {.events = EPOLLIN};
    epoll_ctl(loop, EPOLL_CTL_ADD, must(far_queue_descriptor(results.arrivals)), &watch);

    int handed_out = 0;
    for (; handed_out < ranks * SLOTS && handed_out < TASKS; handed_out++)
        hand_out(handed_out, (size_t)handed_out);

    uint64_t total = 0;
    for (int done = 0; done < TASKS && epoll_wait(loop, &watch, 1, PATIENCE_MS) != 0;) {
        for (far_event event; must(far_queue_read(results.arrivals, &event, 1, 0)); done++) {
            must(event.status);
            total += ((uint64_t *)results.slots)[event.value];
            if (handed_out < TASKS)
                hand_out(handed_out++, event.value);
        }
    }
    close(loop);

    for (int i = 0; i < ranks * THREADS; i++)
        must(far_put_notify(NULL, tasks.region, i / THREADS, 0, NULL, 0, STOP, NULL));
    return total;
}

int main(void)
{
    far_job *job;
    far_job_options options = {
        .needs = {.threading = FAR_THREADS_MULTIPLE, .data_before_notice = 1}};
    must(far_job_join(&options, &job));
    rank = far_team_rank(far_job_team(job));
    ranks = far_team_size(far_job_team(job));
    open_tray(job, SLOTS * sizeof(struct task), &tasks);
    open_tray(job, rank == BOSS ? (size_t)ranks * SLOTS * sizeof(uint64_t) : 0, &results);

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    uint64_t total = rank == BOSS ? manage() : 0;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    must(far_job_leave(job));

    if (rank != BOSS)
        return 0;
    uint64_t last = (uint64_t)TASKS * NUMBERS;
    uint64_t expected = last * (last + 1) / 2;
    printf("%d tasks on %d threads add up to %" PRIu64 ": %s\n", TASKS, ranks * THREADS, total,
           total == expected ? "correct" : "WRONG");
    return total != expected;
}
