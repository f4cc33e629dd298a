/* Probes: UDP datagrams that ask a process for its state, bypassing the transport's queues.
 *
 * A dedicated thread answers, so even a busy process does. The kernel refuses a probe to a process
 * that has ended, whereas libfabric would hide that by reconnecting. Any probe may be lost. */
#ifndef FARSIDE_NET_PROBE_H
#define FARSIDE_NET_PROBE_H

#include "net/ports.h"

struct probe;

struct probe_answer {
    bool is_busy;                 /* it has not polled its ports lately */
    uint8_t pings[MAX_PORTS];     /* how many it has taken from each of the asker's ports */
    uint16_t messages[MAX_PORTS]; /* the same for all messages */
};

/* This callback can run while memory is being adopted, so it may write only to `answer`. */
typedef void probe_answer_fn(far_job *job, int asker, struct probe_answer *answer);

/* Fills in `own`, which comes in as zeros. Call probe_close even after a failure. */
int probe_open(far_job *job, probe_answer_fn *answer, struct contact *own, struct probe **made);
/* Returns whether probes reach the next rank's host, which may take half a second. Call this once
 * the directory is open, and before any other thread sends. */
bool probe_try_out(struct probe *probe);
/* From now on, a refusal means a death even if that process has never answered. */
void probe_believe_refusals(struct probe *probe);
void probe_close(struct probe *probe);

/* Only one thread at a time may send and receive. */
void probe_send(struct probe *probe, int process);
enum probe_outcome { PROBE_NOTHING, PROBE_ANSWERED, PROBE_REFUSED };
enum probe_outcome probe_receive(struct probe *probe, int *process, struct probe_answer *answer);

#endif
