/* The memory of batches, which all of a job's contexts take from one bounded pool.
 *
 * One share of the pool is for the lanes' buffers. It is regained by sending their batches early,
 * which needs no peer. The other is for copies of batches that cannot leave yet, and holds their
 * posters back. */
#ifndef FARSIDE_RMA_ORIGIN_BATCH_POOL_H
#define FARSIDE_RMA_ORIGIN_BATCH_POOL_H

#include "rma/origin/lane.h"

/* The caller holds the context's lock in all of these. */

/* Whether the lane may add to the batches that wait. */
bool batch_pool_admits(const struct lane *lane);
/* Enlarges the lane's buffer to at least `length` bytes. If the pool is empty, it drops the lock to
 * refill it, and returns false. */
bool batch_pool_enlarge(struct lane *lane, size_t length);
/* Sends the context's open batches, and gives back their buffers. */
void batch_pool_release(far_context *context);

#endif
