/* Making contexts, each thread's own among them. */
#include "rma/origin/context.h"

#include "base/allocate.h"

/* A thread's own contexts, one for each job that it has used. */
struct owned {
    struct owned *next;
    struct own_context own;
};

static pthread_key_t owned_key;
static pthread_once_t owned_once = PTHREAD_ONCE_INIT;
static bool have_owned_key;

static void on_thread_exit(void *list)
{
    this_thread.own = (struct own_context){0};
    for (struct owned *owned = list, *next; owned; owned = next) {
        far_job *job = job_begin_visit(owned->own.job_serial);
        if (job) {
            (void)far_context_destroy(owned->own.context);
            job_end_visit(job);
        }
        next = owned->next;
        free(owned);
    }
}

static void make_owned_key(void)
{
    have_owned_key = pthread_key_create(&owned_key, on_thread_exit) == 0;
}

/* Returns an entry whose job has been left, or else a new entry. */
static struct owned *find_vacancy(struct owned *list)
{
    for (struct owned *owned = list; owned; owned = owned->next) {
        far_job *job = job_begin_visit(owned->own.job_serial);
        if (!job)
            return owned;
        job_end_visit(job);
    }
    struct owned *owned = calloc(1, sizeof *owned);
    if (owned && pthread_setspecific(owned_key, owned) == 0) {
        owned->next = list;
        return owned;
    }
    free(owned);
    return NULL;
}

int context_find_own(far_job *job, far_context **context)
{
    pthread_once(&owned_once, make_owned_key);
    if (!have_owned_key)
        return fail(FAR_ERR_SYSTEM, "no thread-specific key is left for the threads' contexts");
    struct owned *list = pthread_getspecific(owned_key);
    struct owned *owned = list;
    while (owned && owned->own.job_serial != job->serial)
        owned = owned->next;
    if (!owned) {
        owned = find_vacancy(list);
        if (!owned)
            return fail_memory("a thread's context");
        TRY(far_context_create(job, 0, &owned->own.context));
        owned->own.job_serial = job->serial;
    }
    this_thread.own = owned->own;
    *context = owned->own.context;
    return FAR_OK;
}

int context_resolve(far_job *job, far_context **context)
{
    if (!*context)
        return context_own(job, context);
    if (UNLIKELY((*context)->job != job))
        return fail(FAR_ERR_ARGUMENT, "the context belongs to another job");
    if (UNLIKELY(atomic_load_explicit(&(*context)->is_destroyed, memory_order_relaxed)))
        return fail(FAR_ERR_ARGUMENT, "the context has been destroyed");
    return FAR_OK;
}

static far_context *find_spare_locked(far_job *job)
{
    far_context *context = job->objects.spare_contexts;
    if (context) {
        job->objects.spare_contexts = context->next_spare;
        return context;
    }
    context = allocate_apart(sizeof *context);
    if (!context)
        return NULL;
    context->job = job;
    sparse_init(&context->lanes, job->size, sizeof(struct lane *));
    sparse_init(&context->forwarders, job->peers.map.node_count, sizeof(struct lane *));
    sparse_init(&context->outside_lanes, MAX_OUTSIDERS, sizeof(struct lane *));
    list_init(&context->buffered_lanes);
    list_init(&context->busy_lanes);
    context->older = atomic_load(&job->contexts);
    atomic_store(&job->contexts, context);
    return context;
}

int far_context_create(far_job *job, uint64_t flags, far_context **context)
{
    if (!job || !context)
        return fail(FAR_ERR_ARGUMENT, "a context needs a job, and somewhere to go");
    if (flags & ~(uint64_t)FAR_CONTEXT_PRIVATE)
        return fail(FAR_ERR_ARGUMENT, "the context's flags have unknown bits");
    pthread_mutex_lock(&job->objects.lock);
    far_context *made = find_spare_locked(job);
    pthread_mutex_unlock(&job->objects.lock);
    if (!made)
        return fail_memory("a context");
    made->is_private = flags & FAR_CONTEXT_PRIVATE;
    made->is_destroyed = made->may_route = false;
    *context = made;
    return FAR_OK;
}
