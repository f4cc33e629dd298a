/* Splitting teams, asking about them and destroying them. */
#include "shmem/teams.h"
#include "job/team.h"
#include "progress/tagged.h"
#include "shmem/symmetric.h"
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link teams = {&teams, &teams};

/* SHMEM_TEAM_SHARED is the node, or only this PE if no heap is to be mapped. */
int teams_open(void)
{
    far_job *job = face.job;
    list_init(&face.world.contexts);
    list_init(&face.shared.contexts);
    face.shared.is_from_shared = true;
    if (job->settings.way == WAY_AGENT)
        return far_team_create(job->world, &job->rank, 1, 0, &face.shared.core);
    face.shared.core = job->node_team;
    return FAR_OK;
}

void teams_forget(void)
{
    contexts_forget(&face.world);
    contexts_forget(&face.shared);
    LIST_EACH (link, &teams) {
        struct far_shmem_team *team = CONTAINER_OF(link, struct far_shmem_team, in_face);
        contexts_forget(team);
        free(team);
    }
    list_init(&teams);
}

/* One team that a split makes. */
struct part {
    struct triplet members;
    const shmem_team_config_t *config;
    long mask;
    struct far_shmem_team *team;
    far_team *core;
};

static int check_config(const struct part *part)
{
    if (part->mask & ~SHMEM_TEAM_NUM_CONTEXTS)
        return fail(FAR_ERR_ARGUMENT, "the mask %#lx has unknown bits", (unsigned long)part->mask);
    if (part->mask && (!part->config || part->config->num_contexts < 0))
        return fail(FAR_ERR_ARGUMENT, "the configuration is NULL, or num_contexts is negative");
    return FAR_OK;
}

static int make_part(far_team *parent, struct part *part)
{
    if (triplet_rank(part->members, parent->rank) < 0)
        return FAR_OK;
    /* Only one thread at a time splits a parent, so its id keeps concurrent splits apart. */
    TRY(triplet_create_team(parent, part->members, parent->id, &part->core));
    TRY(check_config(part));
    part->team = malloc(sizeof *part->team);
    if (!part->team)
        return fail_memory("a team");
    *part->team = (struct far_shmem_team){
        .core = part->core, .num_contexts = part->mask ? part->config->num_contexts : 0};
    list_init(&part->team->contexts);
    return FAR_OK;
}

static int refuse(const char *call, int status)
{
    if (status == FAR_ERR_PEER)
        must(call, status);
    if (face.job->settings.debug)
        say("PE %d: %s: %s", face.job->rank, call, far_error_message());
    return status;
}

/* Creates the new teams. If that fails on any member of the parent, it fails on all of them. */
static int split(const char *call, shmem_team_t handle, struct part *parts, int count)
{
    const struct far_shmem_team *whole = team_of(call, handle);
    far_team *parent = whole->core;
    int status = FAR_OK;
    for (int i = 0; i < count; i++) {
        int made = make_part(parent, &parts[i]);
        status = made < 0 ? made : status;
    }
    status = tagged_agree(parent, status);
    NOTICE(face.job, EVENT_TEAM, .team = parent);
    if (status < 0)
        refuse(call, status);
    for (struct part *part = parts; part < parts + count; part++) {
        if (status < 0) {
            free(part->team);
            part->team = SHMEM_TEAM_INVALID;
            if (part->core)
                must(call, far_team_destroy(part->core));
        } else if (part->team) {
            part->team->is_from_shared = whole->is_from_shared;
            pthread_mutex_lock(&lock);
            list_append(&teams, &part->team->in_face);
            pthread_mutex_unlock(&lock);
        }
    }
    return status;
}

DEFINE(int, _team_split_strided, shmem_team_t parent_team, int start, int stride, int size,
       const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)
{
    *new_team = SHMEM_TEAM_INVALID;
    if (parent_team == SHMEM_TEAM_INVALID || ending_is_led_here())
        return FAR_ERR_ARGUMENT;
    far_team *parent = team_of(CALL, parent_team)->core;
    struct part part = {.members = {start, stride, size}, .config = config, .mask = config_mask};
    if (!triplet_fits(part.members, parent->size))
        return refuse(CALL,
                      fail(FAR_ERR_RANK, "start %d, stride %d and size %d do not fit in %d PEs",
                           start, stride, size, parent->size));
    int status = split(CALL, parent_team, &part, 1);
    *new_team = part.team;
    return status;
}

DEFINE(int, _team_split_2d, shmem_team_t parent_team, int xrange,
       const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team,
       const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)
{
    *xaxis_team = *yaxis_team = SHMEM_TEAM_INVALID;
    if (parent_team == SHMEM_TEAM_INVALID || ending_is_led_here())
        return FAR_ERR_ARGUMENT;
    far_team *parent = team_of(CALL, parent_team)->core;
    if (xrange <= 0)
        return refuse(CALL, fail(FAR_ERR_ARGUMENT, "xrange %d is not positive", xrange));
    struct part parts[] = {{.config = xaxis_config, .mask = xaxis_mask},
                           {.config = yaxis_config, .mask = yaxis_mask}};
    triplets_of_grid(parent, xrange, &parts[0].members, &parts[1].members);
    int status = split(CALL, parent_team, parts, COUNT_OF(parts));
    *xaxis_team = parts[0].team;
    *yaxis_team = parts[1].team;
    return status;
}

DEFINE(void, _team_destroy, shmem_team_t team)
{
    if (team == SHMEM_TEAM_INVALID || ending_is_led_here() || is_harmlessly_late())
        return;
    require_job(CALL);
    if (team == SHMEM_TEAM_WORLD || team == SHMEM_TEAM_SHARED) {
        slip(CALL, "a predefined team cannot be destroyed");
        return;
    }
    contexts_destroy(CALL, team);
    must(CALL, far_team_destroy(team->core));
    pthread_mutex_lock(&lock);
    list_remove(&team->in_face);
    pthread_mutex_unlock(&lock);
    free(team);
}

DEFINE(int, _team_my_pe, shmem_team_t team)
{
    return team == SHMEM_TEAM_INVALID ? -1 : team_of(CALL, team)->core->rank;
}

DEFINE(int, _team_n_pes, shmem_team_t team)
{
    return team == SHMEM_TEAM_INVALID ? -1 : team_of(CALL, team)->core->size;
}

DEFINE(int, _team_get_config, shmem_team_t team, long config_mask, shmem_team_config_t *config)
{
    if (team == SHMEM_TEAM_INVALID)
        return FAR_ERR_ARGUMENT;
    int num_contexts = team_of(CALL, team)->num_contexts;
    if (config_mask & SHMEM_TEAM_NUM_CONTEXTS)
        config->num_contexts = num_contexts;
    return 0;
}

DEFINE(int, _team_translate_pe, shmem_team_t src_team, int src_pe, shmem_team_t dest_team)
{
    if (src_team == SHMEM_TEAM_INVALID || dest_team == SHMEM_TEAM_INVALID)
        return -1;
    const far_team *from = team_of(CALL, src_team)->core;
    if (src_pe < 0 || src_pe >= from->size)
        return -1;
    return team_rank_of(team_of(CALL, dest_team)->core, team_process(from, src_pe));
}
