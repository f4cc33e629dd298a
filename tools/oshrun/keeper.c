/* The keeper: watches over the PEs, and ends them all when one of them or the user says so. */
#include "job.h"

#include "base/sleep.h"
#include "binding.h"
#include "output.h"
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* The interval for polling the board, since a change there cannot wake the keeper. */
#define TICK (100 * MILLISECOND)
/* From the start of an ending to the signal that warns those who have not left by themselves. */
#define TIME_TO_WARNING (100 * MILLISECOND)
/* From the start of an ending to SIGKILL, if a PE has died. */
#define TIME_TO_KILL (500 * MILLISECOND)
/* The same if a PE or a signal asked for the end, which leaves time to write results. */
#define TIME_TO_CLEAN_UP (2 * SECOND)
/* For what the PEs left running, such as the far end of a pipe, and for a stalled reader. */
#define TIME_FOR_STRAGGLERS SECOND
#define NEVER INT64_MAX

struct schedule {
    int64_t time_out, give_up, warn, kill;
    int stop_signal; /* the first that was passed on to end the job */
    bool ending;
};

/* Signals the PE itself and not its wrapper, which might die before the PE has handled the
 * signal. */
static void signal_pe(const struct job *job, int pe, int to_owner, int to_other)
{
    if (!job->children[pe])
        return;
    pid_t owner = board_owner(job->board_descriptor, pe);
    if (owner > 0)
        kill(owner, to_owner);
    else
        kill(job->children[pe], to_other);
}

static void pass_on(struct job *job, struct schedule *schedule, int signal)
{
    for (int pe = 0; pe < job->options.pes; pe++)
        signal_pe(job, pe, signal, signal);
    if (signal != SIGUSR1 && signal != SIGUSR2 && !schedule->stop_signal) {
        schedule->stop_signal = signal;
        schedule->give_up = clock_ns() + TIME_TO_CLEAN_UP;
    }
}

static void warn_all(struct job *job)
{
    struct claim claim = board_read_claim(job->board);
    job->warned = true;
    for (int pe = 0; pe < job->options.pes; pe++) {
        if (claim.cause != CAUSE_PE || claim.pe != pe) /* that one is on its way out */
            signal_pe(job, pe, BOARD_ENDING_SIGNAL, SIGTERM);
    }
}

static void reap(struct job *job)
{
    int status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (int pe = 0; pe < job->options.pes; pe++) {
            if (job->children[pe] == child) {
                verdict_on_exit(job, pe, status);
                job->children[pe] = 0;
                job->running--;
            }
        }
    }
}

/* Returns true once, when `*time` has come. Until then it lowers `*next` to that time. */
static bool is_due(int64_t *time, int64_t now, int64_t *next)
{
    if (*time <= now) {
        *time = NEVER;
        return true;
    }
    if (*time < *next)
        *next = *time;
    return false;
}

/* Does what is due, and returns how long there is to sleep, or -1 if the PEs' time is up. */
static int64_t follow_schedule(struct job *job, struct schedule *schedule)
{
    int64_t now = clock_ns();
    int64_t next = now + TICK;
    if (is_due(&schedule->time_out, now, &next)) {
        if (!job->board->ending)
            waits_record(job);
        verdict_impose(job, EXIT_TIMED_OUT, "the job timed out after %g s",
                       (double)job->options.timeout_ns / SECOND);
    }
    if (is_due(&schedule->give_up, now, &next))
        verdict_impose(job, EXIT_BY_SIGNAL + schedule->stop_signal,
                       "the PEs did not end after %s, and were killed",
                       signal_name(schedule->stop_signal));
    if (job->board->ending && !schedule->ending) {
        bool asked = board_read_claim(job->board).cause == CAUSE_PE && !job->death_explained;
        schedule->ending = true;
        schedule->warn = now + TIME_TO_WARNING;
        schedule->kill = now + (asked ? TIME_TO_CLEAN_UP : TIME_TO_KILL);
    }
    if (is_due(&schedule->warn, now, &next))
        warn_all(job);
    return is_due(&schedule->kill, now, &next) ? -1 : next - now;
}

/* Waits for the exit status of the PE that died. Peers notice a death before the kernel has freed
 * the PE's memory, which may take long. */
static void await_cause(struct job *job)
{
    struct claim claim = board_read_claim(job->board);
    pid_t child = job->children[claim.pe];
    int status;
    if (claim.cause == CAUSE_DEATH && child && child == job->board->slots[claim.pe].owner &&
        kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child)
        verdict_on_exit(job, claim.pe, status);
}

static bool is_orphaned(const struct job *job)
{
    return getppid() != job->front;
}

static void watch(struct job *job, struct schedule *schedule)
{
    sigset_t awaited = job->passed_on;
    sigaddset(&awaited, SIGCHLD);
    while (job->running > 0 && !is_orphaned(job)) {
        int64_t sleep_ns = follow_schedule(job, schedule);
        if (sleep_ns < 0) {
            await_cause(job);
            return;
        }
        struct timespec limit = timespec_of(sleep_ns);
        siginfo_t info;
        int signal = sigtimedwait(&awaited, &info, &limit);
        if (signal == SIGQUIT)
            waits_record(job);
        job->is_stopping |=
            signal > 0 && signal != SIGCHLD && signal != SIGUSR1 && signal != SIGUSR2;
        if (signal > 0 && signal != SIGCHLD && !is_from_keyboard(signal, info.si_code))
            pass_on(job, schedule, signal);
        reap(job);
        verdict_on_wrapped(job);
    }
}

static int start(struct job *job)
{
    /* Under a name of its own, so that `killall -9 oshrun` leaves it to clean up. */
    prctl(PR_SET_NAME, "farside-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
    job->children = calloc((size_t)job->options.pes, sizeof *job->children);
    if (!job->children)
        return fail_memory("the list of PEs");
    binding_plan(&job->options);
    TRY(output_prepare(&job->options));
    int status = spawn_all(job);
    return first_failure_of(status, output_start());
}

/* With no PE left to look after, the keeper may block on its reader, and die like any process. */
static void finish_output(struct job *job, bool in_haste)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    in_haste |= is_orphaned(job);
    while (sigtimedwait(&job->passed_on, NULL, &(struct timespec){0}) > 0)
        in_haste = true;
    if (!in_haste)
        sigprocmask(SIG_UNBLOCK, &job->passed_on, NULL);
    if (output_finish(in_haste ? TIME_FOR_STRAGGLERS : -1) != FAR_OK) {
        output_say(far_error_message());
        job->status = job->status ? job->status : EXIT_FAILURE;
    }
}

int keeper_run(struct job *job)
{
    int64_t timeout_ns = job->options.timeout_ns;
    struct schedule schedule = {.time_out = timeout_ns ? clock_ns() + timeout_ns : NEVER,
                                .give_up = NEVER,
                                .warn = NEVER,
                                .kill = NEVER};
    if (start(job) == FAR_OK)
        watch(job, &schedule);
    else
        verdict_impose(job, EXIT_FAILURE, "%s", far_error_message());
    bool peaceful = job->running == 0 && !job->board->ending;
    sweep_descendants(peaceful ? TIME_FOR_STRAGGLERS : 0);
    verdict_settle(job);
    finish_output(job,
                  schedule.stop_signal || board_read_claim(job->board).cause == CAUSE_LAUNCHER);
    if (*job->verdict && !is_orphaned(job))
        output_say(job->verdict);
    if (!is_orphaned(job))
        waits_print(job);
    return job->status;
}
