/* The network: a module's ports, with locking, ordered delivery and authentication added. */
#ifndef FARSIDE_NET_NETWORK_H
#define FARSIDE_NET_NETWORK_H

#include "net/ports.h"
#include <poll.h>

/* Sends through the message's `port`. Returns FAR_OK or FAR_ERR_BUSY. */
int network_send(far_job *job, int process, struct message *message, size_t size, bool is_corked);
/* For a module that has `send_run`. Returns how many of the messages it has taken. */
int network_send_run(far_job *job, int process, const struct split_message *run, int count);
/* For the progressing thread. Returns how many events it handled. */
int network_receive(far_job *job, deliver_fn *deliver);
/* For any thread, if the ports have a card. Polls the ports whose bits are set, and leaves their
 * messages to the progressing thread. Returns how many events it handled. */
int network_end_transfers(far_job *job, unsigned ports);
/* The progressing thread keeps all others out of that call while it abandons transfers. Returns
 * false if one is still inside. */
bool network_monopolise(far_job *job, bool begins);
/* After network_prepare_to_close, network_is_sending accounts for every unsent tagged message. */
void network_prepare_to_close(far_job *job);
bool network_is_sending(far_job *job);

/* Fills in the descriptors to sleep on, and returns how many. Returns FAR_ERR_BUSY if there is work
 * to do, or FAR_ERR_UNSUPPORTED if a port has no descriptor. */
int network_arm(far_job *job, struct pollfd descriptors[MAX_PORTS]);

/* For a message that arrives while the job is still being joined. The first poll delivers it. */
void network_keep_for_later(far_job *job, const struct message *message, size_t size);

#endif
