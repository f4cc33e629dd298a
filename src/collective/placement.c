/* Setting up a team's collectives. */
#include "collective/placement.h"
#include "base/allocate.h"
#include "core/job.h"
#include "progress/tagged.h"
#include <linux/membarrier.h>
#include <stdlib.h>

/* A counting sort. `numbers` is indexed by the job's node numbers and starts as zeros. Each entry
 * that is used becomes the team's number for that node, plus one. */
static void sort_by_node(struct collective *collective, const far_team *team, int *numbers)
{
    const struct node_map *map = &team->job->peers.map;
    int *starts = collective->node_starts;
    int nodes = 0;
    for (int rank = 0; rank < team->size; rank++) {
        int *number = &numbers[node_of(map, team_process(team, rank))];
        if (*number == 0)
            *number = ++nodes;
        starts[*number - 1]++;
    }
    for (int node = 0; node < nodes; node++)
        starts[node + 1] += starts[node];
    for (int rank = team->size - 1; rank >= 0; rank--)
        collective->by_node[--starts[numbers[node_of(map, team_process(team, rank))] - 1]] = rank;
}

int placement_sort(struct collective *collective)
{
    const far_team *team = collective->leaders.team;
    if (team->nodes.consecutive || collective->by_node)
        return FAR_OK;
    int *numbers = calloc((size_t)team->job->peers.map.node_count, sizeof *numbers);
    if (numbers)
        collective->by_node =
            calloc((size_t)team->size + (size_t)team->nodes.count + 1, sizeof(int));
    if (collective->by_node) {
        collective->node_starts = collective->by_node + team->size;
        sort_by_node(collective, team, numbers);
    }
    free(numbers);
    return collective->by_node ? FAR_OK : fail_memory("a gather");
}

int placement_start(const struct collective *collective, int node)
{
    const far_team *team = collective->leaders.team;
    if (collective->by_node)
        return collective->node_starts[node];
    return node < team->nodes.count ? team_leader(team, node) : team->size;
}

static void placement_free(struct collective *collective)
{
    node_area_close(&collective->node_area);
    free(collective->by_node);
    free(collective);
}

int placement_create(far_team *team)
{
    /* Allocated apart, so that threads that use different teams share no cache line. */
    struct collective *collective = allocate_apart(sizeof *collective);
    if (!collective)
        return tagged_agree(team, fail_memory("a team's collectives"));
    const struct team_nodes *nodes = &team->nodes;
    collective->leaders = (struct p2p_group){team, nodes->own, nodes->count, .of_leaders = true};
    collective->everybody = (struct p2p_group){team, team->rank, team->size, .of_leaders = false};
    collective->node_area.team = team;
    collective->node_area.local_rank = nodes->local_rank;
    collective->node_area.local_size = nodes->local_size;
    int status = tagged_agree(team, FAR_OK);
    if (status == FAR_OK)
        status = node_area_open(&collective->node_area);
    if (status != FAR_OK) {
        placement_free(collective);
        return status;
    }
    pthread_mutex_lock(&team->job->objects.lock);
    team->collective = collective;
    team->free_collective = placement_free;
    pthread_mutex_unlock(&team->job->objects.lock);
    return FAR_OK;
}

/* The caller holds the job's lock in these two. */
static bool maps_dead_leader(const struct node_area *area)
{
    const far_team *team = area->team;
    return area->head && job_is_dead(team->job, team_process(team, team_local_member(team, 0)));
}

static void unmap_area(struct node_area *area)
{
    node_area_close(area);
    area->head = NULL;
}

void placement_release_if_dead(struct collective *collective)
{
    far_job *job = collective->node_area.team->job;
    pthread_mutex_lock(&job->objects.lock);
    if (maps_dead_leader(&collective->node_area))
        unmap_area(&collective->node_area);
    pthread_mutex_unlock(&job->objects.lock);
}

static bool fence_all_threads(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0 &&
           syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void placements_release_dead(far_job *job)
{
    pthread_mutex_lock(&job->objects.lock);
    LIST_EACH (item, &job->objects.teams) {
        struct collective *collective = CONTAINER_OF(item, far_team, in_job)->collective;
        if (!collective || !maps_dead_leader(&collective->node_area))
            continue;
        atomic_compare_exchange_strong(&collective->failure, &(int){FAR_OK}, FAR_ERR_PEER);
        /* After the fence, a collective either sees the failure or is seen to be in progress. */
        if (fence_all_threads() && !atomic_load(&collective->is_in_use))
            unmap_area(&collective->node_area);
    }
    pthread_mutex_unlock(&job->objects.lock);
}
