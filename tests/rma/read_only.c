/* Read-only parts: every kind of read works, and every kind of write is refused. Member 0's part is
 * the read-only one, and the others' can be written. */
#include "support/world.h"

#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 256 * 1024, WORD = sizeof(uint64_t), SEED = 7 };
static unsigned char buffer[SIZE];
static far_queue *queue;

static uint64_t flags_with(uint64_t flags)
{
    return flags | (me == 0 ? FAR_REGION_READ_ONLY : 0);
}

#define CHECK_REFUSED(call) CHECK_FAILS(call, FAR_ERR_READ_ONLY, "member 0 is read-only")

static void try_writes(far_region *region, size_t at, const far_completion *completion)
{
    uint64_t word = 1;
    uint64_t old;
    far_piece pieces[] = {{buffer, at, 0}, {buffer, at + SIZE / 2, SIZE / 2}};
    for (size_t size = WORD; size <= SIZE; size *= 32) {
        CHECK_REFUSED(far_put(NULL, region, 0, at, buffer, size, completion));
        CHECK_REFUSED(far_put_notify(NULL, region, 0, at, buffer, size, 1, completion));
    }
    CHECK_REFUSED(
        far_put_strided(NULL, region, 0, at, buffer, &(far_strides){8, 4, 8, 64}, completion));
    CHECK_REFUSED(far_put_list(NULL, region, 0, pieces, 2, completion));
    CHECK_REFUSED(far_put_list_notify(NULL, region, 0, pieces, 2, 1, completion));
    CHECK_REFUSED(far_put_signal(NULL, region, 0, at, NULL, 0, &(far_signal){NULL, at, FAR_SUM, 1},
                                 completion));
    for (far_op op = FAR_REPLACE; op <= FAR_LOGICAL_XOR; op++) {
        CHECK_REFUSED(far_atomic(NULL, region, 0, at, FAR_UINT64, op, &word, NULL, completion));
        CHECK_REFUSED(far_atomic(NULL, region, 0, at, FAR_UINT8, op, &word, &old, completion));
        CHECK_REFUSED(
            far_accumulate(NULL, region, 0, at, FAR_INT32, op, buffer, NULL, 9, completion));
    }
    CHECK_REFUSED(
        far_compare_swap(NULL, region, 0, at, FAR_UINT64, &word, &word, &old, completion));
}

static void read_in_every_way(far_region *region, size_t at)
{
    static unsigned char expected[SIZE];
    fill(expected, SIZE, SEED);
    memset(buffer, 0, SIZE);
    CHECK_OK(far_get(NULL, region, 0, at, buffer, SIZE, NULL));
    CHECK(is_filled(buffer, SIZE, SEED));
    memset(buffer, 0, SIZE);
    far_piece halves[] = {{buffer + SIZE / 2, at + SIZE / 2, SIZE / 2}, {buffer, at, SIZE / 2}};
    CHECK_OK(far_get_list(NULL, region, 0, halves, 2, NULL));
    CHECK(is_filled(buffer, SIZE, SEED));
    CHECK_OK(far_get_strided(NULL, region, 0, at, buffer, &(far_strides){8, 2, 8, 64}, NULL));
    CHECK(memcmp(buffer + 8, expected + 64, 8) == 0);
    /* So many reads of one word make it hot, where the region has a lock. */
    for (int i = 0; i < 20; i++) {
        uint64_t old = 0;
        CHECK_OK(far_atomic(NULL, region, 0, at + 8192, FAR_UINT64, FAR_READ, NULL, &old, NULL));
        CHECK(memcmp(&old, expected + 8192, WORD) == 0);
    }
    CHECK_OK(
        far_accumulate(NULL, region, 0, at + 8184, FAR_FLOAT, FAR_READ, NULL, buffer, 9, NULL));
    CHECK(memcmp(buffer, expected + 8184, 9 * sizeof(float)) == 0);
}

static void check_no_pointer(far_region *region, size_t at)
{
    far_region_info info;
    void *pointer = &info;
    CHECK_OK(far_region_query(region, 0, &info));
    CHECK(info.is_read_only && !info.pointer && info.direct_size == 0);
    CHECK_OK(far_region_address(region, 0, at + 8192, WORD, &pointer));
    CHECK(!pointer);
    CHECK_OK(far_region_query(region, 1, &info));
    CHECK(!info.is_read_only);
}

static void exercise(const struct area *area)
{
    far_region *region = area->region;
    size_t at = area->starts[0];
    far_counter *counter = new_counter();
    barrier();
    read_in_every_way(region, at);
    check_no_pointer(region, at);
    /* With a get outstanding, a small write would join its batch. The second range is direct, and
     * has just been used. */
    uint64_t word;
    CHECK_OK(far_get(NULL, region, 0, at, &word, WORD, FAR_BY_FLUSH));
    CHECK_OK(far_get(NULL, region, 0, at + 8192, &word, WORD, FAR_BY_FLUSH));
    CHECK_REFUSED(far_put(NULL, region, 0, at + 8192, buffer, WORD, NULL));
    try_writes(region, at, NULL);
    try_writes(region, at, &(far_completion){.counter = counter});
    CHECK_OK(far_put_notify(NULL, region, 0, at, NULL, 0, 2, NULL));
    CHECK_OK(far_put(NULL, region, 1, area->starts[1] + (size_t)me, "x", 1, NULL));
    settle();
    CHECK_EQUAL(far_counter_read(counter), 0);
    CHECK_OK(far_counter_destroy(counter));
    for (int i = 0; i < members && me == 0; i++)
        CHECK_EQUAL(next_event(queue).value, 2);
    CHECK(me != 0 || is_filled(area->base, SIZE, SEED));
    for (int i = 0; i < members && me == 1; i++)
        CHECK_EQUAL(area->base[i], 'x');
}

static void owner_can_write(enum kind kind)
{
    struct area area = area_open(kind, SIZE, flags_with(0), queue);
    if (me == 0)
        fill(area.base, SIZE, SEED);
    exercise(&area);
    area_close(&area);
}

static void file_is_mapped_for_reading(bool is_dynamic, uint64_t flags)
{
    FILE *file = tmpfile();
    fill(buffer, SIZE, SEED);
    CHECK(file && write(fileno(file), buffer, SIZE) == SIZE);
    struct area area = {.size = SIZE, .mapped = SIZE, .starts = calloc((size_t)members, WORD)};
    area.base =
        mmap(NULL, SIZE, me == 0 ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    CHECK(area.base != MAP_FAILED && fclose(file) == 0);
    far_region_options options = {.flags = flags_with(flags), .notifications = queue};
    if (is_dynamic) {
        CHECK_OK(far_region_dynamic(team, &options, &area.region));
        CHECK_OK(far_region_attach(area.region, area.base, SIZE));
        CHECK_OK(far_gather(team, area.starts, &area.base, sizeof area.base));
    } else {
        CHECK_FAILS(far_region_expose(team, area.base, SIZE, NULL, &area.region), FAR_ERR_ARGUMENT,
                    "readable and writable");
        CHECK_OK(far_region_expose(team, area.base, SIZE, &options, &area.region));
    }
    exercise(&area);
    area_close(&area);
}

static void memory_must_be_readable(void)
{
    far_region *region;
    void *page = mmap(NULL, WORD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_FAILS(far_region_expose(team, page, WORD,
                                  &(far_region_options){.flags = FAR_REGION_READ_ONLY}, &region),
                FAR_ERR_ARGUMENT, "not all readable");
    munmap(page, WORD);
}

static void refused_signal_stops_its_put(void)
{
    struct area data = area_open(ALLOCATED, WORD, 0, NULL);
    struct area flag = area_open(ALLOCATED, WORD, flags_with(0), NULL);
    CHECK_REFUSED(far_put_signal(NULL, data.region, 0, 0, "x", 1,
                                 &(far_signal){flag.region, 0, FAR_REPLACE, 1}, NULL));
    settle();
    CHECK(area_word(&data, 0) == 0 && area_word(&flag, 0) == 0);
    area_close(&flag);
    area_close(&data);
}

int main(void)
{
    world_join(NULL);
    queue = new_queue((size_t)members);
    EACH_KIND (kind)
        RUN(owner_can_write(kind));
    RUN(file_is_mapped_for_reading(false, 0));
    RUN(file_is_mapped_for_reading(false, FAR_REGION_LOCKED_ATOMICS | FAR_REGION_ADOPT));
    RUN(file_is_mapped_for_reading(true, 0));
    RUN(memory_must_be_readable());
    RUN(refused_signal_stops_its_put());
    world_leave();
}
