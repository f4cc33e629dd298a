/* Making and destroying teams, which their members do together. */
#include "base/allocate.h"
#include "base/hash.h"
#include "core/observer.h"
#include "progress/tagged.h"

/* A new team starts with an id that every member can compute, but that a later team of the same
 * members would get too. Rank 0 picks a unique id, and broadcasts it down a tree. */
static int agree_on_id(far_team *team)
{
    far_job *job = team->job;
    uint64_t id = 0;
    if (team->rank == 0) {
        pthread_mutex_lock(&job->objects.lock);
        id = FIRST_MADE_TEAM_ID + job->objects.teams_led++ * (uint64_t)job->size +
             (uint64_t)job->rank;
        pthread_mutex_unlock(&job->objects.lock);
    }
    TRY(tagged_broadcast(team, &id, sizeof id));
    team->id = id;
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
    int *processes = allocate_or_wait((size_t)count * sizeof *processes);
    uint64_t id = hash_add(hash_add(0, parent->id), tag);
    for (int i = 0; i < count; i++) {
        processes[i] = team_process(parent, ranks[i]);
        id = hash_add(id, (uint64_t)processes[i]);
    }
    far_team *made = NULL;
    int status = team_assemble(parent->job, processes, count, id | FREE_TAG_BIT, &made);
    free(processes);
    TRY(status);
    /* A member needs its record even to report a failure, so the record may have used the memory
     * reserve. Agreeing also keeps rank 0 from running ahead and piling up messages. */
    status = tagged_agree(made, allocate_reserve() ? FAR_OK : fail_memory("a team"));
    if (status == FAR_OK)
        status = agree_on_id(made);
    if (status != FAR_OK) {
        team_free(made);
        return status;
    }
    NOTICE(made->job, EVENT_TEAM, .team = made);
    *team = made;
    return FAR_OK;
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
