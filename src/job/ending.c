/* Ends every PE with one message and one status, and with their output flushed. */
#include "job/ending.h"

#include "base/sleep.h"
#include "core/observer.h"
#include "progress/abort.h"
#include "progress/agent.h"
#include "progress/departure.h"
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>

enum { SECONDS_AFTER_FAILURE = 5 };
#define FORWARDING_TIME (50 * MILLISECOND)

static struct boot *_Atomic watched;
static far_job *_Atomic jobs[2]; /* OpenSHMEM and NVSHMEM may both be in use */
static atomic_bool begun;
static pid_t owner;
static int final_status;
static _Thread_local bool leads_ending, skips_handlers;
static _Thread_local int exit_status;
static _Thread_local int64_t give_up_ns;

static far_job *any_job(void)
{
    far_job *first = jobs[0];
    return first ? first : jobs[1];
}

/* Whether the launcher would kill the others with no warning, so that the job must warn them. */
static bool needs_abort_notice(const far_job *job)
{
    return job->size > 1 && !(job->launcher && job->launcher->is_ending);
}

/* fflush takes every stream's lock, and a thread that waits for input holds that of stdin. */
static void flush_output(void)
{
    __fsetlocking(stdin, FSETLOCKING_BYCALLER);
    fflush(NULL);
}

static _Noreturn void flush_and_quit(int status)
{
    flush_output();
    _exit(status);
}

static _Noreturn void leave(int status)
{
    final_status = status;
    if (skips_handlers)
        flush_and_quit(status);
#ifndef __GLIBC__ /* glibc's exit, called from a handler, runs the remaining handlers */
    skips_handlers = true;
#endif
    exit(status);
}

/* Only the first thread returns, and only once. If an exit handler calls this again, it exits. */
static void begin_ending(void)
{
    if (leads_ending)
        leave(final_status);
    if (atomic_exchange(&begun, true)) {
        for (;;)
            pause();
    }
    leads_ending = true;
}

/* Finds the launcher even before shmem_init. If that fails, it returns one with no hooks. */
static struct boot *find_launcher(void)
{
    static struct boot none;
    struct boot *launcher = watched;
    return launcher || boot_from_launcher(&launcher) == FAR_OK ? launcher : &none;
}

static _Noreturn void end_all(struct boot *launcher, int status)
{
    far_job *job = any_job();
    if (job && job->observer)
        observer_notice(job, &(struct event){.kind = EVENT_ENDING});
    if (launcher->end_all) {
        /* Some launchers kill this process too. */
        flush_output();
        launcher->end_all(launcher, status);
    }
    if (launcher->is_ending)
        launcher->is_ending(launcher, &status);
    leave(status);
}

static _Noreturn void end_with_cause(int status, const char *call, const char *cause)
{
    begin_ending();
    struct boot *launcher = find_launcher();
    if (!launcher->claim_ending || launcher->claim_ending(launcher, status)) {
        far_job *job = any_job();
        say("PE %d: %s: %s", job ? job->rank : launcher->rank, call, cause);
        if (job)
            NOTICE(job, EVENT_MISTAKE, .call = call);
    }
    end_all(launcher, status);
}

void die(const char *call, const char *format, ...)
{
    char cause[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    end_with_cause(EXIT_FAILURE, call, cause);
}

void end_job(int status)
{
    begin_ending();
    far_job *job = any_job();
    if (job && needs_abort_notice(job)) {
        flush_output();
        abort_notice_send(job);
        /* The launcher may drop what it has not yet read from their pipes. */
        sleep_for(FORWARDING_TIME);
    }
    end_all(find_launcher(), status);
}

static bool job_is_ending(int *status)
{
    struct boot *launcher = watched;
    return launcher && launcher->is_ending && launcher->is_ending(launcher, status);
}

static _Noreturn COLD void give_up_waiting(void)
{
    char cause[ERROR_MESSAGE_SIZE];
    snprintf(cause, sizeof cause,
             "exited with status %d, and the other PEs did not follow within %d s", exit_status,
             SECONDS_AFTER_FAILURE);
    end_with_cause(exit_status, "start_pes", cause);
}

static _Noreturn COLD void end_for_absence(far_job *job, int process)
{
    int how = departure_of(job, process);
    int status = how & DEPARTURE_STATUS;
    char cause[ERROR_MESSAGE_SIZE];
    if (how & DEPARTURE_BY_EXIT)
        snprintf(cause, sizeof cause,
                 "PE %d exited with status %d without finalizing, and never made this call",
                 process, status);
    else
        snprintf(cause, sizeof cause, "PE %d is finalizing, and never made this call", process);
    const char *call = observer_call(job);
    end_with_cause(status ? status : EXIT_FAILURE, call ? call : "a collective", cause);
}

static void poll_for_ending(void *unused)
{
    (void)unused;
    int status;
    if (job_is_ending(&status)) {
        begin_ending();
        leave(status);
    }
    if (exit_status != 0 && clock_ns() > give_up_ns)
        give_up_waiting();
}

/* fflush is not safe in a handler, but the alternative is to be killed with the output lost. */
static void on_ending_signal(int number)
{
    int status;
    if (!job_is_ending(&status)) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (!atomic_exchange(&begun, true)) {
        flush_and_quit(status);
    }
}

static void replace_handler(int number, void (*expected)(int), void (*handler)(int))
{
    struct sigaction old;
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    if (number && sigaction(number, NULL, &old) == 0 && old.sa_handler == expected)
        sigaction(number, &action, NULL);
}

int ending_join(far_job_options options, far_job **job)
{
    if (!options.allgather) {
        struct boot *launcher;
        TRY(boot_from_launcher(&launcher));
        watched = launcher;
        replace_handler(launcher->ending_signal, SIG_DFL, on_ending_signal);
    }
    options.idle = poll_for_ending;
    TRY(far_job_join(&options, job));
    (*job)->face.names_calls = true;
    (*job)->face.fails_as_a_whole = true;
    (*job)->face.on_absence = end_for_absence;
    owner = getpid();
    jobs[jobs[0] != NULL] = *job;
    return needs_abort_notice(*job) ? abort_notice_listen(*job, flush_output) : FAR_OK;
}

int ending_leave(far_job *job)
{
    jobs[jobs[0] != job] = NULL;
    departure_begin(job,
                    job->face.leaves_at_exit ? DEPARTURE_BY_EXIT + exit_status : DEPARTURE_BY_CALL);
    TRY(far_job_leave(job));
    if (watched && !any_job())
        replace_handler(watched->ending_signal, on_ending_signal, SIG_DFL);
    return FAR_OK;
}

/* A network library's destructors run next, and would abort an agent that still calls it. */
__attribute__((destructor(101))) static void halt_agents(void)
{
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        far_job *job = jobs[i];
        if (job && job->network && getpid() == owner)
            agent_halt(job);
    }
}

bool ending_has_begun(void)
{
    return begun;
}

bool ending_is_led_here(void)
{
    return UNLIKELY(begun) && leads_ending;
}

void ending_skip_exit_handlers(void)
{
    skips_handlers = true;
}

void ending_note_exit(int status)
{
    skips_handlers = true;
    exit_status = status & DEPARTURE_STATUS;
    give_up_ns = clock_ns() + SECONDS_AFTER_FAILURE * SECOND;
}
