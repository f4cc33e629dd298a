/* The tree in which a team's members on one node count their arrivals. Members that share a
 * last-level cache meet first, then those of a NUMA domain, and then those of a package.
 *
 * Of `members` members, vertex i < members is local rank i, vertex `members` is the root, and
 * those after it are the other counters. */
#ifndef FARSIDE_COLLECTIVE_NODE_TREE_H
#define FARSIDE_COLLECTIVE_NODE_TREE_H

#include "core/peers.h"

enum { MOST_CHILDREN = 16, NO_VERTEX = -1 };

struct vertex {
    int parent, next_sibling;
    int first_child, children;
};

/* Every counter has two children or more, which bounds their number. */
static inline size_t node_tree_size(int members)
{
    return 2 * (size_t)members;
}

/* `neighbours` has the index in `peers` of each of two or more members. */
int node_tree_build(const struct peers *peers, const int *neighbours, int members,
                    struct vertex *tree);

#endif
