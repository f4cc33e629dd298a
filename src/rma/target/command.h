/* Single commands, at their target. */
#ifndef FARSIDE_RMA_TARGET_COMMAND_H
#define FARSIDE_RMA_TARGET_COMMAND_H

#include "base/element.h"
#include "core/region.h"

/* Whether the batch holds only valid commands, and their answers fit one reply. */
bool batch_is_well_formed(const struct message *batch, size_t size);

/* Checks the command against the region and executes it, writing any fetched data to `fetched`.
 * FAR_ERR_BUSY means that nothing was done and the caller must retry. It does not handle locks. */
int command_run(far_region *region, int origin, const struct command *command, char *fetched);

/* Like command_run, for a rendezvous. If it sets `*transfer`, go on with rendezvous_finish. */
struct rendezvous_transfer;
int command_run_rendezvous(far_region *region, int origin, const struct command *command,
                           struct rendezvous_transfer **transfer);

/* Whether it is an update that the processor may not simply carry out. */
static inline bool command_is_for_card(const far_region *region, const struct command *command)
{
    bool updates =
        command->kind == COMMAND_COMPARE_SWAP ||
        ((command->kind == COMMAND_ACCUMULATE || command->kind == COMMAND_ACCUMULATE_STRIDED) &&
         command->op != FAR_READ);
    return region_has_exclusive_atomics(region) && updates && !region->device &&
           element_size(command->type) == CARD_WORD;
}

/* Like command_run, for such an update. `loopback` is as for loopback_update. */
struct loopback;
int command_run_by_card(far_region *region, const struct command *command, char *fetched,
                        struct loopback **loopback);

/* Executes the run of similar one-word writes at the start of the `room` bytes. It stops at any
 * that needs an answer or a lock, or would fail. Returns how many bytes it consumed. */
size_t command_run_words(far_region *region, const struct command *first, size_t room);

/* Checks a forwarded command against the neighbour's part of the region, and executes it there.
 * FAR_ERR_MEMORY means that the command is valid, but that part could not be mapped. */
int command_run_forwarded(far_region *region, const struct command *command);

/* Prefetching overlaps the cache misses of scattered updates. A bad address is harmless. */
static inline void command_prefetch(const far_region *region, const struct command *command)
{
    __builtin_prefetch((const void *)((uintptr_t)region->base + command->offset), 1);
}

#endif
