/* A port of the libfabric module: one endpoint in a domain of its own, so that it needs no lock. */
#ifndef FARSIDE_TRANSPORT_OFI_PORT_H
#define FARSIDE_TRANSPORT_OFI_PORT_H

#include "base/list.h"
#include "base/sparse.h"
#include "transport/module.h"
#include "transport/run.h"
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

/* Wait sets are needed at run time with 1.17, whichever headers these are. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { SEND_SLOTS = USUAL_SENDS, RECEIVE_SLOTS = 48, MAX_ADDRESS = 256 };
enum { BLOCKS_IN_PART = 4 }; /* the limit of the providers over TCP */

/* An operation that the provider has been given. */
struct slot {
    struct fi_context2 context; /* the provider's, in modes FI_CONTEXT and FI_CONTEXT2 */
    enum { SLOT_SEND, SLOT_RECEIVE, SLOT_EXTRA_SEND, SLOT_TRANSFER, SLOT_LIST_PART } kind;
    int process;
    char *buffer;
    int messages;     /* in a send */
    size_t size;      /* of a message that is held */
    struct link link; /* among the idle sends, the receives to post or held, or those on the heap */
    struct fid_mr *registration;
    void *token;
};

/* A transfer of a list. Over TCP one operation takes only a few blocks, so it goes in parts. */
struct list_transfer {
    struct link in_port;
    int process;
    fi_addr_t peer;
    bool is_put, has_failed;
    int parts; /* in flight */
    uint64_t first_key;
    void *token;
    size_t posted, count; /* of blocks */
    struct iovec blocks[];
};

struct known_peer {
    fi_addr_t entry; /* in the port's `peers` */
    bool is_entered;
    uint8_t sends; /* how many messages are unfinished */
};

struct ofi_port {
    struct port port;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *peers;
    struct fid_cq *completions;
    struct fid_wait *wait_set; /* usually NULL */
    struct fid_ep *endpoint;
    struct sparse known; /* a struct known_peer for each process */
    char address[MAX_ADDRESS];

    char *buffers;
    struct fid_mr *buffers_registration;
    void *buffers_descriptor;
    int sends;
    struct link idle_sends, unposted, held, on_heap, lists;
    struct slot slots[SEND_SLOTS + RECEIVE_SLOTS];
};

static inline struct ofi_port *ofi_port_of(struct port *port)
{
    return CONTAINER_OF(port, struct ofi_port, port);
}

int ofi_open(const struct port_request *request, struct port **port);
void ofi_close(struct port *port);

/* Registers memory in whichever mode the provider requires. Returns libfabric's code. */
int ofi_register(struct ofi_port *port, void *base, size_t size, uint64_t access,
                 struct fid_mr **registration);
/* Whether a list's blocks can have keys in a row, and be used with no descriptors. */
bool ofi_takes_lists(const struct ofi_port *port);
int ofi_open_remote_blocks(struct port *port, const struct iovec *blocks, size_t count,
                           enum buffer_use use, struct remote_buffer *remote, void **handle);
void ofi_close_remote_buffer(struct port *port, void *handle);
void ofi_post_receives(struct ofi_port *port);

enum card_atomics ofi_find_atomics(struct ofi_port *port);
/* Returns libfabric's code. */
ssize_t ofi_post_atomic(struct ofi_port *port, struct slot *slot, fi_addr_t peer,
                        struct card_atomic *atomic, const struct remote_buffer *remote);

/* The providers that meet the request, best first, as a list for fi_freeinfo. */
int providers_find(const struct port_request *request, struct fi_info **found);
bool provider_has_rma(const struct fi_info *info);
bool provider_is_tcp(const struct fi_info *info);
bool provider_takes_runs(const struct fi_info *info);
bool provider_has_card(const struct fi_info *info, struct fid_ep *endpoint);
/* Whether a transfer to a dead peer ends by itself, and cannot be stopped sooner. */
bool provider_ends_transfers(const struct fi_info *info);
bool provider_has_atomics(const struct fi_info *info);
bool provider_can_wake(const struct fi_info *info);

#endif
