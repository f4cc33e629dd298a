/* Writing and mapping the directory. Its file holds each node's addresses, then an entry for each
 * node, and then any tables of the node map. */
#include "core/directory.h"

#include "base/allocate.h"
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

static int write_at(int file, const char *bytes, size_t size, uint64_t offset)
{
    /* Every writer appends in the same order, so whatever lies within the file is complete. */
    struct stat now;
    if (fstat(file, &now) == 0 && (uint64_t)now.st_size >= offset + size)
        return FAR_OK;
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur)
        return fail(FAR_ERR_MEMORY, "`ulimit -f` is too low for the addresses of the job");
    for (size_t done = 0; done < size;) {
        ssize_t part =
            TEMP_FAILURE_RETRY(pwrite(file, bytes + done, size - done, (off_t)(offset + done)));
        if (part <= 0)
            return fail_errno("cannot keep the addresses of the job");
        done += (size_t)part;
    }
    return FAR_OK;
}

/* Returns the offset. */
static uint64_t append(struct directory_writer *writer, const void *bytes, size_t size)
{
    if (writer->file >= 0 && writer->status == FAR_OK)
        writer->status = write_at(writer->file, bytes, size, writer->size);
    writer->size += size;
    return writer->size - size;
}

void directory_add_node(struct directory_writer *writer, const void *addresses, size_t address_size,
                        int stored)
{
    size_t count = (size_t)writer->node_count++;
    if ((count & (count - 1)) == 0) { /* zero or a power of two */
        struct directory_node *grown = allocate_or_wait(max_size(2 * count, 1) * sizeof *grown);
        if (count > 0)
            memcpy(grown, writer->nodes, count * sizeof *grown);
        free(writer->nodes);
        writer->nodes = grown;
    }
    writer->nodes[count] =
        (struct directory_node){append(writer, addresses, (size_t)stored * address_size),
                                (uint32_t)address_size, (uint32_t)stored};
}

int directory_finish(struct directory_writer *writer, const struct node_map *map,
                     struct directory_layout *layout)
{
    if (map) {
        size_t nodes = (size_t)writer->node_count;
        *layout = (struct directory_layout){.node_count = map->node_count, .block = map->block};
        layout->nodes_offset = append(writer, writer->nodes, nodes * sizeof *writer->nodes);
        if (map->tables)
            layout->tables_offset =
                append(writer, map->tables, node_map_size(map->processes, map->node_count));
        layout->size = round_up(writer->size, 8);
    }
    free(writer->nodes);
    return writer->status;
}

static int map_at_least(struct directory *directory, int file, size_t size)
{
    if (size <= directory->size)
        return FAR_OK;
    const char *base = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    if (base == MAP_FAILED)
        return fail_errno("cannot map the addresses of the job");
    directory_close(directory);
    directory->base = base;
    directory->size = size;
    return FAR_OK;
}

int directory_reserve(struct directory *directory, int file, int processes, size_t address_size)
{
    size_t size = (size_t)processes * (address_size + sizeof(struct directory_node));
    return map_at_least(directory, file, size + node_map_size(processes, processes));
}

int directory_open(struct directory *directory, int file, const struct directory_layout *layout,
                   struct node_map *map)
{
    map->node_count = layout->node_count;
    map->block = layout->block;
    if (map->node_count == 1)
        return FAR_OK;
    TRY(map_at_least(directory, file, layout->size));
    const char *base = directory->base;
    directory->nodes = (const void *)(base + layout->nodes_offset);
    map->tables = map->block ? NULL : (const void *)(base + layout->tables_offset);
    return FAR_OK;
}

void directory_close(struct directory *directory)
{
    if (directory->base)
        munmap((void *)directory->base, directory->size);
}
