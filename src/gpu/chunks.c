/* In each round every member describes its next chunk, and the members on a node exchange one
 * descriptor each. */
#include "gpu/chunks.h"

#include "base/allocate.h"
#include "core/device_views.h"
#include "memory/fd_exchange.h"
#include "memory/pool.h"
#include "progress/tagged.h"
#include <sys/random.h>

struct description {
    int64_t offset;       /* from the member's base, which may lie inside its first chunk */
    uint64_t size;        /* zero once it has no more */
    uint64_t socket_name; /* zero if it has no socket */
    uint64_t is_exported;
};

/* The region's members on this node. */
struct node {
    int count, self;
    int *ranks, *processes;
    uint64_t *names;
};

static struct node find_node(const far_region *region)
{
    size_t most = (size_t)region->job->peers.neighbour_count;
    struct node node = {.ranks = allocate_or_wait(2 * most * sizeof(int)),
                        .names = allocate_or_wait(most * sizeof(uint64_t))};
    node.processes = node.ranks + most;
    for (int rank = 0; rank < region->team->size; rank++) {
        if (!is_neighbour(&region->job->peers, region_process(region, rank)))
            continue;
        if (rank == region->team->rank)
            node.self = node.count;
        node.ranks[node.count] = rank;
        node.processes[node.count++] = region_process(region, rank);
    }
    return node;
}

/* Returns false if any descriptor is missing. Closes the listener. */
static bool exchange_descriptors(const far_region *region, const struct node *node,
                                 const struct description *all, int listener, int exported,
                                 struct fd_table *table)
{
    bool all_listen = true;
    for (int i = 0; i < node->count; i++) {
        node->names[i] = all[node->ranks[i]].socket_name;
        all_listen = all_listen && node->names[i] != 0;
    }
    if (!all_listen) {
        if (listener >= 0)
            close(listener);
        return false;
    }
    struct fd_exchange exchange = {listener,    region->job->secret, node->self,
                                   node->count, node->names,         node->processes};
    /* The pool's descriptor stands in for a missing one, because the neighbours have it already. */
    return fd_exchange_run(&exchange, exported >= 0 ? exported : pool_descriptor(), NULL, 0,
                           table) == FAR_OK;
}

struct import {
    struct device_view *view;
    const struct description *chunk;
};

static int import_from(int descriptor, void *argument)
{
    const struct import *import = argument;
    struct reservation *reservation = &import->view->reservation;
    size_t offset = (size_t)(import->view->pointer + import->chunk->offset - reservation->base);
    return reservation_import(reservation, offset, import->chunk->size, descriptor);
}

/* `table` is NULL if the member's descriptor is not to be had. */
static void import_chunk(struct device_view *view, const struct description *chunk,
                         struct fd_table *table, int index)
{
    if (view->reservation.base && !view->lacks_chunk && chunk->size > 0)
        view->lacks_chunk =
            !chunk->is_exported || !table ||
            fd_table_use(table, index, index + 1, import_from, &(struct import){view, chunk}) < 0;
}

/* Returns 1 if any member had a chunk, and 0 if none had. */
static int run_round(far_region *region, const struct node *node, struct chunk chunk,
                     struct description *all)
{
    int exported = chunk.size > 0 && node->count > 1 ? chunk_export(region->device, chunk) : -1;
    struct description mine = {(intptr_t)chunk.start - (intptr_t)region->base, chunk.size, 0,
                               exported >= 0};
    int listener = getentropy(&mine.socket_name, sizeof mine.socket_name) == 0
                       ? fd_exchange_listen(mine.socket_name)
                       : -1;
    if (listener < 0)
        mine.socket_name = 0;
    int status = tagged_allgather(region->team, &mine, all, sizeof mine);
    for (unsigned rank = 0; status == FAR_OK && rank < region->members; rank++)
        status = all[rank].size > 0;
    if (status > 0) {
        struct fd_table table = {0};
        bool is_complete = exchange_descriptors(region, node, all, listener, exported, &table);
        for (int i = 0; region->device_views && i < node->count; i++)
            import_chunk(&region->device_views->of[node->ranks[i]], &all[node->ranks[i]],
                         is_complete && i != node->self ? &table : NULL, i);
        fd_table_close(&table);
    } else if (listener >= 0) {
        close(listener);
    }
    if (exported >= 0)
        close(exported);
    return status;
}

int region_import_chunks(far_region *region, size_t offset, size_t size)
{
    struct node node = find_node(region);
    struct description *all = allocate_or_wait(region->members * sizeof *all);
    size_t at = offset;
    int status;
    do {
        struct chunk chunk = {0};
        if (region->device && at < offset + size)
            chunk = chunk_at(region->device, region->base + at);
        at = chunk.size > 0 ? (size_t)(chunk.start + chunk.size - region->base) : SIZE_MAX;
        status = run_round(region, &node, chunk, all);
    } while (status > 0);
    free(all);
    free(node.names);
    free(node.ranks);
    return status;
}
