/* What a network leaves alone in a process, what it listens on, and what it gives back. */
#include "support/sockets.h"
#include "support/troupe.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#ifdef WITH_MPI
#include <dlfcn.h>
#include <mpi.h>
#endif

enum { PORTS = 3, PROBE_SOCKETS = 2 };

struct surroundings {
    struct sigaction handlers[NSIG];
    sigset_t mask;
    stack_t signal_stack;
    char *environment;
};

static void observe(struct surroundings *seen)
{
    size_t size;
    memset(seen, 0, sizeof *seen);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &seen->handlers[number]);
    pthread_sigmask(SIG_BLOCK, NULL, &seen->mask);
    sigaltstack(NULL, &seen->signal_stack);
    FILE *text = open_memstream(&seen->environment, &size);
    for (char **entry = environ; *entry; entry++)
        fprintf(text, "%s\n", *entry);
    fclose(text);
}

static void expect_unchanged(const struct surroundings *before)
{
    struct surroundings now;
    observe(&now);
    for (int number = 1; number < NSIG; number++)
        if (now.handlers[number].sa_handler != before->handlers[number].sa_handler ||
            sigismember(&now.mask, number) != sigismember(&before->mask, number))
            FAIL("the handling of signal %d has changed", number);
    CHECK(now.signal_stack.ss_sp == before->signal_stack.ss_sp);
    CHECK(strcmp(now.environment, before->environment) == 0);
    free(now.environment);
}

static far_region *region;

static void *add_to_next(void *unused)
{
    uint64_t old;
    int next = (far_team_rank(world) + 1) % far_team_size(world);
    CHECK_OK(far_atomic(NULL, region, next, 0, FAR_UINT64, FAR_SUM, &(uint64_t){1}, &old, NULL));
    return unused;
}

#ifdef WITH_MPI
static int allgather_by_mpi(const void *mine, void *all, size_t size, void *unused)
{
    (void)unused;
    return MPI_Allgather(mine, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE, MPI_COMM_WORLD);
}

int main(void)
{
    struct surroundings before;
    far_job_options options = {.allgather = allgather_by_mpi};
    uint64_t *word;
    MPI_Init(NULL, NULL);
    if (!dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD)) {
        fprintf(stderr, "skipped: this MPI does not use UCX\n");
        MPI_Finalize();
        return EXIT_SKIPPED;
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &options.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &options.size);
    observe(&before);
    CHECK_OK(far_job_join(&options, &job));
    world = far_job_team(job);
    CHECK_OK(far_region_allocate(world, MIB, NULL, (void **)&word, &region));
    add_to_next(NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    static uint64_t fetched[MIB / sizeof *word];
    CHECK_OK(far_get(NULL, region, (options.rank + 1) % options.size, 0, fetched, MIB, NULL));
    CHECK(*word == 1 && *fetched == 1);
    expect_unchanged(&before);
    leave();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
#else
static int count_listeners(void)
{
    int count = 0;
    union address address;
    for (int descriptor = 0; descriptor < HIGHEST_DESCRIPTOR; descriptor++)
        if (is_listener(descriptor, &address)) {
            CHECK(is_loopback(&address));
            count++;
        }
    return count;
}

static _Atomic int signals_taken;

static void on_signal(int number)
{
    (void)number;
    signals_taken++;
}

/* While this thread blocks a signal, any other thread that does not would take it. */
static void test_no_other_thread_takes_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGTERM);
    CHECK_OK(far_barrier(world));
    CHECK_EQUAL(sigtimedwait(&set, NULL, &(struct timespec){0}), SIGTERM);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    CHECK_EQUAL(signals_taken, 0);
}

static pthread_barrier_t all_alive;

static void *add_and_stay(void *unused)
{
    add_to_next(NULL);
    pthread_barrier_wait(&all_alive);
    return unused;
}

static void run_threads(unsigned count)
{
    pthread_t threads[2 * PORTS];
    pthread_barrier_init(&all_alive, NULL, count);
    for (unsigned i = 0; i < count; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, add_and_stay, NULL), 0);
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&all_alive);
}

/* A library's ports each listen. Of the TCP module's only the first does, but each has an epoll
 * set. */
static int count_signs_of_ports(void)
{
    const char *transport = getenv("FARSIDE_TRANSPORT");
    int listeners = count_listeners() - PROBE_SOCKETS;
    if (!transport || strcmp(transport, "tcp") != 0)
        return listeners;
    CHECK_EQUAL(listeners, 1);
    int sets = 0;
    for (int descriptor = 0; descriptor < HIGHEST_DESCRIPTOR; descriptor++) {
        char path[32];
        char target[32] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
        sets += readlink(path, target, sizeof target - 1) > 0 && strstr(target, "[eventpoll]");
    }
    return sets;
}

static void test_threads_reuse_ports(void)
{
    int for_each_port = count_signs_of_ports();
    CHECK(for_each_port > 0);
    for (int generation = 0; generation < 5; generation++) {
        run_threads(2);
        CHECK_EQUAL(count_signs_of_ports(), 2 * for_each_port);
    }
    run_threads(2 * PORTS);
    CHECK_EQUAL(count_signs_of_ports(), PORTS * for_each_port);
}

static void member(void)
{
    struct surroundings before;
    signal(SIGTERM, on_signal);
    signal(SIGHUP, on_signal);
    observe(&before);
    int descriptors = 0;
    for (int round = 0; round < 8; round++) {
        join();
        if (round % 2 == 0) {
            CHECK_OK(far_region_allocate(world, sizeof(uint64_t), NULL, NULL, &region));
            if (round == 0)
                test_threads_reuse_ports();
            add_to_next(NULL);
            test_no_other_thread_takes_signals();
        }
        expect_unchanged(&before);
        if (round % members == rank)
            sleep_ms(5);
        leave();
        CHECK_EQUAL(count_listeners(), 0);
        if (round == 0)
            descriptors = count_descriptors();
        CHECK_EQUAL(count_descriptors(), descriptors);
    }
    expect_unchanged(&before);
    free(before.environment);
}

int main(void)
{
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    setenv("FARSIDE_PORTS", "3", 1);
    troupe_run(3, member, NOBODY);
    return 0;
}
#endif
