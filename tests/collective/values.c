/* Every collective, at sizes round each change of algorithm, in each kind of memory and team. */
#include "cases.h"
#include <complex.h>
#include <math.h>
#include <string.h>

enum { KIB = 1024, LARGEST = 530 * KIB + 3, LARGEST_IN_ALL = 1200 * KIB };
enum memory { PRIVATE, MAPPABLE, BY_RANK, ONLY_SOURCE, ONLY_DESTINATION, MEMORIES };

/* The network treats all memory alike, and is slow, so there the mixed kind stands for the rest. */
static bool on_network;

static void run_in_each_memory(far_team *team, const struct buffers *buffers, enum call call,
                               size_t size)
{
    int rank = far_team_rank(team);
    for (enum memory memory = PRIVATE; memory < MEMORIES; memory++) {
        if (on_network && memory != BY_RANK)
            continue;
        bool mappable = memory == MAPPABLE || (memory == BY_RANK && rank % 2);
        struct test_case test = {
            .call = call,
            .size = size,
            .seed = (unsigned)scramble(size * CALLS + call) % 1000 + memory,
            .source_mappable = mappable || memory == ONLY_SOURCE,
            .destination_mappable = mappable || memory == ONLY_DESTINATION,
        };
        run_case(team, buffers, &test);
        test.in_place = memory != BY_RANK || rank % 3 == 0;
        if (memory <= BY_RANK)
            run_case(team, buffers, &test);
    }
}

static void check_sizes(far_team *team, const struct buffers *buffers, const size_t *sizes,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (enum call call = BROADCAST; call < CALLS; call++) {
            size_t most = call < GATHER ? LARGEST : LARGEST_IN_ALL / (size_t)far_team_size(team);
            run_in_each_memory(team, buffers, call, sizes[i] < most ? sizes[i] : most);
        }
}

/* Sums of these depend on the order of adding. */
static double awkward(int rank, size_t index)
{
    uint64_t bits = scramble(index << 16 | (uint64_t)rank);
    return ldexp((int32_t)bits / 3.0, (int)(bits >> 60));
}

static void check_same_bits(far_team *team, const struct buffers *buffers, size_t count,
                            bool one_node)
{
    int rank = far_team_rank(team);
    size_t size = count * sizeof(double);
    double *reference = malloc(size);
    for (int memory = PRIVATE; memory <= BY_RANK; memory++) {
        double *data = (void *)buffers->source[memory == BY_RANK ? rank % 2 : memory];
        for (size_t i = 0; i < count; i++)
            data[i] = awkward(rank, i);
        CHECK_OK(far_reduce(team, data, data, count, FAR_DOUBLE, FAR_SUM));
        if (memory == PRIVATE)
            CHECK_OK(far_broadcast(team, reference, data, size, 0));
        CHECK(memcmp(data, reference, size) == 0);
    }
    for (size_t i = 0; i < count; i++) {
        double sum = 0;
        for (int other = 0; other < far_team_size(team); other++)
            sum += awkward(other, i);
        CHECK(one_node ? reference[i] == sum : fabs(reference[i] - sum) < 1);
    }
    free(reference);
}

/* The kernels have their own test; this one shows that the type and the operation reach them. */
static void check_other_elements(far_team *team, size_t count)
{
    int rank = far_team_rank(team);
    int members = far_team_size(team);
    int8_t *bytes = malloc(count);
    long double complex *turns = malloc(count * sizeof *turns);
    const long double complex powers_of_i[] = {1, I, -1, -I};
    for (size_t i = 0; i < count; i++) {
        bytes[i] = (int8_t)((int)(i % 50) - rank);
        turns[i] = powers_of_i[i % 4];
    }
    CHECK_OK(far_reduce(team, bytes, bytes, count, FAR_INT8, FAR_MIN));
    CHECK_OK(far_scan(team, turns, turns, count, FAR_LONG_DOUBLE_COMPLEX, FAR_PRODUCT, 1));
    for (size_t i = 0; i < count; i++) {
        CHECK_EQUAL(bytes[i], (int)(i % 50) - (members - 1));
        CHECK(turns[i] == (rank == 0 ? 0 : powers_of_i[i * (size_t)rank % 4]));
    }
    free(bytes);
    free(turns);
}

static void check_team(far_team *parent, const struct buffers *buffers, const int *ranks, int count)
{
    static const size_t sizes[] = {4, 700, 20 * KIB + 1, 140 * KIB};
    for (int i = 0; i < count; i++) {
        if (ranks[i] != far_team_rank(parent))
            continue;
        far_team *team;
        CHECK_OK(far_team_create(parent, ranks, count, 0, &team));
        check_sizes(team, buffers, sizes, COUNT_OF(sizes));
        CHECK_OK(far_team_destroy(team));
    }
}

static void check_shapes(far_team *world, const struct buffers *buffers)
{
    int members = far_team_size(world);
    int evens = (members + 1) / 2;
    int *ranks = calloc((size_t)members, sizeof *ranks);
    /* The even ranks, then the odd ones backwards: a node's members end up far apart. */
    for (int rank = 0; rank < members; rank++)
        ranks[rank % 2 ? members - 1 - rank / 2 : rank / 2] = rank;
    check_team(world, buffers, ranks, members);
    check_team(world, buffers, ranks, evens);
    check_team(world, buffers, ranks + evens, members - evens);
    free(ranks);
}

int main(void)
{
    static const size_t sizes[] = {0,   1,    8,    96,   97,   112,      116,          512,
                                   513, 2048, 3584, 4096, 4100, 16 * KIB, 16 * KIB + 4, LARGEST};
    static const size_t counts[] = {1, 14, 300, 5000, 40000};
    far_job *job = join_or_skip();
    far_team *world = far_job_team(job);
    on_network = spans_nodes(job);
    struct buffers buffers;
    buffers_create(&buffers, world, LARGEST);

    check_sizes(world, &buffers, sizes, COUNT_OF(sizes));
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        check_same_bits(world, &buffers, counts[i], !on_network);
        check_other_elements(world, counts[i]);
    }
    check_shapes(world, &buffers);

    buffers_destroy(&buffers);
    CHECK_OK(far_job_leave(job));
    return 0;
}
