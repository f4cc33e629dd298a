/* A PE that does what its arguments say, in order. "N:STEP" is for PE N alone. */
#include "support/check.h"
#include "support/forking.h"
#include <shmem.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static int me = -1;

/* A put to the next PE, and an atomic on the first. */
static void ring(void)
{
    static long from_left;
    static long total;
    int pes = shmem_n_pes();
    from_left = -1;
    total = 0;
    shmem_barrier_all();
    shmem_long_p(&from_left, me, (me + 1) % pes);
    shmem_long_atomic_add(&total, me + 1, 0);
    shmem_barrier_all();
    CHECK_EQUAL(from_left, (me + pes - 1) % pes);
    CHECK_EQUAL(total, me == 0 ? pes * (pes + 1) / 2 : 0);
}

static char *describe_surroundings(void)
{
    char *text;
    FILE *stream = open_memstream(&text, &(size_t){0});
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        fprintf(stream, "signal %d: %zx %d\n", number, (size_t)action.sa_handler,
                sigismember(&blocked, number));
    }
    for (char **entry = environ; *entry; entry++)
        fprintf(stream, "%s\n", *entry);
    fclose(stream);
    return text;
}

static void init_without_a_trace(void)
{
    char *before = describe_surroundings();
    shmem_init();
    char *after = describe_surroundings();
    if (strcmp(before, after) != 0)
        FAIL("before:\n%s\nafter:\n%s", before, after);
    free(before);
    free(after);
}

static void fork_and_exit(void)
{
    int status;
    fflush(NULL);
    if (fork() == 0)
        exit(0);
    CHECK(wait(&status) > 0 && status == 0);
}

static void run_shell(const char *command)
{
    int status;
    fflush(NULL);
    if (fork() == 0) {
        execl("/bin/sh", "sh", "-c", command, (char *)NULL);
        _exit(1);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

static void print_place(void)
{
    char host[256];
    CHECK(gethostname(host, sizeof host) == 0);
    printf("%d on %s with %d\n", me, host, shmem_team_n_pes(SHMEM_TEAM_SHARED));
}

/* Barriers, until PE 0 sees that the file exists. */
static void keep_in_step(const char *file)
{
    static int seen;
    static int done;
    while (!done) {
        seen = me == 0 && access(file, F_OK) == 0;
        shmem_int_max_reduce(SHMEM_TEAM_WORLD, &done, &seen, 1);
        usleep(1000);
    }
}

static bool take_mpi_step(const char *step)
{
#ifdef WITH_MPI
    if (strcmp(step, "mpi-init") == 0)
        return MPI_Init(NULL, NULL) == MPI_SUCCESS;
    if (strcmp(step, "mpi-finalize") == 0)
        return MPI_Finalize() == MPI_SUCCESS;
    if (strcmp(step, "mpi-sum") == 0) {
        int rank;
        int size;
        int sum;
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &size);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        return sum == size * (size - 1) / 2 && (me < 0 || me == rank);
    }
#endif
    (void)step;
    return false;
}

static void take_step(const char *step, const char *value)
{
    if (strcmp(step, "init") == 0) {
        shmem_init();
        me = shmem_my_pe();
    } else if (strcmp(step, "traceless-init") == 0) {
        init_without_a_trace();
    } else if (strcmp(step, "finalize") == 0) {
        shmem_finalize();
    } else if (strcmp(step, "ring") == 0) {
        ring();
    } else if (strcmp(step, "get") == 0) {
        (void)shmem_int_g(&me, (int)strtol(value, NULL, 10));
    } else if (strcmp(step, "who") == 0) {
        printf("%d of %d\n", me, shmem_n_pes());
    } else if (strcmp(step, "place") == 0) {
        print_place();
    } else if (strcmp(step, "pid") == 0) {
        printf("%d is %d\n", me, getpid());
    } else if (strcmp(step, "flush") == 0) {
        fflush(NULL);
    } else if (strcmp(step, "until") == 0) {
        keep_in_step(value);
    } else if (strcmp(step, "fork") == 0) {
        fork_and_exit();
    } else if (strcmp(step, "shell") == 0) {
        run_shell(value);
    } else if (strcmp(step, "exit") == 0) {
        exit((int)strtol(value, NULL, 10));
    } else if (strcmp(step, "global-exit") == 0) {
        shmem_global_exit((int)strtol(value, NULL, 10));
    } else if (strcmp(step, "kill") == 0) {
        raise(SIGKILL);
    } else if (strcmp(step, "pause") == 0) {
        pause();
    } else if (!take_mpi_step(step)) {
        FAIL("the step %s failed, or is none", step);
    }
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *step;
        long pe = strtol(argv[i], &step, 10);
        if (*step == ':' && pe != me)
            continue;
        step += *step == ':';
        const char *name = strsep(&step, "=");
        take_step(name, step ? step : "");
    }
    return 0;
}
