/* The quick path for a word of a neighbour's that is not direct. Its round trip is so short that
 * the steps of a general operation would be a tenth of it. */
#ifndef FARSIDE_RMA_ORIGIN_LONE_H
#define FARSIDE_RMA_ORIGIN_LONE_H

#include "core/message.h"

/* Posts a command of 1 to 8 bytes, which a flush completes. `payload` has the command's `size`, and
 * `fetched` gets as much; either is NULL if the command has none. Returns false if the operation
 * needs the slow path, which also reports any error. */
bool lone_post(far_context *context, far_region *region, int rank, struct command command,
               const void *payload, void *fetched);

#endif
