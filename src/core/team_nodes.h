/* Where a team's members are. Its nodes count from 0, in the order of their lowest ranks. That
 * member is the node's leader, and local ranks number a node's members in rank order. */
#ifndef FARSIDE_CORE_TEAM_NODES_H
#define FARSIDE_CORE_TEAM_NODES_H

#include <farside.h>
#include <stdbool.h>

struct team_nodes {
    int count, own;
    bool consecutive; /* each node's ranks are */
    int local_rank, local_size;

    /* Local rank i is rank local_first + i * local_step, unless it is in
     * `locals`. A rank is on node (skew + rank * pitch) / span % count, unless `span` is zero. */
    int local_first, local_step;
    int skew, pitch, span;
    bool as_in_job;        /* the team is the whole job in order, so the job's map answers */
    int *locals, *leaders; /* only a leader keeps `leaders` */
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
