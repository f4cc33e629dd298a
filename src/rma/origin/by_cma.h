/* Puts and gets by cross-memory attach, on a neighbour's memory that is not mapped here. */
#ifndef FARSIDE_RMA_ORIGIN_BY_CMA_H
#define FARSIDE_RMA_ORIGIN_BY_CMA_H

#include "core/cma.h"
#include "rma/origin/operation.h"

/* The kernel copies more slowly than memcpy, so a target that is waiting anyway takes half. */
#define LEAST_SHARED_COPY (64 * KIB)

/* The kernel may split or repeat a store, so a word, which must arrive whole, takes a command. An
 * operation's parts may overlap, so none may overtake an earlier one. */
static inline bool cma_is_candidate(const struct operation *operation, size_t block)
{
    return block > sizeof(uint64_t) && !operation->has_commands &&
           cma_may_work(operation->job, operation->process);
}

/* Moves leading blocks, which lie in one span, if that is quicker than commands. A block of at
 * least LEAST_SHARED_COPY must come alone, and may be moved in part. Returns how many bytes it has
 * moved. Like a direct access, the transfer is complete at once, and may overtake the context's
 * commands. */
size_t transfer_by_cma(struct operation *operation, far_region *region, enum direction direction,
                       size_t offset, char *local, far_strides strides);

#endif
