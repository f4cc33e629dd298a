/* The bytes that batches and connections take, and that a stalled peer does not take them all. */
#include "support/troupe.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

enum { MEMBERS = 3, STALLED = 2, CONTEXTS = 1024, THREADS = 4 };

#define PIECE (15 * KIB) /* nearly a whole batch */
#define BUFFERS (4 * MIB)
#define WAITING_FOR_ONE_PEER (8 * MIB)
#define OVERHEAD (2 * MIB) /* lanes, sockets' chunks and malloc's own */

static far_region *region;
static uint64_t *memory;
static uint64_t ones[PIECE / sizeof(uint64_t)];
static far_context *contexts[CONTEXTS];
static _Atomic size_t posted;

/* A sanitizer's allocator leaves this at zero, so there only the results are checked. */
static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void check_heap(size_t most)
{
    if (heap_in_use() > most)
        FAIL("the heap holds %zu bytes too many", heap_in_use() - most);
}

static size_t set_up(void)
{
    join();
    CHECK_OK(far_region_allocate(world, PIECE, NULL, (void **)&memory, &region));
    for (int target = 0; target < members; target++)
        CHECK_OK(far_get(NULL, region, target, 0, ones, 8, NULL));
    for (size_t i = 0; i < PIECE / sizeof *ones; i++)
        ones[i] = 1;
    for (int i = 0; i < CONTEXTS; i++)
        CHECK_OK(far_context_create(job, 0, &contexts[i]));
    CHECK_OK(far_barrier(world));
    troupe_meet();
    return heap_in_use();
}

static void add(far_context *context, int target, size_t size)
{
    CHECK_OK(far_accumulate(context, region, target, 0, FAR_UINT64, FAR_SUM, ones, NULL,
                            size / sizeof *ones, NULL));
}

static uint64_t final_sum(void)
{
    CHECK_OK(far_region_flush(region, FAR_ALL));
    CHECK_OK(far_barrier(world));
    return memory[0];
}

/* The short additions leave batches open, which other threads send when they refill the pool. */
static void *use_every_context(void *unused)
{
    for (int i = 0; i < CONTEXTS; i++)
        for (int turn = 0; turn < 3; turn++)
            add(contexts[i], (rank + 1) % MEMBERS, turn == 0 ? PIECE / 2 : 8);
    return unused;
}

static void share_among_contexts(void)
{
    size_t before = set_up();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, use_every_context, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK_EQUAL(final_sum(), THREADS * CONTEXTS * 3);
    check_heap(before + BUFFERS + OVERHEAD);
    leave();
}

static void *flood(void *unused)
{
    for (; posted < 3 * (size_t)CONTEXTS; posted++)
        add(contexts[posted % CONTEXTS], STALLED, PIECE);
    return unused;
}

static void pass_a_stalled_peer(void)
{
    size_t before = set_up();
    if (rank == 0) {
        pthread_t thread;
        stop_member(STALLED);
        CHECK_EQUAL(pthread_create(&thread, NULL, flood, NULL), 0);
        AWAIT(posted > 0);
        for (size_t seen = 0; seen != posted; sleep_ms(100))
            seen = posted;
        check_heap(before + BUFFERS + WAITING_FOR_ONE_PEER + OVERHEAD);
        for (int i = 0; i < CONTEXTS; i++)
            add(NULL, 1, PIECE);
        CHECK_OK(far_flush(NULL, world, 1));
        kill(stage->pids[STALLED], SIGCONT);
        pthread_join(thread, NULL);
    }
    CHECK_EQUAL(final_sum(), rank == STALLED ? 3 * CONTEXTS : rank * CONTEXTS);
    leave();
}

/* Member 0 only receives, in whole batches, from one peer and then from all the others. */
static void receive_from_many(void)
{
    enum { BATCHES = 64, FOR_A_CONNECTION = 1024 };
    size_t with_one = 0;
    join();
    CHECK_OK(far_region_allocate(world, PIECE, NULL, (void **)&memory, &region));
    for (int senders = 1; senders < members; senders += members - 2) {
        troupe_meet();
        for (int i = 0; rank > 0 && rank <= senders && i < BATCHES; i++)
            add(NULL, 0, PIECE);
        CHECK_OK(far_flush(NULL, world, 0));
        troupe_meet();
        with_one = senders == 1 ? heap_in_use() : with_one;
    }
    if (rank == 0)
        check_heap(with_one + (size_t)members * FOR_A_CONNECTION);
    troupe_meet();
    leave();
}

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 2);
    setenv("FARSIDE_NODE_SIZE", "1", 0);
    setenv("FARSIDE_PORTS", "1", 1);
    if (strcmp(arguments[1], "connections") == 0)
        troupe_run(MAX_MEMBERS, receive_from_many, NOBODY);
    else
        troupe_run(MEMBERS,
                   strcmp(arguments[1], "stalled") == 0 ? pass_a_stalled_peer
                                                        : share_among_contexts,
                   NOBODY);
    return 0;
}
