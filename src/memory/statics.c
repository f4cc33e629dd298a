/* Finds the executable's writable segments, and adopts them before the program starts. */
#include "memory/statics.h"

#include "base/settings.h"
#include "base/text.h"
#include "memory/backing.h"
#include "memory/fork.h"
#include "memory/held.h"
#include "memory/move.h"
#include "memory/pages.h"
#include "memory/process.h"
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LIBRARY "libfarside.so"

/* Set by glibc 2.32 and later, until a second thread is created. */
extern char libc_single_threaded __asm__("__libc_single_threaded")
    __attribute__((weak, visibility("default")));

struct image {
    struct range whole;
    struct static_segment segments[MAX_STATIC_SEGMENTS];
    uintptr_t file_ends[MAX_STATIC_SEGMENTS]; /* where each one's .bss begins */
    int count;
    struct range constants[MAX_STATIC_SEGMENTS];
    int constant_count;
    struct range relocated; /* read-only once the loader has finished */
    bool is_linked;         /* to this library, which therefore loads before the program starts */
    bool has_allocator, has_writable_code;
};

static struct range range_of(const struct dl_phdr_info *object, const ElfW(Phdr) * header)
{
    return range_at(pointer_to(object->dlpi_addr + header->p_vaddr), header->p_memsz);
}

static bool needs_farside(const struct dl_phdr_info *object, const ElfW(Phdr) * header)
{
    const ElfW(Dyn) *entries = (const void *)pointer_to(range_of(object, header).begin);
    uintptr_t names = 0;
    for (const ElfW(Dyn) *entry = entries; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB)
            names = entry->d_un.d_ptr;
    if (names < object->dlpi_addr) /* not every loader relocates it */
        names += object->dlpi_addr;
    for (const ElfW(Dyn) *entry = entries; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            starts_with(pointer_to(names + entry->d_un.d_val), LIBRARY))
            return true;
    return false;
}

static int read_executable(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct image *image = argument;
    const ElfW(Phdr) *end = object->dlpi_phdr + object->dlpi_phnum;
    for (const ElfW(Phdr) *header = object->dlpi_phdr; header < end; header++)
        if (header->p_type == PT_GNU_RELRO)
            image->relocated = range_of(object, header);
    for (const ElfW(Phdr) *header = object->dlpi_phdr; header < end; header++) {
        if (header->p_type == PT_DYNAMIC)
            image->is_linked = needs_farside(object, header);
        if (header->p_type != PT_LOAD)
            continue;
        struct range range = range_of(object, header);
        image->whole = (struct range){min_size(image->whole.begin, range.begin), range.end};
        if (!(header->p_flags & PF_W) && image->constant_count < MAX_STATIC_SEGMENTS)
            image->constants[image->constant_count++] = range;
        if (!range_is_empty(range_overlap(range, image->relocated)))
            range.begin = image->relocated.end;
        if (!(header->p_flags & PF_W) || range_is_empty(range) ||
            image->count == MAX_STATIC_SEGMENTS)
            continue;
        image->has_writable_code |= (header->p_flags & PF_X) != 0;
        image->file_ends[image->count] = range.end - (header->p_memsz - header->p_filesz);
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

bool statics_are_constant(const void *base, size_t size)
{
    const struct image *program = image();
    for (int i = 0; i < program->constant_count; i++)
        if (range_has(program->constants[i], (uintptr_t)base))
            return size <= program->constants[i].end - (uintptr_t)base;
    return false;
}

struct static_segment statics_relocated(void)
{
    uintptr_t begin = round_down(image()->relocated.begin, _Alignof(max_align_t));
    return (struct static_segment){pointer_to(begin), image()->relocated.end - begin};
}

/* A sanitizer would object to the padding between the objects. */
UNCHECKED void statics_copy_relocated(char *copy)
{
    struct static_segment segment = statics_relocated();
    const volatile char *from = segment.base;
    for (size_t i = 0; i < segment.size; i++)
        copy[i] = from[i];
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

static struct range pages_of(int segment)
{
    const struct static_segment *found = &image()->segments[segment];
    return range_around(range_at(found->base, found->size), page_size());
}

/* The program has been running, and may have done anything. */
static void adopt_with_care(void)
{
    struct process process;
    struct mappings mappings;
    if (!process_inspect(&process) || process.threads > 1 || process.pinned ||
        !mappings_open(&mappings))
        return;
    for (int i = 0; i < image()->count; i++)
        if (adopt_segment(&mappings, pages_of(i)))
            held_add(pages_of(i));
    mappings_close(&mappings);
}

/* The segments are as the loader left them, so /proc, which is slow at first, is not needed. */
static void adopt_as_loaded(void)
{
    for (int i = 0; i < image()->count; i++) {
        struct range pages = pages_of(i);
        uintptr_t split = max_size(round_up(image()->file_ends[i], page_size()), pages.begin);
        struct mapping data = {.pages = {pages.begin, split}, .kind = MAPPING_FILE};
        struct mapping zeros = {.pages = {split, pages.end}, .kind = MAPPING_ANONYMOUS};
        if (move_in(&data, NO_WRITERS) && move_in(&zeros, NO_WRITERS))
            held_add(pages);
    }
}

static bool as_loaded;

void statics_adopt(void)
{
    if (as_loaded)
        adopt_as_loaded();
    else if (is_allowed())
        adopt_with_care();
}

__attribute__((constructor(101))) static void adopt_at_load(void)
{
    int saved = errno;
    const struct image *program = image();
    fork_watch();
    if (is_allowed()) {
        as_loaded = (program->is_linked || range_has(program->whole, (uintptr_t)&executable)) &&
                    !program->has_writable_code && !backing_exists() && &libc_single_threaded &&
                    libc_single_threaded;
        (void)pool_descriptor(); /* whoever needs the pool meets the error again */
        as_loaded = false;
    }
    errno = saved;
}
