/* Which processes are on which node. Nodes count from 0, in order of their first process, and the
 * members of each are in order of rank. */
#ifndef FARSIDE_CORE_NODE_MAP_H
#define FARSIDE_CORE_NODE_MAP_H

#include "base/compiler.h"

struct node_map {
    int processes, node_count;
    /* The rule: blocks of this many consecutive processes are dealt to the nodes in turn. That
     * covers block placement (node_count * block >= processes) and cyclic placement (block == 1).
     * Zero if the placement follows no such rule. */
    int block;
    /* Only without a rule: each process's node; its index there; the processes, sorted by node; and
     * where each node starts among those. */
    const int *tables;
};

/* The bytes that `tables` needs. */
size_t node_map_size(int processes, int nodes);
/* On entry `tables` begins with the first process of each process's node. The map keeps using that
 * memory only if it finds no rule. */
void node_map_make(struct node_map *map, int processes, int *tables);

static inline int node_of(const struct node_map *map, int process)
{
    return map->tables ? map->tables[process] : process / map->block % map->node_count;
}

static inline int index_in_node(const struct node_map *map, int process)
{
    if (map->tables)
        return map->tables[map->processes + process];
    return process / map->block / map->node_count * map->block + process % map->block;
}

int node_size(const struct node_map *map, int node);
/* Index 0 gives the node's first process. */
int node_member(const struct node_map *map, int node, int index);

#endif
