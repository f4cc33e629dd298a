/* A team's state for collectives: this node's area, and the groups that exchange between nodes. */
#ifndef FARSIDE_COLLECTIVE_PLACEMENT_H
#define FARSIDE_COLLECTIVE_PLACEMENT_H

#include "collective/node_area.h"
#include "collective/p2p_group.h"

struct collective {
    struct node_area node_area;
    int failure; /* final once set, because the members may then be out of step */

    /* The rest is for teams that span nodes. */
    struct p2p_group leaders; /* `place` is set on every member */
    struct p2p_group everybody;
    /* Only a leader that has gathered has these, and only if the nodes' ranks interleave. */
    int *by_node;     /* the ranks, node by node */
    int *node_starts; /* where each node begins in `by_node`, and where the last ends */
};

/* Collective: sets team->collective on every member or on none. */
int placement_create(far_team *team);
/* For a leader: makes `by_node`, if it is needed. */
int placement_sort(struct collective *collective);
/* After that: how many members the nodes before this one have. */
int placement_start(const struct collective *collective, int node);

#endif
