/* Updates that a target hands to its own card, because the card's atomics are not atomic with the
 * processor's.
 *
 * Origins give the card what it can do alone, and send all else as commands. If a peer may hold a
 * key to the word, such a command becomes a loop of compare-and-swaps through the target's card. If
 * the word is not registered, no card can reach it, and the processor does the update. */
#ifndef FARSIDE_RMA_TARGET_LOOPBACK_H
#define FARSIDE_RMA_TARGET_LOOPBACK_H

#include "core/update.h"

/* One compare-and-swap. It comes from malloc. */
struct loopback;

/* For the progressing thread. It updates the aligned word at `offset`. After FAR_ERR_BUSY, call it
 * again with the same update and the same `*loopback`, which starts as NULL. */
int loopback_update(far_region *region, size_t offset, const struct update *update,
                    struct loopback **loopback);
/* Frees `*loopback`, if there is one. Returns false if the card still uses it. */
bool loopback_drop(struct loopback **loopback);

#endif
