/* Accumulate, get-accumulate, fetch-and-op and compare-and-swap. */
#include "mpi/update.h"

/* The arguments of any of these calls. */
struct arguments {
    struct local origin;
    const struct local *result; /* NULL if it fetches nothing */
    struct remote remote;
    MPI_Op op;
    const void *expected;
    bool is_single; /* the call takes only predefined types */
};

/* Whether the core can update this element atomically. If not, update_by_host does it. */
static bool is_for_core(const struct window *window, const struct element *element)
{
    return element->is_native && (window->locks_atomics || element->size <= sizeof(uint64_t));
}

struct accumulation {
    const struct access *access;
    const struct element *element;
    far_op op;
};

/* The places are the target's, then the origin's unless `op` only reads, then the result's, which
 * is zero if there is none. */
static int post_step(const struct step *step, const void *argument)
{
    const struct accumulation *accumulation = argument;
    const struct access *access = accumulation->access;
    const struct window *window = access->window;
    const struct element *element = accumulation->element;
    far_op op = accumulation->op;
    struct place there = step->places[0];
    struct place operands = op == FAR_READ ? (struct place){0} : step->places[1];
    struct place old = step->places[op == FAR_READ ? 1 : 2];
    if (step->count > 1 && !layer.observers) {
        struct update_strides strides = {{step->block, step->count, operands.stride, there.stride},
                                         old.stride};
        return access_posted(access,
                             layer.job->ops->accumulate_strided(
                                 window->accumulating, window->region, access->target->member,
                                 there.at, element->type, op, (void *)operands.at, (void *)old.at,
                                 &strides, access_completion(access)));
    }
    for (size_t i = 0; i < step->count; i++) {
        int status = far_accumulate(window->accumulating, window->region, access->target->member,
                                    (uintptr_t)place_block(there, i), element->type, op,
                                    place_block(operands, i), place_block(old, i),
                                    step->block / element->size, access_completion(access));
        REQUIRE(access_posted(access, status));
    }
    return MPI_SUCCESS;
}

static int post_list(const far_piece *pieces, size_t count, const void *argument)
{
    const struct accumulation *accumulation = argument;
    const struct access *access = accumulation->access;
    return access_posted(access, layer.job->ops->accumulate_list(
                                     access->window->accumulating, access->window->region,
                                     access->target->member, accumulation->element->type,
                                     accumulation->op, pieces, count, access_completion(access)));
}

static int update_by_core(struct access *access, const struct update *update)
{
    const struct window *window = access->window;
    const struct element *element = update->element;
    bool fetches = update->result.size > 0;
    REQUIRE(access_plan(access, fetches, update->origin.size));
    if (update->expected)
        return from_core(far_compare_swap(
            window->accumulating, window->region, access->target->member, access->remote.base,
            element->type, update->expected, (void *)update->origin.base,
            (void *)update->result.base, FAR_BY_FLUSH));
    struct accumulation accumulation = {access, element, (far_op)update->op};
    const struct buffer *buffers[MOST_BUFFERS] = {&access->remote, &update->origin,
                                                  fetches ? &update->result : NULL};
    struct visitor visitor = {post_step, fetches || layer.observers ? NULL : post_list,
                              &accumulation};
    REQUIRE(buffers_walk(buffers, 0, update->origin.size, &visitor));
    if (!fetches)
        return MPI_SUCCESS;
    /* The target's elements beyond the last operand are only fetched. */
    const struct buffer *fetching[MOST_BUFFERS] = {&access->remote, &update->result};
    accumulation.op = FAR_READ;
    return buffers_walk(fetching, update->origin.size, access->remote.size, &visitor);
}

static int check_match(const struct element *target, const struct buffer *buffer, const char *role)
{
    if (buffer->size == 0 || elements_match(target, &buffer->layout->element))
        return MPI_SUCCESS;
    return refuse(MPI_ERR_TYPE, "the %s and the target are not of the same predefined type", role);
}

static COLD int refuse_operation(const struct element *element)
{
    char name[MPI_MAX_OBJECT_NAME] = "";
    int length;
    PMPI_Type_get_name(element->handle, name, &length);
    return refuse(MPI_ERR_OP, "the operation is not defined on %s, or the host gets it wrong",
                  element->maker ? element->maker
                  : *name        ? name
                                 : "this datatype");
}

static int check_elements(const struct access *access, const struct arguments *arguments,
                          const struct update *update)
{
    const struct element *element = update->element;
    if (arguments->is_single && !access->remote.layout->is_predefined)
        return refuse(MPI_ERR_TYPE, "it takes only a predefined datatype");
    if (element->handle == MPI_DATATYPE_NULL)
        return refuse(MPI_ERR_TYPE, "the target's datatype mixes several predefined types");
    if (arguments->expected && !element->can_compare)
        return refuse(MPI_ERR_TYPE, "it takes only integers, logicals and bytes");
    if (!(element->ops & OP_BIT(update->op)))
        return refuse_operation(element);
    REQUIRE(check_match(element, &update->origin, "origin"));
    return check_match(element, &update->result, "result");
}

/* The core refuses a misaligned block, but by then the ones before it would have taken effect. */
static int check_spacing(const struct buffer *remote)
{
    size_t distances =
        remote->layout->shape.distances | (remote->count > 1 ? (size_t)remote->layout->extent : 0);
    if (distances % remote->layout->element.size == 0)
        return MPI_SUCCESS;
    return refuse(MPI_ERR_ARG, "with acc_single_intrinsic, the target's elements must be aligned");
}

static int check_and_post(struct access *access, const struct arguments *arguments)
{
    struct update update = {.handle = arguments->op,
                            .op = op_translate(arguments->op),
                            .element = &access->remote.layout->element,
                            .expected = arguments->expected};
    if (update.op == OP_UNKNOWN)
        return refuse(MPI_ERR_OP, "it takes only a predefined operation");
    if (update.op == FAR_READ && !arguments->result)
        return refuse(MPI_ERR_OP, "MPI_NO_OP is only for calls that fetch");
    if (update.op != FAR_READ)
        REQUIRE(access_describe(&arguments->origin, "origin", &update.origin));
    REQUIRE(access_check_room(&update.origin, &access->remote));
    if (arguments->result) {
        REQUIRE(access_describe(arguments->result, "result", &update.result));
        REQUIRE(access_check_room(&access->remote, &update.result));
    }
    if ((arguments->result ? access->remote.size : update.origin.size) == 0)
        return MPI_SUCCESS;
    REQUIRE(check_elements(access, arguments, &update));
    REQUIRE(access_check_range(access));
    if (!is_for_core(access->window, update.element))
        return update_by_host(access, &update);
    if (!access->window->locks_atomics)
        REQUIRE(check_spacing(&access->remote));
    return update_by_core(access, &update);
}

static NOINLINE int accumulate_any(struct window *window, const struct arguments *arguments,
                                   MPI_Request *request)
{
    struct access access;
    int error = access_begin(&access, window, &arguments->remote, request != NULL);
    if (error == MPI_SUCCESS && access.target)
        error = check_and_post(&access, arguments);
    return access_end(&access, error, request);
}

/* The target, if `remote` is an array of a predefined type that the core can apply `op` to. */
static ALWAYS_INLINE struct target *find_array(struct window *window, struct remote remote, int op,
                                               const struct element **element, size_t *offset)
{
    const struct layout *layout = layout_known(remote.type);
    size_t size = access_dense_size(layout, remote.count);
    struct target *target = access_target(window, remote.rank);
    if (UNLIKELY(size == 0 || !target || !layout->is_predefined ||
                 !is_for_core(window, &layout->element) || !(layout->element.ops & OP_BIT(op)) ||
                 !access_offset(window, target, remote.displacement, size, offset)))
        return NULL;
    *element = &layout->element;
    if (remote.count == 1)
        access_count_miss(window, target, *offset);
    return target;
}

static ALWAYS_INLINE bool is_like(struct local local, struct remote remote)
{
    return local.address && local.type == remote.type && local.count == remote.count;
}

static ALWAYS_INLINE int accumulate(struct window *window, struct local origin, bool fetches,
                                    struct local result, struct remote remote, MPI_Op handle,
                                    bool is_single)
{
    const struct element *element;
    size_t offset;
    int op = op_translate(handle);
    bool is_plain = (op == FAR_READ ? fetches : is_like(origin, remote)) &&
                    (!fetches || is_like(result, remote));
    struct target *target = is_plain ? find_array(window, remote, op, &element, &offset) : NULL;
    if (UNLIKELY(!target)) {
        struct local kept = result;
        struct arguments arguments = {origin,   fetches ? &kept : NULL, remote, handle, NULL,
                                      is_single};
        return accumulate_any(window, &arguments, NULL);
    }
    bool lends = fetches || (size_t)remote.count * element->size > LARGEST_COPIED;
    const far_completion *completion = lends ? FAR_BY_FLUSH : NULL;
    if (lends)
        access_record_loan(window, target);
    if (remote.count == 1)
        return from_core(far_atomic(window->accumulating, window->region, target->member, offset,
                                    element->type, (far_op)op, origin.address,
                                    (void *)result.address, completion));
    return from_core(far_accumulate(window->accumulating, window->region, target->member, offset,
                                    element->type, (far_op)op, origin.address,
                                    (void *)result.address, (size_t)remote.count, completion));
}

/* Reads, replaces or adds to one integer that is mapped here, and calls nothing. */
static ALWAYS_INLINE bool update_word(MPI_Win win, struct remote remote, far_op op,
                                      const void *operand, const void *expected, void *old)
{
    if (UNLIKELY(op == FAR_READ ? !old : !operand))
        return false;
    const struct window *window = window_find(win);
    const struct target *target = LIKELY(window) ? access_open_target(window, remote.rank) : NULL;
    char *word = LIKELY(target) ? access_word(target, remote.displacement) : NULL;
    const struct layout *layout = LIKELY(word) ? layout_known(remote.type) : NULL;
    if (UNLIKELY(!layout || layout->word_size == 0))
        return false;
    size_t offset = (uintptr_t)word + target->to_offset;
    enum word_outcome outcome = word_update(layout->word_size, target->atomics, layer.rank, offset,
                                            word, op, operand, expected, old);
    layer_thread.is_fenced = outcome == WORD_UPDATED_AND_FENCED;
    return outcome != WORD_REFUSED;
}

/* Inlines update_word once for each operation, so that `op` is a constant there. */
static ALWAYS_INLINE bool accumulate_word(MPI_Win win, struct remote remote, MPI_Op op,
                                          const void *operand, void *old)
{
    if (LIKELY(op == MPI_SUM))
        return update_word(win, remote, FAR_SUM, operand, NULL, old);
    if (op == MPI_REPLACE)
        return update_word(win, remote, FAR_REPLACE, operand, NULL, old);
    return op == MPI_NO_OP && update_word(win, remote, FAR_READ, NULL, NULL, old);
}

static int accumulate_for_request(struct window *window, struct arguments arguments,
                                  MPI_Request *request)
{
    return request ? accumulate_any(window, &arguments, request)
                   : refuse(MPI_ERR_ARG, "the request is NULL");
}

#define ORIGIN_PARAMETERS(count_type) const void *address, count_type count, MPI_Datatype type
#define RESULT_PARAMETERS(count_type) \
    void *result, count_type result_count, MPI_Datatype result_type
#define OTHER_PARAMETERS(count_type)                                                               \
    int rank, MPI_Aint displacement, count_type target_count, MPI_Datatype target_type, MPI_Op op, \
        MPI_Win win
#define ORIGIN_ARGUMENTS address, count, type
#define RESULT_ARGUMENTS result, result_count, result_type
#define OTHER_ARGUMENTS rank, displacement, target_count, target_type, op, win
#define ORIGIN ((struct local){ORIGIN_ARGUMENTS})
#define RESULT ((struct local){RESULT_ARGUMENTS})
#define REMOTE ((struct remote){rank, displacement, target_count, target_type})

#define IS_ONE(count, type) ((count) == 1 && target_count == 1 && (type) == target_type)

/* Each slow path has the same parameters as its call, so that the call reaches it by a jump. */
#define DEFINE_ACCUMULATE(name, request_name, count_type)                                          \
    static NOINLINE int rest_of_##name(ORIGIN_PARAMETERS(count_type),                              \
                                       OTHER_PARAMETERS(count_type))                               \
    {                                                                                              \
        struct window *window = window_find(win);                                                  \
        if (!window)                                                                               \
            return HOST(name)(ORIGIN_ARGUMENTS, OTHER_ARGUMENTS);                                  \
        return ANSWER_AS(window, "MPI_" #name,                                                     \
                         accumulate(window, ORIGIN, false, (struct local){0}, REMOTE, op, false)); \
    }                                                                                              \
                                                                                                   \
    INTERPOSE(name, ORIGIN_PARAMETERS(count_type), OTHER_PARAMETERS(count_type))                   \
    {                                                                                              \
        if (IS_ONE(count, type) && accumulate_word(win, REMOTE, op, address, NULL))                \
            return MPI_SUCCESS;                                                                    \
        return rest_of_##name(ORIGIN_ARGUMENTS, OTHER_ARGUMENTS);                                  \
    }                                                                                              \
                                                                                                   \
    INTERPOSE(request_name, ORIGIN_PARAMETERS(count_type), OTHER_PARAMETERS(count_type),           \
              MPI_Request *request)                                                                \
    {                                                                                              \
        struct window *window = window_find(win);                                                  \
        if (!window)                                                                               \
            return HOST(request_name)(ORIGIN_ARGUMENTS, OTHER_ARGUMENTS, request);                 \
        struct arguments arguments = {ORIGIN, NULL, REMOTE, op, NULL, false};                      \
        return ANSWER(window, accumulate_for_request(window, arguments, request));                 \
    }

#define DEFINE_GET_ACCUMULATE(name, request_name, count_type)                               \
    INTERPOSE(name, ORIGIN_PARAMETERS(count_type), RESULT_PARAMETERS(count_type),           \
              OTHER_PARAMETERS(count_type))                                                 \
    {                                                                                       \
        struct window *window = window_find(win);                                           \
        if (!window)                                                                        \
            return HOST(name)(ORIGIN_ARGUMENTS, RESULT_ARGUMENTS, OTHER_ARGUMENTS);         \
        return ANSWER(window, accumulate(window, ORIGIN, true, RESULT, REMOTE, op, false)); \
    }                                                                                       \
                                                                                            \
    INTERPOSE(request_name, ORIGIN_PARAMETERS(count_type), RESULT_PARAMETERS(count_type),   \
              OTHER_PARAMETERS(count_type), MPI_Request *request)                           \
    {                                                                                       \
        struct window *window = window_find(win);                                           \
        if (!window)                                                                        \
            return HOST(request_name)(ORIGIN_ARGUMENTS, RESULT_ARGUMENTS, OTHER_ARGUMENTS,  \
                                      request);                                             \
        struct arguments arguments = {ORIGIN, &RESULT, REMOTE, op, NULL, false};            \
        return ANSWER(window, accumulate_for_request(window, arguments, request));          \
    }

DEFINE_ACCUMULATE(Accumulate, Raccumulate, int)
DEFINE_GET_ACCUMULATE(Get_accumulate, Rget_accumulate, int)
#if HAVE_LARGE_COUNTS
DEFINE_ACCUMULATE(Accumulate_c, Raccumulate_c, MPI_Count)
DEFINE_GET_ACCUMULATE(Get_accumulate_c, Rget_accumulate_c, MPI_Count)
#endif

#define SINGLE ((struct remote){rank, displacement, 1, type})

static NOINLINE int rest_of_fetch_and_op(const void *operand, void *result, MPI_Datatype type,
                                         int rank, MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    struct window *window = window_find(win);
    if (!window)
        return HOST(Fetch_and_op)(operand, result, type, rank, displacement, op, win);
    return ANSWER_AS(window, "MPI_Fetch_and_op",
                     accumulate(window, (struct local){operand, 1, type}, true,
                                (struct local){result, 1, type}, SINGLE, op, true));
}

INTERPOSE(Fetch_and_op, const void *operand, void *result, MPI_Datatype type, int rank,
          MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    if (LIKELY(result && accumulate_word(win, SINGLE, op, operand, result)))
        return MPI_SUCCESS;
    return rest_of_fetch_and_op(operand, result, type, rank, displacement, op, win);
}

static ALWAYS_INLINE int compare_and_swap(struct window *window, const void *desired,
                                          const void *expected, void *result, struct remote remote)
{
    const struct element *element;
    size_t offset;
    if (!expected && remote.rank != MPI_PROC_NULL)
        return refuse(MPI_ERR_BUFFER, "the buffer to compare with is NULL");
    struct target *target = find_array(window, remote, FAR_REPLACE, &element, &offset);
    if (UNLIKELY(!target || !element->can_compare || !desired || !result)) {
        struct local kept = {result, 1, remote.type};
        struct arguments arguments = {
            {desired, 1, remote.type}, &kept, remote, MPI_REPLACE, expected, true};
        return accumulate_any(window, &arguments, NULL);
    }
    access_record_loan(window, target);
    return from_core(far_compare_swap(window->accumulating, window->region, target->member, offset,
                                      element->type, expected, desired, result, FAR_BY_FLUSH));
}

static NOINLINE int rest_of_compare_and_swap(const void *desired, const void *expected,
                                             void *result, MPI_Datatype type, int rank,
                                             MPI_Aint displacement, MPI_Win win)
{
    struct window *window = window_find(win);
    if (!window)
        return HOST(Compare_and_swap)(desired, expected, result, type, rank, displacement, win);
    return ANSWER_AS(window, "MPI_Compare_and_swap",
                     compare_and_swap(window, desired, expected, result, SINGLE));
}

INTERPOSE(Compare_and_swap, const void *desired, const void *expected, void *result,
          MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win)
{
    if (LIKELY(expected && result &&
               update_word(win, SINGLE, FAR_REPLACE, desired, expected, result)))
        return MPI_SUCCESS;
    return rest_of_compare_and_swap(desired, expected, result, type, rank, displacement, win);
}
