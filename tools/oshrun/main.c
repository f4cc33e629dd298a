/* oshrun: starts the keeper, passes signals on to it, and exits as it does. */
#include "job.h"

#include "cluster.h"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* If a standard descriptor were closed, the board or a pipe would get its number. */
static void open_standard_descriptors(void)
{
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_FAILURE);
    }
}

static void block_signals(struct job *job)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigemptyset(&job->passed_on);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction action;
        sigaction(signals[i], NULL, &action);
        if (action.sa_handler != SIG_IGN) /* as under nohup */
            sigaddset(&job->passed_on, signals[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigset_t blocked = job->passed_on;
    sigaddset(&blocked, SIGCHLD);
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, &job->first_mask);
}

/* The keeper's own children die with it. This reaches the PEs behind wrappers. */
static void kill_owners(const struct job *job)
{
    for (int pe = 0; pe < job->options.pes; pe++) {
        pid_t owner = board_owner(job->board_descriptor, pe);
        if (owner > 0)
            kill(owner, SIGKILL);
    }
}

static int follow_keeper(const struct job *job, pid_t keeper)
{
    sigset_t awaited = job->passed_on;
    sigaddset(&awaited, SIGCHLD);
    bool interrupted = false;
    int status = 0;
    while (waitpid(keeper, &status, WNOHANG) == 0) {
        siginfo_t info;
        int received = sigwaitinfo(&awaited, &info);
        if (received < 0 || received == SIGCHLD)
            continue;
        if (is_from_keyboard(received, info.si_code))
            interrupted |= received == SIGINT;
        else
            kill(keeper, received);
    }
    if (WIFSIGNALED(status)) {
        kill_owners(job);
        say("oshrun was killed by %s", signal_name(WTERMSIG(status)));
        return EXIT_BY_SIGNAL + WTERMSIG(status);
    }
    /* A shell breaks out of its loop only if the command died of the Ctrl-C. */
    if (interrupted && WEXITSTATUS(status) == EXIT_BY_SIGNAL + SIGINT) {
        raise(SIGINT);
        sigprocmask(SIG_UNBLOCK, &job->passed_on, NULL);
    }
    return WEXITSTATUS(status);
}

static int run(struct job *job)
{
    TRY(board_create(job->options.pes, &job->board, &job->board_descriptor));
    job->front = getpid();
    pid_t keeper = fork();
    if (keeper < 0)
        return fail_errno("cannot start a process (see ulimit -u)");
    if (keeper == 0)
        _exit(keeper_run(job));
    return follow_keeper(job, keeper);
}

int main(int argc, char **argv)
{
    static struct job job;
    open_standard_descriptors();
    options_read(argc, argv, &job.options);
    int status;
    if (cluster_takes_job(&job.options, &status))
        return status;
    block_signals(&job);
    status = run(&job);
    if (status >= 0)
        return status;
    say("%s", far_error_message());
    return EXIT_FAILURE;
}
