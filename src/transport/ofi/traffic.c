/* Messages and transfers through a libfabric port, and the module's table. */
#include "transport/ofi/port.h"

#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

enum { COMPLETIONS_AT_ONCE = 16 };
/* For each list. With 64, lists were slower over loopback. */
enum { PARTS_AT_ONCE = 16 };

static int status_of(ssize_t result)
{
    if (result == 0)
        return FAR_OK;
    return result == -FI_EAGAIN || result == -FI_ENOMEM ? FAR_ERR_BUSY : FAR_ERR_PEER;
}

static int find_peer(struct ofi_port *port, int process, const void *address, fi_addr_t *peer)
{
    struct known_peer *known = sparse_get(&port->known, process, malloc);
    if (!known)
        return FAR_ERR_BUSY;
    if (!known->is_entered && fi_av_insert(port->peers, address, 1, &known->entry, 0, NULL) != 1)
        return FAR_ERR_PEER;
    known->is_entered = true;
    *peer = known->entry;
    return FAR_OK;
}

static void count_sends(struct ofi_port *port, int process, int change)
{
    struct known_peer *known = sparse_find(&port->known, process);
    known->sends = (uint8_t)(known->sends + change);
    port->sends += change;
}

static void free_slot(struct slot *slot)
{
    if (slot->registration)
        fi_close(&slot->registration->fid);
    list_remove(&slot->link);
    free(slot);
}

static struct slot *take_send_slot(struct ofi_port *port, size_t size)
{
    struct slot *slot;
    if (!list_is_empty(&port->idle_sends)) {
        /* Take the most recently used slot, which is still in the cache. */
        slot = CONTAINER_OF(port->idle_sends.previous, struct slot, link);
        list_remove(&slot->link);
        return slot;
    }
    slot = malloc(sizeof *slot + size);
    if (!slot)
        return NULL;
    *slot = (struct slot){.kind = SLOT_EXTRA_SEND, .buffer = (char *)(slot + 1)};
    list_append(&port->on_heap, &slot->link);
    if (!(port->info->domain_attr->mr_mode & FI_MR_LOCAL) ||
        ofi_register(port, slot->buffer, size, FI_SEND, &slot->registration) == 0)
        return slot;
    free_slot(slot);
    return NULL;
}

static void end_send(struct ofi_port *port, struct slot *slot)
{
    count_sends(port, slot->process, -slot->messages);
    if (slot->kind == SLOT_SEND)
        list_append(&port->idle_sends, &slot->link);
    else
        free_slot(slot);
}

/* Sends one message as it is, or several packed. */
static int post_send(struct ofi_port *port, int process, const struct split_message *run, int count,
                     size_t size)
{
    const struct known_peer *known = sparse_find(&port->known, process);
    struct slot *slot = port_may_send(known->sends + count - 1, port->sends + count - 1)
                            ? take_send_slot(port, size)
                            : NULL;
    if (!slot)
        return FAR_ERR_BUSY;
    slot->process = process;
    slot->messages = count;
    count_sends(port, process, count);
    if (count == 1)
        memcpy(slot->buffer, run->head, size);
    else
        run_pack(slot->buffer, run, count);
    void *descriptor =
        slot->registration ? fi_mr_desc(slot->registration) : port->buffers_descriptor;
    ssize_t result =
        fi_send(port->endpoint, slot->buffer, size, descriptor, known->entry, &slot->context);
    if (result != 0)
        end_send(port, slot);
    return status_of(result);
}

static int send_message(struct port *any_port, int process, const void *address,
                        const void *message, size_t size)
{
    struct ofi_port *port = ofi_port_of(any_port);
    fi_addr_t peer;
    int found = find_peer(port, process, address, &peer);
    if (found != FAR_OK)
        return found;
    if (size <= port->info->tx_attr->inject_size && !any_port->closes_soon)
        return status_of(fi_inject(port->endpoint, message, size, peer));
    return post_send(port, process, &(struct split_message){.head = (void *)message}, 1, size);
}

static int send_run(struct port *any_port, int process, const struct split_message *run, int count)
{
    struct ofi_port *port = ofi_port_of(any_port);
    const struct known_peer *known = sparse_find(&port->known, process);
    int taken = 0;
    for (int part; known && known->is_entered && taken < count; taken += part) {
        part = (int)min_size((size_t)(count - taken), MOST_PACKED);
        size_t size = run_size(run + taken, part);
        if (size == 0 || post_send(port, process, run + taken, part, size) != FAR_OK)
            break;
    }
    return taken;
}

static struct slot *new_transfer(struct ofi_port *port, int process, void *token)
{
    struct slot *slot = malloc(sizeof *slot);
    if (!slot)
        return NULL;
    *slot = (struct slot){.kind = SLOT_TRANSFER, .process = process, .token = token};
    list_append(&port->on_heap, &slot->link);
    return slot;
}

static int post_rma(struct ofi_port *port, bool is_put, const struct fi_msg_rma *message)
{
    return status_of(
        is_put ? fi_writemsg(port->endpoint, message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
               : fi_readmsg(port->endpoint, message, FI_COMPLETION));
}

static int post_part(struct ofi_port *port, struct list_transfer *list)
{
    struct iovec local[BLOCKS_IN_PART];
    struct fi_rma_iov remote[BLOCKS_IN_PART];
    size_t count = 0;
    size_t next = list->posted;
    for (; next < list->count && count < BLOCKS_IN_PART; next++) {
        local[count] = list->blocks[next];
        remote[count] =
            (struct fi_rma_iov){.len = local[count].iov_len, .key = list->first_key + next};
        count += local[count].iov_len > 0;
    }
    struct slot *slot = new_transfer(port, list->process, list);
    if (!slot)
        return FAR_ERR_BUSY;
    slot->kind = SLOT_LIST_PART;
    int status = post_rma(port, list->is_put,
                          &(struct fi_msg_rma){.msg_iov = local,
                                               .desc = (void *[BLOCKS_IN_PART]){0},
                                               .iov_count = count,
                                               .addr = list->peer,
                                               .rma_iov = remote,
                                               .rma_iov_count = count,
                                               .context = &slot->context});
    if (status != FAR_OK) {
        free_slot(slot);
        return status;
    }
    list->posted = next;
    list->parts++;
    return FAR_OK;
}

/* Returns FAR_ERR_BUSY if the provider has no room for a part. */
static int post_parts(struct ofi_port *port, struct list_transfer *list)
{
    int status = list->has_failed ? FAR_ERR_PEER : FAR_OK;
    while (status == FAR_OK && list->posted < list->count && list->parts < PARTS_AT_ONCE)
        status = post_part(port, list);
    list->has_failed = status == FAR_ERR_PEER;
    return status;
}

/* Returns how many events it wrote. */
static int advance_lists(struct ofi_port *port, struct port_event *events, int limit)
{
    int written = 0;
    LIST_EACH (item, &port->lists) {
        struct list_transfer *list = CONTAINER_OF(item, struct list_transfer, in_port);
        if (post_parts(port, list) == FAR_ERR_BUSY || list->parts > 0 || written == limit)
            continue;
        events[written++] =
            (struct port_event){.kind = PORT_TRANSFERRED,
                                .data = list->token,
                                .status = list->has_failed ? FAR_ERR_SYSTEM : FAR_OK};
        list_remove(item);
        free(list);
    }
    return written;
}

/* Returns how many events it wrote: one or none. */
static int complete(struct ofi_port *port, void *context, size_t size, bool failed,
                    struct port_event *event)
{
    struct slot *slot = CONTAINER_OF(context, struct slot, context);
    switch (slot->kind) {
    case SLOT_RECEIVE:
        if (port->port.holds_messages && !failed) {
            slot->size = size;
            list_append(&port->held, &slot->link);
            *event = (struct port_event){.kind = PORT_STIRRED};
            return 1;
        }
        list_append(&port->unposted, &slot->link);
        *event = (struct port_event){.kind = PORT_ARRIVED, .data = slot->buffer, .size = size};
        return !failed;
    case SLOT_SEND:
    case SLOT_EXTRA_SEND:
        *event = (struct port_event){.kind = PORT_LOST, .process = slot->process};
        end_send(port, slot);
        return failed;
    case SLOT_LIST_PART: {
        struct list_transfer *list = slot->token;
        list->parts--;
        list->has_failed |= failed;
        free_slot(slot);
        *event = (struct port_event){.kind = PORT_STIRRED};
        return 1;
    }
    default:
        *event = (struct port_event){.kind = PORT_TRANSFERRED,
                                     .data = slot->token,
                                     .status = failed ? FAR_ERR_SYSTEM : FAR_OK};
        free_slot(slot);
        return 1;
    }
}

static bool is_ours(const struct ofi_port *port, const void *context)
{
    if ((uintptr_t)context - (uintptr_t)port->slots < sizeof port->slots)
        return true;
    LIST_EACH (item, &port->on_heap)
        if (&CONTAINER_OF(item, struct slot, link)->context == context)
            return true;
    return false;
}

/* A failed fi_inject has no context, so its peer is unknown. The heartbeat's time-out finds it. */
static int take_failure(struct ofi_port *port, struct port_event *event)
{
    struct fi_cq_err_entry failure = {0};
    if (fi_cq_readerr(port->completions, &failure, 0) != 1 || !is_ours(port, failure.op_context))
        return 0;
    return complete(port, failure.op_context, 0, true, event);
}

static int poll_port(struct port *any_port, struct port_event *events, int limit)
{
    struct ofi_port *port = ofi_port_of(any_port);
    struct fi_cq_msg_entry entries[COMPLETIONS_AT_ONCE];
    if (!any_port->holds_messages)
        ofi_post_receives(port);
    if (!any_port->holds_messages && UNLIKELY(!list_is_empty(&port->held))) {
        struct slot *slot = CONTAINER_OF(port->held.next, struct slot, link);
        list_remove(&slot->link);
        return complete(port, &slot->context, slot->size, false, events);
    }
    ssize_t count =
        fi_cq_read(port->completions, entries, min_size(COMPLETIONS_AT_ONCE, (size_t)limit));
    if (count == -FI_EAVAIL)
        return take_failure(port, events);
    int written = 0;
    for (ssize_t i = 0; i < count; i++)
        written += complete(port, entries[i].op_context, entries[i].len, false, &events[written]);
    return written + advance_lists(port, events + written, limit - written);
}

static int arm(struct port *any_port)
{
    struct ofi_port *port = ofi_port_of(any_port);
    struct fid *completions = &port->completions->fid;
    if (!list_is_empty(&port->unposted) || !list_is_empty(&port->held))
        return FAR_ERR_BUSY;
    LIST_EACH (item, &port->lists)
        if (CONTAINER_OF(item, struct list_transfer, in_port)->parts == 0)
            return FAR_ERR_BUSY;
    if (port->wait_set)
        return fi_wait(port->wait_set, 0) == -FI_ETIMEDOUT ? FAR_OK : FAR_ERR_BUSY;
    return fi_trywait(port->fabric, &completions, 1) == FI_SUCCESS ? FAR_OK : FAR_ERR_BUSY;
}

static bool is_sending(struct port *port)
{
    return ofi_port_of(port)->sends > 0;
}

static int open_remote_buffer(struct port *any_port, void *base, size_t size, enum buffer_use use,
                              struct remote_buffer *remote, void **handle)
{
    static const uint64_t access[] = {[PEER_READS] = FI_REMOTE_READ,
                                      [PEER_WRITES] = FI_REMOTE_WRITE,
                                      [PEERS_READ_AND_WRITE] = FI_REMOTE_READ | FI_REMOTE_WRITE,
                                      [OWN_READS] = FI_WRITE,
                                      [OWN_READS_AND_WRITES] = FI_WRITE | FI_READ};
    struct ofi_port *port = ofi_port_of(any_port);
    struct fid_mr *registration;
    if (ofi_register(port, base, size, access[use], &registration) != 0)
        return FAR_ERR_SYSTEM;
    uint64_t key = fi_mr_key(registration);
    remote->address = port->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)base : 0;
    remote->key_size = sizeof key;
    memcpy(remote->key, &key, sizeof key);
    *handle = registration;
    return FAR_OK;
}

static int start_transfer(struct ofi_port *port, struct slot *slot, fi_addr_t peer, bool is_put,
                          void *local, struct fid_mr *registration,
                          const struct remote_buffer *remote)
{
    if (!registration && port->info->domain_attr->mr_mode & FI_MR_LOCAL &&
        ofi_register(port, local, remote->size, is_put ? FI_WRITE : FI_READ, &slot->registration) !=
            0)
        return FAR_ERR_MEMORY;
    registration = registration ? registration : slot->registration;
    void *descriptor = registration ? fi_mr_desc(registration) : NULL;
    struct fi_rma_iov target = {.addr = remote->address, .len = remote->size};
    memcpy(&target.key, remote->key, sizeof target.key);
    struct fi_msg_rma message = {.msg_iov = &(struct iovec){local, remote->size},
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = peer,
                                 .rma_iov = &target,
                                 .rma_iov_count = 1,
                                 .context = &slot->context};
    return post_rma(port, is_put, &message);
}

static int transfer(struct port *any_port, int process, const void *address, bool is_put,
                    void *local, void *registration, const struct remote_buffer *remote,
                    void *token)
{
    struct ofi_port *port = ofi_port_of(any_port);
    fi_addr_t peer;
    int found = find_peer(port, process, address, &peer);
    if (found != FAR_OK)
        return found;
    struct slot *slot = new_transfer(port, process, token);
    if (!slot)
        return FAR_ERR_BUSY;
    int status = start_transfer(port, slot, peer, is_put, local, registration, remote);
    if (status != FAR_OK)
        free_slot(slot);
    return status;
}

static int transfer_blocks(struct port *any_port, int process, const void *address, bool is_put,
                           const struct iovec *blocks, size_t count,
                           const struct remote_buffer *remote, void *token)
{
    struct ofi_port *port = ofi_port_of(any_port);
    while (count > 0 && blocks[count - 1].iov_len == 0) /* so that no part is empty */
        count--;
    fi_addr_t peer;
    int status =
        ofi_takes_lists(port) ? find_peer(port, process, address, &peer) : FAR_ERR_ARGUMENT;
    if (status != FAR_OK)
        return status;
    struct list_transfer *list = malloc(sizeof *list + count * sizeof *blocks);
    if (!list)
        return FAR_ERR_BUSY;
    *list = (struct list_transfer){.process = process,
                                   .peer = peer,
                                   .is_put = is_put,
                                   .first_key = remote->address,
                                   .token = token,
                                   .count = count};
    memcpy(list->blocks, blocks, count * sizeof *blocks);
    status = post_parts(port, list);
    if (status != FAR_OK && list->parts == 0) {
        free(list);
        return status;
    }
    list_append(&port->lists, &list->in_port);
    return FAR_OK;
}

static int start_atomic(struct port *any_port, int process, const void *address,
                        struct card_atomic *atomic, const struct remote_buffer *remote, void *token)
{
    struct ofi_port *port = ofi_port_of(any_port);
    fi_addr_t peer;
    int found = find_peer(port, process, address, &peer);
    if (found != FAR_OK)
        return found;
    struct slot *slot = new_transfer(port, process, token);
    if (!slot)
        return FAR_ERR_BUSY;
    int status = status_of(ofi_post_atomic(port, slot, peer, atomic, remote));
    if (status != FAR_OK)
        free_slot(slot);
    return status;
}

static bool disconnect(struct port *port, int process)
{
    LIST_EACH (item, &ofi_port_of(port)->lists) {
        struct list_transfer *list = CONTAINER_OF(item, struct list_transfer, in_port);
        list->has_failed |= list->process == process;
    }
    return provider_ends_transfers(ofi_port_of(port)->info);
}

__attribute__((visibility("default"))) const struct module farside_module = {
    .version = MODULE_VERSION,
    .open = ofi_open,
    .close = ofi_close,
    .send = send_message,
    .send_run = send_run,
    .poll = poll_port,
    .arm = arm,
    .is_sending = is_sending,
    .open_remote_buffer = open_remote_buffer,
    .close_remote_buffer = ofi_close_remote_buffer,
    .transfer = transfer,
    .open_remote_blocks = ofi_open_remote_blocks,
    .transfer_blocks = transfer_blocks,
    .disconnect = disconnect,
    .atomic = start_atomic,
};
