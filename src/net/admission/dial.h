/* The client's side of the handshake. */
#ifndef FARSIDE_NET_ADMISSION_DIAL_H
#define FARSIDE_NET_ADMISSION_DIAL_H

#include "core/job.h"
#include "net/admission/handshake.h"

struct admission {
    int socket;
    bool is_local; /* it is a Unix socket */
    struct welcome welcome;
};

/* Connects to the descriptor's listener, and waits to be admitted. A negative time-out is none. */
int dial(const far_job *job, const struct descriptor *descriptor, int64_t timeout_ns,
         struct admission *admission);

#endif
