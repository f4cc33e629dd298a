/* Checking the arguments of an access, and making its request. */
#include "mpi/access.h"

static int describe(MPI_Count count, MPI_Datatype type, const char *role, struct buffer *buffer)
{
    if (count < 0)
        return refuse(MPI_ERR_COUNT, "the %s count %lld is negative", role, (long long)count);
    buffer->count = (size_t)count;
    REQUIRE(layout_find(type, &buffer->layout));
    if (__builtin_mul_overflow(buffer->count, buffer->layout->size, &buffer->size))
        return refuse(MPI_ERR_COUNT, "the %s count %zu is more than any memory holds", role,
                      buffer->count);
    return MPI_SUCCESS;
}

int access_describe(const struct local *local, const char *role, struct buffer *buffer)
{
    buffer->base = (uintptr_t)local->address;
    REQUIRE(describe(local->count, local->type, role, buffer));
    if (!local->address && buffer->size > 0 && buffer->layout->shape.lowest == 0)
        return refuse(MPI_ERR_BUFFER, "the %s buffer is NULL", role);
    return MPI_SUCCESS;
}

static int check_epoch(struct window *window, int rank)
{
    REQUIRE(window_check_rank(window, rank));
    if (access_target(window, rank))
        return MPI_SUCCESS;
    return refuse(MPI_ERR_RMA_SYNC, "no access epoch is open on rank %d", rank);
}

int access_begin(struct access *access, struct window *window, const struct remote *remote,
                 bool wants_request)
{
    *access = (struct access){.window = window, .wants_request = wants_request};
    if (remote->rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    REQUIRE(check_epoch(window, remote->rank));
    REQUIRE(window_target(window, &window->targets[remote->rank]));
    access->target = &window->targets[remote->rank];
    REQUIRE(describe(remote->count, remote->type, "target", &access->remote));
    if (remote->displacement < 0 && !window->is_dynamic)
        return refuse(MPI_ERR_DISP, "the displacement %td is negative",
                      (ptrdiff_t)remote->displacement);
    size_t offset;
    if (__builtin_mul_overflow((size_t)remote->displacement, access->target->unit, &offset) ||
        (offset > PTRDIFF_MAX && !window->is_dynamic))
        return refuse(MPI_ERR_RMA_RANGE, "the displacement %td is beyond any window",
                      (ptrdiff_t)remote->displacement);
    access->remote.base = offset + access->target->start;
    if (wants_request)
        access_count_miss(window, access->target, access->remote.base);
    return MPI_SUCCESS;
}

int access_check_room(const struct buffer *from, const struct buffer *to)
{
    if (from->size <= to->size)
        return MPI_SUCCESS;
    return refuse(MPI_ERR_TRUNCATE, "%zu bytes of data do not fit a buffer of %zu", from->size,
                  to->size);
}

static int check_step(const struct step *step, const void *argument)
{
    const struct access *access = argument;
    for (size_t i = 0; i < step->count; i++)
        REQUIRE_CORE(far_region_address(access->window->region, access->target->member,
                                        (uintptr_t)place_block(step->places[0], i), step->block,
                                        NULL));
    return MPI_SUCCESS;
}

/* The gaps in a datatype need not be attached. */
static int check_each_block(const struct access *access)
{
    const struct buffer *buffers[MOST_BUFFERS] = {&access->remote};
    return buffers_walk(buffers, 0, access->remote.size,
                        &(struct visitor){check_step, NULL, access});
}

int access_check_range(const struct access *access)
{
    const struct buffer *remote = &access->remote;
    const struct target *target = access->target;
    ptrdiff_t reach;
    ptrdiff_t lowest = remote->layout->shape.lowest;
    ptrdiff_t end = remote->layout->shape.end;
    if (__builtin_mul_overflow(remote->count - 1, remote->layout->extent, &reach) ||
        (reach < 0 ? __builtin_add_overflow(lowest, reach, &lowest)
                   : __builtin_add_overflow(end, reach, &end)))
        return refuse(MPI_ERR_RMA_RANGE, "the target's buffer is larger than any window");
    size_t offset = remote->base - target->start + (size_t)lowest;
    size_t span = (size_t)end - (size_t)lowest;
    if (access->window->is_dynamic) {
        int status = far_region_address(access->window->region, target->member, offset, span, NULL);
        return status == FAR_ERR_RANGE && span != remote->size ? check_each_block(access)
                                                               : from_core(status);
    }
    if (range_fits(offset, span, target->size))
        return MPI_SUCCESS;
    return refuse(MPI_ERR_RMA_RANGE, "%zu bytes at offset %td lie outside the %zu of rank %td",
                  span, (ptrdiff_t)offset, target->size, target - access->window->targets);
}

int access_plan(struct access *access, bool fetches, size_t size)
{
    access->lends = !access->target->is_all_direct && (fetches || size > LARGEST_COPIED);
    if (!access->lends)
        return MPI_SUCCESS;
    access_record_loan(access->window, access->target);
    return access->wants_request ? transit_begin(&access->transit) : MPI_SUCCESS;
}

int access_end(struct access *access, int error, MPI_Request *request)
{
    if (!access->wants_request)
        return error;
    *request = MPI_REQUEST_NULL;
    if (error == MPI_SUCCESS)
        error = layer_poll(access->window->team);
    if (access->transit) {
        int ended = transit_end(access->transit, error == MPI_SUCCESS ? request : NULL);
        return error == MPI_SUCCESS ? ended : error;
    }
    return error == MPI_SUCCESS ? request_complete(request) : error;
}
