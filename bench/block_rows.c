/* Moving blocks with farside.h between two processes, as a store does. Rank 0 is the origin, and
 * the target only waits. A row is named like get_4096 or put_list_4096, and is in nanoseconds for
 * each MiB.
 *
 * Each side has a pool of POOL bytes. A round moves every block of it once, in a random order that
 * differs between the sides, with up to IN_FLIGHT operations outstanding.
 *
 * With --connect before the rows, the target publishes its pool, and the origin connects. */
#include "timing.h"
#include <farside.h>

#define OK(call) REQUIRE((call) == FAR_OK)
enum { TARGET = 1, POOL = 32 * MIB, SMALLEST = 4 * KIB, LIST = 256, IN_FLIGHT = 16 };

static far_job *job;
static far_team *team;
static far_region *region;
static int target = TARGET; /* its rank in `region` */
static far_counter *counter;
static uint64_t posted;
static char *pool;

/* The row that is being timed. */
static bool is_put, is_list;
static size_t block, count;
static far_piece pieces[POOL / SMALLEST];

static void shuffle_pieces(void)
{
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++) {
        size_t here = next_random(&state) % (i + 1);
        size_t there = next_random(&state) % (i + 1);
        pieces[i] = (far_piece){pieces[here].local, pieces[there].offset, block};
        pieces[here].local = pool + i * block;
        pieces[there].offset = i * block;
    }
}

static void post(const far_piece *first, size_t length)
{
    const far_completion done = {.counter = counter};
    if (posted >= IN_FLIGHT)
        OK(far_counter_wait(counter, posted - IN_FLIGHT + 1, FAR_FOREVER));
    posted++;
    if (is_list)
        OK((is_put ? far_put_list : far_get_list)(NULL, region, target, first, length, &done));
    else if (is_put)
        OK(far_put(NULL, region, target, first->offset, first->local, block, &done));
    else
        OK(far_get(NULL, region, target, first->offset, first->local, block, &done));
}

/* Each word of a pattern names its place at the target, and its sample. */
static void write_pattern(char *bytes, size_t offset, size_t size, uint64_t sample)
{
    for (size_t at = 0; at < size; at += sizeof sample)
        memcpy(bytes + at, &(uint64_t){sample << 32 | (offset + at)}, sizeof sample);
}

static bool has_pattern(const char *bytes, size_t offset, size_t size, uint64_t sample)
{
    for (size_t at = 0; at < size; at += sizeof sample)
        if (memcmp(bytes + at, &(uint64_t){sample << 32 | (offset + at)}, sizeof sample) != 0)
            return false;
    return true;
}

static double move_blocks(long rounds)
{
    static uint64_t sample;
    size_t length = is_list ? LIST : 1;
    bool is_origin = far_team_rank(team) != TARGET;
    sample++;
    if (!is_origin && !is_put)
        write_pattern(pool, 0, POOL, sample);
    for (size_t i = 0; i < count && is_origin && is_put; i++)
        write_pattern(pieces[i].local, pieces[i].offset, block, sample);
    OK(far_barrier(team));
    double start = now_ns();
    for (long round = 0; round < rounds && is_origin; round++)
        for (size_t i = 0; i < count; i += length)
            post(&pieces[i], length < count - i ? length : count - i);
    OK(far_counter_wait(counter, posted, FAR_FOREVER));
    double ns = now_ns() - start;
    OK(far_barrier(team));
    REQUIRE(is_origin || !is_put || has_pattern(pool, 0, POOL, sample));
    for (size_t i = 0; i < count && is_origin && !is_put; i++)
        REQUIRE(has_pattern(pieces[i].local, pieces[i].offset, block, sample));
    return ns;
}

static bool agree(bool answer)
{
    OK(far_broadcast(team, &answer, &answer, sizeof answer, 0));
    return answer;
}

static void choose_row(const char *name)
{
    const char *size = strrchr(name, '_');
    is_put = strncmp(name, "put_", 4) == 0;
    is_list = strstr(name, "_list_") != NULL;
    block = size ? strtoul(size + 1, NULL, 10) : 0;
    if ((!is_put && strncmp(name, "get_", 4) != 0) || block < SMALLEST || POOL % block != 0) {
        fprintf(stderr, "block_rows: there is no row %s\n", name);
        exit(2);
    }
    count = POOL / block;
    shuffle_pieces();
}

static void connect_to_target(void)
{
    struct {
        size_t size;
        char bytes[FAR_MAX_DESCRIPTOR];
    } descriptor = {0};
    bool is_target = far_team_rank(team) == TARGET;
    if (is_target)
        OK(far_region_publish(region, descriptor.bytes, &descriptor.size));
    OK(far_broadcast(team, &descriptor, &descriptor, sizeof descriptor, TARGET));
    if (!is_target)
        OK(far_region_connect(job, descriptor.bytes, descriptor.size, FAR_FOREVER, &region));
    target = 0;
}

int main(int argc, char **argv)
{
    OK(far_job_join(NULL, &job));
    team = far_job_team(job);
    REQUIRE(far_team_size(team) == 2);
    OK(far_counter_create(job, &counter));
    OK(far_region_allocate(team, POOL, NULL, (void **)&pool, &region));
    bool connects = argc > 1 && strcmp(argv[1], "--connect") == 0;
    if (connects)
        connect_to_target();
    for (int i = 1 + connects; i < argc; i++) {
        choose_row(argv[i]);
        double ns = time_row(&(struct row){argv[i], move_blocks}, agree);
        if (far_team_rank(team) != TARGET)
            printf("%s %.3f\n", argv[i], ns * MIB / POOL);
    }
    return far_job_leave(job) != FAR_OK;
}
