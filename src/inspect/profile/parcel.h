/* A parcel: all the ledgers of a PE, in a form that means something to another process.
 *
 * It is a `parcel_head`, then for each ledger a `ledger_head` followed by its cells, its sites and
 * its slices. Each site is followed by two strings, padded together to a multiple of 8 bytes. */
#ifndef FARSIDE_INSPECT_PROFILE_PARCEL_H
#define FARSIDE_INSPECT_PROFILE_PARCEL_H

#include "inspect/profile/ledger.h"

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

/* To be freed. NULL if memory has run out. */
char *parcel_pack(const struct ledger *ledgers, int processes, int64_t origin_ns, size_t *size);

static inline const void *parcel_take(const char **at, size_t size)
{
    *at += size;
    return *at - size;
}

#endif
