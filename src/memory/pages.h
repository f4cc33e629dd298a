/* Placing large sparse mappings, and asking for huge pages. */
#ifndef FARSIDE_MEMORY_PAGES_H
#define FARSIDE_MEMORY_PAGES_H

#include "memory/range.h"
#include <sys/mman.h>

/* Newer than some systems' headers. An older kernel answers EINVAL. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* The bits of an entry of /proc/self/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define PAGE_EXCLUSIVE (UINT64_C(1) << 56)

/* Disables sanitizers in code that reads whole pages, including other objects and their padding. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread"), noinline))

/* Inaccessible addresses that start on a multiple of `alignment`, or NULL and errno. */
char *pages_place(size_t size, size_t alignment);
/* Maps a file over addresses from pages_place, and excludes it from core dumps, which would fill
 * its holes. On failure it unmaps the addresses and sets errno. */
bool pages_map_sparse(char *place, size_t size, int file, uint64_t offset);
/* The same over addresses that stay reserved after a failure, and that other threads will use with
 * no synchronisation that ThreadSanitizer can see. */
bool pages_map_over(char *place, size_t size, int file, uint64_t offset);
/* A sparse mapping starts inaccessible. Only the parts in use are opened, because mlockall makes
 * every accessible page resident. */
bool pages_open(void *base, size_t size);
bool pages_close(void *base, size_t size);

static inline int pages_advise(struct range pages, int advice)
{
    return madvise(pointer_to(pages.begin), range_size(pages), advice);
}

/* A registration cache keeps a key valid after it is closed. Caches drop pages that are remapped,
 * so this makes an mremap call that changes nothing. */
static inline void pages_evict_from_caches(struct range bytes)
{
    struct range pages = range_around(bytes, page_size());
    (void)mremap(pointer_to(pages.begin), range_size(pages), range_size(pages), 0);
}

/* Whether all these pages are resident, private and of no file. Unlike a search of the mappings,
 * it is quick on every kernel. */
bool pages_are_anonymous(struct range pages);

bool pages_huge_allowed(void);
/* The size of a transparent huge page: 2 MiB with pages of 4 KiB, but 512 MiB with Arm's of 64. */
size_t huge_page_size(void);
/* Tries to make huge pages of those that lie wholly within a mapped range of the pool. */
void pages_make_huge(struct range pages);

#endif
