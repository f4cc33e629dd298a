/* Late adoption: memory that nobody asked to adopt is adopted once its traffic has paid for it. */
#ifndef FARSIDE_MEMORY_ADOPT_EARNED_H
#define FARSIDE_MEMORY_ADOPT_EARNED_H

#include "memory/adopt/share.h"
#include "memory/range.h"

/* Credits the share of `bytes` with the `ns` that direct access to `address` would have saved.
 * Returns true if it has then adopted the whole pages within `bytes`, which it does only where no
 * program could tell. Only one thread of the process may call it. */
bool share_earn(struct share *share, struct range bytes, uintptr_t address, int64_t ns);

#endif
