/* Opening and closing a UCX worker and its endpoints. */
#include "transport/ucx/port.h"

#include "base/environment.h"
#include "base/sleep.h"
#include "base/text.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>
#include <ucs/debug/log_def.h>

#define CLOSE_WITHIN SECOND
#define RX_SEG_SIZE "UCX_TCP_RX_SEG_SIZE"
#define FORK_INIT "UCX_IB_FORK_INIT"
#define RELAXED_ORDERING "UCX_IB_PCI_RELAXED_ORDERING"

void ucx_free_all(struct link *list)
{
    LIST_EACH (item, list)
        free(item);
    list_init(list);
}

/* Runs inside ucp_worker_progress. The copy aligns the message, and frees UCX's buffer at once. */
static ucs_status_t on_message(void *argument, const void *header, size_t header_size, void *data,
                               size_t size, const ucp_am_recv_param_t *about)
{
    struct ucx_port *port = argument;
    (void)header;
    if (header_size != 0 || size > MAX_PACKED_RUN || about->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
        return UCS_OK; /* no member sends such a thing */
    struct arrival *arrival;
    /* UCX cannot deliver the message again later, so wait until there is memory for it. */
    while (!(arrival = malloc(sizeof *arrival + size)))
        sleep_for(MILLISECOND);
    arrival->size = size;
    memcpy(arrival->message, data, size);
    list_append(&port->arrived, &arrival->link);
    return UCS_OK;
}

static void on_failure(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    struct peer *peer = argument;
    (void)endpoint;
    (void)status;
    if (!peer->has_failed)
        list_append(&peer->port->lost, &peer->in_lost);
    peer->has_failed = true;
}

int ucx_find_peer(struct ucx_port *port, int process, const void *address, struct peer **found)
{
    struct peer **slot = sparse_get(&port->peer_of, process, malloc);
    if (!slot)
        return FAR_ERR_BUSY;
    struct peer *peer = *slot;
    if (!peer) {
        peer = malloc(sizeof *peer);
        if (!peer)
            return FAR_ERR_BUSY;
        *peer = (struct peer){.port = port, .process = process};
        ucp_ep_params_t wishes = {
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER,
            .address = address,
            .err_mode = UCP_ERR_HANDLING_MODE_PEER, /* or UCX ends the process when a peer dies */
            .err_handler = {on_failure, peer},
        };
        if (ucp_ep_create(port->worker, &wishes, &peer->endpoint) != UCS_OK) {
            peer->endpoint = NULL;
            peer->has_failed = true;
        }
        list_append(&port->peers, &peer->in_port);
        *slot = peer;
    }
    *found = peer;
    return peer->has_failed ? FAR_ERR_PEER : FAR_OK;
}

/* UCX's own variables win over the default, but not over FARSIDE_INTERFACE. */
static ucs_status_t choose_devices(const struct port_request *request, ucp_config_t *configuration)
{
    const char *interface = request->interface;
    if (!interface && request->loopback_only && !getenv("UCX_NET_DEVICES"))
        interface = "lo";
    if (!interface)
        return UCS_OK;
    /* UCX names an RDMA device with its port. */
    char path[128];
    char device[80];
    snprintf(path, sizeof path, "/sys/class/infiniband/%.64s", interface);
    snprintf(device, sizeof device, "%.64s%s", interface, access(path, F_OK) == 0 ? ":1" : "");
    return ucp_config_modify(configuration, "NET_DEVICES", device);
}

/* Otherwise UCX would also listen on TCP, where it accepts puts from any host. */
static ucs_status_t leave_out_tcp(ucp_config_t *configuration)
{
    const char *asked = getenv("UCX_TLS");
    if (!asked || !*asked || strcmp(asked, "all") == 0)
        return ucp_config_modify(configuration, "TLS", "^tcp");
    char *list = malloc(strlen(asked) + sizeof ",tcp");
    if (!list)
        return UCS_ERR_NO_MEMORY;
    char *end = list;
    for (const char *name = asked; *name; name += *name == ',') {
        size_t length = strcspn(name, ",");
        if (*asked == '^' || !memmem(name, length, "tcp", strlen("tcp")))
            end += sprintf(end, "%s%.*s", end == list ? "" : ",", (int)length, name);
        name += length;
    }
    sprintf(end, "%s", *asked == '^' ? ",tcp" : "");
    ucs_status_t status = *list ? ucp_config_modify(configuration, "TLS", list) : UCS_ERR_NO_DEVICE;
    free(list);
    return status;
}

/* With PCIe relaxed ordering, which UCX chooses on AMD hosts, a put can overtake one that has been
 * flushed. */
static bool may_relax_ordering(void)
{
    const char *asked = getenv(RELAXED_ORDERING);
    return asked && strcasecmp(asked, "n") != 0 && strcasecmp(asked, "no") != 0 &&
           strcasecmp(asked, "off") != 0 && strcmp(asked, "0") != 0;
}

static ucs_log_func_rc_t drop_fork_warning(const char *file, unsigned line, const char *function,
                                           ucs_log_level_t level,
                                           const ucs_log_component_config_t *component,
                                           const char *format, va_list arguments)
{
    (void)file, (void)line, (void)level, (void)component, (void)format, (void)arguments;
    return strcmp(function, "uct_ib_fork_warn") == 0 ? UCS_LOG_FUNC_RC_STOP
                                                     : UCS_LOG_FUNC_RC_CONTINUE;
}

/* UCX has verbs keep registered pages from a forked child, which then crashes on the program's own
 * memory. From Linux 5.12 a fork copies pinned pages, so that and UCX's warning are needless. */
static const char *choose_fork_init(void)
{
    static bool is_warning_dropped; /* the loader opens one port at a time */
    struct utsname kernel;
    if (getenv(FORK_INIT) || uname(&kernel) != 0 || strverscmp(kernel.release, "5.12") < 0)
        return FORK_INIT "=try";
    if (!is_warning_dropped)
        ucs_log_push_handler(drop_fork_warning);
    is_warning_dropped = true;
    return FORK_INIT "=n";
}

/* ucp_config_modify will not do: its names for these settings depend on the version, and UCX warns
 * if no device uses them. A new worker warns of an unused variable too, so these are gone by then.
 *
 * Without the second, UCX before 1.15 replaces a missing cache by one key to all of the process's
 * memory, which never ends. */
static ucs_status_t init_with_defaults(const ucp_params_t *wishes,
                                       const ucp_config_t *configuration, ucp_context_h *context)
{
    struct environment *before = environment_save();
    if (!before)
        return UCS_ERR_NO_MEMORY;
    bool are_set = environment_set_default(RELAXED_ORDERING "=n") &&
                   environment_set_default("UCX_IB_REG_METHODS=rcache,direct") &&
                   environment_set_default(choose_fork_init());
    ucs_status_t status = are_set ? ucp_init(wishes, configuration, context) : UCS_ERR_NO_MEMORY;
    environment_restore(before);
    return status;
}

/* For its keepalive, UCX 1.13 gives each endpoint on a card a lane of datagrams, and queues the
 * request to connect there. It then fails an assertion if the endpoint ends before the peer has
 * answered. Farside has a heartbeat of its own. */
static ucs_status_t avoid_keepalive_lane(ucp_config_t *configuration)
{
    return starts_with(ucp_get_version_string(), "1.13.")
               ? ucp_config_modify(configuration, "KEEPALIVE_INTERVAL", "inf")
               : UCS_OK;
}

static ucs_status_t open_context(const struct port_request *request, struct ucx_port *port)
{
    ucp_params_t wishes = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP |
                    (request->wants_atomics ? UCP_FEATURE_AMO64 : 0),
        .mt_workers_shared = 1,
        .estimated_num_eps = (size_t)request->processes,
    };
    ucp_config_t *configuration;
    ucs_status_t status = ucp_config_read(NULL, NULL, &configuration);
    if (status != UCS_OK)
        return status;
    status = choose_devices(request, configuration);
    if (status == UCS_OK && request->needs_hardware)
        status = leave_out_tcp(configuration);
    if (status == UCS_OK && request->needs_hardware)
        status = avoid_keepalive_lane(configuration);
    /* With no registration cache, UCX would copy even large gets in pieces of 8 KiB. Messages
     * are shorter than this threshold. */
    if (status == UCS_OK && !getenv("UCX_ZCOPY_THRESH"))
        status = ucp_config_modify(configuration, "ZCOPY_THRESH", "16k");
    if (status == UCS_OK && request->wants_atomics) /* all through one card */
        status = ucp_config_modify(configuration, "ATOMIC_MODE", "device");
    if (status == UCS_OK)
        status = init_with_defaults(&wishes, configuration, &port->context);
    ucp_config_release(configuration);
    port->owns_context = status == UCS_OK;
    return status;
}

/* UCP cannot be asked for its transports, so this parses its report, which lists each as
 * "transport/device". */
static bool find_network(struct ucx_port *port, bool needs_hardware)
{
    /* Where UCX emulates RMA it checks no key, so nothing could stop a late transfer. */
    static const struct {
        const char *name;
        bool has_rma;
    } kinds[] = {{" dc_mlx5/", true},   {" rc_mlx5/", true},   {" rc_verbs/", true},
                 {" ud_mlx5/", false},  {" ud_verbs/", false}, {" srd/", false},
                 {" ugni_rdma/", true}, {" tcp/", false}};
    char *report = NULL;
    size_t size;
    FILE *stream = open_memstream(&report, &size);
    if (!stream)
        return false;
    ucp_context_print_info(port->context, stream);
    fclose(stream);
    const char *found = NULL;
    port->has_tcp = report && strstr(report, " tcp/");
    bool is_fit = report && !(needs_hardware && port->has_tcp);
    for (size_t i = 0; is_fit && !found && i < COUNT_OF(kinds); i++) {
        found = strstr(report, kinds[i].name);
        port->port.largest_transfer = kinds[i].has_rma ? SIZE_MAX : 0;
        port->port.has_card = kinds[i].has_rma && !may_relax_ordering();
    }
    if (found)
        snprintf(port->port.device, sizeof port->port.device, "%.*s",
                 (int)strcspn(found + 1, " \n"), found + 1);
    port->lacks_events = found && strstr(report, " srd/");
    free(report);
    return found != NULL;
}

/* Over TCP, UCX would cut a message into segments of 8 KiB, and a packed run into ones of 64 KiB,
 * with a system call for each. It reads the variables as it makes a worker, and warns of them
 * unless TCP is used. */
static ucs_status_t create_worker(struct ucx_port *port, const ucp_worker_params_t *wishes)
{
    _Static_assert(MAX_MESSAGE + 256 <= 16 * KIB && MAX_PACKED_RUN + 256 <= 80 * KIB,
                   "a segment holds what is sent, and its headers");
    /* UCX takes the peer's receive segment to be as long as its own, so the name says when that is
     * not Farside's. */
    const char *asked = port->has_tcp ? getenv(RX_SEG_SIZE) : NULL;
    if (asked)
        snprintf(port->port.name, sizeof port->port.name, "UCP with " RX_SEG_SIZE "=%.16s", asked);
    if (!port->has_tcp || asked)
        return ucp_worker_create(port->context, wishes, &port->worker);
    port->port.takes_runs = starts_with(port->port.device, "tcp/");
    struct environment *before = environment_save();
    if (!before)
        return UCS_ERR_NO_MEMORY;
    bool are_set = environment_set_default("UCX_TCP_TX_SEG_SIZE=16k") &&
                   environment_set_default(RX_SEG_SIZE "=80k");
    ucs_status_t status =
        are_set ? ucp_worker_create(port->context, wishes, &port->worker) : UCS_ERR_NO_MEMORY;
    environment_restore(before);
    return status;
}

static ucs_status_t open_worker(struct ucx_port *port)
{
    ucp_worker_params_t wishes = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = ACTIVE_MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = port,
    };
    ucp_worker_attr_t given = {
        .field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE | UCP_WORKER_ATTR_FIELD_ADDRESS |
                      UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY,
    };
    ucs_status_t status = create_worker(port, &wishes);
    if (status != UCS_OK) {
        port->worker = NULL;
        return status;
    }
    status = ucp_worker_query(port->worker, &given);
    if (status != UCS_OK)
        return status;
    port->port.address = port->address = given.address;
    port->port.address_size = given.address_length;
    if (given.thread_mode == UCS_THREAD_MODE_SINGLE)
        return UCS_ERR_UNSUPPORTED;
    if (port->lacks_events || ucp_worker_get_efd(port->worker, &port->port.descriptor) != UCS_OK)
        port->port.descriptor = -1;
    return ucp_worker_set_am_recv_handler(port->worker, &handler);
}

static int set_up(const struct port_request *request, struct ucx_port *port)
{
    ucs_status_t status = UCS_OK;
    if (request->first)
        port->context = ucx_port_of(request->first)->context;
    else
        status = open_context(request, port);
    if (status == UCS_OK && (!find_network(port, request->needs_hardware) ||
                             (request->needs_rma && port->port.largest_transfer == 0)))
        status = UCS_ERR_NO_DEVICE;
    if (status == UCS_OK)
        status = open_worker(port);
    if (status == UCS_OK && request->wants_atomics)
        port->port.atomics = ucx_find_atomics(port);
    if (status == UCS_OK)
        return FAR_OK;
    const char *filter = getenv("UCX_TLS");
    request->describe("UCX %s has no usable network%s%s%s%s%s: %s (see ucx_info -d)%s",
                      ucp_get_version_string(), request->needs_hardware ? " on RDMA hardware" : "",
                      request->interface ? " on FARSIDE_INTERFACE=" : "",
                      request->interface ? request->interface : "", filter ? " with UCX_TLS=" : "",
                      filter ? filter : "", ucs_status_string(status),
                      request->needs_hardware ? "; for TCP, install libfabric" : "");
    return FAR_ERR_UNSUPPORTED;
}

int ucx_open(const struct port_request *request, struct port **result)
{
    struct ucx_port *port = calloc(1, sizeof *port);
    if (!port) {
        request->describe("out of memory for a UCX worker");
        return FAR_ERR_MEMORY;
    }
    sparse_init(&port->peer_of, request->processes, sizeof(struct peer *));
    snprintf(port->port.name, sizeof port->port.name, "UCP");
    struct link *lists[] = {&port->peers, &port->lost,    &port->sends,    &port->transfers,
                            &port->keys,  &port->arrived, &port->delivered};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    int status = set_up(request, port);
    if (status == FAR_OK)
        *result = &port->port;
    else
        ucx_close(&port->port);
    return status;
}

/* Returns a request, or NULL if the endpoint is closed already. */
static void *close_endpoint(struct peer *peer)
{
    ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    void *request = peer->endpoint ? ucp_ep_close_nbx(peer->endpoint, &force) : NULL;
    peer->endpoint = NULL;
    peer->has_failed = true;
    return UCS_PTR_IS_PTR(request) ? request : NULL;
}

bool ucx_disconnect(struct port *port, int process)
{
    struct peer **slot = sparse_find(&ucx_port_of(port)->peer_of, process);
    struct peer *peer = slot ? *slot : NULL;
    void *request = peer ? close_endpoint(peer) : NULL;
    if (request)
        ucp_request_free(request);
    return true;
}

static void close_endpoints(struct ucx_port *port)
{
    int64_t deadline = clock_ns() + CLOSE_WITHIN;
    LIST_EACH (item, &port->peers) {
        void *request = close_endpoint(CONTAINER_OF(item, struct peer, in_port));
        if (!request)
            continue;
        while (ucp_request_check_status(request) == UCS_INPROGRESS && clock_ns() < deadline)
            ucp_worker_progress(port->worker);
        ucp_request_free(request);
    }
}

static void abandon(struct link *list)
{
    LIST_EACH (item, list) {
        struct unfinished *unfinished = CONTAINER_OF(item, struct unfinished, link);
        if (unfinished->request)
            ucp_request_free(unfinished->request);
        if (unfinished->flush)
            ucp_request_free(unfinished->flush);
        if (unfinished->key)
            ucx_give_back_key(unfinished->key, true);
    }
}

void ucx_close(struct port *any_port)
{
    struct ucx_port *port = ucx_port_of(any_port);
    ucx_shed_keys(port, 0); /* UCX wants them gone before their endpoints */
    close_endpoints(port);
    abandon(&port->sends);
    abandon(&port->transfers);
    if (port->address)
        ucp_worker_release_address(port->worker, port->address);
    if (port->worker)
        ucp_worker_destroy(port->worker);
    if (port->owns_context)
        ucp_cleanup(port->context);
    ucx_free_all(&port->peers);
    ucx_free_all(&port->sends);
    ucx_free_all(&port->transfers);
    ucx_free_all(&port->arrived);
    ucx_free_all(&port->delivered);
    free(port->spare_send);
    free(port->spare_run);
    sparse_free(&port->peer_of);
    free(port);
}
