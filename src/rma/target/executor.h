/* The executor: carries out other processes' commands on this one's memory. */
#ifndef FARSIDE_RMA_TARGET_EXECUTOR_H
#define FARSIDE_RMA_TARGET_EXECUTOR_H

#include "core/job.h"
#include "core/message.h"

int executor_open(far_job *job);
void executor_close(far_job *job);

/* For the progressing thread. A batch that meets a held lock or a full queue is deferred, with all
 * later batches of its lane. executor_retry resumes them, and returns how many things advanced. */
void executor_take(far_job *job, const struct message *batch, size_t size);
int executor_retry(far_job *job);

/* A forwarder that cannot map a neighbour relays its commands in a lane that no context has. */
enum { RELAY_LANE = INT32_MAX };
void executor_take_reply(far_job *job, const struct message *reply);

/* Shows each command to this observer, or to none. On return the previous one may be freed. */
void executor_listen(far_job *job, struct observer *listener);
/* For the progressing thread. */
void executor_tell_listener(far_job *job, const struct message *message, size_t size);

#endif
