/* Placing large sparse mappings, and asking for huge pages. */
#include "memory/pages.h"

#include "base/settings.h"
#include "memory/process.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

char *pages_place(size_t size, size_t alignment)
{
    size_t slack = alignment - page_size();
    if (size > SIZE_MAX - slack) {
        errno = ENOMEM;
        return NULL;
    }
    char *wide = mmap(NULL, size + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (wide == MAP_FAILED)
        return NULL;
    /* Take the highest aligned address: the kernel allocates downward, so neighbours can then
     * merge. */
    size_t before = round_down((uintptr_t)wide + slack, alignment) - (uintptr_t)wide;
    if (before > 0)
        munmap(wide, before);
    if (before < slack)
        munmap(wide + before + size, slack - before);
    return wide + before;
}

static int first_protection(void)
{
    return process_under_valgrind() ? PROT_READ | PROT_WRITE : PROT_NONE;
}

static bool make_sparse(char *place, size_t size)
{
    munlock(place, size);
    madvise(place, size, MADV_DONTDUMP);
    return true;
}

bool pages_map_sparse(char *place, size_t size, int file, uint64_t offset)
{
    if (mmap(place, size, first_protection(), MAP_SHARED | MAP_FIXED, file, (off_t)offset) !=
        MAP_FAILED)
        return make_sparse(place, size);
    int cause = errno;
    munmap(place, size);
    errno = cause;
    return false;
}

/* ThreadSanitizer would count libc's mmap as a write. */
bool pages_map_over(char *place, size_t size, int file, uint64_t offset)
{
    return syscall(SYS_mmap, place, size, (long)first_protection(), (long)(MAP_SHARED | MAP_FIXED),
                   (long)file, offset) != -1 &&
           make_sparse(place, size);
}

/* Valgrind would take seconds for each change, so there the pages are always accessible. QEMU
 * refuses an empty range. */
static bool protect(void *base, size_t size, int protection)
{
    return size == 0 || process_under_valgrind() || mprotect(base, size, protection) == 0;
}

bool pages_open(void *base, size_t size)
{
    return protect(base, size, PROT_READ | PROT_WRITE);
}

bool pages_close(void *base, size_t size)
{
    return protect(base, size, PROT_NONE);
}

/* The C library's calls would be cancellation points. */
bool pages_are_anonymous(struct range pages)
{
    uint64_t states[256];
    long file = syscall(SYS_openat, AT_FDCWD, OWN_PROC("pagemap"), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool are = true;
    for (size_t at = pages.begin / page_size(), end = pages.end / page_size(); are && at < end;) {
        size_t count = min_size(end - at, COUNT_OF(states));
        long size = (long)(count * sizeof *states);
        are = syscall(SYS_pread64, file, states, size, at * sizeof *states) == size;
        /* A device's page is of no file either, but is never exclusive. */
        for (size_t i = 0; are && i < count; i++)
            are = (states[i] & (PAGE_PRESENT | PAGE_OF_FILE | PAGE_EXCLUSIVE)) ==
                  (PAGE_PRESENT | PAGE_EXCLUSIVE);
        at += count;
    }
    syscall(SYS_close, file);
    return are;
}

bool pages_huge_allowed(void)
{
    struct settings settings;
    (void)settings_read(&settings); /* joining a job reports a bad value */
    return settings.huge_pages;
}

size_t huge_page_size(void)
{
    static _Atomic size_t known;
    size_t size = known;
    if (size != 0)
        return size;
    char text[32];
    if (read_text("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", text, sizeof text))
        size = strtoull(text, NULL, 10);
    size = max_size(size, HUGE_GRAIN);
    known = size;
    return size;
}

void pages_make_huge(struct range pages)
{
    pages = range_within(pages, huge_page_size());
    /* Before Linux 6.1 only khugepaged can do it, where shmem_enabled says advise. */
    if (!range_is_empty(pages) && pages_advise(pages, MADV_COLLAPSE) != 0 && errno == EINVAL)
        pages_advise(pages, MADV_HUGEPAGE);
}
