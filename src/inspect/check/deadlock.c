/* Finding deadlock. A process is stuck while none of its threads can go on by itself. Once every
 * process has been stuck for a second, and has tested its condition again in that time, nothing can
 * be in flight. */
#include "base/hash.h"
#include "base/sleep.h"
#include "inspect/check/checker.h"
#include "memory/process.h"
#include "net/messages.h"
#include "progress/wait.h"
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#define LONG_WAIT (200 * MILLISECOND)
#define BETWEEN_LOOKS (100 * MILLISECOND)
#define PATIENCE SECOND
enum { LOOKS_NEEDED = 3 };

/* ---- Who holds which lock ---- */

static struct lock_name lock_name_of(const struct event *event)
{
    const struct region_peer *first = event->region->targets;
    return (struct lock_name){((uint64_t)first->process + 1) << 17 | (uint64_t)first->id << 1 |
                                  event->is_word,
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

static void report(struct checker *checker)
{
    if (!finding_claim(checker, hash_add_text(0, "deadlock")))
        return;
    struct finding finding;
    FILE *stream = finding_begin(&finding);
    char call[CALL_TEXT_SIZE];
    fputs("deadlock: every PE waits, and nothing is in flight\n", stream);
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
    finding_print(&finding);
    finding_end_job(checker);
}

/* ---- Whether this process is stuck ---- */

static bool read_of_thread(const char *thread, const char *file, char *text, size_t room)
{
    char path[NAME_MAX + 64];
    snprintf(path, sizeof path, "/proc/self/task/%s/%s", thread, file);
    return read_text(path, text, room);
}

/* Whether the thread sleeps on a futex with no time-out, as in pthread_join, on a condition
 * variable, or in OpenMP's pool. */
static bool sleeps_until_woken(const char *thread)
{
    char text[256];
    if (!read_of_thread(thread, "syscall", text, sizeof text))
        return false;
    /* The call's number, and futex's address, operation, value and time-out. */
    unsigned long words[5];
    char *rest = text;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = strtoul(rest, &rest, 0);
    int operation = (int)words[2] & FUTEX_CMD_MASK;
    return words[0] == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
           words[4] == 0;
}

static bool has_recorded_wait(const struct checker *checker, pid_t thread)
{
    for (int i = 0; i < WAITS; i++)
        if (checker->waiting[i].token && checker->waiting[i].thread == thread)
            return true;
    return false;
}

/* These threads of the library's never post an operation, so they cannot end a deadlock. */
static bool only_serves(const char *name)
{
    return strcmp(name, "farside-agent\n") == 0 || strcmp(name, "farside-probe\n") == 0 ||
           strcmp(name, "farside-huge\n") == 0;
}

static bool thread_is_stuck(const struct checker *checker, const char *thread)
{
    char name[32];
    return has_recorded_wait(checker, (pid_t)strtol(thread, NULL, 10)) ||
           (read_of_thread(thread, "comm", name, sizeof name) && only_serves(name)) ||
           sleeps_until_woken(thread);
}

static bool all_threads_are_stuck(const struct checker *checker)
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
        are_stuck = entry->d_name[0] == '.' || thread_is_stuck(checker, entry->d_name);
    closedir(threads);
    return are_stuck;
}

static void set_stuck(struct checker *checker, bool is_stuck)
{
    if (is_stuck != (checker->area->stuck != 0))
        checker->area->stuck = is_stuck ? ++checker->times_stuck : 0;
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

static void look_at_all(struct checker *checker, int64_t now)
{
    uint64_t sum = 0;
    bool have_all_looked = true;
    for (const struct peer *peer = checker->peers; peer < checker->peers + checker->size; peer++) {
        uint64_t stuck = peer->area->stuck;
        if (stuck == 0)
            return;
        for (int i = 0; i < WAITS; i++)
            if (waits_only_for_waiters(checker, &peer->area->waits[i]))
                return;
        sum += stuck;
        if (!peer->area->is_in_host && peer->area->looks < peer->looks_seen + LOOKS_NEEDED)
            have_all_looked = false;
    }
    /* Each process's `stuck` only grows, so an equal sum means that no process has moved. */
    if (sum == checker->stuck_sum) {
        if (have_all_looked && now - checker->stuck_since_ns >= PATIENCE)
            report(checker);
        return;
    }
    checker->stuck_sum = sum;
    checker->stuck_since_ns = now;
    for (struct peer *peer = checker->peers; peer < checker->peers + checker->size; peer++)
        peer->looks_seen = peer->area->looks;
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
                     event->region->targets[event->rank].process);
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
    checker->waiting[place] = (struct waiting_thread){token, (pid_t)syscall(SYS_gettid)};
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
        checker->area->is_in_host = false;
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
    checker->area->is_in_host = true;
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
    if (!has_recorded_wait(checker,
                           (pid_t)syscall(SYS_gettid))) /* a wait for a lock has inner waits */
        add_wait(checker, waiter, event, waiter->what);
    if (now - checker->looked_ns >= BETWEEN_LOOKS) {
        checker->looked_ns = now;
        set_stuck(checker, net_backlog(waiter->job) == 0 && all_threads_are_stuck(checker));
        checker->area->looks++;
        look_at_all(checker, now);
    }
    spin_unlock(&checker->lock);
}
