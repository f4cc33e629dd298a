/* Ranges of addresses. */
#ifndef FARSIDE_MEMORY_RANGE_H
#define FARSIDE_MEMORY_RANGE_H

#include "base/compiler.h"
#include <unistd.h>

/* The unit in which large ranges are laid out. huge_page_size is a multiple of it. */
#define HUGE_GRAIN (2 * MIB)

static inline size_t page_size(void)
{
    return (size_t)getpagesize();
}

struct range {
    uintptr_t begin, end;
};

static inline char *pointer_to(uintptr_t address)
{
    return (char *)address;
}

static inline struct range range_at(const void *base, size_t size)
{
    return (struct range){(uintptr_t)base, (uintptr_t)base + size};
}

static inline bool range_is_empty(struct range range)
{
    return range.begin >= range.end;
}

static inline size_t range_size(struct range range)
{
    return range_is_empty(range) ? 0 : range.end - range.begin;
}

static inline bool range_has(struct range range, uintptr_t address)
{
    return range.begin <= address && address < range.end;
}

static inline bool range_covers(struct range outer, struct range inner)
{
    return outer.begin <= inner.begin && inner.end <= outer.end;
}

static inline struct range range_overlap(struct range a, struct range b)
{
    return (struct range){max_size(a.begin, b.begin), min_size(a.end, b.end)};
}

/* The aligned units that a range touches, and those that lie wholly within it. */
static inline struct range range_around(struct range range, size_t unit)
{
    return (struct range){round_down(range.begin, unit), round_up(range.end, unit)};
}

static inline struct range range_within(struct range range, size_t unit)
{
    return (struct range){round_up(range.begin, unit), round_down(range.end, unit)};
}

#endif
