/* Signals, and the waits and tests that must be fair or return at once. */
#include "shmem/suite.h"

static void a_signal_follows_its_payload(void)
{
    static char source[512 * KIB];
    static uint64_t sent;
    static uint64_t taken;
    char *payload = symmetric(sizeof source);
    for (int round = 1; round <= 40; round++) {
        size_t bytes = sizeof source >> round / 2;
        fill_bytes(source, bytes, round);
        if (round % 2)
            shmem_putmem_signal(payload, source, bytes, &sent, 1, SHMEM_SIGNAL_ADD, right);
        else
            shmem_putmem_signal_nbi(payload, source, bytes, &sent, round, SHMEM_SIGNAL_SET, right);
        CHECK_EQUAL(shmem_signal_wait_until(&sent, SHMEM_CMP_GE, round), round);
        CHECK(holds_bytes(payload, bytes, round));
        shmem_quiet();
        shmem_signal_set(&taken, round, left);
        shmem_signal_wait_until(&taken, SHMEM_CMP_GE, round);
    }
    shmem_free(payload);
}

static void additions_are_atomic(void)
{
    enum { ROUNDS = 2000 };
    const uint64_t step = (UINT64_C(1) << 32) + 1;
    uint64_t *signal = shmem_malloc_with_hints(sizeof *signal, SHMEM_MALLOC_SIGNAL_REMOTE);
    int *slots = symmetric((size_t)pes * sizeof *slots);
    *signal = 0;
    shmem_barrier_all();
    for (int i = 1; i <= ROUNDS; i++) {
        shmem_signal_add(signal, step, 0);
        shmem_int_put_signal(&slots[me], &me, 1, signal, step, SHMEM_SIGNAL_ADD, 0);
    }
    if (me == 0) {
        uint64_t total = step * 2 * ROUNDS * (uint64_t)pes;
        CHECK_EQUAL(shmem_signal_wait_until(signal, SHMEM_CMP_EQ, total), total);
        for (int pe = 0; pe < pes; pe++)
            CHECK_EQUAL(slots[pe], pe);
    }
    shmem_free(slots);
    shmem_free(signal);
}

static void every_form_of_set_and_add(void)
{
    static uint64_t signals[6] = {100, 100, 100, 100, 100, 100};
    shmem_team_t reversed = reversed_team();
    shmem_ctx_t ctx;
    uint64_t value = (uint64_t)me + 1;
    CHECK_EQUAL(shmem_team_create_ctx(reversed, 0, &ctx), 0);
    shmem_signal_set(&signals[0], value, right);
    shmem_signal_set(ctx, &signals[1], value, pes - 1 - right);
    shmem_ctx_signal_set(ctx, &signals[2], value, pes - 1 - right);
    shmem_signal_add(&signals[3], value, right);
    shmem_signal_add(ctx, &signals[4], value, pes - 1 - right);
    shmem_ctx_signal_add(ctx, &signals[5], value, pes - 1 - right);
    shmem_ctx_quiet(ctx);
    shmem_barrier_all();
    for (int i = 0; i < 6; i++)
        CHECK_EQUAL(shmem_signal_fetch(&signals[i]), left + 1 + (i < 3 ? 0 : 100));
    shmem_team_destroy(reversed);
}

static void signals_compare_as_unsigned(void)
{
    static uint64_t signal = UINT64_MAX - 1;
    CHECK(shmem_signal_wait_until(&signal, SHMEM_CMP_GT, 1) == signal);
    CHECK(shmem_signal_wait_until(&signal, SHMEM_CMP_LT, UINT64_MAX) == signal);
    CHECK(shmem_signal_wait_until(&signal, SHMEM_CMP_LE, signal) == signal);
}

enum { FLAGS = 6 };

static size_t find_any(int form, long *flags)
{
    static const long zeros[FLAGS];
    switch (form) {
    case 0:
        return shmem_long_wait_until_any(flags, FLAGS, NULL, SHMEM_CMP_EQ, 0);
    case 1:
        return shmem_long_test_any(flags, FLAGS, NULL, SHMEM_CMP_EQ, 0);
    case 2:
        return shmem_long_wait_until_any_vector(flags, FLAGS, NULL, SHMEM_CMP_EQ, zeros);
    default:
        return shmem_long_test_any_vector(flags, FLAGS, NULL, SHMEM_CMP_EQ, zeros);
    }
}

/* Calls on several arrays take turns, which defeats a single rotating starting point. */
static void any_is_fair(void)
{
    static long flags[FLAGS][FLAGS];
    for (int form = 0; form < 4; form++) {
        for (int arrays = 1; arrays <= FLAGS; arrays++) {
            unsigned found[FLAGS] = {0};
            for (int call = 0; call < 1000 * arrays; call++)
                found[call % arrays] |= 1U << find_any(form, flags[call % arrays]);
            for (int i = 0; i < arrays; i++)
                CHECK_EQUAL(found[i], (1U << FLAGS) - 1);
        }
    }
}

static void empty_sets_need_no_address(void)
{
    shmem_int_wait_until_all(NULL, 0, NULL, SHMEM_CMP_EQ, 1);
    CHECK_EQUAL(shmem_int_test_all(NULL, 0, NULL, SHMEM_CMP_EQ, 1), 1);
    CHECK(shmem_int_wait_until_any(NULL, 0, NULL, SHMEM_CMP_EQ, 1) == SIZE_MAX);
    CHECK_EQUAL(shmem_int_wait_until_some_vector(NULL, 0, NULL, NULL, SHMEM_CMP_EQ, NULL), 0);
}

/* A plain store wakes nobody, so the waiter has to look again by itself. */
static void a_sleeping_waiter_sees_a_put(void)
{
    static long flag;
    if (me == 0) {
        sleep_ms(50);
        for (int pe = 0; pe < pes; pe++)
            shmem_long_p(&flag, 9, pe);
    }
    shmem_long_wait_until(&flag, SHMEM_CMP_NE, 0);
    CHECK_EQUAL(flag, 9);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(a_signal_follows_its_payload),
        CASE(additions_are_atomic),
        CASE(every_form_of_set_and_add),
        CASE(signals_compare_as_unsigned),
        CASE(any_is_fair),
        CASE(empty_sets_need_no_address),
        CASE(a_sleeping_waiter_sees_a_put),
    };
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
