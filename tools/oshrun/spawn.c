/* Starts the PEs, each with its place, its descriptors and its core. */
#include "job.h"

#include "base/settings.h"
#include "binding.h"
#include "output.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* What a new process needs to know, besides the job. */
struct birth {
    int pe;
    pid_t keeper;
    int standard[3];
    struct rlimit descriptor_limit;
};

static void report_failure(struct job *job, int pe, int status, int cause)
{
    const char *program = job->options.command[0];
    if (!board_claim(job->board, CAUSE_PE, pe, status))
        return;
    if (cause == ENOENT && !strchr(program, '/') && access(program, X_OK) == 0)
        say("cannot run %s: it is not in PATH; did you mean ./%s?", program, program);
    else
        say("cannot run %s: %s", program, strerror(cause));
}

static _Noreturn void become_pe(struct job *job, const struct birth *birth)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != birth->keeper)
        _exit(EXIT_FAILURE);
    binding_apply(birth->pe);
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        dup2(birth->standard[descriptor], descriptor);
    setrlimit(RLIMIT_NOFILE, &birth->descriptor_limit);
    sigprocmask(SIG_SETMASK, &job->first_mask, NULL);

    char place[64];
    snprintf(place, sizeof place, "%d,%d,%d", birth->pe, job->board_descriptor, birth->keeper);
    if (setenv(OSHRUN_VARIABLE, place, 1) == 0)
        execvp(job->options.command[0], job->options.command);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    report_failure(job, birth->pe, status, errno);
    _exit(status);
}

static int fork_pe(struct job *job, const struct birth *birth)
{
    pid_t child = fork();
    if (child < 0)
        return fail_errno("cannot start PE %d (see ulimit -u)", birth->pe);
    if (child == 0)
        become_pe(job, birth);
    job->children[birth->pe] = child;
    job->running++;
    return FAR_OK;
}

static int spawn(struct job *job, struct birth *birth)
{
    int out = output_connect(birth->pe, STDOUT_FILENO);
    int err = out < 0 ? out : output_connect(birth->pe, STDERR_FILENO);
    birth->standard[STDOUT_FILENO] = out;
    birth->standard[STDERR_FILENO] = err;
    int status = err < 0 ? err : fork_pe(job, birth);
    if (out > STDERR_FILENO)
        close(out);
    if (err > STDERR_FILENO)
        close(err);
    return status;
}

int spawn_all(struct job *job)
{
    struct birth birth = {.keeper = getpid()};
    getrlimit(RLIMIT_NOFILE, &birth.descriptor_limit);
    rlim_t most = birth.descriptor_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = most, .rlim_max = most});

    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0)
        return fail_errno("cannot open /dev/null");
    int status = FAR_OK;
    for (; birth.pe < job->options.pes && status == FAR_OK; birth.pe++) {
        birth.standard[STDIN_FILENO] = birth.pe == 0 ? STDIN_FILENO : nothing;
        status = spawn(job, &birth);
    }
    close(nothing);
    return status;
}
