/* A port of the UCX module: one worker, and an endpoint for each peer that it has sent to. */
#ifndef FARSIDE_TRANSPORT_UCX_PORT_H
#define FARSIDE_TRANSPORT_UCX_PORT_H

#include "base/list.h"
#include "base/sparse.h"
#include "transport/module.h"
#include "transport/run.h"
#include <ucp/api/ucp.h>

enum { ACTIVE_MESSAGE_ID = 1, KEPT_KEYS = 64 };

struct peer {
    struct link in_port, in_lost;
    struct ucx_port *port;
    ucp_ep_h endpoint;
    int process, send_count;
    bool has_failed, has_atomic_lane;
};

/* A send or a transfer that UCX did not finish at once. `poll` tests it rather than using a
 * callback, so it does not matter when or on which thread UCX finishes it. */
struct unfinished {
    struct link link;
    struct peer *peer;
    void *request, *flush; /* NULL once done */
    ucs_status_t status;
    int messages;    /* in a send */
    struct key *key; /* this and the token are a transfer's */
    void *token;
    uint64_t message[];
};

struct arrival {
    struct link link;
    size_t size;
    uint64_t message[];
};

struct ucx_port {
    struct port port;
    ucp_context_h context;
    bool owns_context;
    bool has_tcp;      /* among its transports */
    bool lacks_events; /* one of its transports never signals the worker's descriptor */
    ucp_worker_h worker;
    ucp_address_t *address;
    struct sparse peer_of; /* a pointer for each process */
    struct link peers, lost;
    struct link sends, transfers;
    struct link keys;
    int send_count, key_count;
    struct unfinished *spare_send, *spare_run;
    struct link arrived, delivered;
};

static inline struct ucx_port *ucx_port_of(struct port *port)
{
    return CONTAINER_OF(port, struct ucx_port, port);
}

int ucx_open(const struct port_request *request, struct port **result);
void ucx_close(struct port *port);
bool ucx_disconnect(struct port *port, int process);

/* For a port that has its worker. It finds none unless they were wanted. */
enum card_atomics ucx_find_atomics(const struct ucx_port *port);
int ucx_atomic(struct port *port, int process, const void *address, struct card_atomic *atomic,
               const struct remote_buffer *remote, void *token);

/* Connects on first use. */
int ucx_find_peer(struct ucx_port *port, int process, const void *address, struct peer **found);
/* Frees a list of structures that begin with their link. */
void ucx_free_all(struct link *list);

/* A transfer holds its key between these two calls. A key that has failed is not used again. */
int ucx_take_key(struct peer *peer, const struct remote_buffer *remote, struct key **key,
                 ucp_rkey_h *unpacked);
void ucx_give_back_key(struct key *key, bool has_failed);
/* Drops the idle keys that have failed or whose peer has, and then the oldest until `kept`
 * remain. */
void ucx_shed_keys(struct ucx_port *port, int kept);

#endif
