/* The directory holds the network addresses of a job's processes, and the tables of a placement
 * that follows no rule. It is one file for each node, written while the job is joined and then only
 * read.
 */
#ifndef FARSIDE_CORE_DIRECTORY_H
#define FARSIDE_CORE_DIRECTORY_H

#include "boot/boot.h"
#include "core/node_map.h"

/* The addresses of one node. Members from index `stored` on have left theirs with the launcher. */
struct directory_node {
    uint64_t offset;
    uint32_t address_size, stored;
};

/* What a process needs to read the file. */
struct directory_layout {
    int32_t node_count, block;
    uint64_t nodes_offset, tables_offset, size;
};

/* Several processes may write the same contents at once. With no file, only the layout is made. */
struct directory_writer {
    int file, status, node_count;
    uint64_t size;
    struct directory_node *nodes;
};

/* Give the nodes in order. `address_size` is a multiple of 8. */
void directory_add_node(struct directory_writer *writer, const void *addresses, size_t address_size,
                        int stored);
/* Frees the writer, and returns its first failure. With no `map` it does nothing else. */
int directory_finish(struct directory_writer *writer, const struct node_map *map,
                     struct directory_layout *layout);

struct directory {
    const char *base;
    size_t size;
    const struct directory_node *nodes;
    const struct boot_store *store;
    uint64_t tag; /* under which the launcher has the addresses that are not stored */
};

/* Maps the file while it is still empty, with room for addresses of this size. Opening can then
 * fail only if other processes have longer ones. */
int directory_reserve(struct directory *directory, int file, int processes, size_t address_size);
/* Completes `map` from the layout. A job on one node has no file. */
int directory_open(struct directory *directory, int file, const struct directory_layout *layout,
                   struct node_map *map);
void directory_close(struct directory *directory);

static inline const void *directory_stored(const struct directory *directory,
                                           const struct node_map *map, int process)
{
    const struct directory_node *node = &directory->nodes[node_of(map, process)];
    size_t index = (size_t)index_in_node(map, process);
    return index < node->stored ? directory->base + node->offset + index * node->address_size
                                : NULL;
}

/* Returns NULL while the launcher is fetching the address; this call starts that. Never waits. */
static inline const void *directory_find(const struct directory *directory,
                                         const struct node_map *map, int process)
{
    const void *address = directory_stored(directory, map, process);
    return LIKELY(address) ? address : directory->store->fetch(directory->tag, process);
}

#endif
