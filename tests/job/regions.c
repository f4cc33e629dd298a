/* Regions over every kind of memory, dynamic regions, and the teams that make them. */
#include "support/world.h"

#include <sys/mman.h>

enum { LARGEST = 20000, MARGIN = 64, ROOM = LARGEST + 2 * MARGIN };

static size_t size_on(int rank, size_t size)
{
    return rank == 1 ? 0 : size - (size > 0 && rank > 0);
}

static void check_query(far_region *region, int rank, size_t size)
{
    far_region_info info;
    CHECK_OK(far_region_query(region, rank, &info));
    CHECK_EQUAL(info.size, size);
    CHECK(info.direct_offset + info.direct_size <= size && !info.pointer == !info.direct_size);
    CHECK(size == 0 || (info.way == FAR_WAY_DIRECT) == (info.pointer != NULL));
    CHECK(size == 0 || !info.reason == (info.direct_size == size));
    CHECK((info.way == FAR_WAY_WIRE) ==
          (far_team_translate(team, rank, far_job_node_team(job)) < 0));
    unsigned char expected[LARGEST];
    fill(expected, size, (uint64_t)rank);
    CHECK(!info.pointer ||
          memcmp(info.pointer, expected + info.direct_offset, info.direct_size) == 0);
    void *pointer;
    CHECK_OK(far_region_address(region, rank, info.direct_offset, info.direct_size, &pointer));
    CHECK(pointer == info.pointer);
    CHECK_OK(far_region_address(region, rank, 0, size, &pointer));
    CHECK(pointer == (info.direct_size == size ? info.pointer : NULL));
    CHECK_FAILS(far_region_address(region, rank, size, 1, NULL), FAR_ERR_RANGE, "outside");
}

/* Member 1 exposes nothing, at NULL, and still reaches the others. */
static void expose(unsigned char *room, size_t misalignment, size_t size)
{
    unsigned char buffer[LARGEST];
    unsigned char *base = room + MARGIN - misalignment;
    size_t mine = size_on(me, size);
    size_t theirs = size_on(next, size);
    far_region *region;
    memset(room, 0, ROOM);
    fill(base, mine, (uint64_t)me);
    CHECK_OK(far_region_expose(team, mine ? base : NULL, mine, NULL, &region));
    check_query(region, next, theirs);
    CHECK_OK(far_get(NULL, region, next, 0, buffer, theirs, NULL));
    CHECK(is_filled(buffer, theirs, (uint64_t)next));
    UNLESS_CHECKED(CHECK_FAILS(far_put(NULL, region, next, theirs, buffer, 1, NULL), FAR_ERR_RANGE,
                               "outside"));
    fill(buffer, theirs, 99);
    CHECK_OK(far_put(NULL, region, next, 0, buffer, theirs, NULL));
    CHECK_OK(far_region_destroy(region));
    CHECK(is_filled(base, mine, 99) && is_zero(room, MARGIN - misalignment));
    CHECK(is_zero(base + mine, MARGIN));
}

static void expose_in_many_shapes(unsigned char *room)
{
    static const size_t sizes[] = {0, 1, 4096, LARGEST};
    CHECK(room && room != MAP_FAILED);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        expose(room, 0, sizes[i]);
        expose(room, 1 + 2 * (size_t)me, sizes[i]);
    }
}

static void every_kind_of_memory(void)
{
    static unsigned char statics[ROOM];
    unsigned char stack[ROOM];
    void *heap = malloc(ROOM);
    void *pool;
    FILE *file = tmpfile();
    CHECK(file && ftruncate(fileno(file), ROOM) == 0);
    CHECK_OK(far_alloc(ROOM, &pool));
    expose_in_many_shapes(statics);
    expose_in_many_shapes(stack);
    expose_in_many_shapes(heap);
    expose_in_many_shapes(pool);
    expose_in_many_shapes(mmap(NULL, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE, fileno(file), 0));
    expose_in_many_shapes(mmap(NULL, ROOM, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0));
    unsigned char stored[LARGEST];
    CHECK_EQUAL(pread(fileno(file), stored, LARGEST, MARGIN - 1 - 2 * me), LARGEST);
    CHECK(is_filled(stored, size_on(me, LARGEST), 99));
    fclose(file);
    free(heap);
    CHECK_OK(far_free(pool));
}

static bool has_pinned_memory(void)
{
    char line[256];
    bool has = false;
    FILE *status = fopen("/proc/self/status", "re");
    CHECK(status);
    while (fgets(line, sizeof line, status))
        has |= strstr(line, "VmPin:") == line && strtol(line + strlen("VmPin:"), NULL, 10) > 0;
    fclose(status);
    return has;
}

/* The other tests rely on this to cross from one way to another. */
static void areas_are_reached_as_named(void)
{
    bool is_near = far_team_translate(team, next, far_job_node_team(job)) >= 0 && next != me;
    const char *way = getenv("FARSIDE_WAY");
    bool can_adopt = !has_pinned_memory(); /* a network card pins its buffers */
    for (enum kind kind = ALLOCATED; kind < DYNAMIC; kind++) {
        struct area area = area_open(kind, 64 * KIB, 0, NULL);
        far_region_info info;
        CHECK_OK(far_region_query(area.region, next, &info));
        if (way && strcmp(way, "agent") == 0)
            CHECK(info.way != FAR_WAY_DIRECT);
        else if (is_near && kind == PARTLY_DIRECT && can_adopt)
            CHECK(info.direct_offset == 1000 && info.direct_size < area.size - 1000);
        else if (is_near)
            CHECK_EQUAL(info.direct_size, kind == ALLOCATED ? area.size : 0);
        area_close(&area);
    }
}

static void creation_fails_on_every_member(void)
{
    bool is_last = me == members - 1;
    far_region *region;
    void *base;
    CHECK_FAILS(far_region_expose(team, NULL, is_last, NULL, &region), FAR_ERR_ARGUMENT, "expose");
    CHECK_EQUAL(far_region_allocate(team, is_last ? SIZE_MAX / 2 : 8, NULL, &base, &region),
                FAR_ERR_MEMORY);
    CHECK_FAILS(
        far_region_dynamic(team, &(far_region_options){.flags = is_last ? 1 << 30 : 0}, &region),
        FAR_ERR_ARGUMENT, "flags");
    far_region_options locked = {.flags = is_last ? FAR_REGION_LOCKED_ATOMICS : 0};
    if (members > 1)
        CHECK_FAILS(far_region_dynamic(team, &locked, &region), FAR_ERR_ARGUMENT, "disagree");
}

static void thousands_of_regions(void)
{
    enum { REGIONS = 2000 };
    static far_region *regions[REGIONS];
    static int *words[REGIONS];
    for (int i = 0; i < REGIONS; i++)
        CHECK_OK(far_region_allocate(team, sizeof i, NULL, (void **)&words[i], &regions[i]));
    for (int i = 0; i < REGIONS; i++)
        CHECK_OK(far_put(NULL, regions[i], next, 0, &i, sizeof i, NULL));
    settle();
    for (int i = 0; i < REGIONS; i++)
        CHECK_EQUAL(*words[i], i);
    for (int i = 0; i < REGIONS; i += 7)
        CHECK_OK(far_region_destroy(regions[i]));
}

/* Refused at once, or by the flush if this member had an older idea of the attachments. */
static void put_is_refused(far_region *region, size_t address)
{
    int status = far_put(NULL, region, next, address, &(uint64_t){1}, 8, NULL);
    CHECK_EQUAL(status != FAR_OK ? status : far_flush(NULL, team, next), FAR_ERR_RANGE);
}

static void very_many_attachments(void)
{
    enum { ATTACHMENTS = 5000 };
    uint64_t(*pairs)[2] = calloc(ATTACHMENTS, sizeof *pairs);
    uint64_t *values = calloc(ATTACHMENTS, sizeof *values);
    size_t *starts = calloc((size_t)members, sizeof *starts);
    far_region *region;
    CHECK_OK(far_region_dynamic(team, NULL, &region));
    for (size_t i = 0; i < ATTACHMENTS; i++) {
        CHECK_OK(far_region_attach(region, pairs[i * 7 % ATTACHMENTS], 8));
        values[i] = i + 1;
    }
    CHECK_FAILS(far_region_attach(region, &pairs[3][1], 9), FAR_ERR_RANGE, "overlaps");
    CHECK_FAILS(far_region_detach(region, &pairs[3][1]), FAR_ERR_RANGE, "nothing is attached");
    CHECK_OK(far_region_attach(region, &pairs[3][1], 0));
    CHECK_OK(far_region_detach(region, &pairs[3][1]));
    CHECK_OK(far_gather(team, starts, &(size_t){(uintptr_t)pairs}, sizeof *starts));

    far_strides over_gaps = {8, ATTACHMENTS, 8, 16};
    CHECK_OK(far_put_strided(NULL, region, next, starts[next], values, &over_gaps, NULL));
    UNLESS_CHECKED(put_is_refused(region, starts[next] + 8));
    settle();
    for (size_t i = 0; i < ATTACHMENTS; i += 2)
        CHECK_OK(far_region_detach(region, pairs[i]));
    barrier();
    UNLESS_CHECKED(put_is_refused(region, starts[next] + 32));
    CHECK_OK(far_get(NULL, region, next, starts[next] + 48, values, 8, NULL));
    CHECK_EQUAL(values[0], 4);
    CHECK_OK(far_region_destroy(region));
    for (size_t i = 0; i < ATTACHMENTS; i++)
        CHECK(pairs[i][0] == i + 1 && pairs[i][1] == 0);
    free(starts);
    free(values);
    free(pairs);
}

static struct area steady;

static void churn_or_count(int counts)
{
    static uint64_t other[1024];
    for (int i = 0; i < 500; i++) {
        if (counts) {
            CHECK_EQUAL(fetch_add(&steady, next, 1024, 1), i);
        } else {
            CHECK_OK(far_region_attach(steady.region, other, sizeof other));
            CHECK_OK(far_region_detach(steady.region, other));
        }
    }
}

static void attachments_change_under_traffic(void)
{
    steady = area_open(DYNAMIC, 64 * KIB, 0, NULL);
    in_threads(2, churn_or_count);
    area_close(&steady);
}

/* Two threads on every member, and the odd and the even members, all at the same moment. */
static void use_sibling_team(int thread)
{
    int ranks[64];
    int count = 0;
    for (int rank = members - 1; rank >= 0; rank--)
        if (rank % 2 == me % 2)
            ranks[count++] = rank;
    CHECK(count > 0);
    for (int round = 0; round < 10; round++) {
        far_team *half;
        far_region *region;
        int *word;
        CHECK_OK(far_team_create(team, ranks, count, (uint64_t)thread, &half));
        int rank = far_team_rank(half);
        CHECK(ranks[rank] == me && far_team_size(half) == count);
        CHECK_OK(far_region_allocate(half, sizeof *word, NULL, (void **)&word, &region));
        CHECK_OK(far_put(NULL, region, (rank + 1) % count, 0, &(int){me * 10 + thread},
                         sizeof *word, NULL));
        CHECK_OK(far_flush(NULL, half, FAR_ALL));
        CHECK_OK(far_barrier(half));
        CHECK_EQUAL(*word, ranks[(rank + count - 1) % count] * 10 + thread);
        CHECK_FAILS(far_team_destroy(half), FAR_ERR_STATE, "regions");
        CHECK_OK(far_region_destroy(region));
        CHECK_OK(far_team_destroy(half));
    }
}

static void ranks_count_within_the_parent(void)
{
    far_team *shuffled;
    far_team *pair;
    CHECK_FAILS(far_team_create(team, (int[]){me, me}, 2, 0, &pair), FAR_ERR_ARGUMENT, "twice");
    CHECK_FAILS(far_team_create(team, &members, 1, 0, &pair), FAR_ERR_RANK, "not in a team");
    CHECK_FAILS(far_team_destroy(team), FAR_ERR_ARGUMENT, "belongs to the job");
    if (members < 4 || me >= 4)
        return;
    CHECK_OK(far_team_create(team, (int[]){2, 0, 3, 1}, 4, 0, &shuffled));
    if (me < 2) {
        CHECK_OK(far_team_create(shuffled, (int[]){3, 1}, 2, 0, &pair));
        CHECK(far_team_rank(pair) == 1 - me && far_team_translate(pair, 0, team) == 1);
        CHECK_FAILS(far_team_translate(team, 2, pair), FAR_ERR_RANK, "other team");
        CHECK_OK(far_team_destroy(pair));
    }
    CHECK_OK(far_team_destroy(shuffled));
}

/* The origin has learnt of an attachment that is then replaced by its first half. */
static void a_shrunken_attachment_takes_no_part_of_a_write(void)
{
    enum { SIZE = 64 * 1024 };
    static _Alignas(8) unsigned char memory[SIZE];
    static unsigned char ones[SIZE];
    size_t *starts = calloc((size_t)members, sizeof *starts);
    far_region *region;
    memset(ones, 1, SIZE);
    CHECK_OK(far_region_dynamic(team, NULL, &region));
    CHECK_OK(far_gather(team, starts, &(size_t){(uintptr_t)memory}, sizeof *starts));
    size_t start = starts[next];
    for (int shape = 0; shape < 3; shape++) {
        unsigned char byte;
        CHECK_OK(far_region_attach(region, memory, SIZE));
        barrier();
        CHECK_OK(far_get(NULL, region, next, start + SIZE - 1, &byte, 1, NULL));
        barrier();
        CHECK_OK(far_region_detach(region, memory));
        CHECK_OK(far_region_attach(region, memory, SIZE / 2));
        barrier();
        far_piece ends[] = {{ones, start, 1}, {ones, start + SIZE - 1, 1}};
        far_signal signal = {.offset = start + SIZE - 8, .op = FAR_SUM};
        int status = shape == 0 ? far_put(NULL, region, next, start, ones, SIZE, NULL)
                     : shape == 1
                         ? far_put_list(NULL, region, next, ends, 2, NULL)
                         : far_put_signal(NULL, region, next, start, ones, 1, &signal, NULL);
        CHECK_EQUAL(status, FAR_ERR_RANGE);
        settle();
        CHECK(is_zero(memory, SIZE));
        CHECK_OK(far_region_detach(region, memory));
    }
    CHECK_OK(far_region_destroy(region));
    free(starts);
}

int main(void)
{
    world_join(NULL);
    RUN(every_kind_of_memory());
    RUN(areas_are_reached_as_named());
    RUN(creation_fails_on_every_member());
    RUN(very_many_attachments());
    RUN(attachments_change_under_traffic());
    UNLESS_CHECKED(RUN(a_shrunken_attachment_takes_no_part_of_a_write()));
    RUN(in_threads(2, use_sibling_team));
    RUN(ranks_count_within_the_parent());
    RUN(thousands_of_regions());
    world_leave();
    return 0;
}
