/* Accumulates that the core cannot compute. Under a lock at the target, the origin fetches the
 * elements, has the host combine them, and puts them back. That is atomic enough: MPI requires
 * atomicity only among accumulates of one type, and all accumulates of such a type come here. */
#include "mpi/update.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The user's buffers may be a device's. */
static int copy_block(void *to, const void *from, size_t size)
{
    if (layer.job->face.has_devices)
        return from_core(layer.job->ops->copy_anywhere(to, from, size));
    memcpy(to, from, size);
    return MPI_SUCCESS;
}

static int copy_step(const struct step *step, const void *argument)
{
    (void)argument;
    for (size_t i = 0; i < step->count; i++)
        REQUIRE(copy_block(place_block(step->places[0], i), place_block(step->places[1], i),
                           step->block));
    return MPI_SUCCESS;
}

static int copy_locally(const struct buffer *to, const struct buffer *from)
{
    const struct buffer *buffers[MOST_BUFFERS] = {to, from};
    return buffers_walk(buffers, 0, from->size, &(struct visitor){.step = copy_step});
}

static int combine_by_host(const struct update *update, const struct buffer *operands,
                           const struct buffer *elements)
{
    for (size_t done = 0, part; done < operands->count; done += part) {
        size_t at = done * (size_t)operands->layout->extent;
        part = min_size(operands->count - done, INT_MAX);
        if (PMPI_Reduce_local((void *)(operands->base + at), (void *)(elements->base + at),
                              (int)part, update->element->handle, update->handle) != MPI_SUCCESS)
            return refuse(MPI_ERR_OP, "the host MPI has no such operation on this datatype");
    }
    return MPI_SUCCESS;
}

static int compare(const void *expected, const struct buffer *element, bool *is_equal)
{
    void *copy = malloc(max_size(element->size, 1));
    int error = copy ? copy_block(copy, expected, element->size) : refuse_memory("a comparison");
    *is_equal = error == MPI_SUCCESS && memcmp(copy, (void *)element->base, element->size) == 0;
    free(copy);
    return error;
}

static int update_locked(const struct access *access, const struct update *update,
                         const struct buffer *operands, const struct buffer *elements)
{
    REQUIRE(transfer_post(access, GET, elements, elements->size));
    REQUIRE(window_complete(access->window, access->target->member));
    if (update->result.size > 0)
        REQUIRE(copy_locally(&update->result, elements));
    bool is_due = update->op != FAR_READ;
    if (update->expected)
        REQUIRE(compare(update->expected, elements, &is_due));
    if (!is_due)
        return MPI_SUCCESS;
    if (update->op == FAR_REPLACE)
        return transfer_post(access, PUT, operands, operands->size);
    REQUIRE(combine_by_host(update, operands, elements));
    return transfer_post(access, PUT, elements, operands->size);
}

static int update_with_room(const struct access *access, const struct update *update,
                            const struct buffer *operands, const struct buffer *elements)
{
    far_region *locks = access->window->window_team->region;
    int rank = (int)(access->target - access->window->targets);
    if (operands->size > 0)
        REQUIRE(copy_locally(operands, &update->origin));
    /* Complete earlier accumulates first, since the fetch may go another way and overtake them. */
    REQUIRE(window_complete(access->window, access->target->member));
    REQUIRE_CORE(far_lock(layer.context, locks, rank, FAR_LOCK_EXCLUSIVE));
    int error = update_locked(access, update, operands, elements);
    int completed = window_complete(access->window, access->target->member);
    int unlocked = from_core(far_unlock(layer.context, locks, rank, FAR_LOCK_EXCLUSIVE));
    REQUIRE(error);
    REQUIRE(completed);
    return unlocked;
}

static struct buffer make_array(const struct layout *layout, size_t size)
{
    size_t count = size / layout->size;
    return (struct buffer){layout, (uintptr_t)calloc(count + 1, (size_t)layout->extent), count,
                           size};
}

int update_by_host(struct access *access, const struct update *update)
{
    const struct layout *layout;
    REQUIRE(layout_find(update->element->handle, &layout));
    struct buffer operands = make_array(layout, update->origin.size);
    struct buffer elements =
        make_array(layout, update->result.size > 0 ? access->remote.size : update->origin.size);
    access->lends = true;
    int error = operands.base && elements.base
                    ? update_with_room(access, update, &operands, &elements)
                    : refuse_memory("an accumulate's elements");
    free((void *)elements.base);
    free((void *)operands.base);
    return error;
}
