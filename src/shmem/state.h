/* What all of the OpenSHMEM face shares: its state, its handles, and how a call is defined. */
#ifndef FARSIDE_SHMEM_STATE_H
#define FARSIDE_SHMEM_STATE_H

#include "core/observer.h"
#include "core/team.h"
#include "job/ending.h"
#include <pshmem.h>

#include <farside/shmem_table.h>

/* Begins the definition of pshmem##name, for which shmem##name is another name. That one is weak,
 * so that a profiling tool can replace it in a static link. */
#define DEFINE(result, name, ...)                                                             \
    extern __typeof__(pshmem##name) shmem##name __attribute__((weak, alias("pshmem" #name))); \
    result pshmem##name(__VA_ARGS__)

#define DEFINE_UNPREFIXED(result, name, ...)                                 \
    extern __typeof__(p##name) name __attribute__((weak, alias("p" #name))); \
    result p##name(__VA_ARGS__)

/* Defines a call on the default context, which `body` knows as `ctx`. */
#define DEFINE_ALONE(result, name, body, ...) \
    DEFINE(result, name, __VA_ARGS__)         \
    {                                         \
        shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;  \
        body;                                 \
    }

/* Defines that call, and its twin that takes `ctx` as a parameter. */
#define DEFINE_TWINS(result, name, body, ...)                \
    DEFINE(result, _ctx##name, shmem_ctx_t ctx, __VA_ARGS__) \
    {                                                        \
        body;                                                \
    }                                                        \
    DEFINE_ALONE(result, name, body, __VA_ARGS__)

/* Within a definition: the name that the program called, for messages. */
#define CALL (&__func__[1])

/* Makes a collective call, and gives the status that the typed calls return. An exit handler skips
 * the call while the job is being ended, because the other PEs would match it with the collective
 * that they are waiting in. */
#define COLLECTIVE(call) (ending_is_led_here() ? FAR_ERR_STATE : ((call), 0))

struct far_shmem_team {
    far_team *core;
    int num_contexts;
    bool is_from_shared; /* its atomicity domain is that of SHMEM_TEAM_SHARED */
    struct link contexts, in_face;
};

struct context {
    struct far_shmem_ctx handle;
    far_context *core;
    struct far_shmem_team *team;
    struct link in_team;
};

struct face {
    struct far_shmem_table table; /* like the inline table, but never emptied while in use */
    far_job *job;                 /* NULL unless initialised */
    bool was_finalized;
    int last_rank, last_size; /* of the job that was finalized */
    bool was_checked;         /* that job ran under the checker */
    bool concurrent;          /* some PE runs SHMEM_THREAD_MULTIPLE */
    uint64_t *programs;       /* the identity of each PE's executable; NULL if all are the same */
    struct context default_context;
    struct far_shmem_team world, shared;
};

extern __attribute__((visibility("hidden"))) struct face face;

static inline far_job *require_job(const char *call)
{
    if (UNLIKELY(!face.job))
        die(call, "called %s", face.was_finalized ? "after shmem_finalize" : "before shmem_init");
    observed_thread.call = call;
    return face.job;
}

/* Lets a wrong call pass that does no harm. Only the checker reports it. */
COLD __attribute__((format(printf, 2, 3))) void slip(const char *call, const char *format, ...);

/* For calls that may come after shmem_finalize, as those of a static object's destructor do. The
 * checker has gone by then, so a job that had one ends with the usual error instead. */
static inline bool is_harmlessly_late(void)
{
    return UNLIKELY(!face.job) && face.was_finalized && !face.was_checked;
}

static inline struct far_shmem_team *team_of(const char *call, shmem_team_t team)
{
    require_job(call);
    if (team == SHMEM_TEAM_WORLD)
        return &face.world;
    if (UNLIKELY(team == SHMEM_TEAM_INVALID))
        die(call, "the team is SHMEM_TEAM_INVALID");
    return team == SHMEM_TEAM_SHARED ? &face.shared : team;
}

static inline struct context *context_of(const char *call, shmem_ctx_t ctx)
{
    require_job(call);
    if (ctx == SHMEM_CTX_DEFAULT)
        return &face.default_context;
    if (UNLIKELY(ctx == SHMEM_CTX_INVALID))
        die(call, "the context is SHMEM_CTX_INVALID");
    return CONTAINER_OF(ctx, struct context, handle);
}

/* The number in the world of a team's member. */
static inline int world_pe(const char *call, const far_team *team, int pe)
{
    if (UNLIKELY(pe < 0 || pe >= team->size))
        die(call, "PE %d is out of range: the %s has PEs 0 to %d", pe,
            team == face.world.core ? "job" : "team", team->size - 1);
    return team_process(team, pe);
}

static inline void require_buffer(const char *call, const void *buffer)
{
    if (UNLIKELY(!buffer))
        die(call, "the local buffer is NULL");
}

/* Acquire pairs with the core's release when a context's last command is known to be complete. */
static inline bool commands_are_pending(const far_job *job)
{
    return atomic_load_explicit(&job->busy_contexts, memory_order_acquire) != 0;
}

/* The quiet that begins a barrier. The barrier itself publishes direct stores. */
static inline void complete_before_barrier(const char *call)
{
    if (UNLIKELY(commands_are_pending(face.job)))
        must(call, far_flush(face.default_context.core, face.world.core, FAR_ALL));
}

#endif
