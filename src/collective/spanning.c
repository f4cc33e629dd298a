/* Collectives in two levels. The members of a node combine their data in its node area, and the
 * node's leader, local rank 0, exchanges it with the other leaders. */
#include "collective/spanning.h"
#include "base/kernels.h"
#include "core/job.h"
#include <stdlib.h>

/* Up to this, forwarding an all-to-all's block costs less than a message of its own. */
enum { SHORT_BLOCK = 512 };

static bool leads(const struct collective *collective)
{
    return collective->node_area.local_rank == 0;
}

static int broadcast_in_node(struct collective *collective, void *data, size_t size)
{
    return node_broadcast(&collective->node_area, data, data, size, 0);
}

int spanning_barrier(struct collective *collective)
{
    if (collective->node_area.local_size > 1)
        TRY(node_area_barrier(&collective->node_area));
    if (leads(collective))
        TRY(p2p_group_barrier(&collective->leaders));
    return broadcast_in_node(collective, NULL, 0);
}

int spanning_broadcast(struct collective *collective, void *destination, const void *source,
                       size_t size, int root)
{
    struct p2p_group *leaders = &collective->leaders;
    const far_team *team = leaders->team;
    if (!is_neighbour(&team->job->peers, team_process(team, root))) {
        if (leads(collective))
            TRY(p2p_group_broadcast(leaders, destination, size, team_node_of(team, root)));
        return broadcast_in_node(collective, destination, size);
    }
    /* Other nodes take longer to reach, so send to them as soon as the leader has the data. */
    int root_local_rank = team_local_rank_of(team, root);
    if (leads(collective) && root_local_rank == 0)
        TRY(p2p_group_broadcast(leaders, (char *)source, size, leaders->place));
    TRY(node_broadcast(&collective->node_area, destination, source, size, root_local_rank));
    if (leads(collective) && root_local_rank != 0)
        TRY(p2p_group_broadcast(leaders, destination, size, leaders->place));
    return FAR_OK;
}

static int total_at_leader(struct collective *collective, struct fold fold, char *total)
{
    fold.kind = FOLD_TO_FIRST;
    fold.destination = leads(collective) ? total : NULL;
    return node_fold(&collective->node_area, &fold);
}

static int reduce(struct collective *collective, const struct fold *fold)
{
    bool is_alone = collective->node_area.local_size == 1;
    if (!is_alone)
        TRY(total_at_leader(collective, *fold, fold->destination));
    if (leads(collective))
        TRY(p2p_group_reduce(&collective->leaders, fold->destination,
                             is_alone ? fold->source : fold->destination, fold->count, fold->type,
                             fold->op));
    return broadcast_in_node(collective, fold->destination, fold->count * element_size(fold->type));
}

/* Each node scans its own members, and then combines the total of the earlier nodes with that. */
static int scan_by_node(struct collective *collective, const struct fold *fold, char *total,
                        char *before)
{
    size_t size = fold->count * element_size(fold->type);
    TRY(total_at_leader(collective, *fold, total));
    if (leads(collective))
        TRY(p2p_group_scan(&collective->leaders, before, total, fold->count, fold->type, fold->op));
    TRY(node_fold(&collective->node_area, fold));
    if (collective->leaders.place == 0)
        return FAR_OK;
    TRY(broadcast_in_node(collective, before, size));
    if (fold->kind == FOLD_EXCLUSIVE && leads(collective))
        copy_bytes(fold->destination, before, size);
    else
        combine(fold->destination, before, fold->destination, fold->count, fold->type, fold->op);
    return FAR_OK;
}

/* If the nodes' ranks interleave, totals by node are of no use, so all members take part
 * directly. */
static int scan_by_member(struct collective *collective, const struct fold *fold, char *before)
{
    size_t size = fold->count * element_size(fold->type);
    bool first = collective->everybody.place == 0;
    TRY(p2p_group_scan(&collective->everybody, before, fold->source, fold->count, fold->type,
                       fold->op));
    if (first && fold->kind == FOLD_EXCLUSIVE)
        memset(fold->destination, 0, size);
    else if (first || fold->kind == FOLD_EXCLUSIVE)
        copy_bytes(fold->destination, first ? fold->source : before, size);
    else
        combine(fold->destination, before, fold->source, fold->count, fold->type, fold->op);
    return FAR_OK;
}

static int scan(struct collective *collective, struct fold chunk)
{
    size_t element = element_size(chunk.type);
    char *bounce;
    TRY(bounce_take(&bounce));
    int status = FAR_OK;
    for (size_t left = chunk.count; status == FAR_OK && left > 0; left -= chunk.count) {
        chunk.count = min_size(left, LONGEST_SCAN / element);
        status = collective->leaders.team->nodes.consecutive
                     ? scan_by_node(collective, &chunk, bounce, bounce + LONGEST_SCAN)
                     : scan_by_member(collective, &chunk, bounce);
        chunk.source += chunk.count * element;
        chunk.destination += chunk.count * element;
    }
    bounce_give_back(bounce);
    return status;
}

int spanning_fold(struct collective *collective, const struct fold *fold)
{
    return fold->kind == FOLD_TO_ALL ? reduce(collective, fold) : scan(collective, *fold);
}

/* A leader's records of a gather. */
struct gathering {
    size_t *sizes;   /* of the members, in the order of `by_node` */
    size_t *offsets; /* of the members in the result, by rank */
    size_t *bounds;  /* of the nodes, in data that is in the order of `by_node` */
    char *by_node;   /* that data; NULL if `by_node` is in rank order */
};

static int learn_sizes(struct collective *collective, const struct gathering *gathering,
                       size_t size)
{
    struct p2p_group *leaders = &collective->leaders;
    size_t *bounds = gathering->bounds;
    TRY(placement_sort(collective));
    TRY(node_gather(&collective->node_area,
                    gathering->sizes + placement_start(collective, leaders->place), &size,
                    sizeof size, NULL));
    for (int node = 0; node <= leaders->places; node++)
        bounds[node] = (size_t)placement_start(collective, node) * sizeof size;
    TRY(p2p_group_gather(leaders, (char *)gathering->sizes, bounds));
    for (int node = 0; node < leaders->places; node++) {
        bounds[node + 1] = bounds[node];
        int end = placement_start(collective, node + 1);
        for (int i = placement_start(collective, node); i < end; i++)
            bounds[node + 1] += gathering->sizes[i];
    }
    return FAR_OK;
}

static void put_in_rank_order(const struct collective *collective,
                              const struct gathering *gathering, char *destination)
{
    int members = collective->everybody.places;
    size_t *offsets = gathering->offsets;
    for (int i = 0; i < members; i++)
        offsets[collective->by_node[i] + 1] = gathering->sizes[i];
    for (int rank = 0; rank < members; rank++)
        offsets[rank + 1] += offsets[rank];
    const char *from = gathering->by_node;
    for (int i = 0; i < members; from += gathering->sizes[i++])
        copy_bytes(destination + offsets[collective->by_node[i]], from, gathering->sizes[i]);
}

static int lead_gather(struct collective *collective, struct gathering *gathering,
                       char *destination, const void *source, size_t size, size_t *total)
{
    struct p2p_group *leaders = &collective->leaders;
    TRY(learn_sizes(collective, gathering, size));
    *total = gathering->bounds[leaders->places];
    TRY(broadcast_in_node(collective, total, sizeof *total));
    if (*total == 0)
        return FAR_OK;
    TRY(check_gathered(destination, *total));
    char *data = destination;
    if (!collective->leaders.team->nodes.consecutive)
        data = gathering->by_node = malloc(*total);
    if (!data)
        return fail_memory("a gather");
    TRY(node_gather(&collective->node_area, data + gathering->bounds[leaders->place], source, size,
                    NULL));
    TRY(p2p_group_gather(leaders, data, gathering->bounds));
    if (gathering->by_node)
        put_in_rank_order(collective, gathering, destination);
    return broadcast_in_node(collective, destination, *total);
}

static int follow_gather(struct collective *collective, void *destination, const void *source,
                         size_t size, size_t *total)
{
    TRY(node_contribute(&collective->node_area, &size, sizeof size));
    TRY(broadcast_in_node(collective, total, sizeof *total));
    if (*total == 0)
        return FAR_OK;
    TRY(check_gathered(destination, *total));
    TRY(node_contribute(&collective->node_area, source, size));
    return broadcast_in_node(collective, destination, *total);
}

int spanning_gather(struct collective *collective, void *destination, const void *source,
                    size_t size, size_t *total)
{
    if (!leads(collective))
        return follow_gather(collective, destination, source, size, total);
    size_t members = (size_t)collective->everybody.places;
    size_t *numbers = calloc(2 * members + (size_t)collective->leaders.places + 2, sizeof *numbers);
    if (!numbers)
        return fail_memory("a gather");
    struct gathering gathering = {
        .sizes = numbers, .offsets = numbers + members, .bounds = numbers + 2 * members + 1};
    int status = lead_gather(collective, &gathering, destination, source, size, total);
    free(gathering.by_node);
    free(numbers);
    return status;
}

/* Every member has data for every other, so a leader would only be a bottleneck. */
int spanning_alltoall(struct collective *collective, void *destination, const void *source,
                      size_t block)
{
    if (block <= SHORT_BLOCK)
        return p2p_group_alltoall(&collective->everybody, destination, source, block);
    TRY(node_alltoall(&collective->node_area, destination, source, block));
    return exchange_between_nodes(collective->node_area.team, destination, source, block);
}
