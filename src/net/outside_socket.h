/* The sockets to outsiders. A peer learns of this process's death by their closing, so a forked
 * child must not keep them open. */
#ifndef FARSIDE_NET_OUTSIDE_SOCKET_H
#define FARSIDE_NET_OUTSIDE_SOCKET_H

#include "core/job.h"

/* Has a forked child close the socket, and returns it. A negative number is returned as it is. */
int socket_keep_from_children(int socket);
/* These two make such a socket, which does not block. They return -1 with errno. */
int socket_make(int family);
int socket_accept(int listener);
void socket_close(int socket);

/* Sets a connection's buffers, and how long the other host may be silent. */
void socket_tune(const far_job *job, int socket, bool is_local);

/* Under FARSIDE_NODE_SIZE, a process outside the job counts as being on another node. */
static inline bool socket_may_be_local(const far_job *job)
{
    return job->settings.node_size == 0;
}

#endif
