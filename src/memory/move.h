/* Moving pages into the backing and out of it, under the same addresses. The caller holds the
 * backing's lock. A move that fails has left every byte as it was. */
#ifndef FARSIDE_MEMORY_MOVE_H
#define FARSIDE_MEMORY_MOVE_H

#include "memory/mappings.h"

/* Nobody else may write to the pages meanwhile, but for the `guarded` ranges: writers to those are
 * held by `guard`, a descriptor from guard_open. It is negative if there are none. */
bool move_in(const struct mapping *mapping, int guard, const struct range guarded[2]);

/* Three ways out, from the cleanest to the least demanding. */
/* Nobody else reads or writes the pages meanwhile. They merge with their neighbours again. */
bool move_out_alone(const struct mapping *mapping);
/* Nobody else writes them. */
bool move_out_unwritten(const struct mapping *mapping);
/* Anybody may use them. They become a private mapping of the backing, and are all committed. */
bool move_detach(const struct mapping *mapping);

/* A private copy of a shared mapping, or NULL; and putting that in its place, with no lock. */
char *move_copy(const struct mapping *mapping);
bool move_replace(const struct mapping *mapping, char *copy);

#endif
