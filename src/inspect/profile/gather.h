/* Bringing every PE's ledgers to the first, which writes the page, the trace and the summary. */
#ifndef FARSIDE_INSPECT_PROFILE_GATHER_H
#define FARSIDE_INSPECT_PROFILE_GATHER_H

#include "inspect/profile/ledger.h"

struct gathering {
    far_job *job;
    const struct ledger *ledgers;
    int64_t origin_ns, ended_ns;
    const char *page_path, *trace_path; /* for the first PE; either may be NULL */
};

/* Collective. */
int gather_and_write(const struct gathering *gathering);

#endif
