/* The card's atomics through farside.h: every origin and operation on the same words, a stopped
 * target, a killed origin, and a job that cannot have them. The argument chooses a part. */
#include "support/troupe.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

/* Members 0 and 1 share a node. The words are member 0's, in two pieces. */
enum { HOME = 0, REMOTE = 2, MEMBERS = 3, ROUNDS = 16, ELEMENTS = 3 };
#define SIZE (4 * MIB)

struct words {
    uint64_t count, bits, swapped, elements[ELEMENTS];
    double sum;
    uint32_t narrow, beside;
};
static const size_t places[] = {0, SIZE - sizeof(struct words)};
#define AT(field) (place + offsetof(struct words, field))

static far_region *region;
static char *memory;
static const uint64_t one = 1;

static uint64_t fetch(size_t offset, far_op op, uint64_t operand)
{
    uint64_t old;
    CHECK_OK(far_atomic(NULL, region, HOME, offset, FAR_UINT64, op, &operand, &old, NULL));
    return old;
}

static uint64_t compare_swap(size_t offset, uint64_t expected, uint64_t desired)
{
    uint64_t old;
    CHECK_OK(
        far_compare_swap(NULL, region, HOME, offset, FAR_UINT64, &expected, &desired, &old, NULL));
    return old;
}

static void add_in_callback(const far_event *event, void *offset)
{
    CHECK_OK(event->status);
    CHECK_OK(far_atomic(NULL, region, HOME, (size_t)offset, FAR_UINT64, FAR_SUM, &one, NULL, NULL));
}

/* Adds to a word in each of the ways that lead to it, and returns how much. */
static uint64_t add_in_every_way(size_t offset)
{
    uint64_t before = fetch(offset, FAR_SUM, 1);
    CHECK_OK(far_atomic(NULL, region, HOME, offset, FAR_INT64, FAR_SUM, &one, NULL, NULL));
    uint64_t seen = fetch(offset, FAR_READ, 0);
    if (seen < before + 2)
        FAIL("an update was lost, or a read overtook it");
    bool has_swapped = compare_swap(offset, seen, seen + 1) == seen;
    CHECK_OK(far_put_signal(NULL, region, HOME, MIB + (size_t)rank * sizeof one, &one, sizeof one,
                            &(far_signal){NULL, offset, FAR_SUM, 1}, NULL));
    far_completion then = {.callback = add_in_callback, .argument = (void *)offset};
    CHECK_OK(far_atomic(NULL, region, HOME, offset, FAR_UINT64, FAR_SUM, &one, NULL, &then));
    return 5U + has_swapped;
}

struct tally {
    uint64_t rounds, added;
    uint64_t taken; /* what swaps took out, less what they put in */
};

static void update_all(size_t place, struct tally *tally)
{
    uint64_t round = tally->rounds++;
    static const uint64_t ones[ELEMENTS] = {1, 1, 1};
    uint64_t bit = UINT64_C(1) << rank;
    tally->added += add_in_every_way(AT(count));
    if ((fetch(AT(bits), FAR_XOR, bit) & bit) != round % 2 * bit)
        FAIL("an update was lost from a word of bits");
    (void)fetch(AT(bits), FAR_SUM, 1 << MEMBERS);
    (void)fetch(AT(swapped), FAR_SUM, 1);
    (void)fetch(AT(elements[1]), FAR_SUM, 1);
    CHECK_OK(far_accumulate(NULL, region, HOME, AT(elements), FAR_UINT64, FAR_SUM, ones, NULL,
                            ELEMENTS, NULL));
    CHECK_OK(
        far_atomic(NULL, region, HOME, AT(sum), FAR_DOUBLE, FAR_SUM, &(double){1}, NULL, NULL));
    CHECK_OK(far_atomic(NULL, region, HOME, AT(narrow), FAR_UINT32, FAR_SUM, &(uint32_t){1}, NULL,
                        NULL));
    if (rank == HOME)
        ++*(volatile uint32_t *)(void *)(memory + AT(beside));
    tally->taken += fetch(AT(swapped), FAR_REPLACE, round) - round;
}

static void expect_count(uint64_t count, uint64_t expected)
{
    if (count != expected)
        FAIL("an update was lost: %llu is not %llu", (unsigned long long)count,
             (unsigned long long)expected);
}

static void settle(void)
{
    for (int i = 0; i < 2; i++) /* the second is for what callbacks have posted */
        CHECK_OK(far_region_flush(region, FAR_ALL));
    CHECK_OK(far_barrier(world));
}

/* The quicker members go on until the slowest has done its rounds, so that their updates meet. */
static void no_update_is_lost(size_t place)
{
    static int finishes;
    struct tally own = {0};
    struct tally total;
    for (finishes += MEMBERS; stage->cue < finishes || own.rounds % 2 != 0; usleep(1)) {
        update_all(place, &own);
        stage->cue += own.rounds == ROUNDS;
    }
    settle();
    CHECK_OK(far_reduce(world, &total, &own, sizeof own / sizeof one, FAR_UINT64, FAR_SUM));
    uint64_t all = total.rounds;
    struct words *words = (void *)(memory + place);
    if (rank == HOME) {
        expect_count(words->count, total.added);
        expect_count(words->bits, all << MEMBERS);
        expect_count(words->swapped + total.taken, all);
        expect_count(words->elements[0] + words->elements[1] + words->elements[2], 4 * all);
        expect_count((uint64_t)words->sum, all);
        expect_count(words->narrow, all);
        expect_count(words->beside, own.rounds);
        *words = (struct words){0};
    }
    CHECK_OK(far_barrier(world));
}

static void the_target_is_stopped(void)
{
    far_counter *counter;
    uint64_t old;
    const size_t offset = 8 * KIB;
    CHECK_OK(far_counter_create(job, &counter));
    CHECK_EQUAL(fetch(offset, FAR_SUM, 5), 0); /* its first use */
    stop_member(HOME);
    CHECK_EQUAL(fetch(offset, FAR_SUM, 2), 5);
    CHECK_EQUAL(compare_swap(offset, 6, 100), 7);
    CHECK_EQUAL(compare_swap(offset, 7, 10), 7);
    CHECK_OK(far_atomic(NULL, region, HOME, offset, FAR_INT64, FAR_SUM, &(int64_t){-1}, &old,
                        &(far_completion){.counter = counter}));
    CHECK_OK(far_counter_wait(counter, 1, FAR_FOREVER));
    CHECK_EQUAL(old, 10);
    CHECK_OK(far_atomic(NULL, region, HOME, offset, FAR_UINT64, FAR_SUM, &one, NULL, NULL));
    CHECK_OK(far_flush(NULL, world, HOME));
    CHECK_EQUAL(fetch(offset, FAR_READ, 0), 10);
    CHECK_EQUAL(far_atomic(NULL, region, HOME, SIZE, FAR_UINT64, FAR_SUM, &one, &old, NULL),
                FAR_ERR_RANGE);
    kill(stage->pids[HOME], SIGCONT);
    CHECK_OK(far_counter_destroy(counter));
}

static void start(uint64_t flags)
{
    int status = try_join();
    if (status == FAR_ERR_UNSUPPORTED && getenv("ATOMICS_ARE_OPTIONAL")) {
        fprintf(stderr, "skipped: %s\n", far_error_message());
        _exit(EXIT_SKIPPED);
    }
    CHECK_OK(status);
    CHECK_OK(far_region_allocate(world, SIZE, &(far_region_options){.flags = flags},
                                 (void **)&memory, &region));
}

static void stopped(void)
{
    start(0);
    if (rank == REMOTE)
        the_target_is_stopped();
    leave();
}

/* With MOCK_CARD_KEYS=1, the second place cannot be registered. */
static void shared(void)
{
    start(0);
    for (size_t i = 0; i < 2; i++)
        no_update_is_lost(places[i]);
    leave();
}

static void locked(void)
{
    start(FAR_REGION_LOCKED_ATOMICS);
    no_update_is_lost(0);
    leave();
}

/* For a mock card that claims to be coherent. The mixing must be caught. */
static void mixed(void)
{
    start(0);
    for (int i = 0; i < 1000; i++)
        no_update_is_lost(0);
    leave();
}

/* A client has no card, but the publisher's takes its updates, and only a word at a time. */
static void published(void)
{
    static const uint64_t addends[ELEMENTS] = {1, 2, 3};
    start(0);
    if (rank == HOME) {
        char descriptor[FAR_MAX_DESCRIPTOR];
        size_t size;
        far_region *connected;
        CHECK_OK(far_region_publish(region, descriptor, &size));
        CHECK_OK(far_region_connect(job, descriptor, size, FAR_FOREVER, &connected));
        CHECK_OK(far_accumulate(NULL, connected, 0, 0, FAR_UINT64, FAR_SUM, addends, NULL, ELEMENTS,
                                NULL));
        CHECK_OK(far_region_flush(connected, 0));
        CHECK(memcmp(memory, addends, sizeof addends) == 0);
        CHECK_OK(far_region_disconnect(connected));
    }
    leave();
}

static void expect_refusal(int status, const char *cause)
{
    CHECK_EQUAL(try_join(), status);
    if (!strstr(far_error_message(), cause))
        FAIL("the message is: %s", far_error_message());
}

static void refused(void)
{
    expect_refusal(FAR_ERR_UNSUPPORTED, "FARSIDE_ATOMICS is card, but");
}

static void disputed(void)
{
    setenv("FARSIDE_ATOMICS", rank == 1 ? "card" : "auto", 1);
    expect_refusal(FAR_ERR_SETTING, "FARSIDE_ATOMICS is card on process 1, but not");
}

/* The neighbour dies with commands in the target's card, and the others go on. */
static void killed(void)
{
    start(0);
    if (rank == REMOTE)
        (void)fetch(0, FAR_READ, 0);
    troupe_meet();
    for (int i = 0; rank == 1; i++) {
        CHECK_OK(far_atomic(NULL, region, HOME, 8, FAR_UINT64, FAR_XOR, &one, NULL, NULL));
        if (i == ROUNDS)
            raise(SIGKILL);
    }
    for (int i = 0; i < ROUNDS; i++)
        (void)fetch(0, FAR_SUM, 1);
    CHECK_EQUAL(far_barrier(world), FAR_ERR_PEER);
    stage->cue++;
    await_cue(2);
    expect_count(fetch(0, FAR_READ, 0), 2 * ROUNDS);
    stage->cue++;
    await_cue(4);
    CHECK_EQUAL(far_region_destroy(region), FAR_ERR_PEER);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*member)(void);
    } parts[] = {{"stopped", stopped}, {"shared", shared},      {"locked", locked},
                 {"mixed", mixed},     {"refused", refused},    {"disputed", disputed},
                 {"killed", killed},   {"published", published}};
    setenv("FARSIDE_NODE_SIZE", "2", 1);
    setenv("FARSIDE_ATOMICS", "card", 0);
    for (size_t i = 0; count > 1 && i < sizeof parts / sizeof *parts; i++)
        if (strcmp(arguments[1], parts[i].name) == 0) {
            troupe_run(MEMBERS, parts[i].member, parts[i].member == killed ? 1 : NOBODY);
            return 0;
        }
    FAIL("no such part");
}
