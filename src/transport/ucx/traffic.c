/* Active messages and transfers through a UCX worker, and the module's table. */
#include "transport/ucx/port.h"

#include "base/sleep.h"
#include <stdlib.h>
#include <string.h>

#define COPIED_PIECE (8 * KIB)

/* Returns the request if the call is still in progress. Otherwise it records any error, and returns
 * NULL. */
static void *keep(struct unfinished *unfinished, ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_ERR(result))
        unfinished->status = UCS_PTR_STATUS(result);
    return UCS_PTR_IS_PTR(result) ? result : NULL;
}

static bool has_ended(struct unfinished *unfinished, void **request)
{
    ucs_status_t status = *request ? ucp_request_check_status(*request) : UCS_OK;
    if (status == UCS_INPROGRESS)
        return false;
    if (status != UCS_OK)
        unfinished->status = status;
    if (*request)
        ucp_request_free(*request);
    *request = NULL;
    return true;
}

/* Sends one message as it is, or several packed. */
static int post_send(struct peer *peer, const struct split_message *run, int count, size_t size)
{
    static const ucp_request_param_t eagerly = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .flags = UCP_AM_SEND_FLAG_EAGER,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
    struct ucx_port *port = peer->port;
    if (!port_may_send(peer->send_count + count - 1, port->send_count + count - 1))
        return FAR_ERR_BUSY;
    struct unfinished **spare = count == 1 ? &port->spare_send : &port->spare_run;
    if (!*spare)
        *spare = malloc(sizeof **spare + (count == 1 ? MAX_MESSAGE : MAX_PACKED_RUN));
    struct unfinished *send = *spare;
    if (!send)
        return FAR_ERR_BUSY;
    *send = (struct unfinished){.peer = peer, .messages = count};
    if (count == 1)
        memcpy(send->message, run->head, size);
    else
        run_pack(send->message, run, count);
    send->request = keep(send, ucp_am_send_nbx(peer->endpoint, ACTIVE_MESSAGE_ID, NULL, 0,
                                               send->message, size, &eagerly));
    if (!send->request)
        return send->status == UCS_OK ? FAR_OK : FAR_ERR_PEER;
    *spare = NULL;
    port->send_count += count;
    peer->send_count += count;
    list_append(&port->sends, &send->link);
    return PORT_NEEDS_POLLING;
}

static int send_message(struct port *port, int process, const void *address, const void *message,
                        size_t size)
{
    struct peer *peer;
    int status = ucx_find_peer(ucx_port_of(port), process, address, &peer);
    if (status != FAR_OK)
        return status;
    return post_send(peer, &(struct split_message){.head = (void *)message}, 1, size);
}

static int send_run(struct port *port, int process, const struct split_message *run, int count)
{
    struct peer **known = sparse_find(&ucx_port_of(port)->peer_of, process);
    struct peer *peer = known ? *known : NULL;
    int taken = 0;
    for (int part; peer && !peer->has_failed && taken < count; taken += part) {
        part = (int)min_size((size_t)(count - taken), MOST_PACKED);
        size_t size = run_size(run + taken, part);
        if (size == 0 || post_send(peer, run + taken, part, size) < FAR_OK)
            break;
    }
    port->needs_polling = peer && peer->send_count > 0;
    return taken;
}

struct report {
    struct port_event *next, *end;
};

static void report_sends(struct ucx_port *port, struct report *report)
{
    LIST_EACH (item, &port->sends) {
        struct unfinished *send = CONTAINER_OF(item, struct unfinished, link);
        if (report->next == report->end || !has_ended(send, &send->request))
            continue;
        if (send->status != UCS_OK)
            *report->next++ =
                (struct port_event){.kind = PORT_LOST, .process = send->peer->process};
        list_remove(item);
        port->send_count -= send->messages;
        send->peer->send_count -= send->messages;
        free(send);
    }
}

static void report_transfers(struct ucx_port *port, struct report *report)
{
    LIST_EACH (item, &port->transfers) {
        struct unfinished *transfer = CONTAINER_OF(item, struct unfinished, link);
        if (report->next == report->end || !has_ended(transfer, &transfer->request) ||
            !has_ended(transfer, &transfer->flush))
            continue;
        *report->next++ =
            (struct port_event){.kind = PORT_TRANSFERRED,
                                .data = transfer->token,
                                .status = transfer->status == UCS_OK ? FAR_OK : FAR_ERR_SYSTEM};
        ucx_give_back_key(transfer->key, transfer->status != UCS_OK);
        list_remove(item);
        free(transfer);
    }
}

static int poll_port(struct port *any_port, struct port_event *events, int limit)
{
    struct ucx_port *port = ucx_port_of(any_port);
    struct report report = {events, events + limit};
    bool delivers = !any_port->holds_messages;
    if (delivers)
        ucx_free_all(&port->delivered);
    bool has_stirred =
        (!delivers || list_is_empty(&port->arrived)) && ucp_worker_progress(port->worker) != 0;
    while (delivers && report.next < report.end && !list_is_empty(&port->arrived)) {
        struct arrival *arrival = CONTAINER_OF(port->arrived.next, struct arrival, link);
        list_remove(&arrival->link);
        list_append(&port->delivered, &arrival->link);
        *report.next++ = (struct port_event){
            .kind = PORT_ARRIVED, .data = arrival->message, .size = arrival->size};
    }
    report_transfers(port, &report);
    report_sends(port, &report);
    while (report.next < report.end && !list_is_empty(&port->lost)) {
        struct peer *peer = CONTAINER_OF(port->lost.next, struct peer, in_lost);
        list_remove(&peer->in_lost);
        ucx_shed_keys(port, KEPT_KEYS);
        *report.next++ = (struct port_event){.kind = PORT_LOST, .process = peer->process};
    }
    if (has_stirred && report.next == events)
        *report.next++ = (struct port_event){.kind = PORT_STIRRED};
    return (int)(report.next - events);
}

static bool has_news(struct link *list)
{
    LIST_EACH (item, list) {
        struct unfinished *unfinished = CONTAINER_OF(item, struct unfinished, link);
        if (has_ended(unfinished, &unfinished->request) &&
            has_ended(unfinished, &unfinished->flush))
            return true;
    }
    return false;
}

/* A worker may be armed only once its progress finds nothing to do. */
static int arm(struct port *any_port)
{
    struct ucx_port *port = ucx_port_of(any_port);
    if (ucp_worker_progress(port->worker) != 0 || !list_is_empty(&port->arrived) ||
        !list_is_empty(&port->lost) || has_news(&port->sends) || has_news(&port->transfers))
        return FAR_ERR_BUSY;
    return ucp_worker_arm(port->worker) == UCS_OK ? FAR_OK : FAR_ERR_BUSY;
}

static bool is_sending(struct port *port)
{
    return ucx_port_of(port)->send_count > 0;
}

/* On RDMA hardware UCX always registers memory as writable, and prints errors if it is
 * read-only. */
static bool can_register(uintptr_t base, size_t size)
{
    uintptr_t first = round_up(base, sizeof(uint32_t));
    uintptr_t end = round_down(base + size, sizeof(uint32_t));
    return first < end && word_is_writable(first) && word_is_writable(end - sizeof(uint32_t));
}

static int open_remote_buffer(struct port *any_port, void *base, size_t size, enum buffer_use use,
                              struct remote_buffer *remote, void **handle)
{
    enum { OWN = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE };
    static const unsigned access[] = {
        [PEER_READS] = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ,
        [PEER_WRITES] = OWN | UCP_MEM_MAP_PROT_REMOTE_WRITE,
        [PEERS_READ_AND_WRITE] = OWN | UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE,
        [OWN_READS] = UCP_MEM_MAP_PROT_LOCAL_READ,
        [OWN_READS_AND_WRITES] = OWN};
    struct ucx_port *port = ucx_port_of(any_port);
    ucp_mem_map_params_t memory = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_PROT | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = base,
        .length = size,
        /* A card that can page on demand then pins nothing. Other buffers are used whole and at
         * once, so that their faults would cost more than pinning. */
        .flags = use == PEERS_READ_AND_WRITE ? UCP_MEM_MAP_NONBLOCK : 0,
        .prot = access[use],
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
    ucp_mem_h registration;
    void *key;
    size_t key_size = SIZE_MAX;
    if (use != PEER_WRITES && use != OWN_READS_AND_WRITES && !can_register((uintptr_t)base, size))
        return FAR_ERR_SYSTEM;
    if (ucp_mem_map(port->context, &memory, &registration) != UCS_OK)
        return FAR_ERR_SYSTEM;
    *handle = registration;
    if (use == OWN_READS || use == OWN_READS_AND_WRITES)
        return FAR_OK;
    if (ucp_rkey_pack(port->context, registration, &key, &key_size) == UCS_OK) {
        memcpy(remote->key, key, min_size(key_size, MAX_KEY));
        ucp_rkey_buffer_release(key);
    }
    if (key_size > MAX_KEY) {
        ucp_mem_unmap(port->context, registration);
        return FAR_ERR_SYSTEM;
    }
    remote->address = (uintptr_t)base;
    remote->key_size = key_size;
    return FAR_OK;
}

static void close_remote_buffer(struct port *port, void *handle)
{
    ucp_mem_unmap(ucx_port_of(port)->context, handle);
}

static ucs_status_ptr_t post(const struct peer *peer, bool is_put, void *local, size_t size,
                             uint64_t address, ucp_rkey_h key, ucp_mem_h registration)
{
    const ucp_request_param_t buffer = {.op_attr_mask = registration ? UCP_OP_ATTR_FIELD_MEMH : 0,
                                        .memh = registration};
    return is_put ? ucp_put_nbx(peer->endpoint, local, size, address, key, &buffer)
                  : ucp_get_nbx(peer->endpoint, local, size, address, key, &buffer);
}

static int start_transfer(struct port *any_port, int process, const void *address, bool is_put,
                          void *local, void *registration, const struct remote_buffer *remote,
                          void *token)
{
    static const ucp_request_param_t plainly = {0};
    struct ucx_port *port = ucx_port_of(any_port);
    struct peer *peer;
    int status = ucx_find_peer(port, process, address, &peer);
    if (status != FAR_OK)
        return status;
    struct unfinished *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return FAR_ERR_BUSY;
    *transfer = (struct unfinished){.peer = peer, .token = token};
    ucp_rkey_h key;
    status = ucx_take_key(peer, remote, &transfer->key, &key);
    if (status != FAR_OK) {
        free(transfer);
        return status;
    }
    ucs_status_ptr_t result =
        post(peer, is_put, local, remote->size, remote->address, key, registration);
    /* UCX 1.13 ignores `registration` and registers the buffer again, which may fail. It copies
     * pieces that are below its threshold, and the flush reports their failures. */
    bool is_in_pieces = registration && UCS_PTR_IS_ERR(result);
    for (size_t at = 0; is_in_pieces && at < remote->size; at += COPIED_PIECE) {
        if (UCS_PTR_IS_PTR(result))
            ucp_request_free(result);
        result = post(peer, is_put, (char *)local + at, min_size(COPIED_PIECE, remote->size - at),
                      remote->address + at, key, registration);
        if (UCS_PTR_IS_ERR(result))
            break;
    }
    transfer->request = keep(transfer, result);
    /* A put's completion says only that its source is reusable, so a flush follows it. */
    if (is_put || is_in_pieces)
        transfer->flush = keep(transfer, ucp_ep_flush_nbx(peer->endpoint, &plainly));
    list_append(&port->transfers, &transfer->link);
    return FAR_OK;
}

__attribute__((visibility("default"))) const struct module farside_module = {
    .version = MODULE_VERSION,
    .open = ucx_open,
    .close = ucx_close,
    .send = send_message,
    .send_run = send_run,
    .poll = poll_port,
    .arm = arm,
    .is_sending = is_sending,
    .open_remote_buffer = open_remote_buffer,
    .close_remote_buffer = close_remote_buffer,
    .transfer = start_transfer,
    .disconnect = ucx_disconnect,
    .atomic = ucx_atomic,
};
