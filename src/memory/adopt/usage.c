/* Uses /proc/self/pagemap for anonymous pages and mincore for shared ones, and reads all others. */
#include "memory/adopt/usage.h"

#include "memory/pages.h"
#include "memory/process.h"
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* Reading this many pages is quicker than asking the kernel which are in use. */
enum { FEW_PAGES = 8, MOST_PER_LOOK = 512 };

void usage_open(struct usage *usage, const struct mapping *mapping)
{
    *usage = (struct usage){.page = page_size(), .page_map = -1};
    if (range_size(mapping->pages) <= FEW_PAGES * usage->page)
        return;
    /* An absent page of a file is not an empty one, so those are always read. */
    struct sysinfo node;
    if (mapping->kind == MAPPING_ANONYMOUS)
        usage->page_map = open(OWN_PROC("pagemap"), O_RDONLY | O_CLOEXEC);
    else if (mapping->kind == MAPPING_POOL || mapping->kind == MAPPING_ORPHANED)
        usage->by_residence = sysinfo(&node) == 0 && node.totalswap == 0;
}

void usage_close(struct usage *usage)
{
    if (usage->page_map >= 0)
        close(usage->page_map);
}

static void look(const struct usage *usage, uintptr_t address, size_t count, uint64_t *states)
{
    long size = (long)(count * sizeof *states);
    if (usage->page_map >= 0 && syscall(SYS_pread64, usage->page_map, states, size,
                                        address / usage->page * sizeof *states) == size)
        return;
    unsigned char resident[MOST_PER_LOOK];
    bool known =
        usage->by_residence && syscall(SYS_mincore, address, count * usage->page, resident) == 0;
    for (size_t i = 0; i < count; i++)
        states[i] = known && !(resident[i] & 1) ? 0 : PAGE_PRESENT;
}

UNCHECKED bool usage_is_zero(uintptr_t address, size_t size)
{
    const volatile uint64_t *words = (const void *)pointer_to(address);
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (words[i] != 0)
            return false;
    return true;
}

/* The kernel reports a page that was only read as present, and an untouched write-protected one as
 * swapped, so such pages are compared with zero. */
static bool is_used(uintptr_t address, size_t page, uint64_t state)
{
    if ((state & PAGE_PRESENT) && (state & PAGE_EXCLUSIVE))
        return true;
    return (state & (PAGE_PRESENT | PAGE_SWAPPED)) && !usage_is_zero(address, page);
}

bool usage_next(const struct usage *usage, struct range *rest, struct range *run)
{
    uint64_t states[MOST_PER_LOOK];
    *run = (struct range){rest->begin, rest->begin};
    /* The batch size doubles, so that a short run does not pay for a long query. */
    for (size_t count = 32; !range_is_empty(*rest); count = min_size(2 * count, MOST_PER_LOOK)) {
        count = min_size(count, range_size(*rest) / usage->page);
        look(usage, rest->begin, count, states);
        for (size_t i = 0; i < count; i++) {
            bool used = is_used(rest->begin, usage->page, states[i]);
            rest->begin += usage->page;
            if (used)
                run->end = rest->begin;
            else if (range_is_empty(*run))
                *run = (struct range){rest->begin, rest->begin};
            else
                return true;
        }
    }
    return !range_is_empty(*run);
}
