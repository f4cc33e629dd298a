/* Queries that the host's handle cannot answer, and attaching memory to a dynamic window. */
#include "mpi/window.h"

/* In C, MPI_WIN_BASE gives the value itself, and the other attributes a pointer to the value. */
static bool find_attribute(const struct window *window, int key, const void **value)
{
    if (key == MPI_WIN_BASE)
        *value = window->base;
    else if (key == MPI_WIN_SIZE)
        *value = &window->own_size;
    else if (key == MPI_WIN_DISP_UNIT)
        *value = &window->own_unit;
    else if (key == MPI_WIN_CREATE_FLAVOR)
        *value = &window->flavor;
    else if (key == MPI_WIN_MODEL)
        *value = &window->model;
    else
        return false;
    return true;
}

bool window_attribute(const struct window *window, int key, MPI_Aint *value)
{
    const void *found;
    if (!find_attribute(window, key, &found))
        return false;
    if (key == MPI_WIN_BASE)
        *value = (MPI_Aint)found;
    else
        *value = key == MPI_WIN_SIZE ? window->own_size : *(const int *)found;
    return true;
}

INTERPOSE(Win_get_attr, MPI_Win win, int key, void *value, int *is_set)
{
    const struct window *window = window_find(win);
    if (!window || !value || !is_set || !find_attribute(window, key, value))
        return HOST(Win_get_attr)(win, key, value, is_set);
    *is_set = 1;
    return MPI_SUCCESS;
}

INTERPOSE(Win_get_group, MPI_Win win, MPI_Group *group)
{
    const struct window *window = window_find(win);
    if (!window || !group)
        return HOST(Win_get_group)(win, group);
    return PMPI_Group_union(window->group, MPI_GROUP_EMPTY, group);
}

INTERPOSE(Win_get_info, MPI_Win win, MPI_Info *info)
{
    const struct window *window = window_find(win);
    if (!window || !info)
        return HOST(Win_get_info)(win, info);
    return ANSWER(window, hints_write(&window->hints, info));
}

INTERPOSE(Win_set_info, MPI_Win win, MPI_Info info)
{
    struct window *window = window_find(win);
    if (!window)
        return HOST(Win_set_info)(win, info);
    REQUIRE(ANSWER(window, hints_update(&window->hints, info)));
    if (!hint_is(&window->hints, HINT_ORDERING, "none") && window->accumulating != layer.ordered)
        window->accumulating = layer.ordered;
    return MPI_SUCCESS;
}

/* The lowest rank that has mapped bytes, or else rank 0. */
static int find_first_shared(struct window *window, int *rank)
{
    for (*rank = 0; (unsigned)*rank < window->size; ++*rank) {
        struct target *target = &window->targets[*rank];
        int member = window_member(window, *rank);
        if (!region_has_slot(window->region, member) ||
            region_part(window->region, member)->size == 0)
            continue;
        REQUIRE(window_target(window, target));
        if (target->size > 0 && target->is_mapped)
            return MPI_SUCCESS;
    }
    *rank = 0;
    return MPI_SUCCESS;
}

static int query_shared(struct window *window, int rank, MPI_Aint *size, MPI_Aint *unit, void *base)
{
    if (window->is_dynamic)
        return refuse(MPI_ERR_RMA_FLAVOR, "a dynamic window has no shared memory");
    if (!window->region)
        return refuse(MPI_ERR_WIN, "the window is being freed");
    if (!size || !unit || !base)
        return refuse(MPI_ERR_ARG, "a result has nowhere to go");
    if (rank == MPI_PROC_NULL)
        REQUIRE(find_first_shared(window, &rank));
    REQUIRE(window_check_rank(window, rank));
    struct target *target = &window->targets[rank];
    REQUIRE(window_target(window, target));
    if (!target->is_mapped && window->flavor == MPI_WIN_FLAVOR_SHARED)
        return refuse(MPI_ERR_RMA_SHARED, "this process has failed to map rank %d", rank);
    if (target->is_mapped)
        LAYER_NOTICE(EVENT_POINTER);
    *size = target->is_mapped ? (MPI_Aint)target->size : 0;
    *unit = (MPI_Aint)target->unit;
    return window_find_base(window, rank, target->start, base);
}

INTERPOSE(Win_shared_query, MPI_Win win, int rank, MPI_Aint *size, int *unit, void *base)
{
    struct window *window = window_find(win);
    if (!window)
        return HOST(Win_shared_query)(win, rank, size, unit, base);
    MPI_Aint wide_unit = 0;
    REQUIRE(ANSWER(window, query_shared(window, rank, size, unit ? &wide_unit : NULL, base)));
    if (unit)
        *unit = (int)wide_unit;
    return MPI_SUCCESS;
}

#if HAVE_LARGE_COUNTS
DEFINE_ON_WINDOW(Win_shared_query_c,
                 (MPI_Win win, int rank, MPI_Aint *size, MPI_Aint *unit, void *base),
                 (win, rank, size, unit, base), query_shared(window, rank, size, unit, base))
#endif

static int check_dynamic(const struct window *window)
{
    return window->is_dynamic ? MPI_SUCCESS
                              : refuse(MPI_ERR_RMA_FLAVOR, "the window is not dynamic");
}

static int attach(const struct window *window, void *base, MPI_Aint size)
{
    REQUIRE(check_dynamic(window));
    if (size < 0)
        return refuse(MPI_ERR_SIZE, "the size %td is negative", (ptrdiff_t)size);
    if (far_region_attach(window->region, base, (size_t)size) != FAR_OK)
        return refuse(MPI_ERR_RMA_ATTACH, "%s", far_error_message());
    return MPI_SUCCESS;
}

static int detach(const struct window *window, const void *base)
{
    REQUIRE(check_dynamic(window));
    if (far_region_detach(window->region, (void *)base) != FAR_OK)
        return refuse(MPI_ERR_BASE, "%s", far_error_message());
    return MPI_SUCCESS;
}

DEFINE_ON_WINDOW(Win_attach, (MPI_Win win, void *base, MPI_Aint size), (win, base, size),
                 attach(window, base, size))
DEFINE_ON_WINDOW(Win_detach, (MPI_Win win, const void *base), (win, base), detach(window, base))
