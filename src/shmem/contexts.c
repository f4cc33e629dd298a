/* Contexts, and the order and completion of their operations. */
#include "base/allocate.h"
#include "base/order.h"
#include "core/context.h"
#include "shmem/teams.h"
#include <stdlib.h>

/* Guards every team's list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int create(struct far_shmem_team *team, long options, shmem_ctx_t *ctx)
{
    *ctx = SHMEM_CTX_INVALID;
    if (options & ~(SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE))
        return FAR_ERR_ARGUMENT;
    /* Every operation reads it, so it shares its lines with nothing that a thread may write. */
    struct context *context = allocate_apart(sizeof *context);
    if (!context)
        return FAR_ERR_MEMORY;
    const far_team *core = team->core;
    context->team = team;
    if (!core->processes)
        context->handle = (struct far_shmem_ctx){core->first, core->step, (unsigned)core->size};
    uint64_t flags = options & SHMEM_CTX_PRIVATE ? FAR_CONTEXT_PRIVATE : 0;
    int status = far_context_create(face.job, flags, &context->core);
    if (status < 0) {
        free(context);
        return status;
    }
    context->core->may_route = true;
    context->core->is_of_other_domain = team->is_from_shared;
    pthread_mutex_lock(&lock);
    list_append(&team->contexts, &context->in_team);
    pthread_mutex_unlock(&lock);
    *ctx = &context->handle;
    return 0;
}

static void destroy(const char *call, struct context *context)
{
    must(call, far_context_destroy(context->core));
    order_completion();
    pthread_mutex_lock(&lock);
    list_remove(&context->in_team);
    pthread_mutex_unlock(&lock);
    free(context);
}

void contexts_destroy(const char *call, struct far_shmem_team *team)
{
    LIST_EACH (link, &team->contexts)
        destroy(call, CONTAINER_OF(link, struct context, in_team));
}

void contexts_forget(struct far_shmem_team *team)
{
    LIST_EACH (link, &team->contexts)
        free(CONTAINER_OF(link, struct context, in_team));
}

DEFINE(int, _ctx_create, long options, shmem_ctx_t *ctx)
{
    return create(team_of(CALL, SHMEM_TEAM_WORLD), options, ctx);
}

DEFINE(int, _team_create_ctx, shmem_team_t team, long options, shmem_ctx_t *ctx)
{
    *ctx = SHMEM_CTX_INVALID;
    return team == SHMEM_TEAM_INVALID ? FAR_ERR_ARGUMENT
                                      : create(team_of(CALL, team), options, ctx);
}

DEFINE(void, _ctx_destroy, shmem_ctx_t ctx)
{
    if (ctx == SHMEM_CTX_INVALID || is_harmlessly_late())
        return;
    if (ctx == SHMEM_CTX_DEFAULT) {
        slip(CALL, "SHMEM_CTX_DEFAULT cannot be destroyed");
        pshmem_quiet();
    } else {
        destroy(CALL, context_of(CALL, ctx));
    }
}

DEFINE(int, _ctx_get_team, shmem_ctx_t ctx, shmem_team_t *team)
{
    *team = SHMEM_TEAM_INVALID;
    if (ctx == SHMEM_CTX_INVALID)
        return FAR_ERR_ARGUMENT;
    *team = context_of(CALL, ctx)->team;
    if (*team == &face.world)
        *team = SHMEM_TEAM_WORLD;
    else if (*team == &face.shared)
        *team = SHMEM_TEAM_SHARED;
    return 0;
}

/* A session is a hint to batch, which the core does by itself wherever that pays. */
DEFINE(void, _ctx_session_start, shmem_ctx_t ctx, long options,
       const shmem_ctx_session_config_t *config, long config_mask)
{
    (void)ctx;
    (void)options;
    (void)config;
    (void)config_mask;
    require_job(CALL);
}

DEFINE(void, _ctx_session_stop, shmem_ctx_t ctx)
{
    (void)ctx;
    require_job(CALL);
}

static NOINLINE void fence_commands(const char *call, shmem_ctx_t ctx)
{
    if (ctx != SHMEM_CTX_INVALID)
        must(call, far_fence(context_of(call, ctx)->core, face.job));
}

static NOINLINE void flush_commands(const char *call, shmem_ctx_t ctx)
{
    if (ctx != SHMEM_CTX_INVALID)
        must(call, far_flush(context_of(call, ctx)->core, face.world.core, FAR_ALL));
}

static ALWAYS_INLINE void fence(const char *call, shmem_ctx_t ctx)
{
    if (UNLIKELY(!face.job || commands_are_pending(face.job)))
        fence_commands(call, ctx);
    order_payload_before_flag();
}

static ALWAYS_INLINE void quiet(const char *call, shmem_ctx_t ctx)
{
    if (UNLIKELY(!face.job || commands_are_pending(face.job)))
        flush_commands(call, ctx);
    else
        order_completion();
}

static void quiet_pes(const char *call, shmem_ctx_t ctx, const int *pes, size_t count)
{
    if (ctx == SHMEM_CTX_INVALID)
        return;
    const struct context *context = context_of(call, ctx);
    observer_name_call(call);
    for (size_t i = 0; i < count; i++) {
        int pe = world_pe(call, context->team->core, pes[i]);
        if (commands_are_pending(face.job))
            must(call, far_flush(context->core, face.world.core, pe));
    }
    order_completion();
}

DEFINE(void, _fence, void)
{
    fence(CALL, SHMEM_CTX_DEFAULT);
}

DEFINE(void, _ctx_fence, shmem_ctx_t ctx)
{
    fence(CALL, ctx);
}

DEFINE(void, _quiet, void)
{
    quiet(CALL, SHMEM_CTX_DEFAULT);
}

DEFINE(void, _ctx_quiet, shmem_ctx_t ctx)
{
    quiet(CALL, ctx);
}

DEFINE_TWINS(void, _pe_quiet, quiet_pes(CALL, ctx, target_pes, npes), const int *target_pes,
             size_t npes)
