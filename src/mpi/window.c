/* A window's record and handle, from their making to MPI_Win_free. */
#include "mpi/window.h"

#include <stdlib.h>

struct registry windows;

/* `lock` guards the list, and `handle_lock` the communicator on which handles are made. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t handle_lock = PTHREAD_MUTEX_INITIALIZER;
static struct link all = {&all, &all};

/* The cheapest kind comes first. Open MPI has each only if the right component is allowed. */
static int make_handle_locked(MPI_Win *handle)
{
    static int kind;
    void *base;
    if (kind == 0 &&
        HOST(Win_allocate_shared)(0, 1, MPI_INFO_NULL, layer.self, &base, handle) == MPI_SUCCESS)
        return MPI_SUCCESS;
    if (kind <= 1 &&
        HOST(Win_allocate)(0, 1, MPI_INFO_NULL, layer.self, &base, handle) == MPI_SUCCESS) {
        kind = 1;
        return MPI_SUCCESS;
    }
    return refuse(MPI_ERR_WIN, "the host MPI cannot make a window to be the handle");
}

int window_new(int size, struct window **result)
{
    MPI_Win handle;
    pthread_mutex_lock(&handle_lock);
    int error = make_handle_locked(&handle);
    pthread_mutex_unlock(&handle_lock);
    REQUIRE(error);
    registry_evict(&windows, (handle_bits)handle);
    struct window *window = registry_take(&windows, (handle_bits)handle, sizeof *window);
    if (!window) {
        HOST(Win_free)(&handle);
        return refuse_memory("a window");
    }
    *result = window;
    window->handle = handle;
    window->group = MPI_GROUP_NULL;
    window->size = (unsigned)size;
    window->model = MPI_WIN_UNIFIED;
    list_init(&window->among_all);
    pthread_mutex_init(&window->exclusive_mutex, NULL);
    return targets_open(window);
}

void window_publish(struct window *window)
{
    pthread_mutex_lock(&lock);
    list_append(&all, &window->among_all);
    pthread_mutex_unlock(&lock);
    registry_publish(&window->entry, (handle_bits)window->handle);
}

static void forget(struct window *window)
{
    pthread_mutex_lock(&lock);
    list_remove(&window->among_all);
    pthread_mutex_unlock(&lock);
    if (window->group != MPI_GROUP_NULL)
        PMPI_Group_free(&window->group);
    layer.indirect_windows -= window->needs_agents;
    pthread_mutex_destroy(&window->exclusive_mutex);
    free(window->posted.items);
    free(window->started.items);
    targets_close(window);
    registry_release(&window->entry);
}

/* The attributes' callbacks run in here, and may look at the window and its memory. */
static int free_handle(const struct window *window)
{
    MPI_Win handle = window->handle;
    return HOST(Win_free)(&handle);
}

int window_delete(struct window *window)
{
    int error = free_handle(window);
    (void)far_free(window->allocation);
    forget(window);
    return error;
}

/* Each window's handle remains, since the program may still free it, and so does its memory. */
void windows_close(void)
{
    LIST_EACH (item, &all) {
        struct window *window = CONTAINER_OF(item, struct window, among_all);
        window_team_free(window->window_team);
        forget(window);
    }
}

int window_refuse_epoch(const struct window *window)
{
    const char *open = "a rank is locked by MPI_Win_lock";
    if (PEEK(window->epoch) == IN_FENCE)
        open = "operations since MPI_Win_fence await the next fence";
    else if (PEEK(window->epoch) == IN_START)
        open = "MPI_Win_start awaits its MPI_Win_complete";
    else if (PEEK(window->epoch) >= IN_LOCK_ALL_UNCHECKED)
        open = "the window is locked by MPI_Win_lock_all";
    return refuse(MPI_ERR_RMA_SYNC, "another epoch is open: %s", open);
}

static int check_free(const struct window *window)
{
    if (PEEK(window->is_posted))
        return refuse(MPI_ERR_RMA_SYNC, "MPI_Win_post awaits its MPI_Win_wait");
    return window_check_closed(window, AFTER_FENCE);
}

static int end_region_and_team(struct window *window)
{
    int destroyed = from_core(far_region_destroy(window->region));
    window->region = NULL;
    int released = window_team_release(window->window_team);
    return destroyed != MPI_SUCCESS ? destroyed : released;
}

/* An attribute's callback may free the window's memory, so the region must have ended by then. */
static int free_with_handle_last(struct window *window)
{
    int error = ANSWER_AS(window, "MPI_Win_free", end_region_and_team(window));
    int deleted = window_delete(window);
    return error != MPI_SUCCESS ? error : deleted;
}

/* An attribute's callback may read shared memory or detach, so the region must still exist. */
static int free_with_handle_first(struct window *window)
{
    int completed = window_complete(window, FAR_ALL);
    int met = from_core(far_barrier(window->team));
    int error = ANSWER_AS(window, "MPI_Win_free", completed != MPI_SUCCESS ? completed : met);
    int freed = free_handle(window);
    int ended = end_region_and_team(window);
    (void)far_free(window->allocation);
    forget(window);
    REQUIRE(error);
    return freed != MPI_SUCCESS ? freed : ended;
}

INTERPOSE(Win_free, MPI_Win *win)
{
    struct window *window = win ? window_find(*win) : NULL;
    if (!window)
        return HOST(Win_free)(win);
    REQUIRE(ANSWER(window, check_free(window)));
    int error = window->is_dynamic || window->flavor == MPI_WIN_FLAVOR_SHARED
                    ? free_with_handle_first(window)
                    : free_with_handle_last(window);
    *win = MPI_WIN_NULL;
    return error;
}
