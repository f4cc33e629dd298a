/* Puts and gets of every awkward size and alignment, and very many at once. */
#include "shmem/suite.h"

enum { MARGIN = 64 };

static void move_both_ways(char *remote, char *local, size_t bytes, size_t offset)
{
    size_t room = bytes + 2 * (size_t)MARGIN;
    memset(remote, 0, room);
    fill_bytes(local + 3, bytes, me);
    shmem_barrier_all();
    shmem_putmem(remote + offset, local + 3, bytes, right);
    /* A blocking put has finished with its source. */
    memset(local, 0, room);
    shmem_barrier_all();
    CHECK(all_bytes_are(remote, offset, 0) && holds_bytes(remote + offset, bytes, left));
    CHECK(all_bytes_are(remote + offset + bytes, MARGIN, 0));
    shmem_getmem(local + 1, remote + offset, bytes, right);
    CHECK(local[0] == 0 && holds_bytes(local + 1, bytes, me) && local[1 + bytes] == 0);
    shmem_barrier_all();
}

static void sizes_around_each_power_of_two(void)
{
    const size_t most = pes > 2 ? MIB : 17 * MIB;
    char *remote = symmetric(most + KIB);
    char *local = malloc(most + KIB);
    CHECK(local);
    for (size_t power = 1; power <= MIB / 4; power *= 2)
        for (size_t bytes = power - 1; bytes <= power + 1; bytes++)
            move_both_ways(remote, local, bytes, bytes % 3 ? mix(0, bytes) % MARGIN : 0);
    move_both_ways(remote, local, most - 1, 5);
    free(local);
    shmem_free(remote);
}

/* With no elements, the standard lets the addresses be null. */
static void nothing_from_nowhere(void)
{
    static uint64_t signal;
    shmem_putmem(NULL, NULL, 0, right);
    shmem_getmem(NULL, NULL, 0, right);
    shmem_long_put_nbi(NULL, NULL, 0, right);
    shmem_long_get_nbi(NULL, NULL, 0, right);
    shmem_long_iput(NULL, NULL, 2, 3, 0, right);
    shmem_long_ibget(NULL, NULL, 2, 3, 2, 0, right);
    shmem_putmem_signal(NULL, NULL, 0, &signal, 5, SHMEM_SIGNAL_ADD, right);
    CHECK_EQUAL(shmem_signal_wait_until(&signal, SHMEM_CMP_NE, 0), 5);
}

static void long_strided_transfers(void)
{
    const size_t count = 50000;
    long *remote = symmetric(3 * count * sizeof *remote);
    long *local = malloc(2 * count * sizeof *local);
    CHECK(local);
    for (size_t i = 0; i < 2 * count; i++)
        local[i] = (long)mix(me, i);
    shmem_long_iput(remote, local, 3, 2, count, right);
    shmem_barrier_all();
    for (size_t i = 0; i < 3 * count; i++)
        CHECK_EQUAL(remote[i], i % 3 ? 0 : mix(left, i / 3 * 2));
    shmem_long_ibget(local, remote, 2, 3, 2, count, right);
    for (size_t i = 0; i < 2 * count; i++)
        CHECK_EQUAL(local[i], i % 2 ? 0 : mix(me, i));
    free(local);
    shmem_free(remote);
}

static void thousands_outstanding(void)
{
    enum { OPERATIONS = 20000 };
    static long counter;
    static long tickets[OPERATIONS];
    static long source[OPERATIONS];
    static long fetched[OPERATIONS];
    static bool drawn[OPERATIONS];
    long *dest = symmetric(sizeof source);
    for (size_t i = 0; i < OPERATIONS; i++)
        source[i] = (long)mix(me, i);
    shmem_barrier_all();
    for (size_t i = 0; i < OPERATIONS; i++) {
        shmem_long_put_nbi(&dest[i], &source[i], 1, right);
        shmem_long_get_nbi(&fetched[i], &source[i], 1, left);
        shmem_long_atomic_fetch_inc_nbi(&tickets[i], &counter, right);
    }
    shmem_barrier_all();
    for (size_t i = 0; i < OPERATIONS; i++) {
        CHECK_EQUAL(dest[i], mix(left, i));
        CHECK_EQUAL(fetched[i], mix(left, i));
        CHECK(tickets[i] >= 0 && tickets[i] < OPERATIONS && !drawn[tickets[i]]);
        drawn[tickets[i]] = true;
    }
    shmem_free(dest);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(sizes_around_each_power_of_two),
        CASE(nothing_from_nowhere),
        CASE(long_strided_transfers),
        CASE(thousands_outstanding),
    };
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
