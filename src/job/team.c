/* Making and destroying teams, which their members do together. */
#include "job/team.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "core/observer.h"
#include "progress/tagged.h"

/* A new team starts with an id that every member can compute, but that a later team of the same
 * members would get too. Rank 0 picks a unique one. */
static int create(far_job *job, struct members members, uint64_t first_id, far_team **team)
{
    far_team *made = NULL;
    TRY(team_assemble(job, members, first_id | FREE_TAG_BIT, &made));
    uint64_t id = 0;
    if (made->rank == 0) {
        pthread_mutex_lock(&job->objects.lock);
        id = FIRST_MADE_TEAM_ID + job->objects.teams_led++ * (uint64_t)job->size +
             (uint64_t)job->rank;
        pthread_mutex_unlock(&job->objects.lock);
    }
    /* A member needs its record even to report a failure, so the record may have used the memory
     * reserve. */
    int status = tagged_agree_on(made, allocate_reserve() ? FAR_OK : fail_memory("a team"), &id, 1);
    if (status != FAR_OK) {
        team_free(made);
        return status;
    }
    made->id = id;
    NOTICE(job, EVENT_TEAM, .team = made);
    *team = made;
    return FAR_OK;
}

int far_team_create(far_team *parent, const int *ranks, int count, uint64_t tag, far_team **team)
{
    if (!parent || !ranks || !team || count < 1)
        return fail(FAR_ERR_ARGUMENT,
                    "a team needs a parent, at least one rank, and somewhere to go");
    TRY(completion_forbid_in_callback("far_team_create"));
    for (int i = 0; i < count; i++)
        TRY(team_check_rank(parent, ranks[i]));
    struct triplet triplet = {.size = count};
    if (are_strided(ranks, count, &triplet.start, &triplet.stride))
        return triplet_create_team(parent, triplet, tag, team);
    struct members members = {.count = count,
                              .listed = allocate_or_wait((size_t)count * sizeof(int))};
    uint64_t id = hash_add(hash_add(0, parent->id), tag);
    for (int i = 0; i < count; i++) {
        members.listed[i] = team_process(parent, ranks[i]);
        id = hash_add(id, (uint64_t)ranks[i]);
    }
    return create(parent->job, members, id, team);
}

int triplet_create_team(far_team *parent, struct triplet triplet, uint64_t tag, far_team **team)
{
    TRY(completion_forbid_in_callback("making a team"));
    int stride = triplet.size > 1 ? triplet.stride : 0;
    struct members members = {
        .first = team_process(parent, triplet.start), .step = 1, .count = triplet.size};
    if (parent->processes)
        members.listed = allocate_or_wait((size_t)triplet.size * sizeof(int));
    else if (stride != 0)
        members.step = stride * parent->step;
    for (int i = 0; members.listed && i < triplet.size; i++)
        members.listed[i] = team_process(parent, triplet.start + i * stride);
    uint64_t id = hash_add(hash_add(hash_add(1, parent->id), tag), (uint64_t)triplet.start);
    return create(parent->job, members,
                  hash_add(hash_add(id, (uint64_t)stride), (uint64_t)triplet.size), team);
}

int far_team_destroy(far_team *team)
{
    if (!team)
        return fail(FAR_ERR_ARGUMENT, "the team is NULL");
    if (team == team->job->world || team == team->job->node_team)
        return fail(FAR_ERR_ARGUMENT, "this team belongs to the job, and ends with it");
    TRY(completion_forbid_in_callback("far_team_destroy"));
    int regions = atomic_load(&team->regions);
    if (regions > 0)
        return fail(FAR_ERR_STATE, "the team still has %d regions", regions);
    int status = team->collective ? tagged_agree(team, FAR_OK) : FAR_OK;
    NOTICE(team->job, EVENT_TEAM, .team = team);
    team_free(team);
    return status;
}
