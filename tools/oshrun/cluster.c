/* Finds Hydra or Open MPI's mpirun, and hands the job to it. */
#include "cluster.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/sleep.h"
#include "boot/boot.h"
#include "linked_mpi.h"
#include "translate.h"
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* For the launcher to end the job on every host. */
#define GRACE (10 * SECOND)

static const struct launcher {
    int protocol;
    const char *program;
    const char *sibling; /* tells Open MPI's mpirun from others of that name */
} launchers[] = {
    {LAUNCHER_PMI, "mpiexec.hydra", "mpiexec.hydra"},
    {LAUNCHER_PMIX, "mpirun.openmpi", "mpirun.openmpi"},
    {LAUNCHER_PMIX, "mpirun", "ompi_info"},
};

struct command {
    const struct launcher *launcher;
    char path[PATH_MAX];
    char **words;
};

static bool find_in(const char *folder, int length, int protocol, struct command *command)
{
    for (const struct launcher *one = launchers; one < launchers + COUNT_OF(launchers); one++) {
        char sibling[PATH_MAX];
        snprintf(sibling, sizeof sibling, "%.*s/%s", length, folder, one->sibling);
        snprintf(command->path, sizeof command->path, "%.*s/%s", length, folder, one->program);
        command->launcher = one;
        if ((protocol == LAUNCHER_AUTO || protocol == one->protocol) &&
            access(command->path, X_OK) == 0 && access(sibling, X_OK) == 0)
            return true;
    }
    return false;
}

/* What has decided which launcher it must be. */
struct need {
    int protocol;
    const char *cause;
};

static const char *name_of(int protocol)
{
    if (protocol == LAUNCHER_AUTO)
        return "MPICH's mpiexec.hydra (Debian's mpich) or Open MPI's mpirun (Debian's openmpi-bin)";
    return protocol == LAUNCHER_PMI ? "MPICH's mpiexec.hydra (Debian's mpich)"
                                    : "Open MPI's mpirun (Debian's openmpi-bin)";
}

static int require(struct need *need, int protocol, const char *cause)
{
    if (!cause || need->protocol == protocol)
        return FAR_OK;
    if (need->protocol != LAUNCHER_AUTO)
        return fail(FAR_ERR_ARGUMENT, "%s needs %s here, but %s needs %s", cause, name_of(protocol),
                    need->cause, name_of(need->protocol));
    *need = (struct need){protocol, cause};
    return FAR_OK;
}

/* An MPI's own launcher is in a bin folder above its library, whatever PATH has. */
static int find_launcher(struct command *command, const struct need *need, const char *library)
{
    for (int length = (int)strlen(library); length-- > 1;) {
        char folder[PATH_MAX];
        if (library[length] == '/' &&
            find_in(folder, snprintf(folder, sizeof folder, "%.*s/bin", length, library),
                    need->protocol, command))
            return FAR_OK;
    }
    for (const char *rest = getenv("PATH"); rest && *rest; rest += *rest == ':') {
        int length = (int)strcspn(rest, ":");
        if (length > 0 && find_in(rest, length, need->protocol, command))
            return FAR_OK;
        rest += length;
    }
    return fail(FAR_ERR_UNSUPPORTED, "%s needs %s in PATH", need->cause, name_of(need->protocol));
}

/* Leaves `command->words` NULL if no launcher is needed. */
static int compose(struct command *command, struct options *options)
{
    static struct linked_mpi mpi;
    struct settings settings;
    struct need need = {LAUNCHER_AUTO, "a job on other hosts"};
    bool is_here = options->hosts.count == 0;
    int status = settings_read(&settings);
    TRY(is_here ? FAR_OK : status); /* PEs report a bad value themselves */
    if (settings.launcher == LAUNCHER_NONE || settings.launcher == LAUNCHER_OSHRUN)
        return is_here
                   ? FAR_OK
                   : fail(FAR_ERR_SETTING, "with hosts, FARSIDE_LAUNCHER must be auto|pmi|pmix");
    /* Inside that launcher, the setting tells the PEs to join its job. */
    if (is_here && settings.launcher != LAUNCHER_AUTO &&
        getenv(settings.launcher == LAUNCHER_PMI ? pmi_variables[0] : pmix_variables[0]))
        return FAR_OK;
    TRY(require(&need, settings.launcher, "FARSIDE_LAUNCHER"));
    if (options->pes > 1 && linked_mpi_find(options, &mpi) && need.protocol == LAUNCHER_AUTO)
        need = (struct need){mpi.is_open_mpi ? LAUNCHER_PMIX : LAUNCHER_PMI, mpi.library};
    if (is_here && need.protocol == LAUNCHER_AUTO)
        return FAR_OK;
    TRY(require(&need, LAUNCHER_PMI, options->needs_hydra));
    TRY(require(&need, LAUNCHER_PMIX, options->needs_mpirun));
    if (options->mapping.per_part > 0)
        TRY(require(&need, LAUNCHER_PMIX, "a count for each socket or other part"));
    if (options->mapping.by_node && options->program_count > 1 && options->hosts.count > 1)
        TRY(require(&need, LAUNCHER_PMI, "--map-by node with several programs"));
    TRY(find_launcher(command, &need, mpi.library));
    return translate(options, command->path, command->launcher->protocol == LAUNCHER_PMI,
                     &command->words);
}

static int become(const struct command *command)
{
    execv(command->path, command->words);
    error_describe_errno("cannot run %s", command->path);
    say("%s", far_error_message());
    return EXIT_CANNOT_RUN;
}

/* False if the time passes first. */
static bool await(pid_t launcher, const sigset_t *signals, int64_t ns, int *status)
{
    int64_t deadline = clock_ns() + ns;
    while (waitpid(launcher, status, WNOHANG) == 0) {
        int64_t left = deadline - clock_ns();
        if (left <= 0)
            return false;
        siginfo_t info;
        struct timespec limit = timespec_of(left);
        int received = sigtimedwait(signals, &info, &limit);
        /* What the terminal sends reaches the launcher too. */
        if (received > 0 && received != SIGCHLD && info.si_code != SI_KERNEL)
            kill(launcher, received);
    }
    return true;
}

/* The launchers' own time-outs take whole seconds, and each ends with a status of its own. */
static int run_with_time_out(const struct command *command, int64_t ns)
{
    static const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigset_t before;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&signals, numbers[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    pid_t launcher = fork();
    if (launcher < 0) {
        say("cannot start a process (see ulimit -u)");
        return EXIT_FAILURE;
    }
    if (launcher == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        sigprocmask(SIG_SETMASK, &before, NULL);
        _exit(become(command));
    }
    int status = 0;
    if (await(launcher, &signals, ns, &status))
        return exit_status_of(status);
    say("the job timed out after %g s", (double)ns / SECOND);
    kill(launcher, SIGTERM);
    if (!await(launcher, &signals, GRACE, &status))
        kill(launcher, SIGKILL);
    return EXIT_TIMED_OUT;
}

bool cluster_takes_job(struct options *options, int *status)
{
    static struct command command;
    unsetenv(OSHRUN_VARIABLE); /* that of an oshrun above this one means nothing to this job */
    int composed = compose(&command, options);
    if (composed != FAR_OK) {
        say("%s", far_error_message());
        *status = composed == FAR_ERR_UNSUPPORTED ? EXIT_NOT_FOUND : EXIT_USAGE;
    } else if (command.words) {
        *status = options->timeout_ns ? run_with_time_out(&command, options->timeout_ns)
                                      : become(&command);
    }
    return composed != FAR_OK || command.words;
}
