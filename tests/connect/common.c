/* Running a case, and the steps that all cases take. */
#include "connect/common.h"

#include <sys/mman.h>

struct posted *board;

int run_case(const struct test_case *cases, int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    while (cases->name && strcmp(cases->name, argv[1]) != 0)
        cases++;
    CHECK(cases->name);
    board = mmap(NULL, BOARD_SIZE * sizeof *board, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(board != MAP_FAILED);
    troupe_run(cases->members, cases->member, cases->victim);
    return 0;
}

bool is_by_tcp(void)
{
    const char *node_size = getenv("FARSIDE_NODE_SIZE");
    return node_size && strcmp(node_size, "0") != 0;
}

void join_alone(void)
{
    CHECK_OK(far_job_join(NULL, &job));
    world = far_job_team(job);
}

far_queue *make_queue(size_t capacity)
{
    far_queue *queue;
    CHECK_OK(far_queue_create(job, capacity, &queue));
    return queue;
}

far_region *make_region(int place, size_t size, const far_region_options *options,
                        unsigned char **base)
{
    far_region *region;
    void *memory;
    CHECK_OK(far_region_allocate(world, size, options, &memory, &region));
    fill_pattern(memory, place, 0, size);
    if (base)
        *base = memory;
    return region;
}

void publish_at(int place, far_region *region)
{
    size_t size;
    CHECK_OK(far_region_publish(region, board[place].bytes, &size));
    CHECK(size > 0 && size <= FAR_MAX_DESCRIPTOR);
    board[place].size = size;
}

int try_connect(int place, int64_t timeout_ns, far_region **region)
{
    AWAIT(board[place].size > 0);
    return far_region_connect(job, board[place].bytes, board[place].size, timeout_ns, region);
}

far_region *connect_to(int place)
{
    far_region *region;
    CHECK_OK(try_connect(place, PATIENCE, &region));
    return region;
}

far_event next_event(far_queue *queue)
{
    far_event event;
    CHECK_EQUAL(far_queue_read(queue, &event, 1, PATIENCE), 1);
    return event;
}

void fill_pattern(unsigned char *bytes, int place, size_t offset, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = pattern_at(place, offset + i);
}

void check_pattern(const unsigned char *bytes, int place, size_t offset, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != pattern_at(place, offset + i))
            FAIL("byte %zu is not that of pattern %d", offset + i, place);
}
