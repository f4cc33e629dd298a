/* Asks /proc/self/maps for one mapping at a time (Linux 6.11), or else reads its text. */
#include "memory/mappings.h"

#include "base/cancellation.h"
#include "base/text.h"
#include "memory/backing.h"
#include "memory/process.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The kernel's PROCMAP_QUERY, which most systems' headers lack. */
struct query {
    uint64_t size, query_flags, address;
    uint64_t begin, end, flags, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};
#define QUERY_REQUEST _IOWR('f', 17, struct query)
enum { READABLE = 1, WRITABLE = 2, EXECUTABLE = 4, SHARED = 8, COVERING_OR_NEXT = 16 };

bool mappings_open(struct mappings *mappings)
{
    *mappings = (struct mappings){.file = open(OWN_PROC("maps"), O_RDONLY | O_CLOEXEC)};
    return mappings->file >= 0;
}

void mappings_close(struct mappings *mappings)
{
    close(mappings->file);
}

static enum mapping_kind kind_of(const struct query *query, const char *name, bool pool)
{
    if ((query->flags & SHARED) && !pool && query->offset == query->begin)
        return MAPPING_ORPHANED;
    if (query->flags & SHARED)
        return pool ? MAPPING_POOL : MAPPING_SHARED;
    if (query->inode != 0)
        return pool ? MAPPING_DETACHED : MAPPING_FILE;
    return strcmp(name, "[stack]") == 0 ? MAPPING_STACK : MAPPING_ANONYMOUS;
}

static bool is_shared_memory(const char *name)
{
    return starts_with(name, "/memfd:") || starts_with(name, "/dev/shm/") ||
           starts_with(name, "/dev/zero") || starts_with(name, "/SYSV");
}

static struct mapping mapping_of(const struct mappings *mappings, const struct query *query,
                                 const char *name)
{
    bool pool = !mappings->ignores_pool && query->offset == query->begin &&
                backing_is(makedev(query->major, query->minor), query->inode);
    return (struct mapping){.whole = {query->begin, query->end},
                            .protection = (query->flags & READABLE ? PROT_READ : 0) |
                                          (query->flags & WRITABLE ? PROT_WRITE : 0) |
                                          (query->flags & EXECUTABLE ? PROT_EXEC : 0),
                            .kind = kind_of(query, name, pool),
                            .writes_through = query->flags & SHARED && !is_shared_memory(name),
                            .is_heap = strcmp(name, "[heap]") == 0};
}

static bool ask(struct mappings *mappings, uintptr_t address)
{
    char name[128] = "";
    struct query query = {.size = sizeof query,
                          .query_flags = COVERING_OR_NEXT,
                          .address = address,
                          .name_size = sizeof name,
                          .name = (uintptr_t)name};
    long result = syscall(SYS_ioctl, mappings->file, QUERY_REQUEST, &query);
    if (result != 0 && errno == ENAMETOOLONG) {
        query.name = query.name_size = 0;
        result = syscall(SYS_ioctl, mappings->file, QUERY_REQUEST, &query);
    }
    if (result == 0)
        mappings->latest = mapping_of(mappings, &query, name);
    else if (errno != ENOENT)
        mappings->as_text = true;
    return result == 0;
}

bool mappings_are_quick_to_find(void)
{
    struct mappings mappings;
    if (!mappings_open(&mappings))
        return false;
    bool quick = ask(&mappings, 0);
    mappings_close(&mappings);
    return quick;
}

/* Keeps as much of the line as fits. */
static bool read_line(struct mappings *mappings, char *line, size_t size)
{
    for (size_t length = 0;;) {
        if (mappings->used == mappings->filled) {
            ssize_t got = read(mappings->file, mappings->text, sizeof mappings->text);
            mappings->failed = got < 0;
            if (got <= 0)
                return false;
            mappings->used = 0;
            mappings->filled = (size_t)got;
        }
        char next = mappings->text[mappings->used++];
        line[length] = '\0';
        if (next == '\n')
            return true;
        if (length + 1 < size)
            line[length++] = next;
    }
}

/* A line is BEGIN-END rwxp OFFSET MAJOR:MINOR INODE NAME. */
static bool parse_next(struct mappings *mappings)
{
    char line[160] = "";
    if (!read_line(mappings, line, sizeof line))
        return false;
    struct query query = {0};
    char *at = line;
    query.begin = strtoull(at, &at, 16);
    query.end = strtoull(at + 1, &at, 16);
    query.flags = (at[1] == 'r' ? READABLE : 0U) | (at[2] == 'w' ? WRITABLE : 0U) |
                  (at[3] == 'x' ? EXECUTABLE : 0U) | (at[4] == 's' ? SHARED : 0U);
    query.offset = strtoull(at + 5, &at, 16);
    query.major = (uint32_t)strtoul(at, &at, 16);
    query.minor = (uint32_t)strtoul(at + 1, &at, 16);
    query.inode = strtoull(at, &at, 10);
    mappings->latest = mapping_of(mappings, &query, at + strspn(at, " "));
    return true;
}

bool mappings_next(struct mappings *mappings, struct range *rest, struct mapping *mapping)
{
    if (range_is_empty(*rest))
        return false;
    if (!mappings->as_text && !ask(mappings, rest->begin) && !mappings->as_text)
        return false;
    while (mappings->as_text && mappings->latest.whole.end <= rest->begin)
        if (!parse_next(mappings))
            return false;
    *mapping = mappings->latest;
    mapping->pages = range_overlap(mapping->whole, *rest);
    if (range_is_empty(mapping->pages))
        return false;
    rest->begin = mapping->pages.end;
    return true;
}

bool mappings_next_run(struct mappings *mappings, struct range *rest, struct mapping *run)
{
    if (!mappings_next(mappings, rest, run))
        return false;
    struct range ahead = *rest;
    struct mapping next;
    while (mappings_next(mappings, &ahead, &next) && next.pages.begin == run->pages.end &&
           next.kind == run->kind && next.protection == run->protection)
        rest->begin = run->pages.end = next.pages.end;
    return true;
}

bool mappings_may_write_through(struct range pages)
{
    struct mappings mappings;
    struct mapping mapping;
    bool may = true;
    int before = cancellation_disable();
    if (mappings_open(&mappings)) {
        mappings.ignores_pool = true;
        may = false;
        while (!may && mappings_next(&mappings, &pages, &mapping))
            may = mapping.writes_through;
        may |= mappings.failed;
        mappings_close(&mappings);
    }
    cancellation_restore(before);
    return may;
}
