/* Finds the main heap by the kernel's name for it, and a block with its own mapping by the header
 * that glibc puts at the start of that mapping. */
#include "memory/adopt/malloc_block.h"

#include "memory/mappings.h"
#include "memory/pool.h"
#include "memory/process.h"
#include <fcntl.h>
#include <sys/mman.h>

/* A header is looked for this far below the pages. */
#define FURTHEST_HEADER (16 * MIB)

struct header {
    size_t offset;
    size_t size; /* its low bits are flags */
};

enum { IS_MMAPPED = 2 };

/* The range is not read directly, because another thread may unmap a part that is not the block. */
static bool has_header_in(struct range below, struct range pages)
{
    int memory = open(OWN_PROC("mem"), O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return false;
    struct header header;
    uintptr_t at = below.end;
    bool is_found = false;
    while (!is_found && at > below.begin) {
        at -= page_size();
        if (pread(memory, &header, sizeof header, (off_t)at) != sizeof header)
            break;
        is_found = header.offset == 0 && header.size % page_size() == IS_MMAPPED;
    }
    close(memory);
    return is_found && header.size - IS_MMAPPED >= pages.end - at;
}

/* Earlier adoptions may have left a block as several mappings, of any of these kinds. */
static bool can_be_in_block(const struct mapping *mapping)
{
    return mapping->protection == (PROT_READ | PROT_WRITE) &&
           (mapping->kind == MAPPING_ANONYMOUS || mapping->kind == MAPPING_DETACHED ||
            (mapping->kind == MAPPING_POOL && !pool_holds(pointer_to(mapping->pages.begin), 1)));
}

bool is_in_malloc_block(struct range pages)
{
    struct mappings mappings;
    if (!mappings_open(&mappings))
        return false;
    struct range rest = {pages.begin - min_size(pages.begin, FURTHEST_HEADER), pages.begin};
    struct range below = {0, 0};
    bool is_heap = false;
    for (struct mapping mapping; mappings_next(&mappings, &rest, &mapping);) {
        if (!can_be_in_block(&mapping))
            continue;
        below = (struct range){mapping.pages.begin == below.end ? below.begin : mapping.pages.begin,
                               mapping.pages.end};
        is_heap = mapping.is_heap;
    }
    mappings_close(&mappings);
    if (below.end != pages.begin)
        return false;
    if (is_heap && pages.end <= (uintptr_t)sbrk(0))
        return process_has_glibc_malloc();
    return has_header_in(below, pages);
}
