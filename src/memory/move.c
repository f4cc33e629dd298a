/* Between a copy and the remapping that follows it, a write to the pages would be lost, and the
 * first and last may hold anybody's data. So signals are blocked, nothing but the stack is written,
 * and the kernel is called directly: sanitizers and MPI libraries hook libc's wrappers. */
#include "memory/move.h"

#include "memory/backing.h"
#include "memory/guard.h"
#include "memory/pages.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Reads other people's bytes, and the gaps between them. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread"), noinline))
/* So much moves at a time, which bounds the memory that exists twice and how long writers wait. */
#define STEP (16 * HUGE_PAGE)
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_EXCLUSIVE (UINT64_C(1) << 56)

/* Looking at this many pages is quicker than asking the kernel which are in use. */
enum { FEW_PAGES = 8, PAGES_PER_LOOK = 512 };

struct mover {
    int file;
    int page_map; /* negative if it is no help */
    size_t page;
    int guard;
    const struct range *guarded;
};

static void block_signals(sigset_t *saved)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, saved);
}

static bool map_over(struct range pages, int protection, int flags, int file)
{
    return syscall(SYS_mmap, pages.begin, range_size(pages), (long)protection,
                   (long)(flags | MAP_FIXED), (long)file, file < 0 ? 0 : pages.begin) != -1;
}

/* Registration caches watch libc for addresses whose pages change. This call changes nothing. */
static void tell_watchers(struct range pages)
{
    (void)mremap(pointer_to(pages.begin), range_size(pages), range_size(pages), 0);
}

/* Growing a mapping of the backing, as realloc would, shows parts of the file that belong to other
 * addresses. The kernel refuses if the range is two mappings, which this harmless hint makes it. */
static void forbid_growth(struct range pages)
{
    uintptr_t cut = round_up(pages.begin + 1, HUGE_PAGE);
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

UNCHECKED static bool is_zero(uintptr_t address, size_t size)
{
    const volatile uint64_t *words = (const void *)pointer_to(address);
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (words[i] != 0)
            return false;
    return true;
}

/* `state` is from the page map. A page that was only read, or is guarded, may be empty too. */
static bool is_used(const struct mover *mover, uintptr_t address, uint64_t state)
{
    if ((state & PAGE_PRESENT) && (state & PAGE_EXCLUSIVE))
        return true;
    return (state & (PAGE_PRESENT | PAGE_SWAPPED)) && !is_zero(address, mover->page);
}

/* Sets a bit of `full` for each huge page's worth of the step that was wholly in use. */
static bool write_used(const struct mover *mover, struct range step, uint32_t *full)
{
    uint64_t states[PAGES_PER_LOOK];
    struct range run = {step.begin, step.begin};
    bool known = false;
    for (size_t i = 0; run.end < step.end; i = (i + 1) % PAGES_PER_LOOK) {
        if (i == 0 && mover->page_map >= 0) {
            size_t size = min_size(PAGES_PER_LOOK, (step.end - run.end) / mover->page) * 8;
            known = syscall(SYS_pread64, mover->page_map, states, size,
                            run.end / mover->page * 8) == (long)size;
        }
        if (!is_used(mover, run.end, known ? states[i] : PAGE_PRESENT)) {
            if (!transfer(SYS_pwrite64, mover->file, run, run.begin))
                return false;
            run.begin = run.end + mover->page;
        }
        run.end += mover->page;
        if (run.end % HUGE_PAGE == 0 && run.end - run.begin >= HUGE_PAGE)
            *full |= UINT32_C(1) << ((run.end - 1) % STEP / HUGE_PAGE);
    }
    return transfer(SYS_pwrite64, mover->file, run, run.begin);
}

static bool step_in(const struct mover *mover, struct range step)
{
    struct range guarded[2] = {{0, 0}, {0, 0}};
    for (int i = 0; i < 2 && mover->guard >= 0; i++)
        guarded[i] = range_overlap(mover->guarded[i], step);
    uint32_t full = 0;
    sigset_t signals;
    backing_punch(step);
    block_signals(&signals);
    bool moved = guard_raise(mover->guard, guarded[0]) && guard_raise(mover->guard, guarded[1]) &&
                 write_used(mover, step, &full) &&
                 map_over(step, PROT_READ | PROT_WRITE, MAP_SHARED, mover->file);
    guard_lift(mover->guard, guarded[0]);
    guard_lift(mover->guard, guarded[1]);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    if (!moved) {
        backing_punch(step);
        return false;
    }
    /* The program's own work on these pages may have had huge ones. */
    if (full != 0 && pages_huge_allowed())
        for (; full != 0; full &= full - 1)
            pages_make_huge(round_down(step.begin, STEP) + (size_t)__builtin_ctz(full) * HUGE_PAGE);
    return true;
}

bool move_in(const struct mapping *mapping, int guard, const struct range guarded[2])
{
    struct range pages = mapping->pages;
    struct mover mover = {backing_descriptor(), -1, page_size(), guard, guarded};
    struct rlimit limit;
    if (mover.file < 0 || !file_limit_lift(&limit))
        return false;
    /* An absent page of a file is not an empty one. */
    if (mapping->kind == MAPPING_ANONYMOUS && range_size(pages) > FEW_PAGES * mover.page)
        mover.page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    struct range done = {pages.begin, pages.begin};
    while (done.end < pages.end && step_in(&mover, step_at(done.end, pages)))
        done.end = step_at(done.end, pages).end;
    if (mover.page_map >= 0)
        close(mover.page_map);
    file_limit_restore(&limit);
    if (!range_is_empty(done)) {
        tell_watchers(done);
        forbid_growth(done);
    }
    return done.end == pages.end;
}

/* Holes are skipped, so that they stay untouched in the copy. */
static bool read_used(int file, struct range pages, uintptr_t to, size_t page)
{
    if (range_size(pages) <= page)
        return transfer(SYS_pread64, file, pages, to);
    for (uintptr_t at = pages.begin; at < pages.end;) {
        long data = syscall(SYS_lseek, file, at, SEEK_DATA);
        if (data < 0 || (uintptr_t)data >= pages.end)
            return data >= 0 || errno == ENXIO;
        long hole = syscall(SYS_lseek, file, data, SEEK_HOLE);
        struct range used = {(uintptr_t)data, min_size((uintptr_t)hole, pages.end)};
        if (!transfer(SYS_pread64, file, used, to + (used.begin - pages.begin)))
            return false;
        at = used.end;
    }
    return true;
}

UNCHECKED static void copy_words(char *to, struct range pages)
{
    const volatile uint64_t *words = (const void *)pointer_to(pages.begin);
    for (size_t i = 0; i < (pages.end - pages.begin) / sizeof *words; i++)
        if (words[i] != 0)
            ((uint64_t *)(void *)to)[i] = words[i];
}

char *move_copy(const struct mapping *mapping)
{
    size_t size = range_size(mapping->pages);
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (copy == MAP_FAILED)
        return NULL;
    int file = mapping->kind == MAPPING_POOL ? backing_descriptor() : -1;
    if (file >= 0 && read_used(file, mapping->pages, (uintptr_t)copy, page_size()))
        return copy;
    if (mapping->protection & PROT_READ) {
        copy_words(copy, mapping->pages);
        return copy;
    }
    munmap(copy, size);
    return NULL;
}

bool move_replace(const struct mapping *mapping, char *copy)
{
    size_t size = range_size(mapping->pages);
    return syscall(SYS_mprotect, copy, size, (long)mapping->protection) == 0 &&
           syscall(SYS_mremap, copy, size, size, (long)(MREMAP_MAYMOVE | MREMAP_FIXED),
                   mapping->pages.begin) != -1;
}

static bool step_out_alone(const struct mapping *step, int file)
{
    size_t page = page_size();
    sigset_t signals;
    block_signals(&signals);
    bool moved = map_over(step->pages, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1) &&
                 read_used(file, step->pages, step->pages.begin, page);
    if (!moved)
        map_over(step->pages, step->protection, MAP_SHARED, file);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    return moved;
}

static bool step_out_unwritten(const struct mapping *step, int file)
{
    (void)file;
    sigset_t signals;
    block_signals(&signals);
    char *copy = move_copy(step);
    bool moved = copy && move_replace(step, copy);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    if (copy && !moved)
        munmap(copy, range_size(step->pages));
    return moved;
}

UNCHECKED static void dirty_pages(struct range pages, size_t page)
{
    for (uintptr_t at = pages.begin; at < pages.end; at += page) {
        volatile char *byte = pointer_to(at);
        char seen = *byte;
        /* Stores what is there, so no order is needed. The loop ends once it has stored. */
        while (!__atomic_compare_exchange_n(byte, &seen, seen, false, __ATOMIC_RELAXED,
                                            __ATOMIC_RELAXED))
            continue;
    }
}

/* No write can be lost: one before the remapping is in the file, and one after it copies the page
 * from there. Once every page has been copied, the file's can go. */
static bool step_detach(const struct mapping *step, int file)
{
    if (!map_over(step->pages, PROT_READ | PROT_WRITE, MAP_PRIVATE, file))
        return false;
    if (pages_advise(step->pages, MADV_POPULATE_WRITE) != 0)
        dirty_pages(step->pages, page_size());
    return true;
}

static bool move_out(const struct mapping *mapping, bool (*step_out)(const struct mapping *, int))
{
    int file = backing_descriptor();
    if (file < 0)
        return false;
    struct mapping step = *mapping;
    for (uintptr_t at = mapping->pages.begin; at < mapping->pages.end; at = step.pages.end) {
        step.pages = step_at(at, mapping->pages);
        if (!step_out(&step, file))
            return false;
        if (step.protection != (PROT_READ | PROT_WRITE))
            mprotect(pointer_to(at), range_size(step.pages), step.protection);
        backing_punch(step.pages);
        tell_watchers(step.pages);
    }
    return true;
}

bool move_out_alone(const struct mapping *mapping)
{
    return move_out(mapping, step_out_alone);
}

bool move_out_unwritten(const struct mapping *mapping)
{
    return move_out(mapping, step_out_unwritten);
}

bool move_detach(const struct mapping *mapping)
{
    bool moved = move_out(mapping, step_detach);
    forbid_growth(mapping->pages);
    return moved;
}
