/* Standing registrations at their owner: it registers a piece of a region when a peer first asks
 * for its key, and remembers who holds that key.
 *
 * A card that is shown a dead key breaks its connection. So before memory goes from a region that
 * peers still use, its keys are recalled, and each holder answers once its transfers have ended. */
#ifndef FARSIDE_RMA_TARGET_GRANT_H
#define FARSIDE_RMA_TARGET_GRANT_H

#include "core/region.h"
#include "memory/range.h"

/* For the progressing thread. */
void grant_take_request(far_job *job, const struct message *message, size_t size);
void grant_take_return(far_job *job, const struct message *message, size_t size);
/* A process that counts as dead may only be stopped. This recalls every key that it holds, without
 * waiting, and each ends once the living have returned it. */
void grants_withdraw_from_dead(far_job *job);

/* For the progressing thread, which alone makes grants: names some bytes of one piece to this
 * process's own card, until grant_release. `*grant` is NULL if they are not registered. It returns
 * FAR_ERR_BUSY while their key is about to end. */
struct grant;
struct remote_buffer;
int grant_acquire(far_region *region, struct range offsets, struct grant **grant,
                  struct remote_buffer *remote);
void grant_release(struct grant *grant);

/* Recalls and ends the keys for these offsets, which may wait for their holders' agents. The region
 * grants no key until grants_resume. */
void grants_suspend(far_region *region, struct range offsets);
void grants_resume(far_region *region);
/* Ends all keys without a recall, when no member will use the region again. */
void grants_close(far_region *region);

#endif
