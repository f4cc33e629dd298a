/* What a connected region can do while both sides live, and what is refused by name. */
#include "connect/common.h"
#include "support/census.h"

enum { PLAIN, READ_ONLY, LOCKED, OTHER_PATTERN = 7 };
enum { BLOCKS = 64, BLOCK = 8192, DONE = 99 };
#define SIZE (2 * MIB)

static unsigned char local[SIZE];

static void move_contiguously(far_region *region)
{
    static const size_t sizes[] = {1, 8, 100, 20000, 128 * KIB, SIZE - 3};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        CHECK_OK(far_get(NULL, region, 0, 3, local, sizes[i], NULL));
        check_pattern(local, PLAIN, 3, sizes[i]);
        fill_pattern(local, OTHER_PATTERN, 3, sizes[i]);
        CHECK_OK(far_put(NULL, region, 0, 3, local, sizes[i], NULL));
        memset(local, 0, sizes[i]);
        CHECK_OK(far_region_flush(region, 0));
        CHECK_OK(far_get(NULL, region, 0, 3, local, sizes[i], NULL));
        check_pattern(local, OTHER_PATTERN, 3, sizes[i]);
        fill_pattern(local, PLAIN, 3, sizes[i]);
        CHECK_OK(far_put(NULL, region, 0, 3, local, sizes[i], FAR_BY_FLUSH));
        CHECK_OK(far_region_flush(region, FAR_ALL));
    }
}

static void move_in_blocks(far_region *region)
{
    far_piece pieces[BLOCKS];
    far_context *private;
    for (size_t i = 0; i < BLOCKS; i++)
        pieces[i] = (far_piece){local + i * BLOCK, MIB + (BLOCKS - 1 - i) * 2 * BLOCK, BLOCK};
    CHECK_OK(far_context_create(job, FAR_CONTEXT_PRIVATE, &private));
    CHECK_OK(far_get_list(private, region, 0, pieces, BLOCKS, FAR_BY_FLUSH));
    CHECK_OK(far_region_flush(region, 0));
    for (size_t i = 0; i < BLOCKS; i++) {
        check_pattern(pieces[i].local, PLAIN, pieces[i].offset, BLOCK);
        fill_pattern(pieces[i].local, OTHER_PATTERN, pieces[i].offset, BLOCK);
    }
    CHECK_OK(far_put_list_notify(private, region, 0, pieces, BLOCKS, 1, NULL));
    CHECK_OK(far_context_destroy(private));
    CHECK_OK(far_get_strided(NULL, region, 0, 0, local, &(far_strides){10, 50, 10, 100}, NULL));
    for (size_t i = 0; i < 50; i++)
        check_pattern(local + 10 * i, PLAIN, 100 * i, 10);
}

static void update(far_region *region)
{
    uint64_t old;
    CHECK_OK(far_atomic(NULL, region, 0, 0, FAR_UINT64, FAR_REPLACE, &(uint64_t){0}, &old, NULL));
    for (int i = 0; i < 5000; i++)
        CHECK_OK(far_atomic(NULL, region, 0, 0, FAR_UINT64, FAR_SUM, &(uint64_t){2}, NULL, NULL));
    CHECK_OK(far_region_flush(region, 0));
    CHECK_OK(far_compare_swap(NULL, region, 0, 0, FAR_UINT64, &(uint64_t){10000}, &(uint64_t){5},
                              &old, NULL));
    CHECK_EQUAL(old, 10000);
    CHECK_OK(far_put_signal(NULL, region, 0, 8, "signalled", 10,
                            &(far_signal){.op = FAR_SUM, .value = 1}, NULL));
    CHECK_EQUAL(far_atomic(NULL, region, 0, 4, FAR_UINT64, FAR_READ, NULL, &old, NULL),
                FAR_ERR_ALIGNMENT);
}

static void use_other_kinds(void)
{
    far_region *read_only = connect_to(READ_ONLY);
    far_region *locked = connect_to(LOCKED);
    far_region_info info;
    CHECK_OK(far_region_query(read_only, 0, &info));
    CHECK(info.size == KIB && info.is_read_only);
    CHECK_EQUAL(far_put(NULL, read_only, 0, 0, local, 8, NULL), FAR_ERR_READ_ONLY);
    CHECK_EQUAL(far_put_notify(NULL, locked, 0, 0, local, 8, 0, NULL), FAR_ERR_STATE);
    CHECK_OK(far_get(NULL, read_only, 0, 0, local, KIB, NULL));
    check_pattern(local, READ_ONLY, 0, KIB);
    long double sum = 1.5L;
    CHECK_OK(far_atomic(NULL, locked, 0, 1, FAR_LONG_DOUBLE, FAR_REPLACE, &sum, NULL, NULL));
    CHECK_OK(far_region_flush(locked, 0));
    CHECK_OK(far_atomic(NULL, locked, 0, 1, FAR_LONG_DOUBLE, FAR_READ, NULL, &sum, NULL));
    CHECK(sum == 1.5L);
    /* far_job_leave frees these two. */
}

static void serve_operations(void)
{
    unsigned char *base;
    far_queue *queue = make_queue(4);
    far_region *region =
        make_region(PLAIN, SIZE, &(far_region_options){.notifications = queue}, &base);
    publish_at(READ_ONLY, make_region(READ_ONLY, KIB,
                                      &(far_region_options){.flags = FAR_REGION_READ_ONLY}, NULL));
    publish_at(
        LOCKED,
        make_region(LOCKED, KIB, &(far_region_options){.flags = FAR_REGION_LOCKED_ATOMICS}, NULL));
    publish_at(PLAIN, region);
    await_cue(1); /* until then only the agent serves */
    far_event event = next_event(queue);
    CHECK(event.kind == FAR_EVENT_NOTIFICATION && event.rank == FAR_OUTSIDE && event.value == 1);
    for (size_t at = MIB; at < SIZE; at += BLOCK)
        check_pattern(base + at, at / BLOCK % 2 ? PLAIN : OTHER_PATTERN, at, BLOCK);
    CHECK_OK(far_wait_signal(region, 0, FAR_EQ, 6, PATIENCE, NULL));
    CHECK(strcmp((char *)base + 8, "signalled") == 0);
    CHECK_EQUAL(next_event(queue).value, DONE);
    CHECK_OK(far_region_destroy(region));
}

static void operations(void)
{
    join_alone();
    if (rank == 0) {
        serve_operations();
        leave();
        return;
    }
    far_region *region = connect_to(PLAIN);
    far_queue *queue = make_queue(4);
    far_region_info info;
    CHECK_OK(far_region_query(region, 0, &info));
    CHECK(info.size == SIZE && !info.pointer);
    CHECK_EQUAL(info.way, is_by_tcp() ? FAR_WAY_WIRE : FAR_WAY_AGENT);
    CHECK_EQUAL(far_get(NULL, region, 0, SIZE - 1, local, 2, NULL), FAR_ERR_RANGE);
    CHECK_EQUAL(far_get(NULL, region, 1, 0, local, 2, NULL), FAR_ERR_RANK);
    move_contiguously(region);
    move_in_blocks(region);
    stage->cue = 1;
    update(region);
    use_other_kinds();
    /* The server ends at once, and still the notification must be reported as delivered. */
    CHECK_OK(far_put_notify(NULL, region, 0, 0, NULL, 0, DONE,
                            &(far_completion){.queue = queue, .value = 5}));
    far_event event = next_event(queue);
    CHECK(event.kind == FAR_EVENT_COMPLETION && event.status == FAR_OK && event.value == 5);
    CHECK_OK(far_region_disconnect(region));
    leave();
}

/* Everybody connects to everybody, itself included, with one queue and no further thread. */
static void mutual(void)
{
    far_region *regions[BOARD_SIZE] = {0};
    unsigned char *base;
    join_alone();
    far_queue *queue = make_queue(16);
    publish_at(rank, make_region(rank, SIZE, &(far_region_options){.notifications = queue}, &base));
    long threads = census_status("Threads:");
    for (int i = 0; i < members; i++)
        regions[i] = connect_to(i);
    size_t share = SIZE / 4;
    fill_pattern(local, rank, 0, share);
    for (int i = 0; i < members; i++)
        CHECK_OK(far_put_notify(NULL, regions[i], 0, (size_t)rank * share, local, share,
                                (uint64_t)rank, &(far_completion){.queue = queue}));
    int seen = 0;
    for (int i = 0; i < 2 * members; i++) {
        far_event event = next_event(queue);
        CHECK_OK(event.status);
        if (event.kind == FAR_EVENT_NOTIFICATION) {
            check_pattern(base + event.value * share, (int)event.value, 0, share);
            seen |= 1 << event.value;
        }
    }
    CHECK_EQUAL(seen, (1 << members) - 1);
    CHECK_EQUAL(census_status("Threads:"), threads);
    troupe_meet();
    leave();
}

static void call_from_callback(const far_event *event, void *region)
{
    far_region *other;
    CHECK_OK(event->status);
    CHECK_FAILS(far_region_disconnect(region), FAR_ERR_STATE, "callback");
    CHECK_FAILS(try_connect(0, PATIENCE, &other), FAR_ERR_STATE, "callback");
    stage->cue = 1;
}

static void refusals(void)
{
    far_region *other;
    size_t size;
    join_alone();
    far_region *own = make_region(0, KIB, NULL, NULL);
    CHECK_OK(far_region_withdraw(own));
    CHECK_EQUAL(far_region_publish(own, NULL, &size), FAR_ERR_ARGUMENT);
    CHECK_OK(far_region_dynamic(world, NULL, &other));
    CHECK_FAILS(far_region_publish(other, local, &size), FAR_ERR_UNSUPPORTED, "dynamic");
    publish_at(0, own);
    far_region *region = connect_to(0);
    CHECK_FAILS(far_lock(NULL, region, 0, FAR_LOCK_SHARED), FAR_ERR_UNSUPPORTED, "connected");
    CHECK_FAILS(far_unlock(NULL, region, 0, FAR_LOCK_SHARED), FAR_ERR_UNSUPPORTED, "connected");
    CHECK_FAILS(far_region_publish(region, local, &size), FAR_ERR_UNSUPPORTED, "connected");
    CHECK_FAILS(far_region_withdraw(region), FAR_ERR_UNSUPPORTED, "connected");
    CHECK_FAILS(far_region_destroy(region), FAR_ERR_ARGUMENT, "far_region_disconnect");
    CHECK_FAILS(far_region_disconnect(own), FAR_ERR_ARGUMENT, "connected");
    CHECK_EQUAL(far_wait_signal(region, 0, FAR_EQ, 0, 0, NULL), FAR_ERR_RANGE);
    CHECK(far_region_attach(region, local, 8) < 0);
    CHECK_EQUAL(far_put_signal(NULL, region, 0, 0, local, 8, &(far_signal){.region = own}, NULL),
                FAR_ERR_RANK);
    CHECK_OK(far_get(NULL, region, 0, 0, local, 8,
                     &(far_completion){.callback = call_from_callback, .argument = region}));
    await_cue(1);
    leave();

    setenv("FARSIDE_INTERFACE", "no-such-link", 1);
    join_alone();
    CHECK_FAILS(far_region_publish(make_region(0, KIB, NULL, NULL), local, &size), FAR_ERR_SYSTEM,
                "FARSIDE_INTERFACE=no-such-link");
    leave();

    setenv("FARSIDE_LAZY", "on", 1);
    join_alone();
    CHECK_FAILS(try_connect(0, PATIENCE, &other), FAR_ERR_UNSUPPORTED, "lazy");
    leave();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"operations", operations, 2, NOBODY},
                                             {"mutual", mutual, 3, NOBODY},
                                             {"refusals", refusals, 1, NOBODY},
                                             {0}};
    return run_case(cases, argc, argv);
}
