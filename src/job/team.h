/* The way to make a team that only the library uses. */
#ifndef FARSIDE_JOB_TEAM_H
#define FARSIDE_JOB_TEAM_H

#include "core/triplet.h"

/* Like far_team_create for a triplet that fits the parent, with no list of its ranks. */
int triplet_create_team(far_team *parent, struct triplet triplet, uint64_t tag, far_team **team);

#endif
