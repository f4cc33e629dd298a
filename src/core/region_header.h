/* The state that each member keeps for a region, in memory that its neighbours map. */
#ifndef FARSIDE_CORE_REGION_HEADER_H
#define FARSIDE_CORE_REGION_HEADER_H

#include "base/eventcount.h"
#include "memory/adopt/conditions.h"

enum { HOT_CELL_BITS = 3, HOT_CELLS = 1 << HOT_CELL_BITS };

/* See ticket.h. */
struct ticket_lock {
    _Atomic uint64_t requests, releases;
    _Atomic int64_t stalled_since_ns[2]; /* for each mode */
};

/* One of a member's attachments, which its neighbours can read instead of asking for it. The words
 * are a struct attachment_record. `version` is odd while they are valid; see attachment.c. */
enum { PUBLISHED_ATTACHMENTS = 4, RECORD_WORDS = 5 };
struct published_attachment {
    _Atomic uint64_t version, words[RECORD_WORDS];
};

/* Where the member's part is, for the neighbours that map it. It never changes. */
struct region_extent {
    uint64_t key; /* the region's */
    uint64_t base, direct_base, direct_size;
    share_reason reason;
};

struct region_header {
    /* The lock guards the three fields after it, and changes of `hot_cells`; see atomics_lock.h. */
    _Alignas(CACHE_PAIR) _Atomic uint32_t atomics_lock;
    uint16_t repeats;
    bool has_hot_cells;
    uint64_t latest_cell;
    _Alignas(CACHE_PAIR) _Atomic uint32_t lock_waiters_by_agent;
    struct ticket_lock locks[2];
    _Alignas(CACHE_PAIR) _Atomic uint64_t detaches;
    struct published_attachment published[PUBLISHED_ATTACHMENTS];
    _Atomic uint64_t hot_cells[HOT_CELLS];
    /* The part that was adopted late. The store of its size publishes its offset. */
    _Atomic size_t adopted_size;
    size_t adopted_offset;
    _Alignas(CACHE_PAIR) _Atomic int64_t reported_ns; /* see traffic.h */
    _Atomic size_t reported_offset;
    struct region_extent extent;
    _Alignas(CACHE_PAIR) struct eventcount word_lock_eventcounts[128];
};

/* A range of a neighbour's memory that this process may access directly. In a dynamic region it
 * stays valid until the header's count of detaches changes. */
struct direct_range {
    size_t offset, size;
    char *pointer;
    struct region_header *header;
    uint64_t detaches;
};

#endif
