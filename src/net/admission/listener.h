/* A job's published regions, and admitting the clients who have their keys. The job listens from
 * its first publication until it is left, so that it can tell a client that a key has been
 * withdrawn. */
#ifndef FARSIDE_NET_ADMISSION_LISTENER_H
#define FARSIDE_NET_ADMISSION_LISTENER_H

#include "core/job.h"
#include "net/admission/descriptor.h"

/* After outside_open, with cancellation disabled. A published region keeps its descriptor. */
int listener_publish(far_region *region, struct descriptor *descriptor);
/* From its return on, no new client is admitted to the region. */
void listener_withdraw(const far_region *region);
void listener_close(far_job *job);

/* For the agent. The first returns a descriptor to sleep on, or -1, and may shorten `*ns`. The
 * second admits clients, if that descriptor `is_ready` or it has not looked lately. */
int listener_watch(const far_job *job, int64_t *ns);
void listener_serve(far_job *job, int64_t now_ns, bool is_ready);

#endif
