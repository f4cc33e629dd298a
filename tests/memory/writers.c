/* No write of another thread is lost while pages are adopted or restored. */
#include "case.h"

#include "memory/backing.h"
#include "memory/cma_gate.h"
#include "memory/mappings.h"
#include "memory/quiesce.h"
#include <sched.h>
#include <stdatomic.h>

enum { PAGES = 16, ROUNDS = 100 };

struct writer {
    void (*write)(struct writer *writer);
    long *counters[2];
    bool is_agent;
    int pipe[2];
    long count;
    atomic_bool started, stop;
    pthread_t thread;
};

static void add(struct writer *writer)
{
    for (int i = 0; i < 2; i++)
        ++*(volatile long *)writer->counters[i];
}

static void add_through_kernel(struct writer *writer)
{
    for (int i = 0; i < 2; i++) {
        long next = *writer->counters[i] + 1;
        CHECK_EQUAL(write(writer->pipe[1], &next, sizeof next), sizeof next);
        CHECK_EQUAL(read(writer->pipe[0], writer->counters[i], sizeof next), sizeof next);
    }
}

static void *keep_writing(void *argument)
{
    struct writer *writer = argument;
    while (!writer->stop) {
        if (writer->is_agent)
            quiesce_enter();
        writer->write(writer);
        if (writer->is_agent)
            quiesce_leave();
        if (writer->count++ == 0)
            writer->started = true;
    }
    return NULL;
}

static void start(struct writer *writer, char *first, char *second)
{
    writer->counters[0] = (long *)(void *)first;
    writer->counters[1] = (long *)(void *)second;
    CHECK_EQUAL(pipe(writer->pipe), 0);
    CHECK_EQUAL(pthread_create(&writer->thread, NULL, keep_writing, writer), 0);
    while (!writer->started)
        sched_yield();
}

static void finish(struct writer *writer)
{
    writer->stop = true;
    pthread_join(writer->thread, NULL);
    CHECK_EQUAL(*writer->counters[0], writer->count);
    CHECK_EQUAL(*writer->counters[1], writer->count);
}

static void write_within(void (*write)(struct writer *))
{
    char *pages = map_pages(PAGES * PAGE);
    memset(pages + PAGE, 1, (PAGES - 2) * PAGE);
    struct writer writer = {.write = write};
    start(&writer, pages, pages + (PAGES - 1) * PAGE);
    for (int round = 0; round < ROUNDS; round++) {
        struct share share = acquire(pages, PAGES * PAGE);
        CHECK_EQUAL(share.size, 0);
        CHECK_EQUAL(share.reason, SHARE_THREADS);
        share_release(&share);
    }
    finish(&writer);
    CHECK(!is_shared(pages));
}

CASE(a_thread_writes_within)
{
    write_within(add);
}

CASE(the_kernel_writes_for_a_thread)
{
    write_within(add_through_kernel);
}

CASE(a_thread_writes_beside)
{
    char *pages = map_pages(PAGES * PAGE);
    size_t size = PAGES * PAGE - 128;
    fill(pages + 64, size, 5);
    struct writer writer = {.write = add};
    start(&writer, pages, pages + 64 + size);
    for (int round = 0; round < ROUNDS; round++) {
        struct share share = acquire_undisturbed(pages + 64, size);
        CHECK(share.begin == pages + PAGE);
        CHECK_EQUAL(share.size, (PAGES - 2) * PAGE);
        CHECK_EQUAL(share.reason, SHARE_EDGES);
        share_release(&share);
    }
    finish(&writer);
    CHECK(is_filled(pages + 64, size, 5));
}

static void *touch_each_page(void *pages)
{
    for (size_t i = 0; i < 8192; i++)
        ((volatile char *)pages)[i * PAGE] = 1;
    return NULL;
}

CASE(a_thread_touches_fresh_pages)
{
    char *pages = map_pages(8192 * PAGE);
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, touch_each_page, pages), 0);
    struct share share = acquire(pages, 8192 * PAGE);
    pthread_join(thread, NULL);
    share_release(&share);
    for (size_t i = 0; i < 8192; i++)
        CHECK_EQUAL(pages[i * PAGE], 1);
}

CASE(the_agent_is_paused)
{
#ifdef __SANITIZE_THREAD__
    skip("ThreadSanitizer runs a thread of its own");
#endif
    char *pages = map_pages(PAGES * PAGE);
    memset(pages + 2 * PAGE, 1, (PAGES - 2) * PAGE);
    struct writer agent = {.write = add, .is_agent = true};
    start(&agent, pages, pages + PAGE);
    quiesce_count_agent(1);
    for (int round = 0; round < ROUNDS; round++) {
        struct share share = acquire(pages + 64, PAGES * PAGE - 128);
        CHECK_EQUAL(share.reason, SHARE_WHOLE);
        share_release(&share);
    }
    quiesce_count_agent(-1);
    finish(&agent);
}

CASE(a_callback_cannot_pause_the_agent)
{
    char *pages = map_pages(PAGE);
    start_bystander();
    quiesce_count_agent(1);
    quiesce_enter();
    struct share share = acquire_undisturbed(pages, PAGE);
    CHECK_EQUAL(share.reason, SHARE_THREADS);
    share_release(&share);
    quiesce_leave();
}

CASE(a_thread_appears_before_release)
{
    enum { SHARES = 40 };
    char *pages[SHARES];
    struct share shares[SHARES];
    size_t size = PAGES * PAGE - 128;
    for (int i = 0; i < SHARES; i++) {
        pages[i] = map_pages(PAGES * PAGE);
        fill(pages[i] + 64, size, 7);
        shares[i] = (i % 2 ? acquire : acquire_undisturbed)(pages[i] + 64, size);
        CHECK_EQUAL(shares[i].size, size);
    }
    for (int i = 0; i < SHARES; i++) {
        struct writer writer = {.write = add};
        start(&writer, pages[i], pages[i] + 64 + size);
        share_release(&shares[i]);
        finish(&writer);
        CHECK(!is_shared(pages[i]) && !is_shared(pages[i] + 2 * PAGE));
        CHECK(is_filled(pages[i] + 64, size, 7));

        struct share again = acquire_undisturbed(pages[i], PAGES * PAGE);
        CHECK(again.size == PAGES * PAGE && is_filled(as_peer(pages[i] + 64, size), size, 7));
        share_release(&again);
    }
}

CASE(discarding_zeroes_again_though_threads_appeared)
{
    char *pages = map_pages(PAGES * PAGE);
    fill(pages, PAGES * PAGE, 1);
    struct share share = acquire(pages, PAGES * PAGE);
    start_bystander();
    share_release(&share);
    CHECK(is_filled(pages, PAGES * PAGE, 1));
    CHECK_EQUAL(madvise(pages, PAGES * PAGE, MADV_DONTNEED), 0);
    CHECK(is_zero(pages, PAGES * PAGE));
}

CASE(adopting_again_and_again_takes_no_more_mappings)
{
    char *pages = map_pages(64 * PAGE);
    memset(pages, 1, 64 * PAGE);
    start_bystander();
    for (int round = 0; round < ROUNDS; round++) {
        struct share share = acquire_undisturbed(pages + 8, 63 * PAGE);
        CHECK(share.size >= 62 * PAGE);
        share_release(&share);
    }
    struct mappings mappings;
    struct range rest = range_at(pages, 64 * PAGE);
    int count = 0;
    CHECK(mappings_open(&mappings));
    for (struct mapping mapping; mappings_next(&mappings, &rest, &mapping);)
        count++;
    CHECK(count >= 1 && count <= 3); /* the two edges, and what lies between */
}

static void *churn(void *argument)
{
    unsigned seed = *(unsigned *)argument;
    for (unsigned round = 0; round < ROUNDS; round++) {
        size_t size = 1 + (size_t)rand_r(&seed) % (4 * PAGE);
        char *block = malloc(size);
        void *own = NULL;
        CHECK_OK(far_alloc(round % 16 ? size : MIB + size, &own));
        CHECK(is_zero(own, size) && pool_holds(own, size));
        fill(block, size, round);
        struct share share = acquire_undisturbed(block, size);
        memcpy(own, block, size);
        share_release(&share);
        CHECK(is_filled(block, size, round) && is_filled(own, size, round));
        CHECK_OK(far_free(own));
        free(block);
    }
    return NULL;
}

CASE(threads_allocate_and_adopt_at_once)
{
    pthread_t threads[4];
    unsigned seeds[4] = {1, 2, 3, 4};
    for (int i = 0; i < 4; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, churn, &seeds[i]), 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void *drain(void *gate)
{
    while (!cma_gate_drain(gate))
        continue;
    return NULL;
}

CASE(drain_waits_outside_the_lock)
{
    static struct cma_gate gate;
    pthread_t thread;
    cma_gate_add(&gate);
    CHECK(cma_gate_try_enter(&gate));
    backing_lock();
    CHECK_EQUAL(pthread_create(&thread, NULL, drain, &gate), 0);
    while (!(gate.state & GATE_CLOSED))
        sched_yield();
    cma_gate_leave(&gate);
    CHECK(!cma_gate_try_enter(&gate));
    backing_unlock();
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
    CHECK_EQUAL(gate.state, 0);
    cma_gate_remove(&gate);
}
