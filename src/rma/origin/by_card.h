/* Puts, gets and atomics that the network card carries out, without the target's processor. */
#ifndef FARSIDE_RMA_ORIGIN_BY_CARD_H
#define FARSIDE_RMA_ORIGIN_BY_CARD_H

#include "core/device_ops.h"
#include "core/update.h"
#include "net/card.h"
#include "rma/origin/operation.h"

/* An observer must see each command at its target, and an ordered job would fence each transfer.
 * A read-only part gives out no key: see rma/target/grant.c. */
static inline bool card_is_candidate(const struct operation *operation, const far_region *region)
{
    const far_job *job = operation->job;
    const struct region_part *part = region_part(region, operation->rank);
    return card_is_present(job) && !job_is_outsider(job, operation->process) &&
           !is_neighbour(&job->peers, operation->process) && !part->is_device &&
           !part->is_read_only && !operation->is_staging && !job->observer && !job->ordered &&
           job->settings.way != WAY_AGENT && !network_is_left_to_agent(job);
}

/* Posts the start of a checked range, or all of it, and returns how many bytes. The rest has to go
 * in commands. */
size_t transfer_by_card(struct operation *operation, far_region *region, enum direction direction,
                        size_t offset, char *local, size_t size);
/* Posts a checked update of one element. Returns false if it has to go in a command. */
bool update_by_card(struct operation *operation, far_region *region, size_t offset,
                    const struct update *update);

#endif
