/* The exchanges of start-up, as collectives of the host's. */
#include "mpi/join.h"

#include "base/sleep.h"
#include "mpi/layer.h"
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Two processes are on one node or both leaders, so they gain nothing by electing any. */
enum { MOST_WITHOUT_LEADERS = 2 };
enum { WORD = sizeof(uint64_t) };

/* Every exchange begins with a sum of these, and so does the end of the join. A process that has
 * given up early therefore meets the others, wherever they are, and their exchange fails. */
struct tally {
    int64_t leaders, words, ended, failed;
};

static int add_up(struct tally *tally)
{
    return HOST(Allreduce)(MPI_IN_PLACE, tally, sizeof *tally / sizeof(int64_t), MPI_INT64_T,
                           MPI_SUM, layer.world);
}

static int begin_exchange(struct tally *tally)
{
    REQUIRE(add_up(tally));
    return tally->ended > 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int gather_among_all(const void *mine, void *all, size_t size, void *argument)
{
    (void)argument;
    return size > INT_MAX || begin_exchange(&(struct tally){0}) != MPI_SUCCESS ||
           PMPI_Allgather(mine, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE, layer.world) !=
               MPI_SUCCESS;
}

/* `counts` has room for two numbers for each leader. */
static int gather_words(MPI_Comm leaders, int count, int *counts, const void *mine, int words,
                        void *all)
{
    int *places = counts + count;
    REQUIRE(PMPI_Allgather(&words, 1, MPI_INT, counts, 1, MPI_INT, leaders));
    for (int i = 0, place = 0; i < count; place += counts[i++])
        places[i] = place;
    return PMPI_Allgatherv(mine, words, MPI_UINT64_T, all, counts, places, MPI_UINT64_T, leaders);
}

static int gather_if_all_have_room(MPI_Comm leaders, int count, const void *mine, int words,
                                   void *all)
{
    int *counts = calloc(2 * (size_t)count, sizeof *counts);
    int has_room = counts && all;
    int error = HOST(Allreduce)(MPI_IN_PLACE, &has_room, 1, MPI_INT, MPI_MIN, leaders);
    if (error == MPI_SUCCESS)
        error = has_room && counts ? gather_words(leaders, count, counts, mine, words, all)
                                   : MPI_ERR_NO_MEM;
    free(counts);
    return error;
}

static int gather_among_leaders(const void *mine, size_t size, void **all, size_t *total)
{
    struct tally sum = {.leaders = size > 0, .words = (int64_t)(size / WORD)};
    REQUIRE(begin_exchange(&sum));
    if (sum.words > INT_MAX)
        return MPI_ERR_COUNT;
    if (size > 0)
        *all = malloc(*total = (size_t)sum.words * WORD);
    if (sum.leaders <= 1) {
        if (size > 0 && *all)
            memcpy(*all, mine, size);
        return size > 0 && !*all ? MPI_ERR_NO_MEM : MPI_SUCCESS;
    }
    MPI_Comm leaders;
    REQUIRE(PMPI_Comm_split(layer.world, size > 0 ? 0 : MPI_UNDEFINED, 0, &leaders));
    if (size == 0)
        return MPI_SUCCESS;
    int error = gather_if_all_have_room(leaders, (int)sum.leaders, mine, (int)(size / WORD), *all);
    PMPI_Comm_free(&leaders);
    return error;
}

/* A thread waits in the job only inside an MPI call, so the host's thread level is kept. */
static void move_host(void *argument)
{
    int found;
    (void)argument;
    HOST(Iprobe)(MPI_ANY_SOURCE, MPI_ANY_TAG, layer.world, &found, MPI_STATUS_IGNORE);
}

static int join(int size)
{
    far_job_options options = {
        .rank = layer.rank, .size = size, .allgather = gather_among_all, .idle = move_host};
    if (options.size <= MOST_WITHOUT_LEADERS)
        return far_job_join(&options, &layer.job);
    struct leaders leaders = {(uint64_t)getpid() << 42 ^ (uint64_t)clock_ns(),
                              gather_among_leaders};
    /* A process that misses the name only counts as a node of its own. */
    (void)HOST(Bcast)(&leaders.name, 1, MPI_UINT64_T, 0, layer.world);
    return far_face_join(&options, &leaders, &layer.job);
}

int layer_join(void)
{
    int size;
    PMPI_Comm_size(layer.world, &size);
    int status = join(size);
    struct tally sum = {.ended = 1, .failed = status != FAR_OK};
    int error = add_up(&sum);
    if (status != FAR_OK && sum.failed < size)
        layer_say("warning: rank %d cannot join: %s", layer.rank, far_error_message());
    while (error == MPI_SUCCESS && sum.ended < size) {
        sum = (struct tally){.ended = 1, .failed = status != FAR_OK};
        error = add_up(&sum);
    }
    if (status != FAR_OK || sum.failed == 0)
        return from_core(status);
    /* The job is not left, because that would wait for those who are not in it. */
    layer.job = NULL;
    return refuse(MPI_ERR_OTHER, "another rank has failed to join");
}
