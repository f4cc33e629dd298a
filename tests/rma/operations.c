/* Atomics under contention, signals, and operations that are refused. model.c has the rest. */
#include "support/world.h"

#include <complex.h>

enum { SIZE = 64 * 1024, ROUNDS = 100, THREADS = 3 };
static struct area area;

/* On both sides of the place where a partly direct area's way changes. */
static const size_t contended[] = {0, 124, 125, 2000};

static void add_from_thread(int index)
{
    uint64_t ones[2] = {1, 1};
    for (int i = 0; i < repeats(ROUNDS); i++) {
        fetch_add(&area, 0, contended[0], 1);
        CHECK_OK(far_accumulate(NULL, area.region, 0, area.starts[0] + 8 * contended[1], FAR_UINT64,
                                FAR_SUM, ones, NULL, 2, index ? NULL : FAR_BY_FLUSH));
        uint64_t seen = 0;
        uint64_t expected;
        do {
            expected = seen;
            CHECK_OK(far_compare_swap(NULL, area.region, 0, area.starts[0] + 8 * contended[3],
                                      FAR_UINT64, &expected, &(uint64_t){expected + 1}, &seen,
                                      NULL));
        } while (seen != expected);
    }
    CHECK_OK(far_flush(NULL, team, 0));
}

static void no_update_is_lost(enum kind kind, uint64_t flags)
{
    area = area_open(kind, SIZE, flags, NULL);
    in_threads(THREADS, add_from_thread);
    barrier();
    for (size_t i = 0; i < COUNT_OF(contended) && me == 0; i++)
        CHECK_EQUAL(area_word(&area, contended[i]), repeats(ROUNDS) * THREADS * members);
    area_close(&area);
}

static uint64_t turns_of(int member)
{
    return member % 2 ? 20 : 300;
}

/* Words that are updated again and again leave the lock, while bulk updates go on around them. */
static void hot_words_lose_no_update(enum kind kind)
{
    enum { COUNT = 64, HOT = 12 };
    area = area_open(kind, SIZE, FAR_REGION_LOCKED_ATOMICS, NULL);
    size_t at = area.starts[0] + 8192 + sizeof(uint32_t);
    uint32_t ones[COUNT];
    uint32_t before[COUNT];
    uint32_t least[COUNT] = {0};
    for (size_t i = 0; i < COUNT; i++)
        ones[i] = 1;
    for (size_t hot = 0; hot < HOT; hot++) {
        size_t word = at + (hot * (COUNT - 1) / (HOT - 1)) * sizeof *ones;
        for (uint64_t turn = 0; turn < turns_of(me); turn++) {
            CHECK_OK(far_atomic(NULL, area.region, 0, word, FAR_UINT32, FAR_SUM, ones, NULL, NULL));
            if (me % 2 == 0 && turn % 32 != 31)
                continue;
            CHECK_OK(far_accumulate(NULL, area.region, 0, at, FAR_UINT32, FAR_SUM, ones, before,
                                    COUNT, NULL));
            for (size_t i = 0; i < COUNT; i++) {
                CHECK(before[i] >= least[i]);
                least[i] = before[i] + 1;
            }
        }
    }
    settle();
    uint32_t expected[COUNT] = {0};
    for (int member = 0; member < members; member++)
        for (size_t hot = 0; hot < HOT; hot++) {
            expected[hot * (COUNT - 1) / (HOT - 1)] += turns_of(member);
            for (size_t i = 0; i < COUNT; i++)
                expected[i] += member % 2 ? turns_of(member) : turns_of(member) / 32;
        }
    CHECK_OK(
        far_accumulate(NULL, area.region, 0, at, FAR_UINT32, FAR_READ, NULL, before, COUNT, NULL));
    for (size_t i = 0; i < COUNT; i++)
        CHECK_EQUAL(before[i], expected[i]);
    area_close(&area);
}

static void owner_spins_on_its_own_counter(enum kind kind)
{
    area = area_open(kind, SIZE, 0, NULL);
    uint64_t seen = 0;
    for (int i = 0; i < 1000 && me != 0; i++)
        CHECK_OK(far_atomic(NULL, area.region, 0, area.starts[0], FAR_UINT64, FAR_SUM,
                            &(uint64_t){1}, NULL, NULL));
    while (me == 0 && seen < 1000 * (uint64_t)(members - 1))
        CHECK_OK(far_atomic(NULL, area.region, 0, area.starts[0], FAR_UINT64, FAR_READ, NULL, &seen,
                            NULL));
    settle();
    CHECK_EQUAL(area_word(&area, 0), me == 0 ? 1000 * (members - 1) : 0);
    area_close(&area);
}

static void data_comes_before_its_signal(enum kind data_kind, enum kind signal_kind)
{
    static unsigned char data[SIZE];
    area = area_open(data_kind, SIZE, 0, NULL);
    struct area flags = area_open(signal_kind, SIZE, 0, NULL);
    for (uint64_t round = 1; round <= 8; round++) {
        far_signal signal = {flags.region, flags.starts[next] + 8192, FAR_REPLACE, round};
        uint64_t seen;
        fill(data, SIZE, round);
        CHECK_OK(
            far_put_signal(NULL, area.region, next, area.starts[next], data, SIZE, &signal, NULL));
        CHECK_OK(far_wait_signal(flags.region, flags.starts[me] + 8192, FAR_GE, round, FAR_FOREVER,
                                 &seen));
        CHECK(seen == round && area.base[SIZE - 1] == data[SIZE - 1]);
        CHECK(memcmp(area.base, data, SIZE) == 0);
        barrier();
    }
    area_close(&flags);
    area_close(&area);
}

static void signals_compare_as_asked(void)
{
    static const bool holds[][3] = {
        [FAR_EQ] = {0, 1, 0}, [FAR_NE] = {1, 0, 1}, [FAR_LT] = {0, 0, 1},
        [FAR_LE] = {0, 1, 1}, [FAR_GT] = {1, 0, 0}, [FAR_GE] = {1, 1, 0}};
    area = area_open(ALLOCATED, 64, 0, NULL);
    *(uint64_t *)(void *)area.base = 5;
    for (far_comparison comparison = FAR_EQ; comparison <= FAR_GE; comparison++)
        for (uint64_t i = 0; i < 3; i++)
            CHECK_EQUAL(far_wait_signal(area.region, 0, comparison, 4 + i, 0, NULL),
                        holds[comparison][i] ? FAR_OK : FAR_ERR_TIMEOUT);
    CHECK_FAILS(far_wait_signal(area.region, 0, FAR_EQ, 0, MILLISECOND, NULL), FAR_ERR_TIMEOUT,
                "a signal");
    CHECK_FAILS(far_wait_signal(area.region, 4, FAR_EQ, 0, 0, NULL), FAR_ERR_ALIGNMENT, "aligned");
    CHECK_FAILS(far_wait_signal(area.region, 64, FAR_EQ, 0, 0, NULL), FAR_ERR_RANGE, "outside");
    area_close(&area);
}

static void wide_elements_need_the_lock(enum kind kind)
{
    long double complex operand = 1 + 2 * I;
    long double complex sum;
    area = area_open(kind, SIZE, 0, NULL);
    CHECK_FAILS(far_atomic(NULL, area.region, 0, area.starts[0], FAR_DOUBLE_COMPLEX, FAR_SUM,
                           &operand, NULL, NULL),
                FAR_ERR_UNSUPPORTED, "FAR_REGION_LOCKED_ATOMICS");
    area_close(&area);

    area = area_open(kind, SIZE, FAR_REGION_LOCKED_ATOMICS, NULL);
    for (int i = 0; i < ROUNDS; i++)
        CHECK_OK(far_atomic(NULL, area.region, 0, area.starts[0] + 991, FAR_LONG_DOUBLE_COMPLEX,
                            FAR_SUM, &operand, NULL, NULL));
    settle();
    memcpy(&sum, area.base + 991, sizeof sum);
    CHECK(me != 0 || sum == operand * ROUNDS * members);
    area_close(&area);
}

static void refuse_ranges(const far_completion *how)
{
    static unsigned char ones[2 * SIZE];
    memset(ones, 1, sizeof ones);
    far_region *region = area.region;
    size_t start = area.starts[next];
    const struct {
        size_t offset, size;
    } ranges[] = {{start + SIZE, 8},    {start + SIZE - 8, 16},  {start, SIZE + 8},
                  {start - 8, 16},      {SIZE_MAX - 7, 16},      {start + 8, SIZE_MAX - 7},
                  {start + 8192, SIZE}, {start + (MIB << 12), 8}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        size_t at = ranges[i].offset;
        size_t size = ranges[i].size;
        far_piece pieces[] = {{ones, start, 8}, {ones, at, size}};
        far_signal signal = {NULL, start, FAR_SUM, 1};
        far_strides strides = {8, size / 8, 8, 8};
        int statuses[] = {
            far_put(NULL, region, next, at, ones, size, how),
            far_get(NULL, region, next, at, ones, size, how),
            far_put_list(NULL, region, next, pieces, 2, how),
            far_get_list(NULL, region, next, pieces, 2, how),
            far_put_strided(NULL, region, next, at, ones, &strides, how),
            far_get_strided(NULL, region, next, at, ones, &strides, how),
            far_put_signal(NULL, region, next, at, ones, size, &signal, how),
            far_put_notify(NULL, region, next, at, ones, size, 1, how),
            far_accumulate(NULL, region, next, at, FAR_UINT64, FAR_SUM, ones, ones, size / 8, how)};
        for (size_t j = 0; j < COUNT_OF(statuses); j++)
            if (statuses[j] != FAR_ERR_RANGE)
                FAIL("call %zu on range %zu returned %d", j, i, statuses[j]);
    }
    const far_strides wild[] = {{8, 2, 8, -16},         {8, 2, 8, PTRDIFF_MAX},
                                {8, 3, 8, PTRDIFF_MIN}, {8, ((size_t)1 << 61) + 1, 0, 8},
                                {SIZE_MAX, 1, 0, 0},    {8, 2, 8, SIZE}};
    for (size_t i = 0; i < COUNT_OF(wild); i++)
        CHECK_EQUAL(far_put_strided(NULL, region, next, start, ones, &wild[i], how), FAR_ERR_RANGE);
    CHECK_EQUAL(far_accumulate(NULL, region, next, start, FAR_UINT64, FAR_SUM, ones, NULL,
                               ((size_t)1 << 61) + 1, how),
                FAR_ERR_RANGE);
    CHECK_EQUAL(far_put_signal(NULL, region, next, start, ones, 8,
                               &(far_signal){NULL, start + SIZE, FAR_SUM, 1}, how),
                FAR_ERR_RANGE);
    CHECK(!memchr(ones, 0, sizeof ones));
}

static void refuse_arguments(const far_completion *how)
{
    far_region *region = area.region;
    size_t at = area.starts[next] + 8192;
    uint64_t one = 1;
    CHECK_FAILS(far_put(NULL, NULL, next, at, &one, 8, how), FAR_ERR_ARGUMENT, "region");
    CHECK_FAILS(far_put(NULL, region, members, at, &one, 8, how), FAR_ERR_RANK, "not in a team");
    CHECK_FAILS(far_get(NULL, region, FAR_ALL, at, &one, 8, how), FAR_ERR_RANK, "rank -1");
    CHECK_FAILS(far_put(NULL, region, next, at, NULL, 8, how), FAR_ERR_ARGUMENT, "NULL");
    CHECK_FAILS(far_get_strided(NULL, region, next, at, &one, NULL, how), FAR_ERR_ARGUMENT, "NULL");
    CHECK_FAILS(far_put_list(NULL, region, next, NULL, 1, how), FAR_ERR_ARGUMENT, "NULL");
    CHECK_FAILS(far_put_signal(NULL, region, next, at, &one, 8, NULL, how), FAR_ERR_ARGUMENT,
                "signal");
    CHECK_FAILS(far_atomic(NULL, region, next, at + 4, FAR_UINT64, FAR_SUM, &one, NULL, how),
                FAR_ERR_ALIGNMENT, "not aligned");
    CHECK_FAILS(far_atomic(NULL, region, next, at, FAR_DOUBLE, FAR_XOR, &one, NULL, how),
                FAR_ERR_ARGUMENT, "\"xor\" to elements of double");
    CHECK_FAILS(far_atomic(NULL, region, next, at, (far_type)-1, FAR_SUM, &one, NULL, how),
                FAR_ERR_ARGUMENT, "far_type");
    CHECK_FAILS(far_atomic(NULL, region, next, at, FAR_UINT64, FAR_SUM, NULL, NULL, how),
                FAR_ERR_ARGUMENT, "operand");
    CHECK_FAILS(far_compare_swap(NULL, region, next, at, FAR_UINT64, NULL, &one, NULL, how),
                FAR_ERR_ARGUMENT, "expected");
    CHECK_FAILS(far_put(NULL, region, next, at, &one, 8, &(far_completion){.flags = 2}),
                FAR_ERR_ARGUMENT, "flags");
    CHECK_FAILS(far_flush(NULL, team, members), FAR_ERR_RANK, "not in a team");
    CHECK_FAILS(far_region_flush(region, -2), FAR_ERR_RANK, "not in a team");
}

static void refusal_changes_nothing(enum kind kind)
{
    far_queue *queue = new_queue(1);
    far_counter *counter = new_counter();
    far_completion completion = {.queue = queue, .counter = counter};
    area = area_open(kind, SIZE, 0, queue);
    refuse_ranges(NULL);
    refuse_ranges(&completion);
    refuse_arguments(NULL);
    refuse_arguments(&completion);
    settle();
    CHECK(is_zero(area.base, SIZE));
    CHECK_EQUAL(far_queue_read(queue, &(far_event){0}, 1, 0), 0);
    CHECK_EQUAL(far_counter_read(counter), 0);
    area_close(&area);
    CHECK_OK(far_queue_destroy(queue));
    CHECK_OK(far_counter_destroy(counter));
}

int main(void)
{
    world_join(NULL);
    EACH_KIND (kind) {
        RUN(no_update_is_lost(kind, 0));
        RUN(no_update_is_lost(kind, FAR_REGION_LOCKED_ATOMICS));
        RUN(hot_words_lose_no_update(kind));
        RUN(owner_spins_on_its_own_counter(kind));
        RUN(wide_elements_need_the_lock(kind));
        UNLESS_CHECKED(RUN(refusal_changes_nothing(kind)));
        RUN(data_comes_before_its_signal(kind, ALLOCATED));
        RUN(data_comes_before_its_signal(kind, NOT_DIRECT));
    }
    RUN(signals_compare_as_asked());
    world_leave();
    return 0;
}
