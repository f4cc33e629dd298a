/* The messages of a client: an outsider that has connected to one published region. */
#ifndef FARSIDE_RMA_TARGET_CLIENT_H
#define FARSIDE_RMA_TARGET_CLIENT_H

#include "core/region.h"

/* Passes a batch to the executor. Returns false, with nothing done, for any other message, for a
 * batch that asks for more than the region's memory and its queue, and once too much is held. */
bool client_take(far_region *region, const struct message *message, size_t size);
/* For the progressing thread. Whether nothing that a dead client has sent can still touch memory.
 */
bool client_is_done(far_job *job, int process);

#endif
