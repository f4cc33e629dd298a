/* How the PEs are dealt out to hosts and to their parts, and what each is bound to. */
#ifndef FARSIDE_OSHRUN_MAPPING_H
#define FARSIDE_OSHRUN_MAPPING_H

#include "base/compiler.h"

/* The parts of a machine, from small to large. PART_NONE is only for binding. */
enum part {
    PART_UNSAID,
    PART_NONE,
    PART_HWTHREAD,
    PART_CORE,
    PART_L1,
    PART_L2,
    PART_L3,
    PART_NUMA,
    PART_SOCKET,
    PARTS
};

extern const char *const part_names[PARTS];

/* A count of zero was not given. */
struct mapping {
    enum part map_by, bind_to;
    int per_part;    /* PEs on each part of `map_by` */
    int per_node;    /* PEs on each host */
    bool goes_round; /* more PEs than that go round the hosts again, and are no mistake */
    bool by_node;    /* consecutive PEs go to different hosts */
    int cpus;        /* cores for each PE, or hardware threads if those count */
    int width;       /* parts of `bind_to` for each PE; mapping_settle sets it from `cpus` too */
    bool counts_hwthreads, reports;
    const char *rank_by;
};

int mapping_read_map_by(struct mapping *mapping, const char *text);
int mapping_read_bind_to(struct mapping *mapping, const char *text);
/* Fills in what the options imply together. `bind_to` stays unsaid if the PEs are to be bound only
 * when they fit. */
int mapping_settle(struct mapping *mapping);

/* What counts as one processor. */
static inline enum part mapping_cpu(const struct mapping *mapping)
{
    return mapping->counts_hwthreads ? PART_HWTHREAD : PART_CORE;
}

#endif
