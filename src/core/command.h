/* Single commands, at their target. */
#ifndef FARSIDE_CORE_COMMAND_H
#define FARSIDE_CORE_COMMAND_H

#include "core/region.h"

/* Whether all of it is commands that make sense by themselves, and their answers fit a reply. */
bool batch_is_well_formed(const struct message *batch, size_t size);

/* Checks the command against the region and carries it out, writing what it fetches to `fetched`.
 * FAR_ERR_BUSY means that nothing was done, and it is to be tried again. Locks are not for this. */
int command_run(far_region *region, int origin, const struct command *command, char *fetched);

/* The same for the two kinds that take the wire, which may set `*transfer`, for wire_finish. */
struct wire_transfer;
int command_run_wire(far_region *region, int origin, const struct command *command,
                     struct wire_transfer **transfer);

#endif
