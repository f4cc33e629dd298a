/* Contexts and sessions, and the order and completion of what is issued on them. */
#include "shmem/suite.h"

static void every_option(void)
{
    static long total;
    static const long flags[] = {SHMEM_CTX_SERIALIZED, SHMEM_CTX_PRIVATE, SHMEM_CTX_NOSTORE};
    for (int chosen = 0; chosen < 8; chosen++) {
        long options = 0;
        for (int i = 0; i < 3; i++)
            options |= chosen >> i & 1 ? flags[i] : 0;
        shmem_ctx_t ctx = SHMEM_CTX_INVALID;
        CHECK_EQUAL(shmem_ctx_create(options, &ctx), 0);
        CHECK(ctx != SHMEM_CTX_INVALID && ctx != SHMEM_CTX_DEFAULT);
        shmem_ctx_long_atomic_add(ctx, &total, 1L << chosen, right);
        /* Destroying a context completes it. */
        shmem_ctx_destroy(ctx);
    }
    shmem_sync_all();
    CHECK_EQUAL(total, 255);
}

static void a_context_knows_its_team(void)
{
    shmem_team_t reversed = reversed_team();
    shmem_team_t found = SHMEM_TEAM_INVALID;
    shmem_ctx_t ctx;
    CHECK(shmem_ctx_get_team(SHMEM_CTX_DEFAULT, &found) == 0 && found == SHMEM_TEAM_WORLD);
    CHECK(shmem_ctx_get_team(SHMEM_CTX_INVALID, &found) != 0 && found == SHMEM_TEAM_INVALID);
    CHECK_EQUAL(shmem_ctx_create(0, &ctx), 0);
    CHECK(shmem_ctx_get_team(ctx, &found) == 0 && found == SHMEM_TEAM_WORLD);
    shmem_ctx_destroy(ctx);
    CHECK_EQUAL(shmem_team_create_ctx(reversed, 0, &ctx), 0);
    CHECK(shmem_ctx_get_team(ctx, &found) == 0 && found == reversed);

    /* The standard lets these take the invalid context, and do nothing. */
    shmem_ctx_fence(SHMEM_CTX_INVALID);
    shmem_ctx_quiet(SHMEM_CTX_INVALID);
    shmem_ctx_session_start(SHMEM_CTX_INVALID, 0, NULL, 0);
    shmem_ctx_destroy(SHMEM_CTX_INVALID);
    CHECK_EQUAL(shmem_ctx_int_g(ctx, &me, 0), pes - 1);
    shmem_team_destroy(reversed);
}

static void many_contexts_at_once(void)
{
    enum { CONTEXTS = 300 };
    static long total;
    shmem_ctx_t contexts[CONTEXTS];
    for (int i = 0; i < CONTEXTS; i++)
        CHECK_EQUAL(shmem_ctx_create(0, &contexts[i]), 0);
    for (int i = 0; i < CONTEXTS; i++)
        shmem_ctx_long_atomic_inc(contexts[i], &total, right);
    for (int i = 0; i < CONTEXTS; i++)
        shmem_ctx_destroy(contexts[i]);
    shmem_sync_all();
    CHECK_EQUAL(total, CONTEXTS);
}

static void sessions_change_no_result(void)
{
    enum { UPDATES = 1000 };
    static long total;
    static long finished;
    shmem_ctx_session_config_t config = {.total_ops = UPDATES / 2};
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_ctx_create(0, &ctx), 0);
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &config, SHMEM_CTX_SESSION_TOTAL_OPS);
    shmem_ctx_session_start(ctx, 0, NULL, 0);
    for (int i = 0; i < UPDATES; i++)
        shmem_ctx_long_atomic_inc(ctx, &total, right);
    shmem_ctx_fence(ctx);
    shmem_ctx_long_atomic_set(ctx, &finished, 1, right);
    shmem_ctx_session_stop(ctx);
    shmem_ctx_session_stop(ctx);
    shmem_long_wait_until(&finished, SHMEM_CMP_EQ, 1);
    CHECK_EQUAL(total, UPDATES);
    shmem_ctx_destroy(ctx);
}

/* The payload and its flag lie in different kinds of memory, which may travel by different ways. */
static void send_in_order(char *payload, size_t room, long *flag)
{
    static long taken;
    char *source = malloc(room);
    CHECK(source);
    taken = *flag = 0;
    shmem_barrier_all();
    for (int round = 1; round <= 60; round++) {
        size_t bytes = room >> round % 15;
        fill_bytes(source, bytes, round);
        shmem_putmem(payload, source, bytes, right);
        memset(source, 0, bytes);
        shmem_fence();
        shmem_long_atomic_set(flag, round, right);
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, round);
        CHECK(holds_bytes(payload, bytes, round));
        shmem_long_atomic_set(&taken, round, left);
        shmem_long_wait_until(&taken, SHMEM_CMP_GE, round);
    }
    free(source);
    shmem_barrier_all();
}

static void fence_orders_a_flag_after_its_payload(void)
{
    static char payload[256 * KIB];
    static long flag;
    void *heap = symmetric(sizeof payload);
    send_in_order(heap, sizeof payload, &flag);
    send_in_order(payload, sizeof payload, heap);
    shmem_free(heap);
}

static void quiet_for_some_pes(void)
{
    enum { BYTES = 100000 };
    static char source[BYTES];
    char *dest = symmetric(BYTES);
    shmem_team_t reversed = reversed_team();
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_team_create_ctx(reversed, 0, &ctx), 0);

    fill_bytes(source, BYTES, me);
    shmem_putmem_nbi(dest, source, BYTES, right);
    shmem_pe_quiet(NULL, 0);
    shmem_pe_quiet((int[]){left, right}, 2);
    shmem_sync_all();
    CHECK(holds_bytes(dest, BYTES, left));

    int target = pes - 1 - right;
    shmem_ctx_getmem_nbi(ctx, dest, source, BYTES, target);
    shmem_ctx_pe_quiet(ctx, &target, 1);
    CHECK(holds_bytes(dest, BYTES, right));
    shmem_team_destroy(reversed);
    shmem_free(dest);
}

/* Of two PEs that each write, complete, and then read the other's word, one must see the write. */
static void quiet_orders_a_load_after_a_store(void)
{
    enum { ROUNDS = 2000 };
    static int written[ROUNDS];
    static int seen[ROUNDS];
    static int arrived;
    int other = 1 - me;
    bool plays = pes > 1 && me < 2;
    for (int i = 0; i < ROUNDS && plays; i++) {
        shmem_int_atomic_inc(&arrived, other);
        shmem_int_wait_until(&arrived, SHMEM_CMP_GT, i);
        shmem_int_atomic_set(&written[i], 1, other);
        shmem_quiet();
        seen[i] = shmem_int_atomic_fetch(&written[i], me);
    }
    shmem_barrier_all();
    for (int i = 0; i < ROUNDS && plays; i++)
        CHECK(seen[i] || shmem_int_g(&seen[i], other));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(every_option),
        CASE(a_context_knows_its_team),
        CASE(many_contexts_at_once),
        CASE(sessions_change_no_result),
        CASE(fence_orders_a_flag_after_its_payload),
        CASE(quiet_for_some_pes),
        CASE(quiet_orders_a_load_after_a_store),
    };
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
