/* A parcel: all the ledgers of a PE, in a form that means something to another process.
 *
 * It is a `parcel_head`, then for each ledger a `ledger_head` followed by its cells, its sites and
 * its slices. Each site is followed by two strings, padded together to a multiple of 8 bytes. */
#ifndef FARSIDE_INSPECT_PROFILE_PARCEL_H
#define FARSIDE_INSPECT_PROFILE_PARCEL_H

#include "inspect/profile/ledger.h"

/* All that a PE has recorded, and where that is to go. */
struct records {
    far_job *job;
    char *page_path, *trace_path; /* either may be NULL */
    int64_t origin_ns;
    pthread_mutex_t lock; /* guards the list, and is each ledger's lock */
    struct ledger *ledgers;
};

struct parcel_head {
    int64_t origin_ns;
    uint64_t ledgers;
};

struct ledger_head {
    struct totals totals;
    uint64_t thread, waiting_ns, calls_left_out;
    uint64_t cells, sites, slices;
};

struct parcel_cell {
    uint64_t process;
    struct cell cell;
};

struct parcel_site {
    struct cost cost;
    uint64_t offset, text_size; /* the text is the call, then the path of the program or library */
};

/* To be freed. NULL, with no size, if memory has run out. */
char *parcel_pack(struct records *records, size_t *size);

static inline const void *parcel_take(const char **at, size_t size)
{
    *at += size;
    return *at - size;
}

#endif
