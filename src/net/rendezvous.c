/* Rendezvous transfers, which use the network's first port, and ending them after a death. */
#include "net/rendezvous.h"

#include "base/allocate.h"
#include "memory/pages.h"
#include "net/messages.h"
#include "net/ports.h"
#include "transport/tcp.h"

/* Transfers are split so that none keeps a peer silent for long, or pins much memory. */
#define LARGEST_PIECE (64 * MIB)
/* This many bytes show a transfer: pings and pongs move fewer within one time-out. */
#define LEAST_MOVEMENT KIB

_Static_assert((int)MAX_PORTS <= (int)MAX_CONNECTIONS, "each port may connect");

/* Before the first transfer over TCP, the two ends exchange their port numbers in four steps. The
 * first only makes sure that their first ports are connected. The last confirms receipt. */
enum { PORTS_ASKED, PORTS_OF_ONE, PORTS_OF_BOTH, PORTS_KNOWN };

struct ports_message {
    struct message header; /* `tag` is the step */
    struct tcp_ports ports;
};

struct rendezvous_peer {
    _Atomic int users;         /* open remote buffers, and transfers in flight */
    struct tcp_ports accepted; /* written by the progressing thread, under the first port's lock */
    uint32_t bytes_moved;      /* the agent's */
    bool has_been_asked, knows_ports; /* the progressing thread's */
};

struct rendezvous_transfer {
    struct transfer_token token;
    far_job *job;
    _Atomic int *in_flight;
    int origin;
    int status; /* FAR_ERR_BUSY until the module is done with it */
    bool is_cancelled;
};

void rendezvous_open(far_job *job)
{
    sparse_init(&job->network->rendezvous_peers, job->size, sizeof(struct rendezvous_peer));
}

static struct rendezvous_peer *peer_of(const far_job *job, int process)
{
    return sparse_get(&job->network->rendezvous_peers, process, allocate_or_wait);
}

/* ---- Over TCP, where a transfer that has begun lasts as long as its connection ---- */

static bool is_tcp(const far_job *job)
{
    return job->network->ports[0].port->is_tcp;
}

static struct tcp_peer tcp_peer_of(const far_job *job, int process)
{
    const struct network *network = job->network;
    return (struct tcp_peer){network_address(network, job->rank), network_address(network, process),
                             peer_of(job, process)->accepted};
}

static void tell_ports(far_job *job, int process, uint64_t step)
{
    struct ports_message message = {.header = {.kind = MESSAGE_TCP_PORTS, .tag = step}};
    struct tcp_peer peer = tcp_peer_of(job, process);
    if (step == PORTS_OF_ONE || step == PORTS_OF_BOTH)
        message.ports = tcp_own_ports(&peer);
    net_send(job, process, &message.header, sizeof message);
}

void rendezvous_take_ports(far_job *job, const struct message *message, size_t size)
{
    if (!job->network || !is_tcp(job) || size != sizeof(struct ports_message))
        return;
    struct rendezvous_peer *peer = peer_of(job, (int)message->from);
    if (message->tag == PORTS_OF_ONE || message->tag == PORTS_OF_BOTH) {
        port_lock(&job->network->ports[0]);
        memcpy(&peer->accepted, message + 1, sizeof peer->accepted);
        port_unlock(&job->network->ports[0]);
    }
    peer->knows_ports |= message->tag >= PORTS_OF_BOTH;
    if (message->tag < PORTS_KNOWN)
        tell_ports(job, (int)message->from, message->tag + 1);
}

static bool can_be_reset(far_job *job, int process)
{
    struct rendezvous_peer *peer = peer_of(job, process);
    if (!peer->knows_ports && !peer->has_been_asked)
        tell_ports(job, process, PORTS_ASKED);
    peer->has_been_asked = true;
    return peer->knows_ports;
}

/* All ports are locked so that the library cannot close a descriptor that tcp_reset has found. */
static void reset_connections(far_job *job, int process)
{
    struct network *network = job->network;
    int count = atomic_load(&network->port_count);
    for (int i = 0; i < count; i++)
        port_lock(&network->ports[i]);
    struct tcp_peer peer = tcp_peer_of(job, process);
    tcp_reset(&peer);
    while (count > 0)
        port_unlock(&network->ports[--count]);
}

bool rendezvous_has_moved(far_job *job, int process)
{
    struct port_state *port_state = &job->network->ports[0];
    struct rendezvous_peer *peer = peer_of(job, process);
    if (!is_tcp(job) || peer->users == 0)
        return false;
    port_lock(port_state);
    struct tcp_peer connections = tcp_peer_of(job, process);
    port_unlock(port_state);
    uint32_t moved = (uint32_t)tcp_bytes_moved(&connections);
    if (moved - peer->bytes_moved < LEAST_MOVEMENT)
        return false;
    peer->bytes_moved = moved;
    return true;
}

/* ---- At the origin ---- */

size_t rendezvous_piece_size(const far_job *job, int process, size_t size)
{
    if (LIKELY(size < job->settings.wire_min) || is_neighbour(&job->peers, process))
        return 0;
    return min_size(size, min_size(job->network->ports[0].port->largest_transfer, LARGEST_PIECE));
}

int rendezvous_expose(far_job *job, int target, void *base, size_t size, bool writable,
                      struct remote_buffer *remote_buffer, void **handle)
{
    struct port_state *port_state = &job->network->ports[0];
    *remote_buffer = (struct remote_buffer){.size = size};
    port_lock(port_state);
    int status = job->network->module->open_remote_buffer(
        port_state->port, base, size, writable ? PEER_WRITES : PEER_READS, remote_buffer, handle);
    peer_of(job, target)->users += status == FAR_OK;
    port_unlock(port_state);
    return status;
}

void rendezvous_withdraw(far_job *job, int target, void *handle)
{
    struct port_state *port_state = &job->network->ports[0];
    port_lock(port_state);
    job->network->module->close_remote_buffer(port_state->port, handle);
    peer_of(job, target)->users--;
    port_unlock(port_state);
}

void rendezvous_revoke(far_job *job, int target, void *handle, void *base, size_t size)
{
    pages_evict_from_caches(range_at(base, size));
    rendezvous_withdraw(job, target, handle);
    if (is_tcp(job))
        reset_connections(job, target);
}

/* ---- At the target ---- */

static void end_transfer(struct transfer_token *token, int status)
{
    struct rendezvous_transfer *transfer = CONTAINER_OF(token, struct rendezvous_transfer, token);
    peer_of(transfer->job, transfer->origin)->users--;
    transfer->status = status;
    atomic_fetch_sub(transfer->in_flight, 1);
}

int rendezvous_start(far_job *job, _Atomic int *in_flight, int origin, bool to_remote_buffer,
                     void *local, const struct remote_buffer *remote_buffer,
                     struct rendezvous_transfer **transfer)
{
    struct network *network = job->network;
    if (!network || remote_buffer->key_size > MAX_KEY ||
        remote_buffer->size > network->ports[0].port->largest_transfer)
        return FAR_ERR_ARGUMENT;
    if (is_tcp(job) && !can_be_reset(job, origin))
        return FAR_ERR_BUSY;
    struct port_state *port_state = &network->ports[0];
    struct rendezvous_transfer *made = allocate_or_wait(sizeof *made);
    *made = (struct rendezvous_transfer){.token.end = end_transfer,
                                         .job = job,
                                         .in_flight = in_flight,
                                         .origin = origin,
                                         .status = FAR_ERR_BUSY};
    port_lock(port_state);
    int status =
        network->module->transfer(port_state->port, origin, network_address(network, origin),
                                  to_remote_buffer, local, NULL, remote_buffer, &made->token);
    peer_of(job, origin)->users += status == FAR_OK;
    port_unlock(port_state);
    if (status != FAR_OK) {
        free(made);
        return status;
    }
    atomic_fetch_add(in_flight, 1);
    *transfer = made;
    return FAR_ERR_BUSY;
}

int rendezvous_finish(struct rendezvous_transfer **transfer)
{
    int status = (*transfer)->status;
    if (status != FAR_ERR_BUSY) {
        free(*transfer);
        *transfer = NULL;
    }
    return status;
}

int rendezvous_cancel(far_job *job, struct rendezvous_transfer **transfer)
{
    if ((*transfer)->status == FAR_ERR_BUSY && !(*transfer)->is_cancelled && is_tcp(job))
        reset_connections(job, (*transfer)->origin);
    (*transfer)->is_cancelled = true;
    return rendezvous_finish(transfer);
}
