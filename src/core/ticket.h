/* A fair lock for readers and writers, in a region's header.
 *
 * Requests and releases are counted alike: writers in the low half, readers in the high. A ticket
 * is the count of requests before it. A writer goes when all of those have been released, and a
 * reader when the writers among them have. */
#ifndef FARSIDE_CORE_TICKET_H
#define FARSIDE_CORE_TICKET_H

#include "core/region_header.h"
#include <farside.h>

static inline uint64_t ticket_weight(int mode)
{
    return mode == FAR_LOCK_SHARED ? UINT64_C(1) << 32 : 1;
}

static inline uint64_t ticket_take(struct region_header *header, int mode)
{
    return atomic_fetch_add(&header->lock_requests, ticket_weight(mode));
}

/* Takes a ticket only if it would be called at once. Releases are never ahead of requests, so if
 * the requests are still these, so are the releases. */
static inline bool ticket_try_exclusive(struct region_header *header)
{
    uint64_t releases = atomic_load(&header->lock_releases);
    return atomic_compare_exchange_strong(&header->lock_requests, &releases,
                                          releases + ticket_weight(FAR_LOCK_EXCLUSIVE));
}

/* Pairs with ticket_return. */
static inline bool ticket_is_called(const struct region_header *header, int mode, uint64_t ticket)
{
    uint64_t releases = atomic_load(&header->lock_releases);
    return mode == FAR_LOCK_SHARED ? (uint32_t)releases == (uint32_t)ticket : releases == ticket;
}

/* False only if nobody holds the lock in this mode, or waits to. Releases are read first, so that
 * they are never ahead of the requests. */
static inline bool ticket_is_out(const struct region_header *header, int mode)
{
    uint64_t releases = atomic_load(&header->lock_releases);
    uint64_t out = atomic_load(&header->lock_requests) - releases;
    return (mode == FAR_LOCK_SHARED ? out >> 32 : (uint32_t)out) != 0;
}

static inline void ticket_return(struct region_header *header, int mode)
{
    atomic_fetch_add(&header->lock_releases, ticket_weight(mode));
}

#endif
