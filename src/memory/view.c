/* Views of one peer's pool, in a list with the most recently used last. */
#include "memory/view.h"

#include "base/error.h"
#include "base/list.h"
#include "memory/backing.h"
#include "memory/budget.h"
#include "memory/pages.h"
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* A view is rounded out to granules. They leave room for this many views, from all peers. */
enum { VIEWS_PLANNED = 16384, MOST_IDLE = 8 };
#define LARGEST_GRANULE GIB

struct view {
    struct link link;
    struct range remote;
    char *local;
    size_t users;
};

struct views {
    pthread_mutex_t lock;
    int descriptor;
    size_t granule;
    size_t idle;
    struct link list;
};

int views_open(int descriptor, struct views **views)
{
    struct views *made = calloc(1, sizeof *made);
    if (!made) {
        close(descriptor);
        return fail_memory("a peer's views");
    }
    pthread_mutex_init(&made->lock, NULL);
    made->descriptor = descriptor;
    size_t affordable = budget_addresses_left() / VIEWS_PLANNED;
    made->granule = LARGEST_GRANULE;
    while (made->granule > max_size(affordable, page_size()))
        made->granule /= 2;
    list_init(&made->list);
    *views = made;
    return FAR_OK;
}

static void unmap(struct view *view)
{
    munmap(view->local, range_size(view->remote));
    list_remove(&view->link);
    free(view);
}

void views_close(struct views *views)
{
    if (!views)
        return;
    LIST_EACH (link, &views->list)
        unmap(CONTAINER_OF(link, struct view, link));
    close(views->descriptor);
    pthread_mutex_destroy(&views->lock);
    free(views);
}

static void trim_idle(struct views *views, size_t most)
{
    LIST_EACH (link, &views->list) {
        struct view *view = CONTAINER_OF(link, struct view, link);
        if (views->idle <= most)
            return;
        if (view->users == 0) {
            unmap(view);
            views->idle--;
        }
    }
}

/* A huge page can be mapped whole only where it is aligned here as it is in the file. */
static char *map(const struct views *views, struct range remote)
{
    size_t size = range_size(remote);
    size_t alignment = size >= HUGE_PAGE ? max_size(HUGE_PAGE, page_size()) : page_size();
    size_t skew = remote.begin % alignment;
    char *place = pages_place(skew + size, alignment);
    if (!place)
        return NULL;
    if (skew > 0)
        munmap(place, skew);
    place += skew;
    return pages_map_sparse(place, size, views->descriptor, remote.begin) ? place : NULL;
}

static struct view *add_view(struct views *views, struct range wanted)
{
    struct view *view = calloc(1, sizeof *view);
    if (!view)
        return NULL;
    view->remote = range_around(wanted, views->granule);
    view->local = map(views, view->remote);
    if (!view->local) {
        trim_idle(views, 0);
        view->remote = range_around(wanted, page_size());
        view->local = map(views, view->remote);
    }
    if (!view->local) {
        free(view);
        return NULL;
    }
    list_append(&views->list, &view->link);
    views->idle++;
    return view;
}

static struct view *find_remote(struct views *views, struct range wanted)
{
    for (struct link *link = views->list.previous; link != &views->list; link = link->previous) {
        struct view *view = CONTAINER_OF(link, struct view, link);
        if (range_covers(view->remote, wanted))
            return view;
    }
    return NULL;
}

int view_acquire(struct views *views, uint64_t address, size_t size, char **local)
{
    size = max_size(size, 1);
    if (!range_fits(address, size, BACKING_SIZE))
        return fail(FAR_ERR_RANGE, "no peer has %zu bytes at %#" PRIx64, size, address);
    struct range wanted = {address, address + size};
    pthread_mutex_lock(&views->lock);
    struct view *view = find_remote(views, wanted);
    if (!view)
        view = add_view(views, wanted);
    if (view) {
        views->idle -= view->users++ == 0;
        list_remove(&view->link);
        list_append(&views->list, &view->link);
        *local = view->local + (address - view->remote.begin);
    } else {
        error_describe_errno("cannot map %zu bytes of a peer's memory", size);
    }
    pthread_mutex_unlock(&views->lock);
    return view ? FAR_OK : FAR_ERR_MEMORY;
}

void view_release(struct views *views, const char *local)
{
    pthread_mutex_lock(&views->lock);
    for (struct link *link = views->list.previous; link != &views->list; link = link->previous) {
        struct view *view = CONTAINER_OF(link, struct view, link);
        if (!range_has(range_at(view->local, range_size(view->remote)), (uintptr_t)local))
            continue;
        views->idle += --view->users == 0;
        /* Where address space is short, it is better given back at once. */
        trim_idle(views, views->granule >= HUGE_PAGE ? MOST_IDLE : 0);
        break;
    }
    pthread_mutex_unlock(&views->lock);
}
