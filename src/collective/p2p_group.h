/* Collectives built on tagged messages, for members that share no memory. They keep no state for
 * any peer. */
#ifndef FARSIDE_COLLECTIVE_P2P_GROUP_H
#define FARSIDE_COLLECTIVE_P2P_GROUP_H

#include "collective/bounce.h"
#include "core/team.h"

/* A team's leaders, or all its members. A member's index in the group is its place. */
struct p2p_group {
    far_team *team;
    int place, places;
    bool of_leaders;
    size_t run_ahead; /* bytes that a member may have sent since the last barrier */
};

int p2p_group_barrier(struct p2p_group *group);
/* `root` is a place. The root's `data` is not written. */
int p2p_group_broadcast(struct p2p_group *group, char *data, size_t size, int root);
/* Place i has the bytes from bounds[i] to bounds[i + 1] of `data`, and gets the rest. */
int p2p_group_gather(struct p2p_group *group, char *data, const size_t *bounds);
/* Reduces every place's `own`, which may be `data`, among two or more. All get the same bits. */
int p2p_group_reduce(struct p2p_group *group, char *data, const char *own, size_t count,
                     far_type type, far_op op);
/* p2p_group_scan sets `before` to the combination of the earlier places' vectors, and leaves it
 * undefined at place 0. A vector has at most LONGEST_SCAN bytes, so that one bounce buffer holds
 * two vectors, with room to spare for uneven halves. */
#define LONGEST_SCAN (BOUNCE_SIZE / 2 - KIB)
int p2p_group_scan(struct p2p_group *group, char *before, const char *own, size_t count,
                   far_type type, far_op op);

/* All-to-all in a logarithmic number of steps, which move each block as many times. */
int p2p_group_alltoall(struct p2p_group *group, char *destination, const char *source,
                       size_t block);
/* All-to-all by moving each block once, between the members of a team on different nodes only. */
int exchange_between_nodes(far_team *team, char *destination, const char *source, size_t block);

#endif
