/* Views of one peer's pool or segment, in a list with the most recently used last. */
#include "memory/view.h"

#include "base/error.h"
#include "base/list.h"
#include "memory/backing.h"
#include "memory/budget.h"
#include "memory/pages.h"
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A view is rounded out to granules, whose size is chosen so that the address space holds
 * VIEWS_PLANNED views in total. */
enum { VIEWS_PLANNED = 16384, MOST_IDLE = 8 };
#define LARGEST_GRANULE GIB

struct view {
    struct link link;
    struct range remote;
    char *local;
    size_t users;
    char is_open[]; /* whether each 2 MiB of the peer's addresses is accessible */
};

struct views {
    pthread_mutex_t lock;
    struct fd_table *pools;
    int index;              /* of the pool */
    struct segment segment; /* mapped instead of the pool, if it has an id */
    size_t granule;
    size_t idle, most_idle;
    struct link list;
};

int views_open_segment(struct segment segment, struct views **views)
{
    struct views *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory("a peer's views");
    pthread_mutex_init(&made->lock, NULL);
    made->segment = segment;
    size_t affordable = budget_addresses_left() / VIEWS_PLANNED;
    made->granule = LARGEST_GRANULE;
    while (made->granule > max_size(affordable, page_size()))
        made->granule /= 2;
    /* Where address space is short, it is better given back at once. */
    made->most_idle = made->granule >= HUGE_GRAIN ? MOST_IDLE : 0;
    list_init(&made->list);
    *views = made;
    return FAR_OK;
}

int views_open(struct fd_table *pools, int index, struct views **views)
{
    TRY(views_open_segment((struct segment){0}, views));
    (*views)->pools = pools;
    (*views)->index = index;
    return FAR_OK;
}

static void unmap(const struct views *views, struct view *view)
{
    if (views->segment.id)
        segment_detach(view->local);
    else
        munmap(view->local, range_size(view->remote));
    list_remove(&view->link);
    free(view);
}

void views_close(struct views *views)
{
    if (!views)
        return;
    LIST_EACH (link, &views->list)
        unmap(views, CONTAINER_OF(link, struct view, link));
    if (views->segment.id)
        segment_release(&views->segment);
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
            unmap(views, view);
            views->idle--;
        }
    }
}

void views_keep_none(struct views *views)
{
    if (!views)
        return;
    pthread_mutex_lock(&views->lock);
    views->most_idle = 0;
    trim_idle(views, 0);
    pthread_mutex_unlock(&views->lock);
}

struct request {
    char *place; /* NULL once it has been unmapped */
    struct range remote;
};

static int map_pool(int descriptor, void *argument)
{
    struct request *request = argument;
    if (!pages_map_sparse(request->place, range_size(request->remote), descriptor,
                          request->remote.begin))
        request->place = NULL;
    return request->place ? FAR_OK : FAR_ERR_MEMORY;
}

/* A huge page can be mapped whole only where it is aligned here as it is in the file. */
static char *map(struct views *views, struct range remote)
{
    if (views->segment.id)
        return segment_attach(&views->segment, remote);
    size_t size = range_size(remote);
    size_t alignment = size >= huge_page_size() ? huge_page_size() : page_size();
    size_t skew = remote.begin % alignment;
    char *place = pages_place(skew + size, alignment);
    if (!place)
        return NULL;
    if (skew > 0)
        munmap(place, skew);
    place += skew;
    struct request request = {place, remote};
    if (fd_table_use(views->pools, views->index, views->index + 1, map_pool, &request) == FAR_OK)
        return place;
    if (request.place)
        munmap(place, size);
    return NULL;
}

static struct view *add_view(struct views *views, struct range wanted)
{
    struct range remote = range_around(wanted, views->granule);
    struct view *view =
        calloc(1, sizeof *view + range_size(range_around(remote, HUGE_GRAIN)) / HUGE_GRAIN);
    if (!view)
        return NULL;
    view->remote = remote;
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

static bool open_part(struct view *view, struct range wanted)
{
    struct range blocks = range_around(wanted, HUGE_GRAIN);
    char *flags = view->is_open + (blocks.begin / HUGE_GRAIN - view->remote.begin / HUGE_GRAIN);
    size_t count = range_size(blocks) / HUGE_GRAIN;
    if (!memchr(flags, false, count))
        return true;
    struct range part = range_overlap(blocks, view->remote);
    if (!pages_open(view->local + (part.begin - view->remote.begin), range_size(part)))
        return false;
    memset(flags, true, count);
    return true;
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
    if (view && !views->segment.id && !open_part(view, wanted))
        view = NULL;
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

bool view_release(struct views *views, const char *local)
{
    if (!views)
        return false;
    bool is_found = false;
    pthread_mutex_lock(&views->lock);
    for (struct link *link = views->list.previous; link != &views->list; link = link->previous) {
        struct view *view = CONTAINER_OF(link, struct view, link);
        if (!range_has(range_at(view->local, range_size(view->remote)), (uintptr_t)local))
            continue;
        views->idle += --view->users == 0;
        trim_idle(views, views->most_idle);
        is_found = true;
        break;
    }
    pthread_mutex_unlock(&views->lock);
    return is_found;
}
