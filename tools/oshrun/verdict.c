/* Decides what the end of a PE means for the job. One cause gets one message and one status. */
#include "job.h"

#include "output.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

const char *signal_name(int signal)
{
#define NAMED(name) [name] = #name
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),    NAMED(SIGTRAP),
        NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL),   NAMED(SIGUSR1),
        NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM),   NAMED(SIGTERM),
        NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGPROF), NAMED(SIGVTALRM), NAMED(SIGIO),
        NAMED(SIGPWR),  NAMED(SIGSYS),
    };
    static char numbered[32];
    if (signal < (int)COUNT_OF(names) && names[signal])
        return names[signal];
    snprintf(numbered, sizeof numbered, "signal %d", signal);
    return numbered;
}

static void record_failure(struct job *job, int status)
{
    if (job->status == 0)
        job->status = status;
}

#define SET_VERDICT(job, ...) snprintf((job)->verdict, sizeof(job)->verdict, __VA_ARGS__)

static void describe_death(struct job *job, int pe, int wait_status, bool wrapped)
{
    int status = exit_status_of(wait_status);
    int signal = status - EXIT_BY_SIGNAL;
    record_failure(job, status ? status : EXIT_FAILURE);
    if (signal == SIGPIPE && output_lost_its_reader())
        job->death_explained = true; /* a pipeline ends so, without a word */
    if (job->death_explained)
        return;
    job->death_explained = true;
    if (WIFSIGNALED(wait_status))
        SET_VERDICT(job, "PE %d was killed by %s%s", pe, signal_name(signal),
                    WCOREDUMP(wait_status) ? " (core dumped)" : "");
    else if (wrapped && signal > 0 && signal < SIGRTMIN)
        SET_VERDICT(job, "PE %d was killed by %s, going by its wrapper's status", pe,
                    signal_name(signal));
    else
        SET_VERDICT(job, "PE %d exited with status %d without finalizing", pe, status);
}

static bool outlives_deaths(const struct job *job)
{
    return job->options.outlives_pes && !job->is_stopping && !output_lost_its_reader() &&
           board_read_claim(job->board).cause == CAUSE_NONE;
}

static void report_death(struct job *job, int pe, int wait_status, bool wrapped)
{
    describe_death(job, pe, wait_status, wrapped);
    output_say(job->verdict);
    *job->verdict = '\0';
    job->death_explained = false;
    job->is_reported[pe] = true;
}

void verdict_on_exit(struct job *job, int pe, int wait_status)
{
    struct board *board = job->board;
    int status = exit_status_of(wait_status);
    bool killed = WIFSIGNALED(wait_status);
    bool wrapped = board->slots[pe].owner != job->children[pe];
    bool has_died = killed || board->slots[pe].jobs > 0;
    if (has_died && outlives_deaths(job)) {
        report_death(job, pe, wait_status, wrapped);
        board_mark_ended(board, pe);
        return;
    }
    if (has_died)
        board_claim(board, CAUSE_DEATH, pe, status ? status : EXIT_FAILURE);

    struct claim claim = board_read_claim(board);
    bool obeyed = job->warned && (status == EXIT_BY_SIGNAL + SIGTERM ||
                                  status == EXIT_BY_SIGNAL + BOARD_ENDING_SIGNAL);
    bool is_cause = claim.cause == CAUSE_DEATH && claim.pe == pe && !(wrapped && obeyed);
    /* The peer that claimed the ending may only have been the first to notice this death. */
    bool is_hidden_cause = claim.cause == CAUSE_PE && claim.pe != pe && killed && !obeyed;
    if (claim.cause == CAUSE_NONE)
        record_failure(job, status);
    else if (is_cause || is_hidden_cause)
        describe_death(job, pe, wait_status, wrapped);

    board_mark_ended(board, pe);
    if (claim.cause != CAUSE_NONE)
        board_end_all(board);
}

void verdict_on_wrapped(struct job *job)
{
    for (int pe = 0; pe < job->options.pes && !outlives_deaths(job); pe++) {
        if (!job->is_reported[pe] && job->board->slots[pe].owner != job->children[pe] &&
            board_died_in_job(job->board, job->board_descriptor, pe)) {
            board_claim(job->board, CAUSE_DEATH, pe, EXIT_FAILURE);
            board_end_all(job->board);
        }
    }
}

void verdict_impose(struct job *job, int status, const char *format, ...)
{
    if (board_claim(job->board, CAUSE_LAUNCHER, 0, status)) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(job->verdict, sizeof job->verdict, format, arguments);
        va_end(arguments);
    }
    board_end_all(job->board);
}

void verdict_settle(struct job *job)
{
    struct claim claim = board_read_claim(job->board);
    if (claim.cause == CAUSE_DEATH && !job->death_explained && !job->is_reported[claim.pe])
        SET_VERDICT(job, "PE %d ended without finalizing", claim.pe);
    record_failure(job, claim.status);
}
