/* Opening and closing a libfabric port, and registering memory with it. */
#include "transport/ofi/port.h"

#include "base/environment.h"
#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { KEY_ATTEMPTS = 8 };
/* A list of shorter blocks is quicker in batches, which carry more with each system call. A
 * longer block gains no more from a list, since it would be a rendezvous by itself. */
enum { LEAST_AVERAGE_BLOCK = 4 * KIB, LONGEST_COUNTED_BLOCK = 64 * KIB };
/* rxm's shared receive queue has as many buffers as the queues of so many connections. */
enum { CONNECTIONS_PER_SRX = 32 };
#define USE_SRX "FI_OFI_RXM_USE_SRX"

/* Returns on failure, and keeps the text of the call for the error message. */
#define STEP(call)            \
    do {                      \
        int result_ = (call); \
        if (result_ != 0) {   \
            *step = #call;    \
            return result_;   \
        }                     \
    } while (0)

static size_t longest_message(const struct ofi_port *port)
{
    return port->port.takes_runs ? MAX_PACKED_RUN : MAX_MESSAGE;
}

static size_t slot_size(const struct ofi_port *port)
{
    return round_up(longest_message(port), 4 * KIB);
}

static size_t buffers_size(const struct ofi_port *port)
{
    return COUNT_OF(port->slots) * slot_size(port);
}

static int register_with_a_key(struct ofi_port *port, void *base, size_t size, uint64_t access,
                               struct fid_mr **registration)
{
    const struct fi_domain_attr *domain = port->info->domain_attr;
    int result = -FI_ENOKEY;
    for (int attempt = 0; result == -FI_ENOKEY && attempt < KEY_ATTEMPTS; attempt++) {
        /* The key is random, so that a process outside the job cannot guess it. */
        uint64_t key = 0;
        if (!(domain->mr_mode & FI_MR_PROV_KEY) && getentropy(&key, sizeof key) != 0)
            return -FI_EIO;
        if (domain->mr_key_size > 0 && domain->mr_key_size < sizeof key)
            key &= (UINT64_C(1) << (8 * domain->mr_key_size)) - 1;
        result = fi_mr_reg(port->domain, base, size, access, 0, key, 0, registration, NULL);
    }
    return result;
}

int ofi_register(struct ofi_port *port, void *base, size_t size, uint64_t access,
                 struct fid_mr **registration)
{
    struct fid_mr *made;
    int result = register_with_a_key(port, base, size, access, &made);
    if (result != 0)
        return result;
    if (port->info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
        result = fi_mr_bind(made, &port->endpoint->fid, 0);
        if (result == 0)
            result = fi_mr_enable(made);
    }
    if (result == 0)
        *registration = made;
    else
        fi_close(&made->fid);
    return result;
}

bool ofi_takes_lists(const struct ofi_port *port)
{
    const struct fi_info *info = port->info;
    return port->port.is_tcp && info->domain_attr->mr_mode == 0 &&
           info->domain_attr->mr_key_size == sizeof(uint64_t) && !(info->mode & FI_ASYNC_IOV) &&
           info->tx_attr->iov_limit >= BLOCKS_IN_PART &&
           info->tx_attr->rma_iov_limit >= BLOCKS_IN_PART;
}

static bool is_worth_a_list(const struct iovec *blocks, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += min_size(blocks[i].iov_len, LONGEST_COUNTED_BLOCK);
    return size >= count * LEAST_AVERAGE_BLOCK;
}

/* Each block is registered by itself, so the peer reaches nothing that lies between them. Their
 * keys count up from a random one, which takes the place of the address. The context of each
 * registration is the one before. */
int ofi_open_remote_blocks(struct port *any_port, const struct iovec *blocks, size_t count,
                           enum buffer_use use, struct remote_buffer *remote, void **handle)
{
    struct ofi_port *port = ofi_port_of(any_port);
    uint64_t access = use == PEER_READS ? FI_REMOTE_READ : FI_REMOTE_WRITE;
    if (!ofi_takes_lists(port) || !is_worth_a_list(blocks, count) ||
        getentropy(&remote->address, sizeof remote->address) != 0)
        return FAR_ERR_UNSUPPORTED;
    *handle = NULL;
    for (size_t i = 0; i < count; i++) {
        struct fid_mr *made;
        if (blocks[i].iov_len == 0)
            continue;
        if (fi_mr_reg(port->domain, blocks[i].iov_base, blocks[i].iov_len, access, 0,
                      remote->address + i, 0, &made, *handle) != 0) {
            ofi_close_remote_buffer(any_port, *handle);
            return FAR_ERR_SYSTEM;
        }
        *handle = made;
    }
    return FAR_OK;
}

void ofi_close_remote_buffer(struct port *port, void *handle)
{
    while (handle) {
        struct fid_mr *registration = handle;
        handle = ofi_takes_lists(ofi_port_of(port)) ? registration->fid.context : NULL;
        fi_close(&registration->fid);
    }
}

void ofi_post_receives(struct ofi_port *port)
{
    LIST_EACH (item, &port->unposted) {
        struct slot *slot = CONTAINER_OF(item, struct slot, link);
        if (fi_recv(port->endpoint, slot->buffer, longest_message(port), port->buffers_descriptor,
                    FI_ADDR_UNSPEC, &slot->context) != 0)
            return;
        list_remove(item);
    }
}

/* In the net provider fi_trywait does nothing, so its descriptor would stay readable forever. A
 * wait on a wait set with a zero time-out resets it instead. */
static int open_completions_on_wait_set(struct ofi_port *port)
{
    int result =
        fi_wait_open(port->fabric, &(struct fi_wait_attr){.wait_obj = FI_WAIT_FD}, &port->wait_set);
    if (result == 0)
        result = fi_control(&port->wait_set->fid, FI_GETWAIT, &port->port.descriptor);
    struct fi_cq_attr attributes = {
        .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_SET, .wait_set = port->wait_set};
    return result != 0 ? result : fi_cq_open(port->domain, &attributes, &port->completions, NULL);
}

static int open_completions_on_descriptor(struct ofi_port *port)
{
    const char *name = port->info->fabric_attr->prov_name;
    if (strcmp(name, "net") == 0 && FI_VERSION_LT(fi_version(), FI_VERSION(1, 18)))
        return open_completions_on_wait_set(port);
    if (!provider_can_wake(port->info))
        return -FI_ENOSYS;
    struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    int result = fi_cq_open(port->domain, &attributes, &port->completions, NULL);
    if (result == 0 && fi_control(&port->completions->fid, FI_GETWAIT, &port->port.descriptor) != 0)
        port->port.descriptor = -1;
    return result;
}

static int open_completions(struct ofi_port *port)
{
    if (open_completions_on_descriptor(port) == 0)
        return 0;
    struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_NONE};
    port->port.descriptor = -1;
    port->completions = NULL;
    return fi_cq_open(port->domain, &attributes, &port->completions, NULL);
}

static int open_endpoint(struct ofi_port *port, const char **step)
{
    struct fi_av_attr peers = {.type = FI_AV_UNSPEC};
    size_t address_size = sizeof port->address;
    bool has_rma = provider_has_rma(port->info);
    /* A send may complete locally. Each RMA write asks for delivery completion by itself. */
    port->info->tx_attr->op_flags = 0;
    STEP(fi_fabric(port->info->fabric_attr, &port->fabric, NULL));
    STEP(fi_domain(port->fabric, port->info, &port->domain, NULL));
    STEP(fi_av_open(port->domain, &peers, &port->peers, NULL));
    STEP(open_completions(port));
    STEP(fi_endpoint(port->domain, port->info, &port->endpoint, NULL));
    STEP(fi_ep_bind(port->endpoint, &port->peers->fid, 0));
    STEP(fi_ep_bind(port->endpoint, &port->completions->fid, FI_TRANSMIT | FI_RECV));
    STEP(fi_enable(port->endpoint));
    STEP(fi_getname(&port->endpoint->fid, port->address, &address_size));
    port->port.address = port->address;
    port->port.address_size = address_size;
    port->port.is_tcp = provider_is_tcp(port->info);
    port->port.has_card = has_rma && provider_has_card(port->info, port->endpoint);
    port->port.atomics = ofi_find_atomics(port);
    /* Nothing could stop a transfer that any other provider has begun in software. */
    if (port->port.has_card || (has_rma && port->port.is_tcp))
        port->port.largest_transfer = port->info->ep_attr->max_msg_size;
    if (port->info->domain_attr->mr_mode & FI_MR_LOCAL) {
        STEP(ofi_register(port, port->buffers, buffers_size(port), FI_SEND | FI_RECV,
                          &port->buffers_registration));
        port->buffers_descriptor = fi_mr_desc(port->buffers_registration);
    }
    return 0;
}

static struct ofi_port *new_port(const struct port_request *request, const struct fi_info *info)
{
    struct ofi_port *port = calloc(1, sizeof *port);
    if (!port)
        return NULL;
    list_init(&port->idle_sends);
    list_init(&port->unposted);
    list_init(&port->held);
    list_init(&port->on_heap);
    list_init(&port->lists);
    port->info = fi_dupinfo(info);
    sparse_init(&port->known, request->processes, sizeof(struct known_peer));
    port->port.takes_runs = provider_takes_runs(info);
    /* Pages of their own, which take memory only once they are used. */
    void *buffers =
        mmap(NULL, buffers_size(port), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    port->buffers = buffers == MAP_FAILED ? NULL : buffers;
    if (!port->info || !port->buffers) {
        ofi_close(&port->port);
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(port->slots); i++) {
        struct slot *slot = &port->slots[i];
        slot->kind = i < SEND_SLOTS ? SLOT_SEND : SLOT_RECEIVE;
        slot->buffer = port->buffers + i * slot_size(port);
        if (slot->kind == SLOT_SEND || !request->first)
            list_append(slot->kind == SLOT_SEND ? &port->idle_sends : &port->unposted, &slot->link);
    }
    snprintf(port->port.name, sizeof port->port.name, "%s", info->fabric_attr->prov_name);
    snprintf(port->port.device, sizeof port->port.device, "%s", info->domain_attr->name);
    return port;
}

static int open_on(const struct port_request *request, const struct fi_info *info,
                   struct port **result)
{
    struct ofi_port *port = new_port(request, info);
    if (!port) {
        request->describe("out of memory for a libfabric endpoint");
        return FAR_ERR_MEMORY;
    }
    const char *step = "";
    int refusal = open_endpoint(port, &step);
    if (refusal != 0) {
        request->describe("provider %s on %s: %.*s: %s", port->port.name, port->port.device,
                          (int)strcspn(step, "("), step, fi_strerror(-refusal));
        ofi_close(&port->port);
        bool is_lack = refusal == -FI_ENOMEM || refusal == -FI_EMFILE;
        return is_lack ? FAR_ERR_MEMORY : FAR_ERR_SYSTEM;
    }
    ofi_post_receives(port);
    *result = &port->port;
    return FAR_OK;
}

/* When rxm closes a connection, it handles newly arrived messages through the freed endpoint. Its
 * flow-control credits may arrive at any time, so no closing handshake can prevent that. With a
 * shared receive queue it sends no credits, and its buffers belong to no connection. Only this
 * variable requests such a queue. A port without one learns only from libfabric 1.15 on not to
 * expect credits. */
static int open_with_srx(const struct port_request *request, const struct fi_info *info,
                         struct port **port)
{
    if (strcmp(info->fabric_attr->prov_name, "verbs;ofi_rxm") == 0 && !getenv(USE_SRX) &&
        FI_VERSION_GE(fi_version(), FI_VERSION(1, 15)) && environment_set(USE_SRX "=1")) {
        int status = open_on(request, info, port);
        environment_unset(USE_SRX);
        if (status == FAR_OK) /* not every card has such queues */
            return status;
    }
    return open_on(request, info, port);
}

int ofi_open(const struct port_request *request, struct port **port)
{
    /* A later port only sends, yet rxm gives it receive buffers for each connection. */
    if (request->first)
        return (request->processes > CONNECTIONS_PER_SRX ? open_with_srx : open_on)(
            request, ofi_port_of(request->first)->info, port);
    struct fi_info *providers;
    int status = providers_find(request, &providers);
    for (const struct fi_info *info = providers; info; info = info->next) {
        status = open_with_srx(request, info, port);
        /* After a lack of memory, do not try the next provider: it may use another address family,
         * which the other processes cannot reach. */
        if (status == FAR_OK || status == FAR_ERR_MEMORY)
            break;
    }
    fi_freeinfo(providers);
    return status;
}

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0)

static void close_registrations(struct ofi_port *port)
{
    LIST_EACH (item, &port->on_heap)
        CLOSE(CONTAINER_OF(item, struct slot, link)->registration);
    CLOSE(port->buffers_registration);
}

void ofi_close(struct port *any_port)
{
    struct ofi_port *port = ofi_port_of(any_port);
    /* Registrations that are bound to the endpoint must be closed before it. Others may be in use
     * until it is closed. */
    bool are_bound = port->info && port->info->domain_attr->mr_mode & FI_MR_ENDPOINT;
    if (are_bound)
        close_registrations(port);
    CLOSE(port->endpoint);
    if (!are_bound)
        close_registrations(port);
    LIST_EACH (item, &port->on_heap)
        free(CONTAINER_OF(item, struct slot, link));
    LIST_EACH (item, &port->lists)
        free(CONTAINER_OF(item, struct list_transfer, in_port));
    CLOSE(port->completions);
    CLOSE(port->wait_set);
    CLOSE(port->peers);
    CLOSE(port->domain);
    CLOSE(port->fabric);
    if (port->buffers)
        munmap(port->buffers, buffers_size(port));
    fi_freeinfo(port->info);
    sparse_free(&port->known);
    free(port);
}
