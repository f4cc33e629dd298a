/* Starting a troupe, and seeing that none of it outlives the test. */
#include "support/troupe.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

enum { SLOT_SIZE = 16384, SECONDS_TO_LIVE = 100 };

static struct {
    struct stage stage;
    pthread_barrier_t barrier;
    char slots[MAX_MEMBERS][SLOT_SIZE];
} * shared;

struct stage *stage;
int rank, members, exchanges;
far_job *job;
far_team *world;

void sleep_ms(int ms)
{
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000L}, NULL);
}

void troupe_meet(void)
{
    pthread_barrier_wait(&shared->barrier);
}

void await_cue(int cue)
{
    AWAIT(stage->cue >= cue);
}

static int allgather(const void *mine, void *all, size_t size, void *argument)
{
    (void)argument;
    CHECK(size <= SLOT_SIZE);
    exchanges++;
    memcpy(shared->slots[rank], mine, size);
    troupe_meet();
    for (int i = 0; i < members; i++)
        memcpy((char *)all + (size_t)i * size, shared->slots[i], size);
    troupe_meet();
    return 0;
}

int try_join(void)
{
    far_job_options options = {.rank = rank, .size = members, .allgather = allgather};
    int status = far_job_join(&options, &job);
    world = far_job_team(job);
    return status;
}

void join(void)
{
    if (try_join() == FAR_OK)
        return;
    if (!getenv("PROVIDER_IS_OPTIONAL") || !strstr(far_error_message(), "has no provider"))
        FAIL("process %d cannot join: %s", rank, far_error_message());
    fprintf(stderr, "skipped: %s\n", far_error_message());
    _exit(EXIT_SKIPPED);
}

void leave(void)
{
    CHECK_OK(far_job_leave(job));
    /* A lost acknowledgement only delays it, but the wait leaves its message. */
    CHECK(!strstr(far_error_message(), "a peer to leave"));
}

static bool read_line(const char *path, const char *field, char *line, int size)
{
    FILE *file = fopen(path, "re");
    CHECK(file);
    bool is_found = false;
    while (!is_found && fgets(line, size, file))
        is_found = strncmp(line, field, strlen(field)) == 0;
    fclose(file);
    return is_found;
}

long read_field(const char *path, const char *field)
{
    char line[256];
    CHECK(read_line(path, field, line, sizeof line));
    return strtol(line + strlen(field), NULL, 10);
}

void stop_member(int member)
{
    char path[64];
    char line[256];
    snprintf(path, sizeof path, "/proc/%d/status", stage->pids[member]);
    CHECK_EQUAL(kill(stage->pids[member], SIGSTOP), 0);
    AWAIT(read_line(path, "State:\tT", line, sizeof line));
}

/* The first to fail ends the parent, and so all the others. */
static void reap(int victim)
{
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;) {
        bool is_victim = victim != NOBODY && pid == stage->pids[victim];
        if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
            _exit(WEXITSTATUS(status));
        if (WIFSIGNALED(status) ? !is_victim || WTERMSIG(status) != SIGKILL : is_victim)
            FAIL("a member ended with wait status %#x", status);
    }
}

void troupe_run(int count, void (*member)(void), int victim)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED && count <= MAX_MEMBERS);
    stage = &shared->stage;
    members = count;
    pthread_barrierattr_t between_processes;
    pthread_barrierattr_init(&between_processes);
    pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &between_processes, (unsigned)count);
    alarm(SECONDS_TO_LIVE);
    for (rank = 0; rank < count; rank++) {
        pid_t pid = fork();
        CHECK(pid >= 0);
        if (pid > 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        stage->pids[rank] = getpid();
        troupe_meet();
        member();
        exit(0);
    }
    reap(victim);
    munmap(shared, sizeof *shared);
}
