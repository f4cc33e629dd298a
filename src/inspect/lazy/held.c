/* Copying a posting so that it can be held. Only the data that the caller may reuse at once is
 * copied. A buffer that stays lent until completion is read or filled late, which exposes its early
 * reuse. */
#include "inspect/lazy/held.h"

#include "base/allocate.h"
#include "base/atomic_element.h"
#include "base/element.h"
#include "base/error.h"
#include "base/kernels.h"
#include "core/strides.h"
#include "inspect/imports/library.h"
#include "inspect/source/mpi_calls.h"
#include "rma/origin/observed.h"
#include "rma/origin/operation.h"
#include <stdlib.h>

/* The limits of a whole process, whatever the number of its contexts. */
#define LARGEST_COPY (64 * MIB)
enum { MOST_HELD = 32768 };

/* These are sequentially consistent, and publish no other data. */
static _Atomic size_t held_count, held_bytes;

bool held_are_too_many(void)
{
    return held_count > MOST_HELD || held_bytes > LARGEST_COPY;
}

void held_free(struct held *held)
{
    held_count--;
    held_bytes -= held->copied;
    free(held);
}

struct ordering ordering_of(const struct posting *posting)
{
    int process = region_process(posting->region, posting->rank);
    /* Notifications arrive in a queue, so they keep their order as if all wrote to one place. */
    if (posting->notice)
        return (struct ordering){process, .is_fenced = true, .is_in_sequence = true, .size = 1};
    return (struct ordering){.process = process,
                             .is_fenced = posting->kind != POSTING_GET || !posting->completion,
                             .is_in_sequence = posting->kind == POSTING_UPDATE &&
                                               is_mpi_call(posting_call(posting)),
                             .region = posting->region,
                             .offset = posting->offset,
                             .size = posting->size};
}

/* A post with FAR_NO_WAIT asks no target what is attached. Its completion reports a bad address. */
static bool is_in_range(const struct posting *posting, far_region *region, int rank, size_t offset,
                        size_t size)
{
    return (region->is_dynamic && completion_is_no_wait(posting->completion)) ||
           far_region_address(region, rank, offset, size, NULL) == FAR_OK;
}

static bool is_atomic_there(const far_region *region, int rank, size_t offset, size_t each)
{
    return region->locks_atomics ||
           (each <= LARGEST_LOCK_FREE &&
            (region_part(region, rank)->misalignment + offset) % each == 0);
}

static bool is_valid_signal(const struct posting *posting)
{
    const far_signal *signal = posting->signal;
    far_region *region = signal->region ? signal->region : posting->region;
    int rank = team_rank_of(region->team, region_process(posting->region, posting->rank));
    return region->job == posting->region->job && rank >= 0 &&
           element_has_op(FAR_UINT64, signal->op) &&
           !region_refuses(region, rank, direction_of(signal->op), sizeof signal->value) &&
           is_atomic_there(region, rank, signal->offset, sizeof signal->value) &&
           is_in_range(posting, region, rank, signal->offset, sizeof signal->value);
}

static bool is_sure_to_be_accepted(const struct posting *posting)
{
    far_region *region = posting->region;
    int rank = posting->rank;
    size_t offset = posting->offset;
    size_t size = posting->size;
    const far_strides *strides = posting->strides;
    bool writes =
        posting->kind == POSTING_UPDATE ? posting->op != FAR_READ : posting->kind == POSTING_PUT;
    if (region_refuses(region, rank, writes ? PUT : GET, size) ||
        (posting->notice && !region_part(region, rank)->takes_notifications))
        return false;
    if (posting->pieces) {
        for (size_t i = 0; i < posting->count; i++)
            if (!is_in_range(posting, region, rank, posting->pieces[i].offset,
                             posting->pieces[i].size))
                return false;
        return true;
    }
    if (strides && !strides_extent(offset, strides->remote_stride, strides->block, strides->count,
                                   &offset, &size))
        return false;
    if (posting->kind == POSTING_UPDATE &&
        !is_atomic_there(region, rank, offset, element_size(posting->type)))
        return false;
    return is_in_range(posting, region, rank, offset, size) &&
           (!posting->signal || is_valid_signal(posting));
}

static void *keep(char **room, const void *bytes, size_t size)
{
    void *kept = size > 0 ? memcpy(*room, bytes, size) : *room;
    *room += size;
    return kept;
}

static void copy_data(struct held *held, far_piece *pieces, char *room)
{
    struct posting *posting = &held->posting;
    if (pieces) {
        for (size_t i = 0; i < posting->count; i++)
            pieces[i].local = keep(&room, pieces[i].local, pieces[i].size);
    } else if (posting->strides) {
        far_strides *strides = &held->strides;
        copy_strided(room, (ptrdiff_t)strides->block, posting->local, strides->local_stride,
                     strides->block, strides->count);
        strides->local_stride = (ptrdiff_t)strides->block;
        posting->local = room;
    } else {
        posting->local = keep(&room, posting->local, posting->size);
        if (posting->expected)
            posting->expected = keep(&room, posting->expected, posting->size);
    }
}

struct held *held_create(const struct posting *posting)
{
    bool is_update = posting->kind == POSTING_UPDATE;
    bool fetches = posting->kind == POSTING_GET || posting->old;
    bool is_no_wait = completion_is_no_wait(posting->completion);
    bool does_nothing = posting->size == 0 && !posting->signal && !posting->notice;
    if (library.devices_in_use()) /* the buffer may be on a device, where memcpy cannot read it */
        return NULL;
    if ((fetches && !posting->completion) || (does_nothing && !is_no_wait) ||
        !is_sure_to_be_accepted(posting))
        return NULL;
    bool copies = (!posting->completion || (is_update && posting->count == 1)) &&
                  !(is_update && posting->op == FAR_READ);
    bool keeps_result = posting->old && posting->completion == FAR_BY_FLUSH;
    if ((copies || keeps_result) && posting->size > LARGEST_COPY)
        return NULL;
    /* The storage holds the result or the pieces, and then the data. */
    size_t head = posting->pieces ? posting->count * sizeof(far_piece)
                  : keeps_result  ? posting->size
                                  : 0;
    size_t data = copies ? posting->size * (posting->expected ? 2 : 1) : 0;
    struct held *held = (is_no_wait ? allocate_or_wait : malloc)(sizeof *held + head + data);
    if (!held)
        return NULL;
    *held =
        (struct held){.ordering = ordering_of(posting), .copied = head + data, .posting = *posting};
    held_count++;
    held_bytes += held->copied;
    struct posting *copy = &held->posting;
    if (completion_reports(posting->completion))
        copy->completion = memcpy(&held->completion, posting->completion, sizeof held->completion);
    if (posting->strides)
        copy->strides = memcpy(&held->strides, posting->strides, sizeof held->strides);
    if (posting->signal)
        copy->signal = memcpy(&held->signal, posting->signal, sizeof held->signal);
    if (posting->notice)
        copy->notice = memcpy(&held->notice, posting->notice, sizeof held->notice);
    far_piece *pieces = posting->pieces ? memcpy(held->storage, posting->pieces, head) : NULL;
    copy->pieces = pieces;
    if (copies)
        copy_data(held, pieces, held->storage + head);
    return held;
}

static void finish(const far_event *event, void *argument)
{
    struct held *held = argument;
    completion_report(&held->completion, event->rank, held->ordering.process, event->status);
    held_free(held);
}

/* A peer's death is left for the next flush to report. The operation was validated when it was
 * posted, so any other failure means that its memory has gone. */
static void complain(int status)
{
    if (status != FAR_OK && status != FAR_ERR_PEER)
        say("lazy: an operation failed when it took effect: %s", far_error_message());
}

void held_release(struct held *held, struct observer *lazy)
{
    struct posting *posting = &held->posting;
    if (held->has_fetched) {
        memcpy(posting->old, held->storage, posting->size);
    } else if (completion_reports(posting->completion)) {
        /* Room in its queue was reserved when it was posted. A callback relays the completion, so
         * that the core does not reserve room again. */
        held->relay = (far_completion){.callback = finish, .argument = held};
        posting->completion = &held->relay;
        int status = observer_pass(lazy, posting);
        if (status != FAR_OK)
            finish(&(far_event){.rank = posting->rank, .status = (int16_t)status}, held);
        return;
    } else {
        complain(observer_pass(lazy, posting));
    }
    held_free(held);
}

bool held_can_keep_result(const struct held *held)
{
    return held->posting.old && held->posting.completion == FAR_BY_FLUSH;
}

void held_fetch(struct held *held, struct observer *lazy)
{
    struct posting now = held->posting;
    now.old = memset(held->storage, 0, now.size);
    now.completion = NULL;
    complain(observer_pass(lazy, &now));
    held->has_fetched = true;
}
