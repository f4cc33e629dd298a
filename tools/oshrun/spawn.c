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
    const struct program *program;
    pid_t keeper;
    int standard[3];
    struct rlimit descriptor_limit;
};

static _Noreturn void give_up(struct job *job, int pe, int status)
{
    if (board_claim(job->board, CAUSE_PE, pe, status))
        say("%s", far_error_message());
    _exit(status);
}

/* As under mpirun, a name that is not in PATH may be in the working folder. */
static void execute(char **command)
{
    char here[PATH_MAX];
    execvp(command[0], command);
    if (errno == ENOENT && !strchr(command[0], '/') &&
        snprintf(here, sizeof here, "./%s", command[0]) < PATH_MAX)
        execvp(here, command);
}

static bool set_variables(const struct program *program, const char *place)
{
    for (char **entry = program->variables; entry && *entry; entry++) {
        if (putenv(*entry) != 0)
            return false;
    }
    return setenv(OSHRUN_VARIABLE, place, 1) == 0;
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

    const struct program *program = birth->program;
    char place[PATH_MAX];
    if (program->folder && (chdir(program->folder) != 0 || !getcwd(place, sizeof place) ||
                            setenv("PWD", place, 1) != 0)) {
        error_describe_errno("cannot start %s in %s", program->command[0], program->folder);
        give_up(job, birth->pe, EXIT_CANNOT_RUN);
    }
    snprintf(place, sizeof place, "%d,%d,%d", birth->pe, job->board_descriptor, birth->keeper);
    if (set_variables(program, place))
        execute(program->command);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    error_describe_errno("cannot run %s", program->command[0]);
    give_up(job, birth->pe, status);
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
    struct birth birth = {.keeper = getpid(), .program = job->options.programs};
    getrlimit(RLIMIT_NOFILE, &birth.descriptor_limit);
    rlim_t most = birth.descriptor_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = most, .rlim_max = most});

    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0)
        return fail_errno("cannot open /dev/null");
    int status = FAR_OK;
    for (int first = 0; birth.pe < job->options.pes && status == FAR_OK; birth.pe++) {
        if (birth.pe == first + birth.program->pes) {
            first = birth.pe;
            birth.program++;
        }
        birth.standard[STDIN_FILENO] = birth.pe == job->options.reader ? STDIN_FILENO : nothing;
        status = spawn(job, &birth);
    }
    close(nothing);
    return status;
}
