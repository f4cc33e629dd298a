/* The heartbeat: noticing that a process on another node has died, or cannot be reached. */
#ifndef FARSIDE_NET_HEARTBEAT_H
#define FARSIDE_NET_HEARTBEAT_H

#include "net/heartbeat_state.h"

int heartbeat_open(far_job *job);
/* Once the first port is open: starts to answer probes, and says where. */
int heartbeat_listen(far_job *job, struct contact *contact);
void heartbeat_close(far_job *job);

/* In a job's last collective, a silent process may simply have left. After this call the heartbeat
 * watches only `process` (nobody, if that is the caller), and the next rank until it has sent its
 * close acknowledgement. */
void heartbeat_await_last(far_job *job, int process);
void heartbeat_take_close_ack(far_job *job, int process);

/* The agent must call this no later than `next_tick_ns`. */
void heartbeat_tick(far_job *job, int64_t now_ns);

/* The progressing thread handles pings, pongs and death notices, and passes the notices on. */
void heartbeat_take(far_job *job, const struct message *message, size_t size);
void heartbeat_spread_death(far_job *job, int process);

#endif
