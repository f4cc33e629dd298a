/* Registering memory with a port, and keeping local buffers registered between transfers.
 *
 * Only the pool's memory is kept here, since only Farside changes its pages. The libraries' caches
 * keep private anonymous memory, whose pages change only by calls that they watch. Anything else
 * could change unseen, as a file does when it is truncated, and is registered for each transfer. */
#ifndef FARSIDE_NET_REGISTRATION_H
#define FARSIDE_NET_REGISTRATION_H

#include "memory/range.h"
#include "net/ports.h"

/* It has one user at a time, so closing it stops no other transfer. */
struct registration {
    void *handle; /* the module's */
    struct port_state *port_state;
    struct range bytes;
    enum buffer_use use;
    enum { KEPT_HERE, KEPT_BY_LIBRARY, KEPT_NOWHERE } keeping;
    uint32_t epoch;
    struct link in_idle;
};

/* For a port that has just been opened on a card. Fails if `ulimit -l` is too low for it to send.
 */
int registration_check_limit(const far_job *job);
/* Whether so many more bytes may stay pinned. */
bool registration_is_affordable(size_t size);

/* These three take the port's lock. The first returns NULL if the bytes have to go in batches, and
 * SHMEM_DEBUG then says why. It fills in `remote` unless the use is this process's own. */
struct registration *registration_open(far_job *job, struct port_state *port_state,
                                       struct range bytes, enum buffer_use use,
                                       struct remote_buffer *remote);
void registration_close(far_job *job, struct registration *registration);
/* Closes it in every cache too, so that the card can no longer use it. The caller holds no port's
 * lock. */
void registration_revoke(far_job *job, struct registration *registration);

/* The caller of the rest holds the port's lock, or is closing the network. */

/* For pages that the caller has mapped itself. Returns the module's handle, or NULL. */
void *registration_open_plainly(far_job *job, struct port_state *port_state, struct range bytes,
                                enum buffer_use use, struct remote_buffer *remote);
/* Closes the idle registrations if pages may have changed, so that they pin no freed memory. */
void registrations_expire(far_job *job, struct port_state *port_state);
void registrations_close_idle(far_job *job, struct port_state *port_state);

#endif
