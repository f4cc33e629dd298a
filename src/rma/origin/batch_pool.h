/* The memory of batches, which all of a job's contexts take from one bounded pool.
 *
 * One share of the pool is for the lanes' buffers. It is regained by sending their batches early,
 * which needs no peer. The other is for copies of batches that cannot leave yet, and holds their
 * posters back. */
#ifndef FARSIDE_RMA_ORIGIN_BATCH_POOL_H
#define FARSIDE_RMA_ORIGIN_BATCH_POOL_H

#include "core/job.h"

/* Whether a lane to the process may add to the batches that wait. */
bool batch_pool_admits(const far_job *job, int process, bool lane_holds_batches);
/* These count the bytes of buffers. The first returns false if too few are left. */
bool batch_pool_take(far_job *job, size_t size);
void batch_pool_give_back(far_job *job, size_t size);

#endif
