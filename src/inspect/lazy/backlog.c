/* Choosing which held operations to release, and in what order. They are released on their own
 * context, so the program's fences and flushes apply to them as usual. */
#include "inspect/lazy/backlog.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "core/context.h"
#include "inspect/imports/library.h"

/* The limits of one context. MOST_WRITES is small because ordering the writes takes quadratic time,
 * and MOST_FETCHES because each flush of one target goes through them all. */
enum { MOST_WRITES = 512, MOST_FETCHES = 1024 };
/* A larger put is taken for data, and not for a flag that its target polls. */
enum { LARGEST_FLAG = 64 };

struct backlog {
    struct observer *lazy;
    far_context *context;
    uint64_t seed;

    /* This is held from choosing operations until the core has them, even across waits. A callback
     * never takes it. */
    pthread_mutex_t releasing;
    _Atomic uint64_t
        passed_epoch; /* sequentially consistent; backlog_lets_pass reads it unlocked */

    pthread_mutex_t lock; /* guards what follows; never held across a wait */
    struct link writes;   /* oldest first: operations that a peer may be waiting for */
    struct link fetches;  /* operations whose effect is not needed before a flush */
    size_t write_count, fetch_count;
    size_t unreleased; /* the writes, including those that are being released */
    uint64_t epoch, posted;
    bool has_order;        /* some of them may have to precede an operation that is posted now */
    bool has_sequence;     /* some of them may be in sequence */
    uint64_t fenced_epoch; /* begun by the latest fence that found writes unreleased */
    _Atomic int64_t due_ns[TRIGGERS];
    const void *_Atomic poster; /* names the thread that posted last */
};

struct choice {
    enum { FOR_PROCESS, OLDER_HALF, DUE, BEFORE } kind;
    int process;
    bool completes;
    enum trigger trigger;
    int64_t now;
    struct ordering later;
};

struct chosen {
    struct held *held;
    struct ordering ordering;
    size_t blockers; /* chosen ones that have to go before it, and have not */
};

static FAST_THREAD_LOCAL bool is_releasing;

static struct held *held_at(struct link *item)
{
    return CONTAINER_OF(item, struct held, in_list);
}

struct backlog *backlog_create(struct observer *lazy, far_context *context, uint64_t seed)
{
    struct backlog *backlog = allocate_or_wait(sizeof *backlog);
    *backlog =
        (struct backlog){.lazy = lazy, .context = context, .seed = seed, .due_ns = {NEVER, NEVER}};
    pthread_mutex_init(&backlog->releasing, NULL);
    pthread_mutex_init(&backlog->lock, NULL);
    list_init(&backlog->writes);
    list_init(&backlog->fetches);
    return backlog;
}

void backlog_free(struct backlog *backlog)
{
    LIST_EACH (item, &backlog->writes)
        held_free(held_at(item));
    LIST_EACH (item, &backlog->fetches)
        held_free(held_at(item));
    pthread_mutex_destroy(&backlog->lock);
    pthread_mutex_destroy(&backlog->releasing);
    free(backlog);
}

/* ---- Choosing ---- */

static bool is_for(const struct backlog *backlog, const struct held *held, int process)
{
    if (process == ALL_NEIGHBOURS)
        return is_neighbour(&backlog->lazy->job->peers, held->ordering.process);
    return process == FAR_ALL || held->ordering.process == process;
}

static bool is_wanted(const struct backlog *backlog, const struct choice *choice,
                      const struct held *held, size_t newer)
{
    switch (choice->kind) {
    case FOR_PROCESS:
        return is_for(backlog, held, choice->process);
    case OLDER_HALF:
        return newer >= backlog->write_count / 2;
    case DUE:
        return held->due_ns[choice->trigger] <= choice->now;
    default:
        return must_precede(&held->ordering, &choice->later, backlog->lazy->job->ordered);
    }
}

/* Moves the wanted writes, and all that must precede them, from the list to `chosen`, newest
 * first. */
static size_t choose_locked(struct backlog *backlog, const struct choice *choice,
                            struct chosen *chosen)
{
    bool is_ordered = backlog->lazy->job->ordered;
    int64_t due_ns[TRIGGERS] = {NEVER, NEVER};
    const struct site_history *counted = NULL;
    size_t count = 0;
    size_t newer = 0;
    for (struct link *item = backlog->writes.previous, *older; item != &backlog->writes;
         item = older) {
        struct held *held = held_at(item);
        older = item->previous;
        bool goes = is_wanted(backlog, choice, held, newer++);
        if (goes && choice->kind == DUE && held->history != counted) {
            site_history_count(held->history, choice->trigger);
            counted = held->history;
        }
        for (size_t i = 0; i < count; i++)
            if (must_precede(&held->ordering, &chosen[i].ordering, is_ordered)) {
                chosen[i].blockers++;
                goes = true;
            }
        for (int trigger = 0; trigger < TRIGGERS && !goes; trigger++)
            due_ns[trigger] =
                held->due_ns[trigger] < due_ns[trigger] ? held->due_ns[trigger] : due_ns[trigger];
        if (goes) {
            list_remove(item);
            chosen[count++] = (struct chosen){held, held->ordering, 0};
        }
    }
    backlog->write_count -= count;
    for (int trigger = 0; trigger < TRIGGERS; trigger++)
        backlog->due_ns[trigger] = due_ns[trigger];
    return count;
}

/* ---- Releasing ---- */

/* Repeats the program's fence, which reached the core while the operations that it orders were
 * still held. */
static void enter_epoch(struct backlog *backlog, uint64_t epoch)
{
    if (backlog->passed_epoch != epoch)
        (void)far_fence(backlog->context, backlog->lazy->job);
    backlog->passed_epoch = epoch;
}

static void release(struct backlog *backlog, struct held *held, bool completes, bool overtakes)
{
    const struct posting *posting = &held->posting;
    bool may_be_flag = posting->signal || posting->notice ||
                       (posting->kind != POSTING_GET && posting->size <= LARGEST_FLAG);
    struct site_history *history = held->history;
    enter_epoch(backlog, held->ordering.epoch);
    if (!completes && held_can_keep_result(held)) {
        held_fetch(held, backlog->lazy);
        pthread_mutex_lock(&backlog->lock);
        list_append(&backlog->fetches, &held->in_list);
        backlog->fetch_count++;
        pthread_mutex_unlock(&backlog->lock);
    } else {
        held_release(held, backlog->lazy);
    }
    if (overtakes && may_be_flag)
        site_history_pause(history);
}

/* The newest operation that nothing blocks is released first, which exposes the usual mistake
 * whatever the seed is. After that, one in three is taken from a random place. */
static void release_shuffled(struct backlog *backlog, struct chosen *chosen, size_t count,
                             bool completes)
{
    bool is_ordered = backlog->lazy->job->ordered;
    uint64_t random = hash_add(backlog->seed, chosen[0].held->number);
    for (size_t left = count; left > 0; left--) {
        random = hash_add(random, left);
        size_t at = left < count && random % 3 == 0 ? (random >> 32) % left : 0;
        while (chosen[at].blockers > 0) /* the oldest has none */
            at++;
        struct chosen next = chosen[at];
        for (size_t i = 0; i < at; i++)
            chosen[i].blockers -= must_precede(&next.ordering, &chosen[i].ordering, is_ordered);
        memmove(&chosen[at], &chosen[at + 1], (left - 1 - at) * sizeof *chosen);
        release(backlog, next.held, completes, at < left - 1);
    }
}

/* release_writes and release_fetches need `releasing` to be held. */
static void release_writes(struct backlog *backlog, struct choice *choice)
{
    pthread_mutex_lock(&backlog->lock);
    choice->later.epoch = backlog->epoch;
    struct chosen *chosen = allocate_or_wait((backlog->write_count + 1) * sizeof *chosen);
    size_t count = choose_locked(backlog, choice, chosen);
    pthread_mutex_unlock(&backlog->lock);
    if (count > 0) {
        release_shuffled(backlog, chosen, count, choice->completes);
        pthread_mutex_lock(&backlog->lock);
        backlog->unreleased -= count;
        backlog->has_order = backlog->has_order && backlog->unreleased > 0;
        backlog->has_sequence = backlog->has_sequence && backlog->unreleased > 0;
        pthread_mutex_unlock(&backlog->lock);
    }
    free(chosen);
}

static void release_fetches(struct backlog *backlog, int process, size_t most)
{
    struct link taken;
    list_init(&taken);
    pthread_mutex_lock(&backlog->lock);
    LIST_EACH (item, &backlog->fetches) {
        if (most == 0 || !is_for(backlog, held_at(item), process))
            continue;
        list_remove(item);
        list_append(&taken, item);
        backlog->fetch_count--;
        most--;
    }
    pthread_mutex_unlock(&backlog->lock);
    LIST_EACH (item, &taken)
        held_release(held_at(item), backlog->lazy);
}

static void begin_releasing(struct backlog *backlog)
{
    pthread_mutex_lock(&backlog->releasing);
    is_releasing = true;
}

static void end_releasing(struct backlog *backlog)
{
    is_releasing = false;
    pthread_mutex_unlock(&backlog->releasing);
}

/* ---- What the program does ---- */

void backlog_add(struct backlog *backlog, struct held *held)
{
    bool is_ordered = backlog->lazy->job->ordered;
    bool only_fetches = held->posting.kind == POSTING_GET && !held->posting.notice &&
                        held->posting.completion == FAR_BY_FLUSH && !is_ordered;
    bool may_wait =
        !completion_is_no_wait(held->posting.completion) && !library.completion_in_callback();
    int64_t now = clock_ns();
    held->history = site_history_of_caller();
    pthread_mutex_lock(&backlog->lock);
    held->ordering.epoch = backlog->epoch;
    held->number = backlog->posted++;
    backlog->poster = &is_releasing;
    list_append(only_fetches ? &backlog->fetches : &backlog->writes, &held->in_list);
    backlog->fetch_count += only_fetches;
    if (!only_fetches) {
        backlog->write_count++;
        backlog->unreleased++;
        backlog->has_order = backlog->has_order || is_ordered;
        backlog->has_sequence = backlog->has_sequence || held->ordering.is_in_sequence;
        for (enum trigger trigger = 0; trigger < TRIGGERS; trigger++) {
            held->due_ns[trigger] = now + site_history_delay_ns(held->history, trigger);
            if (held->due_ns[trigger] < backlog->due_ns[trigger])
                backlog->due_ns[trigger] = held->due_ns[trigger];
        }
    }
    bool is_full = held_are_too_many();
    bool has_many_writes = backlog->write_count > (is_full ? 0 : MOST_WRITES);
    bool has_many_fetches = is_full || backlog->fetch_count > MOST_FETCHES;
    pthread_mutex_unlock(&backlog->lock);
    if (!(has_many_writes || has_many_fetches) || !may_wait)
        return;
    begin_releasing(backlog);
    if (has_many_writes)
        release_writes(backlog, &(struct choice){.kind = OLDER_HALF});
    if (has_many_fetches)
        release_fetches(backlog, FAR_ALL, is_full ? SIZE_MAX : MOST_FETCHES / 2);
    end_releasing(backlog);
}

void backlog_fence(struct backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    backlog->epoch++;
    backlog->has_order = backlog->unreleased > 0;
    if (backlog->has_order)
        backlog->fenced_epoch = backlog->epoch;
    pthread_mutex_unlock(&backlog->lock);
}

bool backlog_is_full(struct backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    bool is_full = backlog->write_count >= MOST_WRITES || held_are_too_many();
    pthread_mutex_unlock(&backlog->lock);
    return is_full;
}

bool backlog_lets_pass(struct backlog *backlog, const struct posting *posting)
{
    struct ordering later = ordering_of(posting);
    if (!later.is_fenced && !backlog->lazy->job->ordered)
        return true;
    pthread_mutex_lock(&backlog->lock);
    bool must_follow = backlog->has_order || backlog->passed_epoch < backlog->fenced_epoch ||
                       (backlog->has_sequence && later.is_in_sequence);
    pthread_mutex_unlock(&backlog->lock);
    return !must_follow;
}

void backlog_complete(struct backlog *backlog, int process)
{
    if (library.completion_in_callback()) {
        static atomic_flag warned = ATOMIC_FLAG_INIT;
        if (!atomic_flag_test_and_set(&warned))
            say("lazy: a callback may not wait, so its flush completes nothing");
        return;
    }
    begin_releasing(backlog);
    /* A get that is posted after a write may miss it; and one posted before may see it. */
    bool fetches_first = hash_add(backlog->seed, backlog->passed_epoch + (uint64_t)process) % 2;
    if (fetches_first)
        release_fetches(backlog, process, SIZE_MAX);
    release_writes(backlog,
                   &(struct choice){.kind = FOR_PROCESS, .process = process, .completes = true});
    if (!fetches_first)
        release_fetches(backlog, process, SIZE_MAX);
    end_releasing(backlog);
}

void backlog_deliver(struct backlog *backlog, int process)
{
    if (library.completion_in_callback())
        return;
    begin_releasing(backlog);
    release_writes(backlog, &(struct choice){.kind = FOR_PROCESS, .process = process});
    end_releasing(backlog);
}

int backlog_make_way(struct backlog *backlog, const struct posting *posting)
{
    struct choice choice = {.kind = BEFORE, .later = ordering_of(posting)};
    if (!choice.later.is_fenced && !backlog->lazy->job->ordered)
        return FAR_OK;
    if (library.completion_in_callback()) {
        pthread_mutex_lock(&backlog->lock);
        bool has_order = backlog->has_order && posting->size > 0;
        pthread_mutex_unlock(&backlog->lock);
        return has_order ? completion_forbid_in_callback("a fetch with no completion") : FAR_OK;
    }
    begin_releasing(backlog);
    release_writes(backlog, &choice);
    enter_epoch(backlog, choice.later.epoch);
    end_releasing(backlog);
    return FAR_OK;
}

void backlog_release_due(struct backlog *backlog, enum trigger trigger)
{
    /* Releasing may block on a full target. A waiting thread therefore releases only a backlog that
     * it posted to last, so that it never blocks in another thread's place. */
    if (trigger == TRIGGER_WAIT && backlog->poster != &is_releasing)
        return;
    int64_t due_ns = backlog->due_ns[trigger];
    int64_t now = due_ns == NEVER ? 0 : clock_ns();
    if (due_ns > now || pthread_mutex_trylock(&backlog->releasing) != 0)
        return;
    is_releasing = true;
    release_writes(backlog, &(struct choice){.kind = DUE, .trigger = trigger, .now = now});
    end_releasing(backlog);
}

int64_t backlog_due_ns(const struct backlog *backlog, enum trigger trigger)
{
    return backlog->due_ns[trigger];
}

bool backlog_is_releasing(void)
{
    return is_releasing;
}
