/* Passing operations down a job's chain of observers, and from the last one to the core. */
#include "rma/origin/observed.h"

#include "base/element.h"
#include "base/error.h"
#include "core/region.h"
#include "rma/origin/context.h"
#include "rma/origin/operation.h"

static int carry_out_put(const struct posting *put)
{
    far_context *context = put->context;
    if (put->strides)
        return far_put_strided(context, put->region, put->rank, put->offset, put->local,
                               put->strides, put->completion);
    if (put->notice && (put->pieces || put->count))
        return far_put_list_notify(context, put->region, put->rank, put->pieces, put->count,
                                   *put->notice, put->completion);
    if (put->pieces || put->count)
        return far_put_list(context, put->region, put->rank, put->pieces, put->count,
                            put->completion);
    if (put->signal)
        return far_put_signal(context, put->region, put->rank, put->offset, put->local, put->size,
                              put->signal, put->completion);
    if (put->notice)
        return far_put_notify(context, put->region, put->rank, put->offset, put->local, put->size,
                              *put->notice, put->completion);
    return far_put(context, put->region, put->rank, put->offset, put->local, put->size,
                   put->completion);
}

static int carry_out_get(const struct posting *get)
{
    if (get->strides)
        return far_get_strided(get->context, get->region, get->rank, get->offset,
                               (void *)get->local, get->strides, get->completion);
    if (get->notice)
        return far_get_list_notify(get->context, get->region, get->rank, get->pieces, get->count,
                                   *get->notice, get->completion);
    if (get->pieces || get->count)
        return far_get_list(get->context, get->region, get->rank, get->pieces, get->count,
                            get->completion);
    return far_get(get->context, get->region, get->rank, get->offset, (void *)get->local, get->size,
                   get->completion);
}

static int carry_out_update(const struct posting *update)
{
    if (update->expected)
        return far_compare_swap(update->context, update->region, update->rank, update->offset,
                                update->type, update->expected, update->local, update->old,
                                update->completion);
    return far_accumulate(update->context, update->region, update->rank, update->offset,
                          update->type, update->op, update->local, update->old, update->count,
                          update->completion);
}

static int pass_to(struct observer *observer, const struct posting *posting)
{
    while (observer && !observer->post)
        observer = observer->next;
    const void *before = observer_hide();
    int status = observer                       ? observer->post(observer, posting)
                 : posting->kind == POSTING_PUT ? carry_out_put(posting)
                 : posting->kind == POSTING_GET ? carry_out_get(posting)
                                                : carry_out_update(posting);
    observed_thread.hidden_in = before;
    return status;
}

int observer_pass(struct observer *self, const struct posting *posting)
{
    return pass_to(self->next, posting);
}

/* Sets the posting's total size. Returns false if the core is sure to refuse the posting. */
static bool measure(struct posting *posting)
{
    if (posting->kind == POSTING_UPDATE)
        return element_has_op(posting->type, posting->op) &&
               !__builtin_mul_overflow(posting->count, element_size(posting->type),
                                       &posting->size) &&
               (posting->local || posting->op == FAR_READ);
    if (posting->count > 0) {
        for (size_t i = 0; posting->pieces && i < posting->count; i++) {
            if (!posting->pieces[i].local && posting->pieces[i].size > 0)
                return false;
            posting->size += posting->pieces[i].size;
        }
        return posting->pieces != NULL;
    }
    if (posting->strides &&
        __builtin_mul_overflow(posting->strides->block, posting->strides->count, &posting->size))
        return false;
    return posting->local || posting->size == 0;
}

int observer_post(struct posting *posting)
{
    far_job *job = posting->region->job;
    posting->frame = __builtin_frame_address(0);
    if ((unsigned)posting->rank >= posting->region->members || !measure(posting))
        return pass_to(NULL, posting);
    TRY(context_resolve(job, &posting->context));
    return pass_to(job->observer, posting);
}

far_way posting_way(const struct posting *posting)
{
    far_region *region = posting->region;
    const struct region_peer *target = region_peer(region, posting->rank);
    if (!is_neighbour(&region->job->peers, region_process(region, posting->rank)))
        return FAR_WAY_WIRE;
    size_t offset = posting->count && posting->pieces ? posting->pieces->offset : posting->offset;
    if (!region->is_dynamic)
        return offset - target->direct_offset < target->direct_size ? FAR_WAY_DIRECT
                                                                    : FAR_WAY_AGENT;
    /* The posting's completion says whether the check may wait for the target's answer. */
    struct operation operation;
    bool is_direct = operation_begin(&operation, NULL, region, posting->rank, posting->completion,
                                     false) == FAR_OK &&
                     operation_check(&operation, region, posting->rank, offset, 1, GET) == FAR_OK &&
                     !operation.needs_lane;
    return is_direct ? FAR_WAY_DIRECT : FAR_WAY_AGENT;
}

void observer_imply_flush(far_job *job, far_context *context, int process)
{
    if (context_resolve(job, &context) == FAR_OK)
        observer_notice(
            job, &(struct event){.kind = EVENT_FLUSH, .context = context, .process = process});
}

void observer_imply_flush_of_all(far_job *job)
{
    for (far_context *context = atomic_load(&job->contexts); context; context = context->older)
        observer_notice(
            job, &(struct event){.kind = EVENT_FLUSH, .context = context, .process = FAR_ALL});
}
