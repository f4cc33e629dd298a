/* Finds the executable's writable segments, and adopts them before the program starts. */
#include "memory/statics.h"

#include "base/settings.h"
#include "memory/fork.h"
#include "memory/held.h"
#include "memory/move.h"
#include "memory/process.h"
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>

struct image {
    struct range whole;
    struct static_segment segments[MAX_STATIC_SEGMENTS];
    int count;
    bool has_allocator;
};

static struct range range_of(const struct dl_phdr_info *object, const ElfW(Phdr) * header)
{
    return range_at(pointer_to(object->dlpi_addr + header->p_vaddr), header->p_memsz);
}

static int read_executable(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct image *image = argument;
    const ElfW(Phdr) *end = object->dlpi_phdr + object->dlpi_phnum;
    struct range relocated = {0, 0}; /* read-only once the loader has finished */
    for (const ElfW(Phdr) *header = object->dlpi_phdr; header < end; header++)
        if (header->p_type == PT_GNU_RELRO)
            relocated = range_of(object, header);
    for (const ElfW(Phdr) *header = object->dlpi_phdr; header < end; header++) {
        if (header->p_type != PT_LOAD)
            continue;
        struct range range = range_of(object, header);
        image->whole = (struct range){min_size(image->whole.begin, range.begin), range.end};
        if (!range_is_empty(range_overlap(range, relocated)))
            range.begin = relocated.end;
        if ((header->p_flags & PF_W) && !range_is_empty(range) &&
            image->count < MAX_STATIC_SEGMENTS)
            image->segments[image->count++] =
                (struct static_segment){pointer_to(range.begin), range_size(range)};
    }
    return 1; /* the executable comes first */
}

/* An allocator or sanitizer inside the executable resets its state in a forked child before any
 * handler of ours can run, and that would reach the parent. */
static bool holds_allocator(struct range whole)
{
    uintptr_t address = (uintptr_t)&malloc;
    if (!range_has(whole, address))
        return false;
    /* Without PIE, a program that takes the address has a stub for it, and no definition. */
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    return !dladdr1(pointer_to(address), &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
           symbol->st_shndx != SHN_UNDEF;
}

/* Written by the constructor, so that a fork handler does not need the loader's lock. */
static struct image executable;

static const struct image *image(void)
{
    if (range_is_empty(executable.whole)) {
        executable.whole.begin = UINTPTR_MAX;
        dl_iterate_phdr(read_executable, &executable);
        executable.has_allocator = holds_allocator(executable.whole);
    }
    return &executable;
}

int statics_segments(struct static_segment segments[MAX_STATIC_SEGMENTS])
{
    for (int i = 0; i < image()->count; i++)
        segments[i] = image()->segments[i];
    return image()->count;
}

bool statics_forbid(const void *base, size_t size)
{
    return !range_is_empty(range_overlap(image()->whole, range_at(base, size))) &&
           image()->has_allocator;
}

static bool is_allowed(void)
{
    struct settings settings;
    (void)settings_read(&settings); /* joining a job reports a bad value */
    return settings.adopt != ADOPT_NEVER && fork_is_watched() && !process_has_static_libc() &&
           !image()->has_allocator;
}

static bool adopt_segment(struct mappings *mappings, struct range rest)
{
    struct mapping mapping;
    for (uintptr_t at = rest.begin; at < rest.end; at = rest.begin)
        if (!mappings_next(mappings, &rest, &mapping) || mapping.pages.begin != at ||
            mapping.protection != (PROT_READ | PROT_WRITE) || mapping.kind == MAPPING_SHARED ||
            !move_in(&mapping, NO_WRITERS))
            return false;
    return true;
}

void statics_adopt(void)
{
    struct process process;
    struct mappings mappings;
    if (!is_allowed() || !process_inspect(&process) || process.threads > 1 || process.pinned ||
        !mappings_open(&mappings))
        return;
    for (int i = 0; i < image()->count; i++) {
        const struct static_segment *segment = &image()->segments[i];
        struct range pages = range_around(range_at(segment->base, segment->size), page_size());
        if (adopt_segment(&mappings, pages))
            held_add(pages);
    }
    mappings_close(&mappings);
}

__attribute__((constructor(101))) static void adopt_at_load(void)
{
    int saved = errno;
    image();
    fork_watch();
    if (is_allowed())
        (void)pool_descriptor(); /* whoever needs the pool meets the error again */
    errno = saved;
}
