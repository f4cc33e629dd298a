/* Several threads of each PE in the library at once. */
#include "shmem/suite.h"
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 200, BYTES = 1000 };

static long counter, ticket_total;
static char mailboxes[THREADS][BYTES];

static void put_and_complete(shmem_ctx_t ctx, int thread)
{
    char data[BYTES];
    long tickets = 0;
    for (int round = 0; round < ROUNDS; round++) {
        fill_bytes(data, BYTES, round + thread);
        shmem_ctx_putmem_nbi(ctx, mailboxes[thread], data, BYTES, right);
        shmem_ctx_quiet(ctx);
        memset(data, 0, BYTES);
        shmem_ctx_getmem_nbi(ctx, data, mailboxes[thread], BYTES, right);
        shmem_ctx_quiet(ctx);
        CHECK(holds_bytes(data, BYTES, round + thread));
        tickets += shmem_ctx_long_atomic_fetch_inc(ctx, &counter, 0);
    }
    shmem_ctx_long_atomic_add(ctx, &ticket_total, tickets, 0);
}

/* Each ticket was drawn exactly once. */
static void expect_tickets(long threads)
{
    long drawn = threads * ROUNDS * pes;
    shmem_barrier_all();
    if (me == 0) {
        CHECK_EQUAL(counter, drawn);
        CHECK_EQUAL(ticket_total, drawn * (drawn - 1) / 2);
        counter = ticket_total = 0;
    }
}

static void use_default_context(int thread)
{
    put_and_complete(SHMEM_CTX_DEFAULT, thread);
}

static void threads_share_a_context(void)
{
    int provided = -1;
    shmem_query_thread(&provided);
    CHECK_EQUAL(provided, SHMEM_THREAD_MULTIPLE);
    run_threads(THREADS, use_default_context);
    expect_tickets(THREADS);
}

static atomic_int finished;

/* The thread sanitizer sees it if the last thread's quiet touches the others' contexts. */
static void use_private_context_or_quiet(int thread)
{
    if (thread == THREADS - 1) {
        for (; finished < THREADS - 1; usleep(50))
            shmem_quiet();
        return;
    }
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx), 0);
    put_and_complete(ctx, thread);
    shmem_ctx_destroy(ctx);
    finished++;
}

static void quiet_leaves_private_contexts_alone(void)
{
    run_threads(THREADS, use_private_context_or_quiet);
    expect_tickets(THREADS - 1);
}

static shmem_team_t teams[THREADS];

static void split_and_reduce(int thread)
{
    static long inputs[THREADS];
    static long sums[THREADS];
    for (long round = 0; round < 20; round++) {
        shmem_team_t child;
        CHECK_EQUAL(shmem_team_split_strided(teams[thread], 0, 1, pes, NULL, 0, &child), 0);
        inputs[thread] = round * thread + me;
        CHECK_EQUAL(shmem_long_sum_reduce(child, &sums[thread], &inputs[thread], 1), 0);
        CHECK_EQUAL(sums[thread], round * thread * pes + pes * (pes - 1) / 2);
        shmem_team_destroy(child);
    }
}

static void collectives_on_different_teams(void)
{
    for (int i = 0; i < THREADS; i++)
        teams[i] = reversed_team();
    run_threads(THREADS, split_and_reduce);
    for (int i = 0; i < THREADS; i++)
        shmem_team_destroy(teams[i]);
}

/* A baton visits every thread of every PE, so each wait depends on threads that it must not block.
 */
static void pass_baton(int thread)
{
    static long batons[THREADS];
    bool first = me == 0 && thread == 0;
    int next = (thread + 1) % THREADS;
    for (long lap = 1; lap <= 5; lap++) {
        shmem_long_wait_until(&batons[thread], SHMEM_CMP_GE, lap - first);
        CHECK_EQUAL(shmem_long_atomic_fetch_inc(&batons[next], next ? me : right), lap - 1);
    }
}

static void a_wait_blocks_only_its_thread(void)
{
    run_threads(THREADS, pass_baton);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(threads_share_a_context),
        CASE(quiet_leaves_private_contexts_alone),
        CASE(collectives_on_different_teams),
        CASE(a_wait_blocks_only_its_thread),
    };
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
