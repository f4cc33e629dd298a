/* The teams that a program holds, and the contexts that belong to them. */
#ifndef FARSIDE_SHMEM_TEAMS_H
#define FARSIDE_SHMEM_TEAMS_H

#include "shmem/face.h"

/* Members start, start + stride and so on of a team. */
struct triplet {
    int start, stride, size;
};

/* The PE's position in the triplet, or -1. */
int triplet_rank(struct triplet triplet, int pe);
bool triplet_fits(struct triplet triplet, int parent_size);
/* Collective over the triplet's members. */
int triplet_create_team(far_team *parent, struct triplet triplet, uint64_t tag, far_team **team);

/* Collective: sets up the predefined teams. */
int teams_open(void);
/* Frees the face's records, once the core's teams and contexts have ended with the job. */
void teams_forget(void);

#endif
