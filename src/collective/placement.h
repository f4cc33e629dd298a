/* A team's state for collectives: this node's area, and the groups that exchange between nodes. */
#ifndef FARSIDE_COLLECTIVE_PLACEMENT_H
#define FARSIDE_COLLECTIVE_PLACEMENT_H

#include "collective/node_area.h"
#include "collective/p2p_group.h"

struct collective {
    struct node_area node_area;
    _Atomic int failure; /* final once set, because the members may then be out of step */
    _Atomic bool is_in_use;

    /* The rest is for teams that span nodes. */
    struct p2p_group leaders; /* `place` is set on every member */
    struct p2p_group everybody;
    /* Only a leader that has gathered has these, and only if the nodes' ranks interleave. */
    int *by_node;     /* the ranks, node by node */
    int *node_starts; /* where each node begins in `by_node`, and where the last ends */
};

/* Collective: sets team->collective on every member or on none. */
int placement_create(far_team *team);
/* A node area lies in its leader's pool, all of which a mapping keeps in existence. So once the
 * leader has died, the area is unmapped: by this call, or else by the collective that is using it.
 */
void placements_release_dead(far_job *job);
COLD void placement_release_if_dead(struct collective *collective);

/* These bracket a collective's use of the node area, which may not begin if the first gives a
 * failure. They need no fence: placements_release_dead makes one on every thread. */
static inline int placement_enter(struct collective *collective)
{
    atomic_store_explicit(&collective->is_in_use, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&collective->failure, memory_order_relaxed);
}

static inline void placement_leave(struct collective *collective)
{
    /* Release pairs with the load before the area is unmapped. */
    atomic_store_explicit(&collective->is_in_use, false, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(atomic_load_explicit(&collective->failure, memory_order_relaxed)))
        placement_release_if_dead(collective);
}

/* For a leader: makes `by_node`, if it is needed. */
int placement_sort(struct collective *collective);
/* After that: how many members the nodes before this one have. */
int placement_start(const struct collective *collective, int node);

#endif
