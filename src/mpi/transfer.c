/* Put and get. One block that is mapped here is copied in the call itself. */
#include "mpi/access.h"

#include "base/order.h"
#include <string.h>

static ALWAYS_INLINE int post_step(const struct access *access, enum direction direction,
                                   const struct step *step)
{
    far_region *region = access->window->region;
    int member = access->target->member;
    struct place here = step->places[1];
    struct place there = step->places[0];
    far_strides strides = {step->block, step->count, here.stride, there.stride};
    const far_completion *completion = access_completion(access);
    void *bytes = (void *)here.at;
    int status;
    if (direction == PUT && step->count == 1)
        status = far_put(layer.context, region, member, there.at, bytes, step->block, completion);
    else if (step->count == 1)
        status = far_get(layer.context, region, member, there.at, bytes, step->block, completion);
    else if (direction == PUT)
        status =
            far_put_strided(layer.context, region, member, there.at, bytes, &strides, completion);
    else
        status =
            far_get_strided(layer.context, region, member, there.at, bytes, &strides, completion);
    return access_posted(access, status);
}

static int put_step(const struct step *step, const void *access)
{
    return post_step(access, PUT, step);
}

static int get_step(const struct step *step, const void *access)
{
    return post_step(access, GET, step);
}

static int put_list(const far_piece *pieces, size_t count, const void *argument)
{
    const struct access *access = argument;
    return access_posted(access,
                         far_put_list(layer.context, access->window->region, access->target->member,
                                      pieces, count, access_completion(access)));
}

static int get_list(const far_piece *pieces, size_t count, const void *argument)
{
    const struct access *access = argument;
    return access_posted(access,
                         far_get_list(layer.context, access->window->region, access->target->member,
                                      pieces, count, access_completion(access)));
}

int transfer_post(const struct access *access, enum direction direction, const struct buffer *local,
                  size_t size)
{
    const struct buffer *buffers[MOST_BUFFERS] = {&access->remote, local};
    return buffers_walk(buffers, 0, size,
                        direction == PUT ? &(struct visitor){put_step, put_list, access}
                                         : &(struct visitor){get_step, get_list, access});
}

static int check_and_post(struct access *access, enum direction direction,
                          const struct local *origin)
{
    struct buffer local;
    REQUIRE(access_describe(origin, "origin", &local));
    const struct buffer *from = direction == PUT ? &local : &access->remote;
    REQUIRE(access_check_room(from, direction == PUT ? &access->remote : &local));
    if (from->size == 0)
        return MPI_SUCCESS;
    REQUIRE(access_check_range(access));
    REQUIRE(access_plan(access, direction == GET, from->size));
    return transfer_post(access, direction, &local, from->size);
}

static int transfer_any(struct window *window, enum direction direction, const struct local *origin,
                        const struct remote *remote, MPI_Request *request)
{
    struct access access;
    int error = access_begin(&access, window, remote, request != NULL);
    if (error == MPI_SUCCESS && access.target)
        error = check_and_post(&access, direction, origin);
    return access_end(&access, error, request);
}

/* The target, if both buffers are the same one block of `size` bytes and nothing is amiss. */
static ALWAYS_INLINE struct target *find_block(const struct window *window, struct local origin,
                                               struct remote remote, size_t *size)
{
    if (UNLIKELY(origin.type != remote.type || origin.count != remote.count || !origin.address))
        return NULL;
    *size = access_dense_size(layout_known(origin.type), origin.count);
    return LIKELY(*size > 0) ? access_open_target(window, remote.rank) : NULL;
}

/* A word is moved by one load and one store, so that a flag is never seen half written. */
static ALWAYS_INLINE bool copy_word(void *to, const void *from, size_t size)
{
    if (LIKELY(size == sizeof(uint64_t)))
        memmove(to, from, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memmove(to, from, sizeof(uint32_t));
    else
        return false;
    return true;
}

/* Calls nothing, so that it needs no stack frame. */
static ALWAYS_INLINE bool transfer_word(MPI_Win win, enum direction direction, struct local origin,
                                        struct remote remote)
{
    if (UNLIKELY(origin.type != remote.type) || UNLIKELY(origin.count != remote.count) ||
        UNLIKELY(!origin.address) || UNLIKELY(origin.count != (int)origin.count))
        return false;
    const struct window *window = window_find(win);
    const struct target *target = LIKELY(window) ? access_open_target(window, remote.rank) : NULL;
    char *there = LIKELY(target) ? access_word(target, remote.displacement) : NULL;
    if (UNLIKELY(!there))
        return false;
    const struct layout *layout = layout_known(origin.type);
    if (UNLIKELY(!layout))
        return false;
    size_t size = (size_t)(origin.count * layout->small_size);
    if (direction == PUT)
        return copy_word(there, origin.address, size);
    bool is_copied = copy_word((void *)origin.address, there, size);
    order_after_flag();
    return is_copied;
}

static int request_block(struct window *window, struct target *target, enum direction direction,
                         size_t offset, void *local, size_t size, MPI_Request *request)
{
    struct access access = {.window = window, .target = target, .wants_request = true};
    int error = access_plan(&access, direction == GET, size);
    if (error != MPI_SUCCESS)
        return access_end(&access, error, request);
    const far_completion *completion = access_completion(&access);
    int status = direction == GET ? far_get(layer.context, window->region, target->member, offset,
                                            local, size, completion)
                                  : far_put(layer.context, window->region, target->member, offset,
                                            local, size, completion);
    return access_end(&access, access_posted(&access, status), request);
}

static ALWAYS_INLINE int transfer(struct window *window, enum direction direction,
                                  struct local origin, struct remote remote, MPI_Request *request)
{
    size_t size;
    size_t offset;
    struct target *target = find_block(window, origin, remote, &size);
    if (!target || !access_offset(window, target, remote.displacement, size, &offset))
        return transfer_any(window, direction, &origin, &remote, request);
    if (size <= sizeof(uint64_t))
        access_count_miss(window, target, offset);
    if (request)
        return request_block(window, target, direction, offset, (void *)origin.address, size,
                             request);
    bool lends = direction == GET || size > LARGEST_COPIED;
    if (lends)
        access_record_loan(window, target);
    if (direction == GET)
        return from_core(far_get(layer.context, window->region, target->member, offset,
                                 (void *)origin.address, size, FAR_BY_FLUSH));
    return from_core(far_put(layer.context, window->region, target->member, offset, origin.address,
                             size, lends ? FAR_BY_FLUSH : NULL));
}

#define PARAMETERS(buffer_type, count_type)                                                     \
    buffer_type *address, count_type count, MPI_Datatype type, int rank, MPI_Aint displacement, \
        count_type target_count, MPI_Datatype target_type, MPI_Win win
#define ARGUMENTS address, count, type, rank, displacement, target_count, target_type, win
#define ORIGIN ((struct local){address, count, type})
#define REMOTE ((struct remote){rank, displacement, target_count, target_type})

/* Each slow path has the same parameters as its call, so that the call reaches it by a jump. */
#define DEFINE_TRANSFER(name, request_name, direction, buffer_type, count_type)                    \
    static NOINLINE int rest_of_##name(PARAMETERS(buffer_type, count_type))                        \
    {                                                                                              \
        struct window *window = window_find(win);                                                  \
        if (!window)                                                                               \
            return HOST(name)(ARGUMENTS);                                                          \
        return ANSWER_AS(window, "MPI_" #name, transfer(window, direction, ORIGIN, REMOTE, NULL)); \
    }                                                                                              \
                                                                                                   \
    INTERPOSE(name, PARAMETERS(buffer_type, count_type))                                           \
    {                                                                                              \
        if (LIKELY(transfer_word(win, direction, ORIGIN, REMOTE)))                                 \
            return MPI_SUCCESS;                                                                    \
        return rest_of_##name(ARGUMENTS);                                                          \
    }                                                                                              \
                                                                                                   \
    static NOINLINE int rest_of_##request_name(PARAMETERS(buffer_type, count_type),                \
                                               MPI_Request *request)                               \
    {                                                                                              \
        struct window *window = window_find(win);                                                  \
        if (!window)                                                                               \
            return HOST(request_name)(ARGUMENTS, request);                                         \
        return ANSWER_AS(window, "MPI_" #request_name,                                             \
                         request ? transfer(window, direction, ORIGIN, REMOTE, request)            \
                                 : refuse(MPI_ERR_ARG, "the request is NULL"));                    \
    }                                                                                              \
                                                                                                   \
    INTERPOSE(request_name, PARAMETERS(buffer_type, count_type), MPI_Request *request)             \
    {                                                                                              \
        if (UNLIKELY(!request || shared_request == MPI_REQUEST_NULL || layer_pause_is_due() ||     \
                     !transfer_word(win, direction, ORIGIN, REMOTE)))                              \
            return rest_of_##request_name(ARGUMENTS, request);                                     \
        layer_thread.polls++;                                                                      \
        *request = shared_request;                                                                 \
        return MPI_SUCCESS;                                                                        \
    }

DEFINE_TRANSFER(Put, Rput, PUT, const void, int)
DEFINE_TRANSFER(Get, Rget, GET, void, int)
#if HAVE_LARGE_COUNTS
DEFINE_TRANSFER(Put_c, Rput_c, PUT, const void, MPI_Count)
DEFINE_TRANSFER(Get_c, Rget_c, GET, void, MPI_Count)
#endif
