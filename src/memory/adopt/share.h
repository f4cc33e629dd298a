/* A share is the part of some existing memory that peers can map, after adoption if necessary. */
#ifndef FARSIDE_MEMORY_ADOPT_SHARE_H
#define FARSIDE_MEMORY_ADOPT_SHARE_H

#include "memory/adopt/conditions.h"

struct share {
    char *begin; /* within the memory that was asked for, and in the pool until released */
    size_t size; /* zero if none of it is */
    share_reason reason;
    struct other_threads others;
    uint32_t epoch;    /* nonzero if the share keeps pages adopted */
    unsigned refusals; /* see earned.c */
    int64_t earned_ns;
};

/* What the pages must allow. NEEDS_MAPPING is NEEDS_READING with a cheaper and weaker check. */
enum share_needs { NEEDS_WRITING, NEEDS_READING, NEEDS_MAPPING };

struct share_request {
    bool may_adopt;
    enum share_needs needs;
    size_t smallest; /* less than this is not worth adopting */
    struct other_threads others;
};

/* Pages that cannot be adopted without risking a lost write are left out, and `share->reason` says
 * why. The call fails only if the range is not mapped, or lacks what the request needs. */
int share_acquire(void *base, size_t size, const struct share_request *request,
                  struct share *share);
/* The memory keeps its contents, and is private again once no share needs it and that is safe. */
void share_release(struct share *share);

/* Neighbours may write to this process by XPMEM from now on. They cannot be paused while a page
 * moves, so nothing more is adopted. */
void share_stop_adopting(void);

/* Why some of the memory was left out; NULL for SHARE_WHOLE. */
const char *share_reason_text(share_reason reason);

#endif
