/* Rendezvous transfers, which use the network's first port, and ending them after a death. */
#include "net/rendezvous.h"

#include "base/allocate.h"
#include "core/tsan.h"
#include "net/heartbeat_state.h"
#include "net/messages.h"
#include "net/registration.h"
#include "transport/tcp.h"

/* Transfers are split so that none keeps a peer silent for long, or pins much memory. */
#define LARGEST_PIECE (64 * MIB)
/* This many bytes show a transfer: pings and pongs move fewer within one time-out. */
#define LEAST_MOVEMENT KIB

_Static_assert((int)MAX_PORTS <= (int)MAX_CONNECTIONS, "each port may connect");
_Static_assert((int)MOST_LISTED_BLOCKS <= (int)MAX_BLOCKS, "a module takes any list");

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

/* Either end's record of a transfer. Its address is its name. */
struct rendezvous_transfer {
    struct transfer_token token;
    struct link in_network;
    far_job *job;
    int peer;
    struct range local; /* empty for a list */
    bool is_written;
    struct registration *registration;
    void *list_handle; /* the module's, for the origin's list, which needs no registration */
    /* The rest is the target's. */
    _Atomic int *in_flight;
    _Atomic int status; /* FAR_ERR_BUSY until it has ended */
    bool is_cancelled;
    uint64_t origins_name;
    size_t asked, answered; /* bytes, if it goes in messages */
    size_t block_count;     /* zero unless it is a list */
    struct iovec blocks[];
};

/* The target sends one for each part, and the origin answers it. Whichever reads its own buffer
 * appends the bytes. */
struct part_message {
    struct message header; /* `tag` is the receiver's name for the transfer */
    uint64_t senders_name, offset, size;
};

enum { LARGEST_PART = MAX_MESSAGE - sizeof(struct part_message), PARTS_AT_ONCE = 32 };

void rendezvous_open(far_job *job)
{
    list_init(&job->network->rendezvous);
    sparse_init(&job->network->rendezvous_peers, job->size, sizeof(struct rendezvous_peer));
}

static struct rendezvous_peer *peer_of(const far_job *job, int process)
{
    return sparse_get(&job->network->rendezvous_peers, process, allocate_or_wait);
}

/* ---- Over TCP, where a transfer that has begun lasts as long as its connection ---- */

/* An outsider's one connection has ended by the time that it counts as dead, and needs no reset. */
static bool needs_reset(const far_job *job, int process)
{
    return !job_is_outsider(job, process) && job->network->ports[0].port->is_tcp;
}

static struct tcp_peer tcp_peer_of(const far_job *job, int process)
{
    return (struct tcp_peer){network_address(job, job->rank), network_address(job, process),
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
    if (!job->network || !needs_reset(job, (int)message->from) ||
        size != sizeof(struct ports_message))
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
    if (!network_address(job, process))
        return;
    int count = atomic_load(&network->port_count);
    for (int i = 0; i < count; i++)
        port_lock(&network->ports[i]);
    struct tcp_peer peer = tcp_peer_of(job, process);
    tcp_reset(&peer);
    if (network->module->disconnect) /* or the next part of a list would connect again */
        (void)network->module->disconnect(network->ports[0].port, process);
    while (count > 0)
        port_unlock(&network->ports[--count]);
}

bool rendezvous_has_moved(far_job *job, int process)
{
    struct port_state *port_state = &job->network->ports[0];
    struct rendezvous_peer *peer = peer_of(job, process);
    if (!needs_reset(job, process) || peer->users == 0 || !network_address(job, process))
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
    return min_size(
        size, min_size(network_to(job, process)->ports[0].port->largest_transfer, LARGEST_PIECE));
}

bool rendezvous_takes_lists(const far_job *job, int process)
{
    return !is_neighbour(&job->peers, process) && network_to(job, process)->module->transfer_blocks;
}

/* Lets the peer's messages find the transfer, or no longer. */
static void set_listed(struct rendezvous_transfer *transfer, bool is_listed)
{
    struct network *network = transfer->job->network;
    if (job_is_outsider(transfer->job, transfer->peer)) /* it sends no parts, and gets no pings */
        return;
    port_lock(&network->ports[0]);
    if (is_listed)
        list_append(&network->rendezvous, &transfer->in_network);
    else
        list_remove(&transfer->in_network);
    peer_of(transfer->job, transfer->peer)->users += is_listed ? 1 : -1;
    port_unlock(&network->ports[0]);
}

struct rendezvous_transfer *rendezvous_expose(far_job *job, int target, struct range bytes,
                                              bool writable, struct exposed_buffer *exposed)
{
    if (job_is_outsider(job, target)) /* its port pins nothing, and caches nothing */
        return rendezvous_expose_list(job, target,
                                      &(far_piece){pointer_to(bytes.begin), 0, range_size(bytes)},
                                      1, writable, exposed);
    struct registration *registration = registration_open(
        job, &job->network->ports[0], bytes, writable ? PEER_WRITES : PEER_READS, &exposed->remote);
    if (!registration)
        return NULL;
    struct rendezvous_transfer *transfer = allocate_or_wait(sizeof *transfer);
    *transfer = (struct rendezvous_transfer){.job = job,
                                             .peer = target,
                                             .local = bytes,
                                             .is_written = writable,
                                             .registration = registration};
    exposed->name = (uintptr_t)transfer;
    set_listed(transfer, true);
    return transfer;
}

struct rendezvous_transfer *rendezvous_expose_list(far_job *job, int target,
                                                   const far_piece *pieces, size_t count,
                                                   bool writable, struct exposed_buffer *exposed)
{
    struct network *network = network_to(job, target);
    struct rendezvous_transfer *transfer =
        malloc(sizeof *transfer + count * sizeof *transfer->blocks);
    if (!transfer)
        return NULL;
    *transfer = (struct rendezvous_transfer){.job = job, .peer = target, .is_written = writable};
    exposed->name = exposed->remote.size = exposed->remote.key_size = 0;
    for (size_t i = 0; i < count; i++) {
        transfer->blocks[i] = (struct iovec){pieces[i].local, pieces[i].size};
        exposed->remote.size += pieces[i].size;
    }
    port_lock(&network->ports[0]);
    network->ports[0].port->grantee = target;
    int status = network->module->open_remote_blocks(network->ports[0].port, transfer->blocks,
                                                     count, writable ? PEER_WRITES : PEER_READS,
                                                     &exposed->remote, &transfer->list_handle);
    port_unlock(&network->ports[0]);
    if (status != FAR_OK) {
        free(transfer);
        return NULL;
    }
    set_listed(transfer, true);
    return transfer;
}

static void close_list(const struct rendezvous_transfer *transfer)
{
    struct network *network = network_to(transfer->job, transfer->peer);
    port_lock(&network->ports[0]);
    network->module->close_remote_buffer(network->ports[0].port, transfer->list_handle);
    port_unlock(&network->ports[0]);
}

void rendezvous_withdraw(struct rendezvous_transfer *transfer, bool is_answered)
{
    far_job *job = transfer->job;
    set_listed(transfer, false);
    if (transfer->list_handle)
        close_list(transfer);
    else
        (is_answered ? registration_close : registration_revoke)(job, transfer->registration);
    if (!is_answered && needs_reset(job, transfer->peer))
        reset_connections(job, transfer->peer);
    free(transfer);
}

/* ---- At the target ---- */

static void end_transfer(struct transfer_token *token, int status)
{
    struct rendezvous_transfer *transfer = CONTAINER_OF(token, struct rendezvous_transfer, token);
    _Atomic int *in_flight = transfer->in_flight;
    set_listed(transfer, false);
    if (transfer->registration)
        registration_close(transfer->job, transfer->registration);
    transfer->status = status; /* the progressing thread may now free it */
    atomic_fetch_sub(in_flight, 1);
}

static void send_part(const struct rendezvous_transfer *transfer, uint64_t name, size_t offset,
                      size_t size)
{
    size_t length = transfer->is_written ? 0 : size;
    struct part_message *part = allocate_or_wait(sizeof *part + length);
    *part = (struct part_message){
        {.kind = MESSAGE_RENDEZVOUS_PART, .tag = name}, (uintptr_t)transfer, offset, size};
    tsan_ignore_begin();
    memcpy(part + 1, pointer_to(transfer->local.begin + offset), length);
    tsan_ignore_end();
    net_send(transfer->job, transfer->peer, &part->header, sizeof *part + length);
    free(part);
}

static void ask_for_parts(struct rendezvous_transfer *transfer)
{
    size_t size = range_size(transfer->local);
    while (transfer->asked < size &&
           transfer->asked - transfer->answered < (size_t)PARTS_AT_ONCE * LARGEST_PART) {
        size_t part = min_size(size - transfer->asked, LARGEST_PART);
        send_part(transfer, transfer->origins_name, transfer->asked, part);
        transfer->asked += part;
    }
    if (transfer->answered == size)
        end_transfer(&transfer->token, FAR_OK);
}

/* Only the progressing thread frees a transfer, so what this finds stays valid. */
static struct rendezvous_transfer *find_named(far_job *job, const struct message *message)
{
    struct rendezvous_transfer *found = NULL;
    port_lock(&job->network->ports[0]);
    LIST_EACH (item, &job->network->rendezvous) {
        struct rendezvous_transfer *one =
            CONTAINER_OF(item, struct rendezvous_transfer, in_network);
        if ((uintptr_t)one == message->tag && one->peer == (int)message->from) {
            found = one;
            break;
        }
    }
    port_unlock(&job->network->ports[0]);
    return found;
}

void rendezvous_take_part(far_job *job, const struct message *message, size_t size)
{
    const struct part_message *part = (const void *)message;
    struct rendezvous_transfer *transfer =
        job->network && size >= sizeof *part ? find_named(job, message) : NULL;
    if (!transfer || part->size > LARGEST_PART ||
        !range_fits(part->offset, part->size, range_size(transfer->local)) ||
        size - sizeof *part != (transfer->is_written ? part->size : 0))
        return;
    /* In a user's build, ThreadSanitizer sees memcpy but not the atomics that order it. */
    tsan_ignore_begin();
    memcpy(pointer_to(transfer->local.begin + part->offset), part + 1, size - sizeof *part);
    tsan_ignore_end();
    if (!transfer->in_flight) {
        send_part(transfer, part->senders_name, part->offset, part->size);
    } else if (transfer->answered < transfer->asked) {
        transfer->answered += part->size;
        ask_for_parts(transfer);
    }
}

/* Returns FAR_ERR_MEMORY if the local bytes cannot be registered. */
static int start_rma(struct rendezvous_transfer *transfer, const struct remote_buffer *remote)
{
    far_job *job = transfer->job;
    struct network *network = network_to(job, transfer->peer);
    struct port_state *port_state = &network->ports[0];
    if (!port_state->port->is_tcp) {
        transfer->registration =
            registration_open(job, port_state, transfer->local,
                              transfer->is_written ? OWN_READS_AND_WRITES : OWN_READS, NULL);
        if (!transfer->registration)
            return FAR_ERR_MEMORY;
    }
    int peer = transfer->peer;
    const void *address = job_is_outsider(job, peer) ? NULL : network_address(job, peer);
    void *handle = transfer->registration ? transfer->registration->handle : NULL;
    int status;
    port_lock(port_state);
    if (transfer->block_count > 0)
        status = network->module->transfer_blocks(port_state->port, peer, address,
                                                  !transfer->is_written, transfer->blocks,
                                                  transfer->block_count, remote, &transfer->token);
    else
        status = network->module->transfer(port_state->port, peer, address, !transfer->is_written,
                                           pointer_to(transfer->local.begin), handle, remote,
                                           &transfer->token);
    port_unlock(port_state);
    return status;
}

static int check_start(far_job *job, int origin, const struct exposed_buffer *exposed)
{
    const struct network *network = network_to(job, origin);
    if (!network || exposed->remote.key_size > MAX_KEY ||
        exposed->remote.size > network->ports[0].port->largest_transfer)
        return FAR_ERR_ARGUMENT;
    if ((!job_is_outsider(job, origin) && !network_address(job, origin)) ||
        (needs_reset(job, origin) && !can_be_reset(job, origin)))
        return FAR_ERR_BUSY;
    return FAR_OK;
}

static struct rendezvous_transfer *new_transfer(far_job *job, _Atomic int *in_flight, int origin,
                                                bool to_remote_buffer, size_t block_count)
{
    struct rendezvous_transfer *made =
        allocate_or_wait(sizeof *made + block_count * sizeof *made->blocks);
    *made = (struct rendezvous_transfer){.token.end = end_transfer,
                                         .job = job,
                                         .peer = origin,
                                         .is_written = !to_remote_buffer,
                                         .in_flight = in_flight,
                                         .status = FAR_ERR_BUSY,
                                         .block_count = block_count};
    return made;
}

static int start(struct rendezvous_transfer *made, const struct exposed_buffer *exposed,
                 struct rendezvous_transfer **transfer)
{
    made->origins_name = exposed->name;
    atomic_fetch_add(made->in_flight, 1);
    set_listed(made, true);
    int status = start_rma(made, &exposed->remote);
    /* A transfer that cannot start is no proof of a death, and messages may still get through. */
    if (status != FAR_OK && status != FAR_ERR_BUSY && made->block_count == 0)
        ask_for_parts(made);
    else if (status != FAR_OK)
        end_transfer(&made->token, status);
    if (status == FAR_ERR_BUSY) {
        free(made);
        return status;
    }
    *transfer = made;
    return FAR_ERR_BUSY;
}

int rendezvous_start(far_job *job, _Atomic int *in_flight, int origin, bool to_remote_buffer,
                     void *local, const struct exposed_buffer *exposed,
                     struct rendezvous_transfer **transfer)
{
    TRY(check_start(job, origin, exposed));
    struct rendezvous_transfer *made = new_transfer(job, in_flight, origin, to_remote_buffer, 0);
    made->local = range_at(local, exposed->remote.size);
    return start(made, exposed, transfer);
}

int rendezvous_start_list(far_job *job, _Atomic int *in_flight, int origin, bool to_remote_buffer,
                          uintptr_t base, const struct command_block *blocks, size_t count,
                          const struct exposed_buffer *exposed,
                          struct rendezvous_transfer **transfer)
{
    TRY(check_start(job, origin, exposed));
    if (!rendezvous_takes_lists(job, origin))
        return FAR_ERR_ARGUMENT;
    struct rendezvous_transfer *made =
        new_transfer(job, in_flight, origin, to_remote_buffer, count);
    for (size_t i = 0; i < count; i++)
        made->blocks[i] = (struct iovec){pointer_to(base + blocks[i].offset), blocks[i].size};
    return start(made, exposed, transfer);
}

/* A later signal or notification must not announce the data of a transfer that has failed. So the
 * origin is given up, and its lane stays deferred until that drops it. An outsider's transfer fails
 * only with its connection. */
int rendezvous_finish(struct rendezvous_transfer **transfer)
{
    const struct rendezvous_transfer *own = *transfer;
    int status = own->status;
    if (status != FAR_OK && status != FAR_ERR_BUSY && !own->is_cancelled) {
        if (!job_is_outsider(own->job, own->peer))
            heartbeat_declare_dead(own->job, own->peer, false);
        return FAR_ERR_BUSY;
    }
    if (status != FAR_ERR_BUSY) {
        free(*transfer);
        *transfer = NULL;
    }
    return status;
}

int rendezvous_cancel(far_job *job, struct rendezvous_transfer **transfer)
{
    struct rendezvous_transfer *own = *transfer;
    if (own->answered < own->asked)
        end_transfer(&own->token, FAR_ERR_PEER);
    else if (own->status == FAR_ERR_BUSY && !own->is_cancelled && needs_reset(job, own->peer))
        reset_connections(job, own->peer);
    own->is_cancelled = true;
    return rendezvous_finish(transfer);
}

bool rendezvous_touches(far_job *job, struct range bytes)
{
    bool touches = false;
    port_lock(&job->network->ports[0]);
    LIST_EACH (item, &job->network->rendezvous) {
        const struct rendezvous_transfer *one =
            CONTAINER_OF(item, struct rendezvous_transfer, in_network);
        touches |= one->in_flight && !range_is_empty(range_overlap(one->local, bytes));
        for (const struct iovec *block = one->blocks; block < one->blocks + one->block_count;
             block++)
            touches |=
                !range_is_empty(range_overlap(range_at(block->iov_base, block->iov_len), bytes));
    }
    port_unlock(&job->network->ports[0]);
    return touches;
}
