/* Works out which of a team's members share a node. */
#include "collective/placement.h"
#include "base/allocate.h"
#include "core/job.h"
#include "progress/tagged.h"
#include <stdlib.h>

static int job_node_of(const far_team *team, int rank)
{
    return node_of(&team->job->peers.map, team_process(team, rank));
}

int placement_node_of(const struct collective *collective, int rank)
{
    const struct p2p_group *leaders = &collective->leaders;
    int node = 0;
    while (job_node_of(leaders->team, leaders->ranks[node]) != job_node_of(leaders->team, rank))
        node++;
    return node;
}

int placement_local_rank_of(const struct collective *collective, int rank)
{
    int local_rank = 0;
    while (collective->node_area.ranks[local_rank] != rank)
        local_rank++;
    return local_rank;
}

/* Sorts the ranks by node, with a counting sort. `numbers` is indexed by the job's node numbers and
 * starts as zeros. Each entry that is used becomes the team's number for that node, plus one. */
static void sort_by_node(struct collective *collective, const far_team *team, int *numbers)
{
    struct p2p_group *leaders = &collective->leaders;
    int *starts = collective->node_starts;
    for (int rank = 0; rank < team->size; rank++) {
        int *number = &numbers[job_node_of(team, rank)];
        if (*number == 0) {
            leaders->ranks[leaders->places++] = rank;
            *number = leaders->places;
        }
        starts[*number - 1]++;
    }
    for (int node = 0; node < leaders->places; node++)
        starts[node + 1] += starts[node];
    collective->consecutive = true;
    for (int rank = team->size - 1; rank >= 0; rank--) {
        int position = --starts[numbers[job_node_of(team, rank)] - 1];
        collective->by_node[position] = rank;
        collective->consecutive &= position == rank;
    }
    leaders->place = numbers[job_node_of(team, team->rank)] - 1;
}

static int group_by_node(struct collective *collective, far_team *team)
{
    size_t most_nodes = min_size((size_t)team->job->peers.map.node_count, (size_t)team->size);
    int *numbers = calloc((size_t)team->job->peers.map.node_count, sizeof *numbers);
    collective->by_node = calloc((size_t)team->size + 2 * most_nodes + 1, sizeof(int));
    if (!numbers || !collective->by_node) {
        free(numbers);
        return fail_memory("a team's collectives");
    }
    collective->node_starts = collective->by_node + team->size;
    collective->leaders.team = team;
    collective->leaders.ranks = collective->node_starts + most_nodes + 1;
    collective->everybody =
        (struct p2p_group){.team = team, .place = team->rank, .places = team->size};
    sort_by_node(collective, team, numbers);
    free(numbers);

    struct node_area *area = &collective->node_area;
    const int *start = &collective->node_starts[collective->leaders.place];
    area->team = team;
    area->ranks = collective->by_node + start[0];
    area->local_size = start[1] - start[0];
    area->local_rank = placement_local_rank_of(collective, team->rank);
    return FAR_OK;
}

static void placement_free(struct collective *collective)
{
    if (!collective)
        return;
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
    int status = tagged_agree(team, group_by_node(collective, team));
    if (status == FAR_OK)
        status = node_area_open(&collective->node_area);
    if (status != FAR_OK) {
        placement_free(collective);
        return status;
    }
    team->collective = collective;
    team->free_collective = placement_free;
    return FAR_OK;
}
