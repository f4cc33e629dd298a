/* Hands each message to the transport that reaches its process. Messages that a transport cannot
 * take yet wait in a backlog, in order. */
#ifndef FARSIDE_NET_MESSAGES_H
#define FARSIDE_NET_MESSAGES_H

#include "core/job.h"
#include "core/message.h"

int net_open(far_job *job);
void net_close(far_job *job);

/* Fills in the secret and sender, and copies the message. It never waits or fails: a message to a
 * dead process is dropped. */
void net_send(far_job *job, int process, struct message *message, size_t size);
/* Whether net_send_corked, or net_send_run, spares system calls on the way to the process. */
bool net_is_stream(const far_job *job, int process);
bool net_takes_runs(const far_job *job, int process);
/* Like net_send, but the message may wait until the next that is sent through its port without
 * this call. The caller must see to it that there is one. */
void net_send_corked(far_job *job, int process, struct message *message, size_t size);
/* Like net_send for each. What a stream takes at once is not copied first. */
void net_send_run(far_job *job, int process, const struct split_message *run, int count);
/* A hint that net_send will follow at once. */
void net_prepare_to_send(far_job *job, int process);
/* Sends a message that has no body. */
void net_send_empty(far_job *job, int process, enum message_kind kind, uint64_t tag);

/* For the progressing thread. Both return how many messages moved. */
int net_receive(far_job *job, deliver_fn *deliver);
int net_retry(far_job *job);
void net_forget(far_job *job, int process);

/* The bytes in the backlog, and the memory that it holds for one process. */
size_t net_backlog(const far_job *job);
size_t net_backlog_for(const far_job *job, int process);

static inline bool net_is_backlogged(const far_job *job, int process)
{
    return net_backlog_for(job, process) != 0;
}

#endif
