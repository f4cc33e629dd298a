/* The network to outsiders: one port of the TCP module, with a socket for each connection to a
 * published region. Each connection has a process number, so lanes, the executor and rendezvous
 * treat it as they do a member on another node. The socket proves who sends, so messages carry no
 * secret.
 *
 * Every connection ends in the same way, whoever has ended it. Its socket is shut down, and the
 * module lets go of all memory and reports the loss. Only then is the outsider PEER_DEAD. Once its
 * operations have failed it is PEER_CLEANED_UP, and its number is free when nothing refers to it.
 */
#ifndef FARSIDE_NET_OUTSIDE_H
#define FARSIDE_NET_OUTSIDE_H

#include "net/ports.h"
#include <poll.h>

/* The calls to the layers above, which the progressing thread makes. */
struct outside_handlers {
    /* Returns false if the outsider may not send such a message, which ends the connection. */
    bool (*take)(far_job *job, const struct outsider *from, const struct message *message,
                 size_t size);
    /* Gives up a dead outsider's work. Returns false if some is left, for a later call. */
    bool (*abandon)(far_job *job, const struct outsider *outsider);
    /* The last call for an outsider. */
    void (*forget)(far_job *job, const struct outsider *outsider);
};

struct outside {
    struct network network; /* it must come first: see outside_of */
    const struct outside_handlers *handlers;
    /* It guards the listener, the spare numbers, and the making and closing of connections. It
     * comes before the port's lock, and its holder has disabled cancellation. */
    pthread_mutex_t lock;
    struct listener *_Atomic listener; /* NULL until a region is published */
    struct link spare;
    _Atomic size_t most_held; /* for one client: bytes of deferred batches and unsent replies */
    _Atomic int count;        /* of the numbers that have ever been used */
};

/* NULL until outside_open. */
static inline struct outside *outside_of(const far_job *job)
{
    return (struct outside *)atomic_load(&job->outside);
}

/* Does nothing if the network is open already. */
int outside_open(far_job *job, const struct outside_handlers *handlers);
/* After the agent has stopped, and the listener has been closed. */
void outside_close(far_job *job);

/* The caller holds the lock. If it succeeds, the socket is the outsider's. A connected region
 * starts with one hold. */
int outsider_add(far_job *job, int socket, far_region *region, bool is_client,
                 struct outsider **outsider);
/* Has the progressing thread end the connection, which needs nothing of the other side. The caller
 * holds the lock or the outsider, or is the progressing thread. */
void outsider_end(far_job *job, struct outsider *outsider);
/* Ends the connections of a region's clients, and returns whether any has yet to be forgotten. */
bool outside_end_clients(far_job *job, const far_region *region);

/* Returns false if the connection cannot take the message yet. */
bool outside_send(far_job *job, int process, struct message *message, size_t size, bool is_corked);
/* Like network_send_run. */
int outside_send_run(far_job *job, int process, const struct split_message *run, int count);
/* For the progressing thread. Returns how many things advanced. */
int outside_progress(far_job *job);
/* Like network_arm, for one descriptor. */
int outside_arm(far_job *job, struct pollfd *descriptor);

#endif
