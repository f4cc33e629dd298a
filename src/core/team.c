/* This member's record of a team, and translating ranks. */
#include "core/team.h"

#include "base/allocate.h"
#include "core/job.h"

static int compare_by_process(const void *left, const void *right, void *processes)
{
    return ((const int *)processes)[*(const int *)left] -
           ((const int *)processes)[*(const int *)right];
}

int team_rank_of(const far_team *team, int process)
{
    if (!team->processes) {
        int rank = (process - team->first) / team->step;
        return rank >= 0 && rank < team->size && team_process(team, rank) == process ? rank : -1;
    }
    for (int low = 0, high = team->size; low < high;) {
        int middle = low + (high - low) / 2;
        int rank = team->by_process ? team->by_process[middle] : middle;
        if (team->processes[rank] == process)
            return rank;
        if (team->processes[rank] < process)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

bool are_strided(const int *numbers, int count, int *first, int *step)
{
    *first = numbers[0];
    *step = count > 1 ? numbers[1] - numbers[0] : 1;
    for (int i = 2; i < count; i++)
        if (numbers[i] - numbers[i - 1] != *step)
            return false;
    return *step != 0;
}

static int index_members(far_team *team)
{
    const int *processes = team->processes;
    size_t count = (size_t)team->size;
    size_t ascending = 1;
    while (ascending < count && processes[ascending - 1] < processes[ascending])
        ascending++;
    if (ascending == count)
        return FAR_OK;
    team->by_process = allocate_or_wait(count * sizeof(int));
    for (int rank = 0; rank < team->size; rank++)
        team->by_process[rank] = rank;
    qsort_r(team->by_process, count, sizeof(int), compare_by_process, team->processes);
    for (size_t i = 1; i < count; i++)
        if (processes[team->by_process[i]] == processes[team->by_process[i - 1]])
            return fail(FAR_ERR_ARGUMENT, "the team lists process %d twice",
                        processes[team->by_process[i]]);
    return FAR_OK;
}

int team_assemble(far_job *job, struct members members, uint64_t id, far_team **team)
{
    far_team *made = allocate_or_wait(sizeof *made);
    *made = (far_team){
        .job = job, .size = members.count, .id = id, .first = members.first, .step = members.step};
    list_init(&made->in_job);
    if (members.listed && !are_strided(members.listed, members.count, &made->first, &made->step))
        made->processes = members.listed;
    else
        free(members.listed);
    int status = made->processes ? index_members(made) : FAR_OK;
    if (status == FAR_OK) {
        made->rank = team_rank_of(made, job->rank);
        if (made->rank < 0)
            status =
                fail(FAR_ERR_ARGUMENT, "only the new team's members make it, and this is none");
    }
    if (status != FAR_OK) {
        team_free(made);
        return status;
    }
    team_find_nodes(made);
    made->on_one_node = made->nodes.count == 1;
    pthread_mutex_lock(&job->objects.lock);
    list_append(&job->objects.teams, &made->in_job);
    pthread_mutex_unlock(&job->objects.lock);
    *team = made;
    return FAR_OK;
}

void team_free(far_team *team)
{
    pthread_mutex_lock(&team->job->objects.lock);
    list_remove(&team->in_job);
    pthread_mutex_unlock(&team->job->objects.lock);
    if (team->collective)
        team->free_collective(team->collective);
    team_free_nodes(team);
    free(team->by_process);
    free(team->processes);
    free(team);
}

int far_team_rank(const far_team *team)
{
    return team ? team->rank : fail(FAR_ERR_ARGUMENT, "the team is NULL");
}

int far_team_size(const far_team *team)
{
    return team ? team->size : fail(FAR_ERR_ARGUMENT, "the team is NULL");
}

int far_team_translate(const far_team *from, int rank, const far_team *to)
{
    if (!from || !to || from->job != to->job)
        return fail(FAR_ERR_ARGUMENT, "ranks are translated between two teams of one job");
    TRY(team_check_rank(from, rank));
    int translated = team_rank_of(to, team_process(from, rank));
    return translated >= 0 ? translated
                           : fail(FAR_ERR_RANK, "member %d is not in the other team", rank);
}
