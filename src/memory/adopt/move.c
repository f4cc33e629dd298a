/* Moves pages by copying and then remapping them. A write between those steps would be lost, and
 * the first and last page may hold unrelated data. So signals are blocked, only the stack is
 * written, and system calls are made directly, since sanitizers and MPI libraries hook libc's
 * wrappers. */
#include "memory/adopt/move.h"

#include "base/signals.h"
#include "memory/adopt/usage.h"
#include "memory/backing.h"
#include "memory/pages.h"
#include <sys/syscall.h>
#include <unistd.h>

/* Pages move in steps of this size, which bounds the memory that exists twice. */
#define STEP (4 * HUGE_GRAIN)

struct mover {
    int file;
    struct usage *usage; /* used when moving in */
    size_t page;
    uintptr_t to_copy; /* when moving out, the distance from a page to its copy */
};

static bool map_over(struct range pages, int protection, int flags, int file)
{
    return syscall(SYS_mmap, pages.begin, range_size(pages), (long)protection,
                   (long)(flags | MAP_FIXED), (long)file, file < 0 ? 0 : pages.begin) != -1;
}

/* Registration caches hook mremap to learn that pages have changed. This call is a no-op that
 * triggers the hook. */
static void tell_watchers(struct range pages)
{
    (void)mremap(pointer_to(pages.begin), range_size(pages), range_size(pages), 0);
}

/* If realloc grew a mapping of the backing with mremap, it would expose parts of the file that
 * belong to other addresses. This harmless advice splits the mapping in two, and the kernel refuses
 * to grow such a range. */
static void forbid_growth(struct range pages)
{
    uintptr_t cut = round_up(pages.begin + 1, HUGE_GRAIN);
    if (cut >= pages.end)
        cut = pages.begin + page_size();
    if (cut < pages.end)
        pages_advise((struct range){pages.begin, cut}, MADV_RANDOM);
}

static struct range step_at(uintptr_t address, struct range pages)
{
    return (struct range){address, min_size(round_up(address + 1, STEP), pages.end)};
}

/* `call` is pread or pwrite. */
static bool transfer(long call, int file, struct range offsets, uintptr_t memory)
{
    while (!range_is_empty(offsets)) {
        long done = syscall(call, file, memory, range_size(offsets), offsets.begin);
        if (done <= 0)
            return false;
        offsets.begin += (size_t)done;
        memory += (size_t)done;
    }
    return true;
}

/* Writes the used pages to the file, and sets a bit of `full` for each huge page that is wholly
 * used. */
static bool write_used(const struct mover *mover, struct range step, uint32_t *full)
{
    for (struct range run; usage_next(mover->usage, &step, &run);) {
        if (!transfer(SYS_pwrite64, mover->file, run, run.begin))
            return false;
        struct range blocks = range_within(run, HUGE_GRAIN);
        for (uintptr_t at = blocks.begin; at < blocks.end; at += HUGE_GRAIN)
            *full |= UINT32_C(1) << (at % STEP / HUGE_GRAIN);
    }
    return true;
}

static bool step_in(const struct mover *mover, struct range step)
{
    uint32_t full = 0;
    backing_punch(step);
    sigset_t signals = signals_block_all();
    bool moved = write_used(mover, step, &full) &&
                 map_over(step, PROT_READ | PROT_WRITE, MAP_SHARED, mover->file);
    signals_restore(&signals);
    if (!moved) {
        backing_punch(step);
        return false;
    }
    /* The original pages may have been huge, so keep the program's own accesses as fast. */
    if (full != 0 && pages_huge_allowed())
        for (; full != 0; full &= full - 1) {
            uintptr_t at = round_down(step.begin, STEP) + (size_t)__builtin_ctz(full) * HUGE_GRAIN;
            pages_make_huge((struct range){at, at + HUGE_GRAIN});
        }
    return true;
}

bool move_in(const struct mapping *mapping)
{
    struct range pages = mapping->pages;
    struct usage usage;
    struct mover mover = {backing_descriptor(), &usage, page_size(), 0};
    struct rlimit limit;
    if (mover.file < 0 || !file_limit_lift(&limit))
        return false;
    usage_open(&usage, mapping);
    struct range done = {pages.begin, pages.begin};
    while (done.end < pages.end && step_in(&mover, step_at(done.end, pages)))
        done.end = step_at(done.end, pages).end;
    usage_close(&usage);
    file_limit_restore(&limit);
    if (!range_is_empty(done)) {
        tell_watchers(done);
        forbid_growth(done);
    }
    return done.end == pages.end;
}

/* Holes and pages of zeros take no memory in the copy, which is private and anonymous. */
static bool read_used(int file, struct range pages, uintptr_t to, size_t page)
{
    struct range rest = pages;
    for (struct range run = {0, 0}; backing_next_data(file, &rest, &run);) {
        uintptr_t at = to + (run.begin - pages.begin);
        if (!transfer(SYS_pread64, file, run, at))
            return false;
        for (uintptr_t end = at + range_size(run); at < end; at += page) {
            uintptr_t zeros = at;
            while (at < end && usage_is_zero(at, page))
                at += page;
            if (at > zeros)
                syscall(SYS_madvise, zeros, at - zeros, MADV_DONTNEED);
        }
    }
    return true;
}

UNCHECKED static void copy_words(char *to, struct range pages)
{
    const volatile uint64_t *words = (const void *)pointer_to(pages.begin);
    for (size_t i = 0; i < (pages.end - pages.begin) / sizeof *words; i++)
        ((uint64_t *)(void *)to)[i] = words[i];
}

static char *map_scratch(size_t size)
{
    char *scratch = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return scratch == MAP_FAILED ? NULL : scratch;
}

char *move_copy(const struct mapping *mapping)
{
    char *copy = map_scratch(range_size(mapping->pages));
    if (!copy)
        return NULL;
    int file = mapping->kind == MAPPING_POOL ? backing_descriptor() : -1;
    if (file >= 0 && read_used(file, mapping->pages, (uintptr_t)copy, page_size()))
        return copy;
    if (!(mapping->protection & PROT_READ)) {
        munmap(copy, range_size(mapping->pages));
        return NULL;
    }
    struct usage usage;
    usage_open(&usage, mapping);
    struct range rest = mapping->pages;
    for (struct range run; usage_next(&usage, &rest, &run);)
        copy_words(copy + (run.begin - mapping->pages.begin), run);
    usage_close(&usage);
    return copy;
}

bool move_replace(const struct mapping *mapping, char *copy)
{
    size_t size = range_size(mapping->pages);
    return syscall(SYS_mprotect, copy, size, (long)mapping->protection) == 0 &&
           syscall(SYS_mremap, copy, size, size, (long)(MREMAP_MAYMOVE | MREMAP_FIXED),
                   mapping->pages.begin) != -1;
}

static bool step_out(const struct mover *mover, const struct mapping *step)
{
    uintptr_t copy = step->pages.begin + mover->to_copy;
    sigset_t signals = signals_block_all();
    bool moved = read_used(mover->file, step->pages, copy, mover->page) &&
                 move_replace(step, pointer_to(copy));
    signals_restore(&signals);
    return moved;
}

static bool step_out_alone(const struct mover *mover, const struct mapping *step)
{
    sigset_t signals = signals_block_all();
    bool moved = map_over(step->pages, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1) &&
                 read_used(mover->file, step->pages, step->pages.begin, mover->page);
    if (!moved)
        map_over(step->pages, step->protection, MAP_SHARED, mover->file);
    signals_restore(&signals);
    return moved;
}

UNCHECKED static void dirty_pages(struct range pages, size_t page)
{
    for (uintptr_t at = pages.begin; at < pages.end; at += page) {
        volatile char *byte = pointer_to(at);
        char seen = *byte;
        /* This stores the value that is already there, so it needs no ordering. */
        while (!__atomic_compare_exchange_n(byte, &seen, seen, false, __ATOMIC_RELAXED,
                                            __ATOMIC_RELAXED))
            continue;
    }
}

/* Remaps the pages as private, while other threads may write. A write before the remapping is in
 * the file, and a write after it copies the page from the file, so none is lost. Once every page
 * has been copied, the file's pages can be freed. */
static bool step_detach(const struct mover *mover, const struct mapping *step)
{
    if (!map_over(step->pages, PROT_READ | PROT_WRITE, MAP_PRIVATE, mover->file))
        return false;
    if (pages_advise(step->pages, MADV_POPULATE_WRITE) != 0)
        dirty_pages(step->pages, mover->page);
    return true;
}

/* Moves the mapping out of the pool in steps, each by `way`. Returns how many bytes were moved. */
static size_t leave_by(bool (*way)(const struct mover *, const struct mapping *),
                       const struct mapping *mapping, const char *copy)
{
    struct range pages = mapping->pages;
    struct mover mover = {backing_descriptor(), NULL, page_size(), (uintptr_t)copy - pages.begin};
    struct mapping step = *mapping;
    uintptr_t at = pages.begin;
    for (; mover.file >= 0 && at < pages.end; at = step.pages.end) {
        step.pages = step_at(at, pages);
        if (!way(&mover, &step))
            break;
        if (step.protection != (PROT_READ | PROT_WRITE))
            mprotect(pointer_to(at), range_size(step.pages), step.protection);
        backing_punch(step.pages);
        tell_watchers(step.pages);
    }
    return at - pages.begin;
}

/* All steps come from one scratch mapping, so the kernel merges them and mremap can grow them. */
bool move_out(const struct mapping *mapping)
{
    size_t size = range_size(mapping->pages);
    char *copy = map_scratch(size);
    if (!copy)
        return false;
    size_t moved = leave_by(step_out, mapping, copy);
    if (moved < size)
        munmap(copy + moved, size - moved);
    return moved == size;
}

bool move_out_alone(const struct mapping *mapping)
{
    return leave_by(step_out_alone, mapping, NULL) == range_size(mapping->pages);
}

bool move_detach(const struct mapping *mapping)
{
    size_t moved = leave_by(step_detach, mapping, NULL);
    forbid_growth(mapping->pages);
    return moved == range_size(mapping->pages);
}
