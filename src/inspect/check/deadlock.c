/* Finding deadlock. A process is stuck while none of its threads can go on by itself. Once every
 * process has been stuck for a second, and has tested its condition again in that time, nothing can
 * be in flight. That is a deadlock unless a signal handler or a child process may yet end a wait.
 */
#include "base/hash.h"
#include "base/sleep.h"
#include "inspect/check/checker.h"
#include "inspect/check/outside.h"
#include "net/messages.h"
#include "progress/wait.h"
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#define LONG_WAIT (200 * MILLISECOND)
#define BETWEEN_LOOKS (100 * MILLISECOND)
#define PATIENCE SECOND
#define PATIENCE_IN_DOUBT (10 * SECOND)
enum { LOOKS_NEEDED = 3 };

/* ---- Who holds which lock ---- */

static struct lock_name lock_name_of(const struct event *event)
{
    uint64_t first = (uint64_t)region_process(event->region, 0);
    uint64_t id = region_part(event->region, 0)->id;
    return (struct lock_name){(first + 1) << 17 | id << 1 | event->is_word,
                              event->is_word ? event->offset : (uint64_t)event->rank};
}

void locks_record_taken(struct checker *checker, const struct event *event, call_id call)
{
    for (struct held_lock *held = checker->area->held; held < checker->area->held + HELD_LOCKS;
         held++)
        if (!held->name.region) {
            *held = (struct held_lock){lock_name_of(event), call, event->mode == FAR_LOCK_SHARED};
            return;
        }
}

void locks_record_released(struct checker *checker, const struct event *event)
{
    struct lock_name name = lock_name_of(event);
    for (struct held_lock *held = checker->area->held; held < checker->area->held + HELD_LOCKS;
         held++)
        if (held->name.region == name.region && held->name.which == name.which) {
            held->name.region = 0;
            return;
        }
}

/* ---- The finding ---- */

static bool overlap(struct lock_name a, struct lock_name b)
{
    const uint64_t all = (uint64_t)FAR_ALL;
    return a.region == b.region && (a.which == b.which || a.which == all || b.which == all);
}

static void print_holders(struct checker *checker, FILE *stream, struct lock_name lock)
{
    char call[CALL_TEXT_SIZE];
    for (int process = 0; process < checker->size; process++)
        for (int i = 0; i < HELD_LOCKS; i++) {
            const struct held_lock *held = &checker->peers[process].area->held[i];
            if (overlap(held->name, lock))
                fprintf(stream, "    PE %d %s it since %s\n", process,
                        held->is_shared ? "shares" : "holds",
                        call_text(checker, process, held->call, call));
        }
}

static void print_waits(struct checker *checker, struct finding *finding)
{
    FILE *stream = finding->stream;
    char call[CALL_TEXT_SIZE];
    for (int process = 0; process < checker->size; process++)
        for (int i = 0; i < WAITS; i++) {
            const struct recorded_wait *wait = &checker->peers[process].area->waits[i];
            if (!wait->is_used)
                continue;
            fprintf(stream, "  PE %d waits in %s%s%s\n", process,
                    call_text(checker, process, wait->call, call), *wait->what ? ", for " : "",
                    wait->what);
            if (wait->lock.region)
                print_holders(checker, stream, wait->lock);
        }
    finding_print(finding);
}

static void report(struct checker *checker)
{
    struct finding finding;
    if (!finding_claim(checker, hash_add_text(0, "deadlock")))
        return;
    fputs("deadlock: every PE waits, and nothing is in flight\n", finding_begin(&finding));
    print_waits(checker, &finding);
    finding_end_job(checker);
}

static void warn(struct checker *checker, int process, int doubt)
{
    struct finding finding;
    if (atomic_exchange(&checker->first_area->has_warned, true))
        return;
    FILE *stream = finding_begin(&finding);
    fprintf(stream, "warning: every PE has waited for %d s; the job goes on, since PE %d has ",
            (int)(PATIENCE_IN_DOUBT / SECOND), process);
    if (doubt == DOUBT_CHILD)
        fputs("a child process\n", stream);
    else
        fprintf(stream, "a handler for signal %d (%s)\n", doubt, strsignal(doubt));
    print_waits(checker, &finding);
}

/* ---- Whether this process is stuck ---- */

static struct waiting_thread *recorded_wait_of(struct checker *checker, pid_t thread)
{
    for (int i = 0; i < WAITS; i++)
        if (checker->waiting[i].token && checker->waiting[i].thread == thread)
            return &checker->waiting[i];
    return NULL;
}

/* A thread that is stopped, or busy in a signal handler, may have missed the end of its wait. */
static bool have_all_threads_looked(struct checker *checker)
{
    for (int i = 0; i < WAITS; i++)
        if (checker->waiting[i].token && !checker->waiting[i].has_looked)
            return false;
    for (int i = 0; i < WAITS; i++)
        checker->waiting[i].has_looked = false;
    return true;
}

static bool thread_is_stuck(struct checker *checker, pid_t thread)
{
    const struct waiting_thread *waiting = recorded_wait_of(checker, thread);
    return waiting ? !waiting->is_open
                   : thread_only_serves(thread) || thread_sleeps_until_woken(thread);
}

static bool all_threads_are_stuck(struct checker *checker)
{
    if (checker->observer.job->face.has_devices)
        return false; /* a GPU may still be at work */
    if (checker->observer.job->face.has_one_caller)
        return true;
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return false;
    bool are_stuck = true;
    for (const struct dirent *entry; are_stuck && (entry = readdir(threads));)
        are_stuck = entry->d_name[0] == '.' ||
                    thread_is_stuck(checker, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(threads);
    return are_stuck;
}

static void set_stuck(struct checker *checker, bool is_stuck)
{
    if (is_stuck != (checker->area->stuck != 0))
        checker->area->stuck = is_stuck ? ++checker->times_stuck : 0;
}

/* Only an MPI call ends a wait of MPI's, and no handler or child may make one. */
static int find_doubt(const struct checker *checker)
{
    if (checker->observer.job->face.has_one_caller)
        return 0;
    return has_child_process() ? DOUBT_CHILD : program_catches_signal();
}

/* The doubt comes first, since a handler or a child that has gone may have woken a thread. */
static void look_at_self(struct checker *checker, const far_job *job)
{
    int doubt = find_doubt(checker);
    if (doubt != checker->area->doubt)
        set_stuck(checker, false);
    checker->area->doubt = doubt;
    set_stuck(checker, net_backlog(job) == 0 && all_threads_are_stuck(checker));
    checker->area->looks++;
}

/* ---- Whether all processes are stuck ---- */

/* Whether a wait is for a lock that has no conflicting holder. It is no deadlock, because the lock
 * is granted when the earlier waiters back off. A full table may lack the holder, so then the
 * answer is false. */
static bool waits_only_for_waiters(const struct checker *checker, const struct recorded_wait *wait)
{
    if (!wait->is_used || !wait->lock.region)
        return false;
    for (const struct peer *peer = checker->peers; peer < checker->peers + checker->size; peer++) {
        int count = 0;
        for (int i = 0; i < HELD_LOCKS; i++) {
            const struct held_lock *held = &peer->area->held[i];
            if (overlap(held->name, wait->lock) && !(held->is_shared && wait->wants_to_share))
                return false;
            count += held->name.region != 0;
        }
        if (count == HELD_LOCKS)
            return false;
    }
    return true;
}

/* A thread that waits in the host MPI cannot count its looks. It polls, so it has looked if it has
 * run, which one that is stopped or frozen has not. */
static uint64_t looks_of(struct peer *peer)
{
    pid_t thread = peer->area->thread_in_host;
    uint64_t ticks = thread ? thread_ticks(peer->area->process, thread) : 0;
    peer->looks_in_host += peer->ticks != 0 && ticks > peer->ticks;
    peer->ticks = ticks;
    return peer->area->looks + peer->looks_in_host;
}

static void conclude(struct checker *checker, int64_t stuck_ns)
{
    for (int process = 0; process < checker->size; process++) {
        int doubt = checker->peers[process].area->doubt;
        if (doubt != 0 && stuck_ns >= PATIENCE_IN_DOUBT)
            warn(checker, process, doubt);
        if (doubt != 0)
            return;
    }
    /* A process that has lost its doubt since the sum was taken has also changed its `stuck`. */
    uint64_t sum = 0;
    for (int process = 0; process < checker->size; process++)
        sum += checker->peers[process].area->stuck;
    if (sum == checker->stuck_sum && stuck_ns >= PATIENCE)
        report(checker);
}

static void look_at_all(struct checker *checker, int64_t now)
{
    uint64_t sum = 0;
    bool have_all_looked = true;
    for (struct peer *peer = checker->peers; peer < checker->peers + checker->size; peer++) {
        uint64_t stuck = peer->area->stuck;
        if (stuck == 0)
            return;
        for (int i = 0; i < WAITS; i++)
            if (waits_only_for_waiters(checker, &peer->area->waits[i]))
                return;
        sum += stuck;
        if (looks_of(peer) < peer->looks_seen + LOOKS_NEEDED)
            have_all_looked = false;
    }
    /* Each process's `stuck` only grows, so an equal sum means that no process has moved. */
    if (sum == checker->stuck_sum) {
        if (have_all_looked)
            conclude(checker, now - checker->stuck_since_ns);
        return;
    }
    checker->stuck_sum = sum;
    checker->stuck_since_ns = now;
    for (struct peer *peer = checker->peers; peer < checker->peers + checker->size; peer++)
        peer->looks_seen = looks_of(peer);
}

static int place_of(const struct checker *checker, const void *token)
{
    for (int i = 0; i < WAITS; i++)
        if (checker->waiting[i].token == token)
            return i;
    return -1;
}

static void describe(const struct event *event, const char *otherwise, struct recorded_wait *wait)
{
    char variable[SITE_TEXT_SIZE];
    size_t room = sizeof wait->what;
    if (!event) {
        snprintf(wait->what, room, "%s", otherwise);
    } else if (event->kind == EVENT_LOCK) {
        wait->lock = lock_name_of(event);
        wait->wants_to_share = event->mode == FAR_LOCK_SHARED;
        if (event->is_word || event->rank == FAR_ALL)
            snprintf(wait->what, room, "a lock");
        else
            snprintf(wait->what, room, "the lock of PE %d",
                     region_process(event->region, event->rank));
    } else if (event->kind == EVENT_COLLECTIVE) {
        snprintf(wait->what, room, "the rest of %d PEs", event->team->size);
    } else if (event->kind == EVENT_WATCH &&
               site_describe_variable((uintptr_t)event->source, variable)) {
        snprintf(wait->what, room, "a write to %.80s", variable);
    } else if (event->kind == EVENT_WATCH) {
        snprintf(wait->what, room, "a write by another PE");
    }
}

static void add_wait(struct checker *checker, const void *token, const struct event *event,
                     const char *what)
{
    int place = place_of(checker, NULL);
    if (place < 0)
        return;
    const far_job *job = checker->observer.job;
    const char *name = event ? event_call(job, event) : observer_call(job);
    struct recorded_wait *wait = &checker->area->waits[place];
    *wait = (struct recorded_wait){
        .is_used = true, .call = call_intern(checker, name ? name : "a call", site_of_caller())};
    describe(event, what, wait);
    /* The members of this process's other jobs may write to its memory too. */
    bool is_open =
        event && event->kind == EVENT_WATCH &&
        (checker_count > 1 || (event->source && is_shared_with_strangers(event->source)));
    checker->waiting[place] =
        (struct waiting_thread){token, (pid_t)syscall(SYS_gettid), true, is_open};
    checker->waiting_count++;
}

void deadlock_end_wait(struct checker *checker, const void *token)
{
    if (checker->waiting_count == 0)
        return;
    spin_lock(&checker->lock);
    int place = place_of(checker, token);
    if (place >= 0) {
        set_stuck(checker, false);
        checker->area->thread_in_host = 0;
        checker->area->waits[place].is_used = false;
        checker->waiting[place].token = NULL;
        checker->waiting_count--;
    }
    spin_unlock(&checker->lock);
}

void deadlock_enter_host(struct checker *checker, const struct event *event)
{
    spin_lock(&checker->lock);
    add_wait(checker, event, event, "");
    checker->area->thread_in_host = (pid_t)syscall(SYS_gettid);
    set_stuck(checker, true);
    spin_unlock(&checker->lock);
}

/* Waits for operations do not count, because those complete by themselves. Nor do waits for the
 * program's own condition, which may depend on anything. */
static bool needs_another_process(const struct waiter *waiter, const struct event *event)
{
    if (waiter->timed || waiter->holding_back)
        return false;
    if (!event)
        return waiter->is_on_others;
    return event->kind == EVENT_COLLECTIVE || event->kind == EVENT_LOCK ||
           event->kind == EVENT_WATCH;
}

void deadlock_watch(struct checker *checker, const struct waiter *waiter, enum wait_phase phase,
                    const struct event *event)
{
    if (phase == WAIT_ENDS)
        deadlock_end_wait(checker, waiter);
    if (phase != WAIT_GOES_ON || !needs_another_process(waiter, event))
        return;
    int64_t now = clock_ns();
    if (now - waiter->began_ns < LONG_WAIT)
        return;
    spin_lock(&checker->lock);
    struct waiting_thread *waiting = recorded_wait_of(checker, (pid_t)syscall(SYS_gettid));
    if (waiting) /* a wait for a lock has inner waits */
        waiting->has_looked = true;
    else
        add_wait(checker, waiter, event, waiter->what);
    if (now - checker->looked_ns >= BETWEEN_LOOKS && have_all_threads_looked(checker)) {
        checker->looked_ns = now;
        look_at_self(checker, waiter->job);
        look_at_all(checker, now);
    }
    spin_unlock(&checker->lock);
}
