/* Creating window teams, and caching the idle ones. */
#include "mpi/window_team.h"

#include "mpi/layer.h"
#include <pthread.h>
#include <stdlib.h>

enum { MOST_IDLE = 4 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link idle = {&idle, &idle};
static _Atomic int idle_count;

int64_t window_team_new_id(void)
{
    static _Atomic int64_t given;
    int size;
    PMPI_Comm_size(layer.world, &size);
    return (atomic_fetch_add(&given, 1) + 1) * size + layer.rank;
}

static bool has_members(const struct window_team *team, const int *world_ranks, int size)
{
    if (team->size != size)
        return false;
    for (int i = 0; i < size; i++)
        if (team_process(team->core, i) != world_ranks[i])
            return false;
    return true;
}

struct window_team *window_team_claim(const int *world_ranks, int size)
{
    struct window_team *oldest = NULL;
    pthread_mutex_lock(&lock);
    LIST_EACH (item, &idle) {
        struct window_team *team = CONTAINER_OF(item, struct window_team, among_idle);
        if ((!oldest || team->id < oldest->id) && has_members(team, world_ranks, size))
            oldest = team;
    }
    if (oldest) {
        list_remove(&oldest->among_idle);
        idle_count--;
    }
    pthread_mutex_unlock(&lock);
    return oldest;
}

void window_team_give_back(struct window_team *team)
{
    pthread_mutex_lock(&lock);
    list_append(&idle, &team->among_idle);
    idle_count++;
    pthread_mutex_unlock(&lock);
}

void window_team_free(struct window_team *team)
{
    if (!team)
        return;
    sparse_free(&team->posts_awaited);
    free(team);
}

static int init_team(struct window_team *team, const int *world_ranks)
{
    size_t size = (size_t)team->size;
    sparse_init(&team->posts_awaited, team->size, sizeof(uint64_t));
    REQUIRE_CORE(far_team_create(far_job_team(layer.job), world_ranks, team->size,
                                 (uint64_t)team->id, &team->core));
    void *own;
    REQUIRE_CORE(far_region_allocate(team->core, sizeof *team->own + size * sizeof(uint64_t), NULL,
                                     &own, &team->region));
    team->own = own;
    team->rank = far_team_rank(team->core);
    far_region_info first;
    REQUIRE_CORE(far_region_query(team->region, 0, &first));
    team->first = first.pointer;
    team->first_header = face_header_of(team->region, 0);
    int32_t is_small = team->first && team->size <= SMALL_WINDOW_TEAM;
    REQUIRE_CORE(far_reduce(team->core, &is_small, &is_small, 1, FAR_INT32, FAR_MIN));
    team->is_small = is_small;
    return MPI_SUCCESS;
}

int window_team_create(const int *world_ranks, int size, int64_t id, struct window_team **result)
{
    struct window_team *team = calloc(1, sizeof *team);
    if (!team)
        return refuse_memory("a window's team");
    team->id = id;
    team->size = size;
    int error = init_team(team, world_ranks);
    if (error == MPI_SUCCESS) {
        *result = team;
        return error;
    }
    if (team->region)
        (void)far_region_destroy(team->region);
    if (team->core)
        (void)far_team_destroy(team->core);
    window_team_free(team);
    return error;
}

int window_team_release(struct window_team *team)
{
    int32_t has_room = idle_count < MOST_IDLE;
    int status = far_reduce(team->core, &has_room, &has_room, 1, FAR_INT32, FAR_MIN);
    if (status == FAR_OK && has_room) {
        window_team_give_back(team);
        return MPI_SUCCESS;
    }
    int destroyed = far_region_destroy(team->region);
    int team_destroyed = far_team_destroy(team->core);
    window_team_free(team);
    return from_core(destroyed != FAR_OK ? destroyed : team_destroyed);
}

void window_teams_close(void)
{
    LIST_EACH (item, &idle)
        window_team_free(CONTAINER_OF(item, struct window_team, among_idle));
    list_init(&idle);
    idle_count = 0;
}
