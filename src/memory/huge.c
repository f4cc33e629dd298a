/* The thread watches how much of the pool is in memory, and walks the pool when that has grown. */
#include "memory/huge.h"

#include "base/signals.h"
#include "base/sleep.h"
#include "memory/backing.h"
#include "memory/held.h"
#include "memory/pages.h"
#include "memory/quiesce.h"
#include <pthread.h>
#include <stdlib.h>

#define SHORTEST_NAP (4 * MILLISECOND)
#define LONGEST_NAP (256 * MILLISECOND)
#define LONGEST_BURST MILLISECOND

enum {
    REST_PER_WORK = 24,  /* so that the thread takes 4% of a core at most */
    GROWTH_DIVISOR = 32, /* growth below this fraction waits until the pool stops growing */
    HOLE_DIVISOR = 16,   /* a huge page may fill holes of up to this fraction of itself */
    SMALLEST_PAGE = 4096
};

struct collapser {
    pthread_t thread;
    _Atomic uint32_t is_stopping;
};

/* Changes need the backing's lock. */
static struct collapser *running;
static int jobs;
static _Atomic bool is_expected;
static void (*_Atomic periodic)(void);

/* Sleeps without holding up adoption. Returns false if the thread should exit. */
static bool nap(struct collapser *collapser, int64_t ns)
{
    quiesce_leave();
    sleep_on(&collapser->is_stopping, false, ns);
    quiesce_enter();
    return !atomic_load(&collapser->is_stopping);
}

static bool is_filled(struct range block)
{
    unsigned char is_resident[HUGE_GRAIN / SMALLEST_PAGE];
    size_t holes = 0;
    for (uintptr_t at = block.begin; at < block.end; at += HUGE_GRAIN) {
        if (mincore(pointer_to(at), HUGE_GRAIN, is_resident) != 0)
            return false;
        for (size_t i = 0; i < HUGE_GRAIN / page_size(); i++)
            holes += !(is_resident[i] & 1);
    }
    return holes * page_size() <= range_size(block) / HOLE_DIVISOR;
}

/* Collapses the next huge page that has data, if it is nearly full. Returns the address at which
 * to continue, or zero. */
static uintptr_t collapse_next(uintptr_t from)
{
    backing_lock();
    struct range held = held_from(from);
    struct range rest = {max_size(from, held.begin), held.end};
    struct range data = {0, 0};
    uintptr_t next = held.end;
    if (backing_next_data(backing_descriptor(), &rest, &data)) {
        struct range block =
            range_around((struct range){data.begin, data.begin + 1}, huge_page_size());
        if (range_covers(held, block) && is_filled(block))
            pages_make_huge(block);
        next = block.end;
    }
    backing_unlock();
    return next;
}

static int64_t own_time_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

static void collapse_all(struct collapser *collapser)
{
    int64_t rested = own_time_ns();
    for (uintptr_t at = collapse_next(0); at != 0; at = collapse_next(at)) {
        int64_t work = own_time_ns() - rested;
        if (work >= LONGEST_BURST && !nap(collapser, work * REST_PER_WORK))
            return;
        rested += work >= LONGEST_BURST ? work : 0;
    }
}

/* The function may be slow, so it is not called after each of the short naps. */
static void call_periodic(int64_t *due_ns)
{
    if (!periodic || clock_ns() < *due_ns)
        return;
    backing_lock();
    periodic();
    backing_unlock();
    *due_ns = clock_ns() + LONGEST_NAP / 2;
}

static size_t resident_now(void)
{
    backing_lock();
    size_t resident = backing_resident(backing_descriptor());
    backing_unlock();
    return resident;
}

static void *run(void *collapser)
{
    pthread_setname_np(pthread_self(), "farside-huge");
    quiesce_enter();
    size_t previous = 0;
    size_t walked = 0; /* the least that has been resident since the last walk began */
    int64_t periodic_due_ns = 0;
    for (int64_t nap_ns = SHORTEST_NAP; nap(collapser, nap_ns);) {
        call_periodic(&periodic_due_ns);
        size_t resident = resident_now();
        nap_ns = resident > previous ? SHORTEST_NAP : nap_ns * (nap_ns < LONGEST_NAP ? 2 : 1);
        previous = resident;
        walked = min_size(walked, resident);
        if (resident - walked > (nap_ns < LONGEST_NAP ? walked / GROWTH_DIVISOR : 0)) {
            walked = resident;
            collapse_all(collapser);
        }
    }
    quiesce_leave();
    return NULL;
}

/* Huge pages are only an optimisation, so a failure to start the thread is not an error. */
static void start(void)
{
    running = calloc(1, sizeof *running);
    sigset_t before = signals_block_all();
    if (running && pthread_create(&running->thread, NULL, run, running) == 0) {
        quiesce_count_agent(1);
    } else {
        free(running);
        running = NULL;
    }
    signals_restore(&before);
}

void huge_count_job(int change)
{
    struct collapser *ending = NULL;
    quiesce_enter();
    backing_lock();
    jobs += change;
    if (jobs == 0) {
        ending = running;
        running = NULL;
    } else if (!running && atomic_load(&is_expected) && pages_huge_allowed()) {
        start();
    }
    backing_unlock();
    quiesce_leave();
    if (!ending)
        return;
    quiesce_count_agent(-1);
    atomic_store(&ending->is_stopping, true);
    wake_sleepers(&ending->is_stopping);
    pthread_join(ending->thread, NULL);
    free(ending);
}

void huge_expect(void)
{
    /* An allocation must not wait for an adoption to end. The next allocation tries again. */
    if (atomic_load(&is_expected) || !quiesce_try_enter())
        return;
    atomic_store(&is_expected, true);
    huge_count_job(0);
    quiesce_leave();
}

void huge_call_periodically(void (*function)(void))
{
    periodic = function;
    huge_expect();
}

void huge_reset_in_child(void)
{
    free(running);
    running = NULL;
    jobs = 0;
    atomic_store(&is_expected, false);
}
