/* Finding which of a team's members share a node, by a rule if there is one. */
#include "core/team_nodes.h"

#include "base/allocate.h"
#include "core/job.h"
#include "core/team.h"

static int job_node_of(const far_team *team, int rank)
{
    return node_of(&team->job->peers.map, team_process(team, rank));
}

int team_local_member(const far_team *team, int local_rank)
{
    const struct team_nodes *nodes = &team->nodes;
    if (nodes->as_in_job)
        return node_member(&team->job->peers.map, nodes->own, local_rank);
    return nodes->locals ? nodes->locals[local_rank]
                         : nodes->local_first + local_rank * nodes->local_step;
}

int team_local_rank_of(const far_team *team, int rank)
{
    int low = 0;
    for (int high = team->nodes.local_size - 1; low < high;) {
        int middle = low + (high - low) / 2;
        if (team_local_member(team, middle) < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int team_leader(const far_team *team, int node)
{
    const struct team_nodes *nodes = &team->nodes;
    if (nodes->as_in_job)
        return node_member(&team->job->peers.map, node, 0);
    if (nodes->span == 0)
        return nodes->leaders[node];
    int64_t distance = (int64_t)node * nodes->span - nodes->skew;
    return node == 0 ? 0 : (int)((distance + nodes->pitch - 1) / nodes->pitch);
}

int team_node_of(const far_team *team, int rank)
{
    const struct team_nodes *nodes = &team->nodes;
    if (nodes->as_in_job)
        return job_node_of(team, rank);
    if (nodes->span != 0)
        return (int)((nodes->skew + (int64_t)rank * nodes->pitch) / nodes->span % nodes->count);
    const int *sorted = nodes->leaders + nodes->count;
    int wanted = job_node_of(team, rank);
    int low = 0;
    for (int high = nodes->count - 1; low < high;) {
        int middle = low + (high - low) / 2;
        if (job_node_of(team, nodes->leaders[sorted[middle]]) < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return sorted[low];
}

/* The members pass through the job's blocks, and no two of those blocks are on one node. */
static void follow_blocks(far_team *team, int block)
{
    struct team_nodes *nodes = &team->nodes;
    *nodes = (struct team_nodes){.count = team->size,
                                 .own = team->rank,
                                 .consecutive = true,
                                 .local_size = 1,
                                 .local_first = team->rank,
                                 .local_step = 1,
                                 .pitch = 1,
                                 .span = 1};
    if (abs(team->step) >= block)
        return; /* each member is alone on its node */
    nodes->span = block;
    nodes->pitch = abs(team->step);
    nodes->skew = team->step > 0 ? team->first % block : block - 1 - team->first % block;
    nodes->count = team_node_of(team, team->size - 1) + 1;
    nodes->own = team_node_of(team, team->rank);
    nodes->local_first = team_leader(team, nodes->own);
    nodes->local_rank = team->rank - nodes->local_first;
    int end = nodes->own + 1 < nodes->count ? team_leader(team, nodes->own + 1) : team->size;
    nodes->local_size = end - nodes->local_first;
}

/* Each member is `hop` nodes on from the one before, so the nodes repeat with a period. */
static void follow_cycle(far_team *team, int hop, int job_nodes)
{
    int divisor = job_nodes;
    for (int rest; hop != 0; divisor = hop, hop = rest)
        rest = divisor % hop;
    int period = job_nodes / divisor;
    int own = team->rank % period;
    team->nodes = (struct team_nodes){.count = period < team->size ? period : team->size,
                                      .own = own,
                                      .consecutive = period == 1 || period >= team->size,
                                      .local_rank = team->rank / period,
                                      .local_size = (team->size - 1 - own) / period + 1,
                                      .local_first = own,
                                      .local_step = period,
                                      .pitch = 1,
                                      .span = 1};
}

static void follow_job(far_team *team)
{
    const struct peers *peers = &team->job->peers;
    int node = 0;
    for (int start = 0; node < peers->map.node_count && node_member(&peers->map, node, 0) == start;)
        start += node_size(&peers->map, node++);
    team->nodes = (struct team_nodes){.count = peers->map.node_count,
                                      .own = peers->node,
                                      .consecutive = node == peers->map.node_count,
                                      .local_rank = peers->self,
                                      .local_size = peers->neighbour_count,
                                      .as_in_job = true};
}

/* Returns a copy that takes no more room than it needs. */
static int *keep(const int *ranks, int count)
{
    size_t size = (size_t)count * sizeof *ranks;
    return memcpy(allocate_or_wait(size), ranks, size);
}

/* `numbers` has, for each of the job's nodes, one more than the team's number for it, or zero. */
static void keep_leaders(struct team_nodes *nodes, const int *leaders, const int *numbers)
{
    size_t size = (size_t)nodes->count * sizeof *leaders;
    nodes->leaders = memcpy(allocate_or_wait(2 * size), leaders, size);
    for (int kept = 0; kept < nodes->count; numbers++)
        if (*numbers > 0)
            nodes->leaders[nodes->count + kept++] = *numbers - 1;
}

static void list_nodes(far_team *team)
{
    const struct peers *peers = &team->job->peers;
    struct team_nodes *nodes = &team->nodes;
    size_t job_nodes = (size_t)peers->map.node_count;
    int *leaders = allocate_or_wait((job_nodes + (size_t)peers->neighbour_count) * sizeof(int));
    int *locals = leaders + job_nodes;
    int *numbers = allocate_zeroed(job_nodes * sizeof *numbers);
    *nodes = (struct team_nodes){.consecutive = true};
    for (int rank = 0, last = -1; rank < team->size; rank++) {
        int node = job_node_of(team, rank);
        if (node == peers->node && nodes->local_size == 0)
            nodes->own = nodes->count;
        if (rank == team->rank)
            nodes->local_rank = nodes->local_size;
        if (node == peers->node)
            locals[nodes->local_size++] = rank;
        if (numbers[node] == 0) {
            leaders[nodes->count++] = rank;
            numbers[node] = nodes->count;
        } else if (node != last) {
            nodes->consecutive = false;
        }
        last = node;
    }
    if (!are_strided(locals, nodes->local_size, &nodes->local_first, &nodes->local_step))
        nodes->locals = keep(locals, nodes->local_size);
    if (nodes->count == 1 || nodes->count == team->size)
        nodes->pitch = nodes->span = 1;
    else if (nodes->local_rank == 0)
        keep_leaders(nodes, leaders, numbers);
    free(numbers);
    free(leaders);
}

void team_find_nodes(far_team *team)
{
    const struct node_map *map = &team->job->peers.map;
    int block = team->processes ? 0 : map->block;
    int last = team_process(team, team->size - 1);
    if (block > 0 && abs(last / block - team->first / block) < map->node_count)
        follow_blocks(team, block);
    else if (block > 0 && team->step % block == 0)
        follow_cycle(team, abs(team->step) / block, map->node_count);
    else if (!team->processes && team->step == 1 && team->size == map->processes)
        follow_job(team);
    else
        list_nodes(team);
}

void team_free_nodes(far_team *team)
{
    free(team->nodes.locals);
    free(team->nodes.leaders);
}
