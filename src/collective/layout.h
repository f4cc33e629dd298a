/* What a team keeps for its collectives: how its members lie on nodes, and where they meet. */
#ifndef FARSIDE_COLLECTIVE_LAYOUT_H
#define FARSIDE_COLLECTIVE_LAYOUT_H

#include "collective/circle.h"
#include "collective/forum.h"

struct collective {
    struct forum forum;
    int failure; /* members may be out of step after one, so it is final */

    /* The rest is for teams that span nodes. Nodes count in the order of their lowest ranks. */
    struct circle leaders; /* seat 0 of each node; `place` is this node, on its other seats too */
    struct circle everybody;
    int *by_node;     /* the ranks, node by node */
    int *node_starts; /* where each node begins in `by_node`, and where the last ends */
    bool consecutive; /* `by_node` is in rank order */
};

/* Collective: sets team->collective on every member or on none. */
int layout_create(far_team *team);
int layout_node_of(const struct collective *collective, int rank);
/* The seat of a member on this node. */
int layout_seat_of(const struct collective *collective, int rank);

#endif
