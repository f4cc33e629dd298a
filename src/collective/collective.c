/* The collectives of farside.h. Each checks its arguments, and then runs the algorithm for one node
 * or the one for a team that spans nodes. */
#include "base/element.h"
#include "base/hash.h"
#include "collective/spanning.h"
#include "collective/staging.h"
#include "core/liveness.h"
#include "core/observer.h"
#include "progress/tagged.h"

enum call { BARRIER, BROADCAST, REDUCTION, SCAN, GATHER, ALLTOALL };

static const char *const call_names[] = {
    [BARRIER] = "a barrier", [BROADCAST] = "a broadcast", [REDUCTION] = "a reduction",
    [SCAN] = "a scan",       [GATHER] = "a gather",       [ALLTOALL] = "an all-to-all",
};

static int check_team(const far_team *team, enum call call)
{
    return LIKELY(team) ? FAR_OK
                        : fail(FAR_ERR_ARGUMENT, "the team of %s is NULL", call_names[call]);
}

static int measure(enum call call, size_t count, size_t each, size_t *size)
{
    if (UNLIKELY(__builtin_mul_overflow(count, each, size) || *size > PTRDIFF_MAX / 2))
        return fail(FAR_ERR_ARGUMENT, "%s of %zu times %zu bytes is larger than any memory",
                    call_names[call], count, each);
    return FAR_OK;
}

static int check_buffer(enum call call, const char *role, const void *buffer, size_t size)
{
    if (UNLIKELY(!buffer && size > 0))
        return fail(FAR_ERR_ARGUMENT, "the %s of %s is NULL", role, call_names[call]);
    return FAR_OK;
}

static ALWAYS_INLINE int check_buffers(enum call call, const void *destination, const void *source,
                                       size_t size)
{
    TRY(check_buffer(call, "destination", destination, size));
    TRY(check_buffer(call, "source", source, size));
    uintptr_t apart = (uintptr_t)destination - (uintptr_t)source;
    if (UNLIKELY(apart != 0 && (apart < size || -apart < size)))
        return fail(FAR_ERR_ARGUMENT, "the source and the destination of %s overlap in part",
                    call_names[call]);
    return FAR_OK;
}

/* `size` and `detail` go into the call's signature, which detects members that disagree. */
static ALWAYS_INLINE int begin(far_team *team, enum call call, size_t size, unsigned detail)
{
    team->collectives++;
    if (UNLIKELY(!team->collective))
        TRY(placement_create(team));
    struct collective *collective = team->collective;
    if (UNLIKELY(placement_enter(collective) != FAR_OK)) {
        placement_leave(collective);
        TRY(liveness_check_team(team));
        return fail(collective->failure, "%s is impossible, because %s of its team has failed",
                    call_names[call], collective->node_area.call);
    }
    collective->node_area.call = call_names[call];
    collective->node_area.signature =
        (uint32_t)((size * HASH_MULTIPLIER + ((uint64_t)detail << 3 | call)) * HASH_MULTIPLIER >>
                   32);
    return FAR_OK;
}

static int end(far_team *team, int status)
{
    if (UNLIKELY(status != FAR_OK)) {
        team->collective->failure = status;
        node_area_give_up(&team->collective->node_area, status);
        if (!team->on_one_node && status != FAR_ERR_PEER) /* every member detects a death itself */
            tagged_give_up(team, status);
    }
    placement_leave(team->collective);
    return status;
}

#define OBSERVE_ON(members, call, ...) \
    OBSERVE((members)->job, call, EVENT_COLLECTIVE, __VA_ARGS__, .team = members)

int far_barrier(far_team *team)
{
    TRY(check_team(team, BARRIER));
    OBSERVE_ON(team, far_barrier(team), COLLECTIVE_BARRIER);
    if (team->size == 1)
        return FAR_OK;
    TRY(begin(team, BARRIER, 0, 0));
    return end(team, team->on_one_node ? node_area_barrier(&team->collective->node_area)
                                       : spanning_barrier(team->collective));
}

int far_broadcast(far_team *team, void *destination, const void *source, size_t size, int root)
{
    TRY(check_team(team, BROADCAST));
    if (root < 0 || root >= team->size)
        return fail(FAR_ERR_RANK, "the root of a broadcast is rank %d, in a team of %d", root,
                    team->size);
    TRY(measure(BROADCAST, 1, size, &size));
    if (team->rank != root)
        TRY(check_buffer(BROADCAST, "destination", destination, size));
    else if (destination)
        TRY(check_buffers(BROADCAST, destination, source, size));
    else
        TRY(check_buffer(BROADCAST, "source", source, size));
    OBSERVE_ON(team, far_broadcast(team, destination, source, size, root), COLLECTIVE_BROADCAST,
               .rank = root, .size = size, .source = source, .destination = destination);
    if (size == 0)
        return FAR_OK;
    TRY(begin(team, BROADCAST, size, (unsigned)root));
    struct collective *collective = team->collective;
    struct staging at = {.destination = destination, .source = source};
    int status = stage_in(&at, size, team->rank == root ? size : 0);
    if (status == FAR_OK)
        status = team->on_one_node
                     ? node_broadcast(&collective->node_area, at.destination, at.source, size, root)
                     : spanning_broadcast(collective, at.destination, at.source, size, root);
    return end(team, stage_out(&at, size, status));
}

static int fold_again(far_team *team, const struct fold *fold)
{
    if (fold->kind == FOLD_TO_ALL)
        return far_reduce(team, fold->destination, fold->source, fold->count, fold->type, fold->op);
    return far_scan(team, fold->destination, fold->source, fold->count, fold->type, fold->op,
                    fold->kind == FOLD_EXCLUSIVE);
}

static ALWAYS_INLINE int run_fold(far_team *team, enum call call, struct fold *fold)
{
    TRY(check_team(team, call));
    if (UNLIKELY(!element_has_op(fold->type, fold->op) || fold->op < FAR_SUM))
        return element_refuse_op(call_names[call], fold->type, fold->op);
    size_t size;
    TRY(measure(call, fold->count, element_size(fold->type), &size));
    TRY(check_buffers(call, fold->destination, fold->source, size));
    OBSERVE_ON(team, fold_again(team, fold), call == SCAN ? COLLECTIVE_SCAN : COLLECTIVE_REDUCE,
               .mode = fold->kind == FOLD_EXCLUSIVE, .size = size, .source = fold->source,
               .destination = fold->destination, .type = fold->type, .op = fold->op);
    if (size == 0)
        return FAR_OK;
    TRY(begin(team, call, size, (fold->kind * TYPE_COUNT + fold->type) * OP_COUNT + fold->op));
    struct staging at = {.destination = fold->destination, .source = fold->source};
    int status = stage_in(&at, size, size);
    fold->destination = at.destination;
    fold->source = at.source;
    if (status == FAR_OK)
        status = team->on_one_node ? node_fold(&team->collective->node_area, fold)
                                   : spanning_fold(team->collective, fold);
    return end(team, stage_out(&at, size, status));
}

int far_reduce(far_team *team, void *destination, const void *source, size_t count, far_type type,
               far_op op)
{
    return run_fold(team, REDUCTION,
                    &(struct fold){destination, source, count, type, op, FOLD_TO_ALL});
}

int far_scan(far_team *team, void *destination, const void *source, size_t count, far_type type,
             far_op op, int exclusive)
{
    enum fold_kind kind = exclusive ? FOLD_EXCLUSIVE : FOLD_INCLUSIVE;
    return run_fold(team, SCAN, &(struct fold){destination, source, count, type, op, kind});
}

int far_gather(far_team *team, void *destination, const void *source, size_t size)
{
    TRY(check_team(team, GATHER));
    TRY(measure(GATHER, 1, size, &size));
    TRY(check_buffer(GATHER, "source", source, size));
    TRY(check_gathered(destination, size));
    OBSERVE_ON(team, far_gather(team, destination, source, size), COLLECTIVE_GATHER, .size = size,
               .source = source, .destination = destination);
    TRY(begin(team, GATHER, 0, 0));
    struct collective *collective = team->collective;
    struct staging at = {.destination = destination, .source = source};
    size_t total = 0;
    int status = stage_in(&at, ROOM_UNKNOWN, size);
    if (status == FAR_OK)
        status = team->on_one_node
                     ? node_gather(&collective->node_area, at.destination, at.source, size, &total)
                     : spanning_gather(collective, at.destination, at.source, size, &total);
    return end(team, stage_out(&at, total, status));
}

int far_alltoall(far_team *team, void *destination, const void *source, size_t block)
{
    TRY(check_team(team, ALLTOALL));
    size_t size;
    TRY(measure(ALLTOALL, (size_t)team->size, block, &size));
    TRY(check_buffers(ALLTOALL, destination, source, size));
    OBSERVE_ON(team, far_alltoall(team, destination, source, block), COLLECTIVE_ALLTOALL,
               .size = size, .source = source, .destination = destination);
    if (size == 0)
        return FAR_OK;
    TRY(begin(team, ALLTOALL, size, 0));
    struct collective *collective = team->collective;
    struct staging at = {.destination = destination, .source = source};
    int status = stage_in(&at, size, size);
    if (status == FAR_OK)
        status = team->on_one_node
                     ? node_alltoall(&collective->node_area, at.destination, at.source, block)
                     : spanning_alltoall(collective, at.destination, at.source, block);
    return end(team, stage_out(&at, size, status));
}
