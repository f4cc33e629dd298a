/* Put and get. One block that is mapped here is copied in the call itself. */
#include "mpi/access.h"

#include "base/order.h"
#include <string.h>

enum { FEW_WORDS_SIZE = 512 };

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

/* Whether the buffer is one item of a type that lists loops of blocks, as an indexed type does. */
static bool is_listed(const struct buffer *buffer)
{
    const struct shape *shape = &buffer->layout->shape;
    return buffer->count == 1 && shape->loop.count == 1 && shape->depth == 1 &&
           shape->loop.parts > 0;
}

/* What to add to an offset in the target's buffer to get an address here. False unless all of that
 * buffer, which is dense or one item, is mapped. */
static bool find_mapping(const struct access *access, uintptr_t *to_address)
{
    const struct buffer *remote = &access->remote;
    const struct shape *shape = &remote->layout->shape;
    size_t offset = remote->base + (size_t)shape->lowest;
    size_t span = max_size(remote->size, (size_t)(shape->end - shape->lowest));
    struct direct_range range;
    if (!layer.job->ops->find_direct(access->window->region, access->target->member, offset,
                                     &range))
        return false;
    *to_address = (uintptr_t)range.pointer - range.offset;
    return range_fits(offset - range.offset, span, range.size);
}

/* Each of the two buffers either has the layout `list`, or is dense. */
static ALWAYS_INLINE int copy_listed(const struct access *access, enum direction direction,
                                     const struct buffer *local, const struct layout *list,
                                     uintptr_t to_address)
{
    const struct buffer *buffers[] = {&access->remote, local};
    const struct loop *root = &list->shape.loop;
    const struct loop *loop = list->loops.items + root->first;
    bool follows[2];
    uintptr_t bases[2];
    for (int i = 0; i < 2; i++) {
        follows[i] = buffers[i]->layout == list;
        bases[i] = buffers[i]->base + (follows[i] ? (uintptr_t)root->offset : 0);
    }
    size_t done = 0;
    for (const struct loop *end = loop + root->parts; loop < end; loop++) {
        size_t size = loop->size;
        size_t count = loop->count;
        struct place listed = {(uintptr_t)loop->offset, loop->stride};
        struct place dense = {done, (ptrdiff_t)size};
        struct place there = follows[0] ? listed : dense;
        struct place here = follows[1] ? listed : dense;
        there.at += bases[0];
        here.at += bases[1];
        done += size * count;
        if (UNLIKELY(count >= LONG_STEP || size > LARGEST_COPIED)) {
            REQUIRE(post_step(access, direction, &(struct step){size, count, {there, here}}));
            continue;
        }
        there.at += to_address;
        for (size_t i = 0; i < count; i++) {
            void *to = place_block(direction == PUT ? there : here, i);
            const void *from = place_block(direction == PUT ? here : there, i);
            if (!copy_word(to, from, size))
                memmove(to, from, size);
        }
    }
    order_after_flag();
    return MPI_SUCCESS;
}

/* Irregular blocks that are mapped here are copied straight from their layout, which is several
 * times quicker than making lists of them for the core. */
static NOINLINE int transfer_irregular(const struct access *access, enum direction direction,
                                       const struct buffer *local, size_t size)
{
    const struct buffer *remote = &access->remote;
    const struct buffer *listed = remote->layout->dense_size ? local : remote;
    const struct buffer *other = listed == local ? remote : local;
    uintptr_t to_address;
    if (!is_listed(listed) || listed->size != other->size || access->transit ||
        !(other->layout->dense_size || other->layout == listed->layout) ||
        !find_mapping(access, &to_address))
        return transfer_post(access, direction, local, size);
    return direction == PUT ? copy_listed(access, PUT, local, listed->layout, to_address)
                            : copy_listed(access, GET, local, listed->layout, to_address);
}

static ALWAYS_INLINE int check_and_post(struct access *access, enum direction direction,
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
    struct step step;
    if (buffers_as_step(&access->remote, &local, &step))
        return post_step(access, direction, &step);
    return transfer_irregular(access, direction, &local, from->size);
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
static ALWAYS_INLINE struct target *find_block(struct window *window, struct local origin,
                                               struct remote remote, size_t *size)
{
    if (UNLIKELY(origin.type != remote.type || origin.count != remote.count || !origin.address))
        return NULL;
    *size = access_dense_size(layout_known(origin.type), origin.count);
    return LIKELY(*size > 0) ? access_target(window, remote.rank) : NULL;
}

/* For two buffers of the same type and count. Calls nothing, so that it needs no stack frame. */
static ALWAYS_INLINE bool transfer_word(MPI_Win win, enum direction direction, struct local origin,
                                        struct remote remote)
{
    if (UNLIKELY(!origin.address) || UNLIKELY(origin.count != (int)origin.count))
        return false;
    const struct window *window = window_find(win);
    const struct target *target = LIKELY(window) ? access_open_target(window, remote.rank) : NULL;
    char *there = LIKELY(target) ? access_word(target, remote.displacement) : NULL;
    if (UNLIKELY(!there))
        return false;
    const struct layout *layout = layout_known(origin.type);
    if (UNLIKELY(!layout))
        return false;
    size_t size = (size_t)origin.count * layout->small_size;
    if (direction == PUT)
        return copy_word(there, origin.address, size);
    bool is_copied = copy_word((void *)origin.address, there, size);
    order_after_flag();
    return is_copied;
}

/* The same for a few words, or the first after a fence. The core has better means of copying more.
 */
static ALWAYS_INLINE bool transfer_words(MPI_Win win, enum direction direction, struct local origin,
                                         struct remote remote)
{
    struct window *window = window_find(win);
    size_t size;
    const struct target *target = LIKELY(window) ? find_block(window, origin, remote, &size) : NULL;
    if (!target || size > FEW_WORDS_SIZE || (size < sizeof(uint64_t) && size != sizeof(uint32_t)))
        return false;
    char *there = access_bytes(target, remote.displacement, max_size(size, sizeof(uint64_t)));
    if (!there)
        return false;
    void *to = direction == PUT ? there : (void *)origin.address;
    const void *from = direction == PUT ? origin.address : there;
    if (!copy_word(to, from, size))
        memmove(to, from, size);
    order_after_flag();
    return true;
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
    if (size <= FEW_WORDS_SIZE)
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
#define ARE_ALIKE (LIKELY(type == target_type) && LIKELY(count == target_count))

/* Each slow path has at most the parameters of its call, so that the call reaches it by a jump. The
 * one for alike buffers has fewer, which leaves the fast path enough registers to save none. */
#define DEFINE_TRANSFER(name, request_name, direction, buffer_type, count_type)                    \
    static NOINLINE int rest_of_##name(PARAMETERS(buffer_type, count_type))                        \
    {                                                                                              \
        struct window *window = window_find(win);                                                  \
        if (!window)                                                                               \
            return HOST(name)(ARGUMENTS);                                                          \
        return ANSWER_AS(window, "MPI_" #name, transfer(window, direction, ORIGIN, REMOTE, NULL)); \
    }                                                                                              \
                                                                                                   \
    static NOINLINE int rest_of_alike_##name(buffer_type *address, count_type count,               \
                                             MPI_Datatype type, int rank, MPI_Aint displacement,   \
                                             MPI_Win win)                                          \
    {                                                                                              \
        count_type target_count = count;                                                           \
        MPI_Datatype target_type = type;                                                           \
        if (transfer_words(win, direction, ORIGIN, REMOTE))                                        \
            return MPI_SUCCESS;                                                                    \
        return rest_of_##name(ARGUMENTS);                                                          \
    }                                                                                              \
                                                                                                   \
    INTERPOSE(name, PARAMETERS(buffer_type, count_type))                                           \
    {                                                                                              \
        if (!ARE_ALIKE)                                                                            \
            return rest_of_##name(ARGUMENTS);                                                      \
        if (LIKELY(transfer_word(win, direction, ORIGIN, REMOTE)))                                 \
            return MPI_SUCCESS;                                                                    \
        return rest_of_alike_##name(address, count, type, rank, displacement, win);                \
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
                     !ARE_ALIKE || !transfer_word(win, direction, ORIGIN, REMOTE)))                \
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
