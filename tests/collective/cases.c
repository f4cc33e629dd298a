/* Runs one collective, on inputs that every member can work out for every other. */
#include "cases.h"
#include <string.h>

enum { MARGIN = 64, GUARD = 0x5a, SPOILT = 0xee };

uint64_t scramble(uint64_t key)
{
    key = (key + 1) * UINT64_C(0x9e3779b97f4a7c15);
    key = (key ^ key >> 29) * UINT64_C(0xd1342543de82ef95);
    return key ^ key >> 32;
}

far_job *join_or_skip(void)
{
    far_job *job;
    int status = far_job_join(NULL, &job);
    if (status == FAR_ERR_UNSUPPORTED && getenv("FARSIDE_NODE_SIZE")) {
        printf("skipped: %s\n", far_error_message());
        exit(EXIT_SKIPPED);
    }
    CHECK_OK(status);
    return job;
}

bool spans_nodes(far_job *job)
{
    return far_team_size(far_job_node_team(job)) < far_team_size(far_job_team(job));
}

void buffers_create(struct buffers *buffers, far_team *team, size_t largest_size)
{
    size_t room = largest_size * (size_t)far_team_size(team) + 2 * MARGIN;
    void *mappable;
    CHECK_OK(far_alloc(2 * room, &mappable));
    buffers->source[0] = malloc(2 * room);
    buffers->source[1] = mappable;
    CHECK(buffers->source[0]);
    for (int kind = 0; kind < 2; kind++)
        buffers->destination[kind] = buffers->source[kind] + room;
}

void buffers_destroy(struct buffers *buffers)
{
    free(buffers->source[0]);
    CHECK_OK(far_free(buffers->source[1]));
}

/* A member's input is the 32-bit words first, first + step, first + 2 * step and so on. The sum
 * of such sequences is another, which keeps checks as quick for many members as for two. */
struct sequence {
    uint32_t first, step;
};

static struct sequence sequence_of(const struct test_case *test, int from, int to)
{
    uint64_t bits = scramble((uint64_t)test->seed << 32 | (uint64_t)from << 16 | (uint64_t)to);
    return (struct sequence){(uint32_t)bits, (uint32_t)(bits >> 32) | 1};
}

static void write_sequence(char *to, struct sequence sequence, size_t size)
{
    size_t at = 0;
    for (; at + 4 <= size; at += 4, sequence.first += sequence.step)
        memcpy(to + at, &sequence.first, 4);
    memcpy(to + at, &sequence.first, size - at);
}

static void check_sequence(const struct test_case *test, const char *actual,
                           struct sequence sequence, size_t size)
{
    size_t at = 0;
    for (; at + 4 <= size; at += 4, sequence.first += sequence.step) {
        uint32_t word;
        memcpy(&word, actual + at, 4);
        if (word != sequence.first)
            break;
    }
    if (at + 4 <= size || memcmp(actual + at, &sequence.first, size - at) != 0)
        FAIL("call %d of %zu bytes (seed %u, mappable %d to %d, in place %d) is wrong at byte %zu",
             test->call, test->size, test->seed, test->source_mappable, test->destination_mappable,
             test->in_place, at);
}

struct run {
    far_team *team;
    const struct test_case *test;
    int rank, members;
    char *source, *destination;
};

static void broadcast(const struct run *run)
{
    const struct test_case *test = run->test;
    int root = (int)(test->seed % (unsigned)run->members);
    bool keeps = run->rank != root || test->seed % 3 != 0;
    if (run->rank == root)
        write_sequence(run->source, sequence_of(test, root, 0), test->size);
    CHECK_OK(far_broadcast(run->team, keeps ? run->destination : NULL,
                           run->rank == root ? run->source : NULL, test->size, root));
    if (keeps)
        check_sequence(test, run->destination, sequence_of(test, root, 0), test->size);
}

static void fold(const struct run *run)
{
    const struct test_case *test = run->test;
    size_t count = test->size / 4;
    bool exclusive = test->call == EXCLUSIVE_SCAN;
    write_sequence(run->source, sequence_of(test, run->rank, 0), count * 4);
    if (test->call == REDUCE)
        CHECK_OK(far_reduce(run->team, run->destination, run->source, count, FAR_UINT32, FAR_SUM));
    else
        CHECK_OK(far_scan(run->team, run->destination, run->source, count, FAR_INT32, FAR_SUM,
                          exclusive));
    struct sequence sum = {0, 0};
    int terms = test->call == REDUCE ? run->members : run->rank + !exclusive;
    for (int rank = 0; rank < terms; rank++) {
        sum.first += sequence_of(test, rank, 0).first;
        sum.step += sequence_of(test, rank, 0).step;
    }
    check_sequence(test, run->destination, sum, count * 4);
}

static size_t given_by(const struct test_case *test, int rank)
{
    const size_t sizes[] = {test->size, 0, test->size / 2};
    return test->seed % 2 ? test->size : sizes[(test->seed + (unsigned)rank) % COUNT_OF(sizes)];
}

static size_t given_before(const struct test_case *test, int rank)
{
    size_t total = 0;
    while (rank-- > 0)
        total += given_by(test, rank);
    return total;
}

static void gather(const struct run *run)
{
    const struct test_case *test = run->test;
    char *source = run->source + (test->in_place ? given_before(test, run->rank) : 0);
    write_sequence(source, sequence_of(test, run->rank, 0), given_by(test, run->rank));
    CHECK_OK(far_gather(run->team, run->destination, source, given_by(test, run->rank)));
    const char *part = run->destination;
    for (int rank = 0; rank < run->members; part += given_by(test, rank++))
        check_sequence(test, part, sequence_of(test, rank, 0), given_by(test, rank));
}

static void alltoall(const struct run *run)
{
    const struct test_case *test = run->test;
    for (int rank = 0; rank < run->members; rank++)
        write_sequence(run->source + (size_t)rank * test->size, sequence_of(test, run->rank, rank),
                       test->size);
    CHECK_OK(far_alltoall(run->team, run->destination, run->source, test->size));
    for (int rank = 0; rank < run->members; rank++)
        check_sequence(test, run->destination + (size_t)rank * test->size,
                       sequence_of(test, rank, run->rank), test->size);
}

static size_t result_size(const struct test_case *test, int members)
{
    switch (test->call) {
    case BROADCAST:
        return test->size;
    case GATHER:
        return given_before(test, members);
    case ALLTOALL:
        return test->size * (size_t)members;
    default:
        return test->size / 4 * 4;
    }
}

void run_case(far_team *team, const struct buffers *buffers, const struct test_case *test)
{
    static void (*const calls[CALLS])(const struct run *run) = {broadcast, fold,   fold,
                                                                fold,      gather, alltoall};
    struct run run = {team, test, far_team_rank(team), far_team_size(team), NULL, NULL};
    uint64_t skew = scramble(test->seed + (uint64_t)run.rank);
    run.destination = buffers->destination[test->destination_mappable] + 1 + skew % MARGIN;
    run.source = test->in_place ? run.destination
                                : buffers->source[test->source_mappable] + (skew >> 8) % MARGIN;
    size_t size = result_size(test, run.members);
    run.destination[-1] = run.destination[size] = GUARD;
    calls[test->call](&run);
    CHECK(run.destination[-1] == GUARD && run.destination[size] == GUARD);
    memset(run.source, SPOILT, test->call == GATHER ? test->size : size);
    memset(run.destination, SPOILT, size);
}
