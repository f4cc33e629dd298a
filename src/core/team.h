/* Teams: ordered subsets of a job. */
#ifndef FARSIDE_CORE_TEAM_H
#define FARSIDE_CORE_TEAM_H

#include "base/error.h"
#include "base/list.h"
#include "core/team_nodes.h"
#include <stdatomic.h>

/* From FIRST_MADE_TEAM_ID on, ids go round-robin to the processes, for the teams they lead. */
enum { WORLD_TEAM_ID = 1, NODE_TEAM_ID, LEAVING_TEAM_ID, SURVIVORS_TEAM_ID, FIRST_MADE_TEAM_ID };

struct far_team {
    far_job *job;
    int rank, size;
    uint64_t id;     /* the same on every member, and never used again in this job */
    int first, step; /* member i is process first + i * step, unless `processes` is set */
    int *processes;
    int *by_process; /* the ranks, sorted by their process; NULL if they are in that order */
    struct team_nodes nodes;
    bool on_one_node;
    bool is_given_up; /* another member has announced that its collectives have failed */
    _Atomic int regions;
    uint64_t regions_made;
    uint64_t collectives; /* how many this member has begun */
    /* The first collective sets this up. It is freed once every member is destroying the team. */
    struct collective *collective;
    void (*free_collective)(struct collective *collective);
    struct link in_job;
};

/* A "process" is a rank in the whole job. */
static inline int team_process(const far_team *team, int rank)
{
    return team->processes ? team->processes[rank] : team->first + rank * team->step;
}

static inline int team_check_rank(const far_team *team, int rank)
{
    if (UNLIKELY((unsigned)rank >= (unsigned)team->size))
        return fail(FAR_ERR_RANK, "rank %d is not in a team of %d", rank, team->size);
    return FAR_OK;
}

/* The process's rank in the team, or -1. */
int team_rank_of(const far_team *team, int process);

/* Whether the `count` > 0 numbers are `*first`, `*first + *step`, and so on, and all differ. */
bool are_strided(const int *numbers, int count, int *first, int *step);

/* The processes of a team: `listed`, or if that is NULL, evenly spaced. */
struct members {
    int first, step, count;
    int *listed; /* from malloc */
};

/* Makes this member's record of a team whose id the members already agree on. It takes over the
 * list, even if it fails. */
int team_assemble(far_job *job, struct members members, uint64_t id, far_team **team);
void team_free(far_team *team);

#endif
