/* Long lists of scattered blocks, and the notification that ends one. */
#include "support/world.h"

enum { SLOT = 40 * 1024, SLOTS = 64, SIZE = SLOTS * SLOT, MOST_PIECES = 2500 };
static unsigned char local[SIZE], image[SIZE];
static far_piece pieces[MOST_PIECES];
static far_queue *queue;

/* Pieces of `least` to `most` bytes, in another order on each side. `count` is no multiple of 7 or
 * of 11. */
static void scatter(size_t start, size_t count, size_t least, size_t most)
{
    uint64_t state = count;
    size_t slot = SIZE / count;
    for (size_t i = 0; i < count; i++)
        pieces[i] = (far_piece){local + i * 7 % count * slot + 1, start + i * 11 % count * slot + 3,
                                least + random_next(&state) % (most - least + 1)};
}

static void expect_notice(uint64_t value)
{
    far_event event = next_event(queue);
    CHECK(event.kind == FAR_EVENT_NOTIFICATION && event.status == FAR_OK);
    CHECK(event.value == value && event.rank == previous);
}

/* A put's notification finds all the data in place. After a get's, the owner may reuse its memory.
 * The bytes between the pieces stay as they were. */
static void there_and_back(const struct area *area, size_t count, size_t least, size_t most,
                           const far_completion *completion)
{
    size_t start = area->starts[next];
    scatter(start, count, least, most);
    fill(local, SIZE, count);
    memset(image, 0, SIZE);
    for (size_t i = 0; i < count; i++)
        memcpy(image + (pieces[i].offset - start), pieces[i].local, pieces[i].size);
    CHECK_OK(far_put_list_notify(NULL, area->region, next, pieces, count, 1, completion));
    if (!completion)
        memset(local, 0, SIZE);
    expect_notice(1);
    CHECK(memcmp(area->base, image, SIZE) == 0);
    settle();

    memset(local, 0, SIZE);
    CHECK_OK(far_get_list_notify(NULL, area->region, next, pieces, count, 2, completion));
    expect_notice(2);
    memset(area->base, 0, SIZE);
    if (completion)
        CHECK_OK(far_flush(NULL, team, next));
    for (size_t i = 0; i < count; i++) {
        CHECK(memcmp(pieces[i].local, image + (pieces[i].offset - start), pieces[i].size) == 0);
        memset(pieces[i].local, 0, pieces[i].size);
    }
    CHECK(is_zero(local, SIZE));
    settle();
}

static void one_bad_piece_stops_all(const struct area *area)
{
    scatter(area->starts[next], SLOTS, 4096, 32768);
    fill(local, SIZE, 1);
    pieces[SLOTS - 1].offset = area->starts[next] + SIZE - 1;
    CHECK_EQUAL(far_put_list_notify(NULL, area->region, next, pieces, SLOTS, 1, NULL),
                FAR_ERR_RANGE);
    CHECK_EQUAL(far_get_list_notify(NULL, area->region, next, pieces, SLOTS, 1, NULL),
                FAR_ERR_RANGE);
    CHECK_OK(far_get_list_notify(NULL, area->region, next, NULL, 0, 3, NULL));
    expect_notice(3);
    CHECK(is_zero(area->base, SIZE) && is_filled(local, SIZE, 1));
}

/* The kernel checks the address even of an empty block, so it must never see these. */
static void empty_pieces_may_point_anywhere(const struct area *area, bool is_dynamic)
{
    size_t start = area->starts[next];
    far_piece list[] = {{local, start, SIZE / 2},
                        {(void *)UINTPTR_MAX, is_dynamic ? SIZE_MAX : start, 0},
                        {local + SIZE / 2, start + SIZE / 2, SIZE / 2}};
    settle();
    fill(local, SIZE, 2);
    CHECK_OK(far_put_list(NULL, area->region, next, list, 3, NULL));
    settle();
    memset(local, 0, SIZE);
    CHECK_OK(far_get_list(NULL, area->region, next, list, 3, NULL));
    CHECK(is_filled(local, SIZE, 2));
}

static void move_lists(enum kind kind)
{
    struct area area = area_open(kind, SIZE, 0, queue);
    far_counter *counter = new_counter();
    there_and_back(&area, SLOTS, 4096, SLOT - 3, NULL);
    there_and_back(&area, MOST_PIECES, 0, 1000, FAR_BY_FLUSH);
    there_and_back(&area, 3, 100, SIZE / 3 - 3, &(far_completion){.counter = counter});
    CHECK_EQUAL(far_counter_read(counter), 2);
    CHECK_OK(far_counter_destroy(counter));
    one_bad_piece_stops_all(&area);
    empty_pieces_may_point_anywhere(&area, kind == DYNAMIC);
    area_close(&area);
}

static void notification_needs_a_queue(void)
{
    struct area area = area_open(ALLOCATED, 1, 0, NULL);
    CHECK_FAILS(far_put_list_notify(NULL, area.region, next, &(far_piece){"x", 0, 1}, 1, 1, NULL),
                FAR_ERR_STATE, "no queue");
    settle();
    CHECK_EQUAL(area.base[0], 0);
    area_close(&area);
}

int main(void)
{
    world_join(NULL);
    queue = new_queue(4);
    EACH_KIND (kind)
        RUN(move_lists(kind));
    RUN(notification_needs_a_queue());
    world_leave();
}
