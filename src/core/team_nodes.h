/* Where a team's members are. Its nodes count from 0, in the order of their lowest ranks. That
 * member is the node's leader, and local ranks number a node's members in rank order. */
#ifndef FARSIDE_CORE_TEAM_NODES_H
#define FARSIDE_CORE_TEAM_NODES_H

#include <farside.h>
#include <stdbool.h>

struct team_nodes {
    int count, own;
    bool consecutive; /* no other node's ranks lie between those of one node */
    int local_rank, local_size;

    /* Unless `locals` lists them, local rank i is rank local_first + i * local_step. */
    int local_first, local_step;
    /* Unless `span` is zero, a rank is on node (skew + rank * pitch) / span % count. Under block
     * placement a node has `span` processes, the members are `pitch` processes apart, and `skew`
     * processes of the first node come before rank 0. */
    int skew, pitch, span;
    bool as_in_job; /* the team is the whole job in order, so the job's map answers */
    int *locals;
    /* Only a leader keeps this: each node's leader, and then the nodes in the job's order. */
    int *leaders;
};

/* Fills in team->nodes. That takes no time and no table if the team is strided, and the job is
 * placed in blocks or cyclically. */
void team_find_nodes(far_team *team);
void team_free_nodes(far_team *team);

/* These translate between the ranks and the local ranks of this node's members. */
int team_local_member(const far_team *team, int local_rank);
int team_local_rank_of(const far_team *team, int rank);
/* Only a leader may call these two. */
int team_leader(const far_team *team, int node);
int team_node_of(const far_team *team, int rank);

#endif
