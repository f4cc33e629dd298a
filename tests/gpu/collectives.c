/* Collectives in which some members' buffers are on the device, and the others' are not. */
#include "gpu/site.h"

enum { COUNT = 700, BYTES = COUNT * WORD, MOST_MEMBERS = 4, ROOM = MOST_MEMBERS * BYTES + WORD };

static char *source, *destination;

static void broadcasts(void)
{
    for (int root = 0; root < members; root++) {
        memory_fill(source, BYTES, (uint64_t)root);
        CHECK_OK(far_broadcast(team, destination, me == root ? source : NULL, BYTES, root));
        CHECK(memory_is_filled(destination, BYTES, (uint64_t)root));
    }
}

static void folds(void)
{
    uint64_t words[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        words[i] = i + 1;
    memory_copy(source, words, BYTES);
    CHECK_OK(far_scan(team, destination, source, COUNT, FAR_UINT64, FAR_SUM, true));
    CHECK(memory_word(destination, 0) == (uint64_t)me);
    CHECK_EQUAL(memory_word(destination, COUNT - 1), me * COUNT);
    CHECK_OK(far_reduce(team, source, source, COUNT, FAR_UINT64, FAR_SUM));
    for (size_t i = 0; i < COUNT; i++)
        words[i] *= (uint64_t)members;
    CHECK(memory_equals(source, words, BYTES));
}

/* Only the result is written, though its size is not known beforehand. */
static void gather(size_t unit)
{
    memory_fill(source, BYTES, (uint64_t)me);
    memory_copy(destination, memset((char[ROOM]){0}, 0x55, ROOM), ROOM);
    CHECK_OK(far_gather(team, destination, source, (size_t)(me + 1) * unit));
    size_t at = 0;
    for (size_t rank = 0; unit > 0 && rank < (size_t)members; at += ++rank * unit)
        CHECK(memory_is_filled(destination + at, (rank + 1) * unit, rank));
    CHECK(memory_equals(destination + at, "\x55\x55\x55\x55", 4));
}

static uint64_t seed_of(int from, int to)
{
    return (uint64_t)from * MOST_MEMBERS + (uint64_t)to;
}

static void alltoall(void)
{
    for (int rank = 0; rank < members; rank++)
        memory_fill(source + rank * BYTES, BYTES, seed_of(me, rank));
    CHECK_OK(far_alltoall(team, destination, source, BYTES));
    for (int rank = 0; rank < members; rank++)
        CHECK(memory_is_filled(destination + rank * BYTES, BYTES, seed_of(rank, me)));
}

static void each_call(enum place source_place, enum place destination_place)
{
    source = memory_new(source_place, ROOM);
    destination = memory_new(destination_place, ROOM);
    broadcasts();
    folds();
    gather(0);
    gather(BYTES / MOST_MEMBERS);
    alltoall();
    memory_delete(destination_place, destination);
    memory_delete(source_place, source);
}

/* It is the last collective, because a team's failure is final. */
static void a_copy_fails_on_one(void)
{
    uint64_t *word = memory_new(DEVICE, WORD);
    if (me == 1)
        gpu.refuse("cuMemcpyAsync", 0, CUDA_INVALID_VALUE);
    CHECK_FAILS(far_reduce(team, word, word, 1, FAR_UINT64, FAR_SUM), FAR_ERR_SYSTEM,
                me == 1 ? "CUDA cannot copy" : "rank 1 gave up");
}

int main(void)
{
    gpu_load();
    world_join(NULL);
    CHECK(members <= MOST_MEMBERS);
    gpu_open(me);
    CHECK_OK(far_negotiate(&(far_features){.memory_kinds = FAR_MEMORY_CUDA}, NULL));
    RUN(each_call(DEVICE, DEVICE));
    RUN(each_call(me == 1 ? DEVICE : PAGEABLE, me == 1 ? PAGEABLE : POOLED));
    if (gpu.refuse && far_team_size(far_job_node_team(job)) == members)
        a_copy_fails_on_one();
    world_leave();
    return 0;
}
