/* Triplets: the evenly spaced members of a team, from which the SHMEM faces split their teams. */
#ifndef FARSIDE_CORE_TRIPLET_H
#define FARSIDE_CORE_TRIPLET_H

#include "core/team.h"

/* A team's members start, start + stride, start + 2 * stride, and so on. */
struct triplet {
    int start, stride, size;
};

/* The PE's position in the triplet, or -1. */
int triplet_rank(struct triplet triplet, int pe);
bool triplet_fits(struct triplet triplet, int parent_size);
/* Finds this member's row and column, when the parent is laid out in rows of `xrange` > 0. */
void triplets_of_grid(const far_team *parent, int xrange, struct triplet *row,
                      struct triplet *column);

#endif
