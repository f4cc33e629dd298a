/* A transaction holds the locks for adopting or restoring pages, and records which pages other
 * threads could write meanwhile. */
#ifndef FARSIDE_MEMORY_ADOPT_TRANSACTION_H
#define FARSIDE_MEMORY_ADOPT_TRANSACTION_H

#include "memory/adopt/conditions.h"
#include "memory/adopt/move.h"
#include "memory/process.h"

struct transaction {
    bool has_quiesced;
    bool inspected;
    bool is_careful;       /* some pages have been adopted unasked, or are about to be */
    share_reason obstacle; /* why nothing may move */
    struct range bytes;
    struct other_threads others;
    struct process process;
    struct range quiet; /* the pages that nobody else writes to */
};

/* `bytes` is the memory that is being acquired or released. */
void transaction_begin(struct transaction *transaction, struct range bytes,
                       struct other_threads others);
void transaction_end(struct transaction *transaction);

/* Why no page may move now, or SHARE_WHOLE. The first call fills in `process` and `quiet`. */
share_reason transaction_obstacle(struct transaction *transaction);

/* Restores the unused adopted pages among `likely`, and then any others. Pages that cannot be
 * restored safely now are left for a later transaction. */
void restore_idle(struct transaction *transaction, struct range likely);
/* Returns to the system the unused adopted pages that the program has unmapped. It needs only the
 * backing's lock. */
void restore_release_unmapped(void);

#endif
