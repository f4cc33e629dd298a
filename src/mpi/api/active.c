/* Active-target synchronisation: fence, and post, start, complete and wait. */
#include "mpi/window.h"
#include <stdlib.h>

enum { FEW_RANKS = 64 };

static int fence(struct window *window, int assertions)
{
    const int isolated = MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
    REQUIRE(check_assertions(assertions, isolated | MPI_MODE_NOSTORE | MPI_MODE_NOPUT));
    REQUIRE(window_check_closed(window, IN_FENCE));
    if (UNLIKELY(PEEK(window->is_posted)))
        return refuse(MPI_ERR_RMA_SYNC, "MPI_Win_post awaits its MPI_Win_wait");
    /* A failure is reported after the barrier, in which the others are waiting. */
    bool is_outstanding = PEEK(window->epoch) == IN_FENCE && !PEEK(window->is_all_direct);
    int error = is_outstanding ? window_complete(window, FAR_ALL) : MPI_SUCCESS;
    window_set_epoch(window, assertions & MPI_MODE_NOSUCCEED ? NO_EPOCH : AFTER_FENCE);
    if ((assertions & isolated) != isolated)
        REQUIRE_CORE(far_barrier(window->team));
    layer_adopt_earned();
    return error;
}

static int translate_into(const struct window *window, MPI_Group group, int *own,
                          struct ranks *ranks)
{
    for (int i = 0; i < ranks->count; i++)
        own[i] = i;
    if (ranks->count > 0)
        REQUIRE(PMPI_Group_translate_ranks(group, ranks->count, own, window->group, ranks->items));
    for (int i = 0; i < ranks->count; i++)
        if (ranks->items[i] == MPI_UNDEFINED)
            return refuse(MPI_ERR_GROUP, "rank %d of the group is not in the window", i);
    return MPI_SUCCESS;
}

static int make_room(struct ranks *ranks)
{
    if (LIKELY(ranks->count <= ranks->room))
        return MPI_SUCCESS;
    free(ranks->items);
    ranks->items = malloc((size_t)ranks->count * sizeof *ranks->items);
    ranks->room = ranks->items ? ranks->count : 0;
    return ranks->items ? MPI_SUCCESS : refuse_memory("a group");
}

static int translate(const struct window *window, MPI_Group group, struct ranks *ranks)
{
    int few[FEW_RANKS];
    if (group == MPI_GROUP_NULL || PMPI_Group_size(group, &ranks->count) != MPI_SUCCESS)
        return refuse(MPI_ERR_GROUP, "the group is not valid");
    if ((unsigned)ranks->count > window->size)
        return refuse(MPI_ERR_GROUP, "a group of %d is not part of a window of %u", ranks->count,
                      window->size);
    REQUIRE(make_room(ranks));
    int *own = ranks->count <= FEW_RANKS ? few : malloc((size_t)ranks->count * sizeof *own);
    int error = own ? translate_into(window, group, own, ranks) : refuse_memory("a group");
    if (own != few)
        free(own);
    return error;
}

/* The addition publishes what this process has stored, and pairs with far_wait_signal. */
static int signal_each(const struct window_team *team, const struct ranks *ranks, size_t offset)
{
    uint64_t one = 1;
    for (int i = 0; i < ranks->count; i++)
        REQUIRE_CORE(far_atomic(layer.context, team->region, ranks->items[i], offset, FAR_UINT64,
                                FAR_SUM, &one, NULL, NULL));
    return MPI_SUCCESS;
}

static size_t offset_of_posts(int rank)
{
    return offsetof(struct sync_words, posts) + (size_t)rank * sizeof(uint64_t);
}

static int post(struct window *window, MPI_Group group, int assertions)
{
    struct window_team *team = window->window_team;
    REQUIRE(check_assertions(assertions, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT));
    if (PEEK(window->is_posted))
        return refuse(MPI_ERR_RMA_SYNC, "the previous MPI_Win_post awaits its MPI_Win_wait");
    REQUIRE(translate(window, group, &window->posted));
    team->completes_awaited += (uint64_t)window->posted.count;
    POKE(window->is_posted, true);
    if (assertions & MPI_MODE_NOCHECK)
        return MPI_SUCCESS;
    return signal_each(team, &window->posted, offset_of_posts(team->rank));
}

static int await_post(struct window_team *team, int rank)
{
    uint64_t *awaited = sparse_get(&team->posts_awaited, rank, malloc);
    if (!awaited)
        return refuse_memory("an epoch");
    return from_core(far_wait_signal(team->region, offset_of_posts(rank), FAR_GE, ++*awaited,
                                     FAR_FOREVER, NULL));
}

static int start(struct window *window, MPI_Group group, int assertions)
{
    struct window_team *team = window->window_team;
    REQUIRE(check_assertions(assertions, MPI_MODE_NOCHECK));
    REQUIRE(window_check_closed(window, AFTER_FENCE));
    REQUIRE(translate(window, group, &window->started));
    window_set_epoch(window, IN_START);
    for (int i = 0; i < window->started.count; i++) {
        int rank = window->started.items[i];
        if (!(assertions & MPI_MODE_NOCHECK))
            REQUIRE(await_post(team, rank));
        POKE(window->targets[rank].opening, STARTED);
    }
    return MPI_SUCCESS;
}

static int complete(struct window *window)
{
    if (PEEK(window->epoch) != IN_START)
        return refuse(MPI_ERR_RMA_SYNC, "no MPI_Win_start came before it");
    int error = PEEK(window->is_all_direct) ? MPI_SUCCESS : window_complete(window, FAR_ALL);
    for (int i = 0; i < window->started.count; i++)
        POKE(window->targets[window->started.items[i]].opening, CLOSED);
    window_set_epoch(window, NO_EPOCH);
    REQUIRE(
        signal_each(window->window_team, &window->started, offsetof(struct sync_words, completes)));
    return error;
}

/* One count serves for all origins, because none can complete the next epoch before it is
 * posted. */
static int await_completes(struct window *window, int64_t timeout_ns, int *is_over)
{
    if (!PEEK(window->is_posted))
        return refuse(MPI_ERR_RMA_SYNC, "no MPI_Win_post came before it");
    if (!is_over)
        return refuse(MPI_ERR_ARG, "the flag is NULL");
    int status =
        far_wait_signal(window->window_team->region, offsetof(struct sync_words, completes), FAR_GE,
                        window->window_team->completes_awaited, timeout_ns, NULL);
    layer_adopt_earned();
    *is_over = status == FAR_OK;
    POKE(window->is_posted, status != FAR_OK);
    return status == FAR_ERR_TIMEOUT ? MPI_SUCCESS : from_core(status);
}

DEFINE_ON_WINDOW(Win_fence, (int assertions, MPI_Win win), (assertions, win),
                 fence(window, assertions))
DEFINE_ON_WINDOW(Win_post, (MPI_Group group, int assertions, MPI_Win win), (group, assertions, win),
                 post(window, group, assertions))
DEFINE_ON_WINDOW(Win_start, (MPI_Group group, int assertions, MPI_Win win),
                 (group, assertions, win), start(window, group, assertions))
DEFINE_ON_WINDOW(Win_complete, (MPI_Win win), (win), complete(window))
DEFINE_ON_WINDOW(Win_wait, (MPI_Win win), (win), await_completes(window, FAR_FOREVER, &(int){0}))
DEFINE_ON_WINDOW(Win_test, (MPI_Win win, int *is_over), (win, is_over),
                 await_completes(window, 0, is_over))
