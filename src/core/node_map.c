/* Finding the rule of a placement, and answering from the rule or from tables. */
#include "core/node_map.h"

#include <string.h>

static const int *members(const struct node_map *map)
{
    return map->tables + 2 * (size_t)map->processes;
}

static const int *starts(const struct node_map *map)
{
    return members(map) + map->processes;
}

size_t node_map_size(int processes, int nodes)
{
    return (3 * (size_t)processes + (size_t)nodes + 1) * sizeof(int);
}

static bool follows_rule(const struct node_map *map, const int *nodes)
{
    for (int process = 0; process < map->processes; process++)
        if (nodes[process] != node_of(map, process))
            return false;
    return true;
}

static void sort_by_node(const struct node_map *map, int *tables)
{
    int *index = tables + map->processes;
    int *sorted = index + map->processes;
    int *start = sorted + map->processes;
    memset(start, 0, ((size_t)map->node_count + 1) * sizeof *start);
    for (int process = 0; process < map->processes; process++)
        index[process] = start[tables[process] + 1]++;
    for (int node = 1; node <= map->node_count; node++)
        start[node] += start[node - 1];
    for (int process = 0; process < map->processes; process++)
        sorted[start[tables[process]] + index[process]] = process;
}

void node_map_make(struct node_map *map, int processes, int *tables)
{
    *map = (struct node_map){.processes = processes, .block = 1};
    for (int process = 0; process < processes; process++)
        tables[process] = tables[process] == process ? map->node_count++ : tables[tables[process]];
    while (map->block < processes && tables[map->block] == 0)
        map->block++;
    if (follows_rule(map, tables))
        return;
    sort_by_node(map, tables);
    map->block = 0;
    map->tables = tables;
}

int node_size(const struct node_map *map, int node)
{
    if (map->tables)
        return starts(map)[node + 1] - starts(map)[node];
    int blocks = map->processes / map->block;
    int last = blocks % map->node_count; /* the node that gets what is left over */
    return (blocks / map->node_count + (node < last)) * map->block +
           (node == last ? map->processes % map->block : 0);
}

int node_member(const struct node_map *map, int node, int index)
{
    if (map->tables)
        return members(map)[starts(map)[node] + index];
    return (index / map->block * map->node_count + node) * map->block + index % map->block;
}
