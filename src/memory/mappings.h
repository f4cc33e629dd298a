/* What the kernel says is mapped in this process. All but the last call need the backing's
 * lock. */
#ifndef FARSIDE_MEMORY_MAPPINGS_H
#define FARSIDE_MEMORY_MAPPINGS_H

#include "memory/range.h"

enum mapping_kind {
    MAPPING_ANONYMOUS, /* private, and zero where it was never touched */
    MAPPING_POOL,      /* the backing, each byte at its own address */
    MAPPING_DETACHED,  /* the same but private, as move_detach leaves it */
    MAPPING_ORPHANED,  /* shared, from a backing that was closed or is a parent's */
    MAPPING_STACK,
    MAPPING_FILE, /* private */
    MAPPING_SHARED
};

struct mapping {
    struct range whole;
    struct range pages; /* the part that was asked about */
    int protection;
    enum mapping_kind kind;
    bool writes_through; /* it is a shared mapping of a device, or of a file that may be on disk */
    bool is_heap;        /* it lies below the program break */
};

struct mappings {
    int file;
    bool as_text;      /* the kernel cannot be asked for one mapping */
    bool ignores_pool; /* `kind` is not needed, so neither is the lock */
    bool failed;
    size_t used, filled;
    struct mapping latest;
    char text[1024];
};

/* False if /proc cannot be read. */
bool mappings_open(struct mappings *mappings);
void mappings_close(struct mappings *mappings);
/* Without the kernel's query, each search reads the text of every lower mapping. */
bool mappings_are_quick_to_find(void);

/* Finds the first mapping in `rest`, and moves the start of `rest` past it. Addresses must rise
 * from call to call. False if there is none, or if `failed` has been set. */
bool mappings_next(struct mappings *mappings, struct range *rest, struct mapping *mapping);
/* The same, but merged with the following mappings of the same kind and protection. */
bool mappings_next_run(struct mappings *mappings, struct range *rest, struct mapping *run);

/* Whether any of the pages `writes_through`, or /proc cannot tell. The agent asks this, and must
 * not wait for the lock. */
bool mappings_may_write_through(struct range pages);

#endif
