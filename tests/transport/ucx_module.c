/* The UCX module by itself, with two ports in one process. Some of UCX's calls are wrapped, to
 * count its keys and to play the part of RDMA hardware. */
#include "support/check.h"
#include "support/sockets.h"
#include "transport/ucx/port.h"
#include <dlfcn.h>
#include <string.h>

enum { SIZE = 4096 };

static const struct module *module;
static struct port *origin, *target;
static int unpacked, destroyed;
static bool get_fails;
static char ordering_at_init[8];
static const char *pretended = "rc_verbs";
static unsigned map_flags;
static int refusals;

#define RELAXED_ORDERING "UCX_IB_PCI_RELAXED_ORDERING"

#define ORIGINAL(name) \
    (__extension__(__typeof__(name) *) dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), #name))

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *rkey_buffer, ucp_rkey_h *rkey_p)
{
    unpacked++;
    return ORIGINAL(ucp_ep_rkey_unpack)(ep, rkey_buffer, rkey_p);
}

void ucp_rkey_destroy(ucp_rkey_h rkey)
{
    destroyed++;
    ORIGINAL(ucp_rkey_destroy)(rkey);
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    return get_fails ? UCS_STATUS_PTR(UCS_ERR_IO_ERROR)
                     : ORIGINAL(ucp_get_nbx)(ep, buffer, count, remote_addr, rkey, param);
}

ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t *params, const ucp_config_t *config,
                              ucp_context_h *context_p)
{
    const char *ordering = getenv(RELAXED_ORDERING);
    snprintf(ordering_at_init, sizeof ordering_at_init, "%s", ordering ? ordering : "");
    const char *methods = getenv("UCX_IB_REG_METHODS");
    CHECK(methods && !strstr(methods, "odp")); /* whose one key never ends */
    return ORIGINAL(ucp_init_version)(api_major_version, api_minor_version, params, config,
                                      context_p);
}

void ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    ORIGINAL(ucp_context_print_info)(context, stream);
    fprintf(stream, " %s/pretended:1\n", pretended);
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p)
{
    map_flags = params->field_mask & UCP_MEM_MAP_PARAM_FIELD_FLAGS ? params->flags : 0;
    return ORIGINAL(ucp_mem_map)(context, params, memh_p);
}

static PRINTF_LIKE(1, 2) void count_refusal(const char *format, ...)
{
    (void)format;
    refusals++;
}

static PRINTF_LIKE(1, 2) void describe(const char *format, ...)
{
    FAIL("the module refuses: %s", format);
}

static struct port *open_port(bool needs_hardware)
{
    struct port *port;
    struct port_request request = {.needs_hardware = needs_hardware,
                                   .loopback_only = true,
                                   .processes = 2,
                                   .describe = describe};
    CHECK_OK(module->open(&request, &port));
    return port;
}

static int count_listeners(void)
{
    int count = 0;
    union address address;
    for (int descriptor = 0; descriptor < HIGHEST_DESCRIPTOR; descriptor++)
        count += is_listener(descriptor, &address);
    return count;
}

/* On TCP all keys are alike. A card's differ, as these do by bytes that UCX does not read. */
static void start(const struct remote_buffer *real, uint32_t name, char *local)
{
    struct remote_buffer remote_buffer = *real;
    memcpy(remote_buffer.key + remote_buffer.key_size, &name, sizeof name);
    remote_buffer.key_size += sizeof name;
    memset(local, 0, SIZE);
    CHECK_OK(
        module->transfer(target, 0, origin->address, false, local, NULL, &remote_buffer, local));
}

static int finish(void)
{
    struct port_event event = {.kind = PORT_STIRRED};
    while (event.kind != PORT_TRANSFERRED) {
        module->poll(origin, &(struct port_event){0}, 1);
        module->poll(target, &event, 1);
    }
    CHECK(event.status != FAR_OK || !memchr(event.data, 0, SIZE));
    return event.status;
}

static int get(const struct remote_buffer *remote_buffer, uint32_t name)
{
    char local[SIZE];
    start(remote_buffer, name, local);
    return finish();
}

static void keys_are_kept(const struct remote_buffer *remote_buffer)
{
    for (uint32_t i = 0; i < 10; i++)
        CHECK_OK(get(remote_buffer, i % 2));
    CHECK(unpacked == 2 && destroyed == 0);

    /* The one that stays in use outlives all that pass through. */
    for (uint32_t i = 0; i < 2 * KEPT_KEYS; i++) {
        CHECK_OK(get(remote_buffer, 2 + i));
        CHECK_OK(get(remote_buffer, 0));
    }
    CHECK(unpacked == 2 + 2 * KEPT_KEYS && unpacked - destroyed == KEPT_KEYS);

    get_fails = true;
    CHECK_EQUAL(get(remote_buffer, 0), FAR_ERR_SYSTEM);
    get_fails = false;
    CHECK_EQUAL(unpacked - destroyed, KEPT_KEYS - 1);
    CHECK_OK(get(remote_buffer, 0));
    CHECK_EQUAL(unpacked - destroyed, KEPT_KEYS);
}

static void keys_outlast_their_transfers(const struct remote_buffer *remote_buffer)
{
    enum { AT_ONCE = KEPT_KEYS + 10 };
    static char locals[AT_ONCE][SIZE];
    for (uint32_t i = 0; i < AT_ONCE; i++)
        start(remote_buffer, 1000 + i, locals[i]);
    for (int left = AT_ONCE; left > 0; left--) {
        CHECK(unpacked - destroyed >= left);
        CHECK_OK(finish());
    }
    CHECK_EQUAL(unpacked - destroyed, KEPT_KEYS);
}

static void check_ordering(const char *asked, bool has_card)
{
    CHECK_OK(asked ? setenv(RELAXED_ORDERING, asked, 1) : unsetenv(RELAXED_ORDERING));
    struct port *port = open_port(false);
    CHECK(strcmp(ordering_at_init, asked ? asked : "n") == 0);
    CHECK_EQUAL(getenv(RELAXED_ORDERING) != NULL, asked != NULL);
    CHECK_EQUAL(port->has_card, has_card);
    module->close(port);
}

static void only_pieces_are_paged_on_demand(void *base)
{
    for (enum buffer_use use = PEER_READS; use <= OWN_READS_AND_WRITES; use++) {
        void *handle;
        CHECK_OK(module->open_remote_buffer(origin, base, SIZE, use, &(struct remote_buffer){0},
                                            &handle));
        CHECK_EQUAL(map_flags, use == PEERS_READ_AND_WRITE ? UCP_MEM_MAP_NONBLOCK : 0);
        module->close_remote_buffer(origin, handle);
    }
}

static void srd_gives_way(void)
{
    struct port *port;
    struct port_request request = {
        .needs_rma = true, .loopback_only = true, .processes = 2, .describe = count_refusal};
    pretended = "srd";
    CHECK_EQUAL(module->open(&request, &port), FAR_ERR_UNSUPPORTED);
    CHECK_EQUAL(refusals, 1);
    port = open_port(false);
    CHECK(!port->has_card && port->largest_transfer == 0 && port->descriptor < 0);
    module->close(port);
    pretended = "rc_verbs";
    CHECK_OK(module->open(&request, &port));
    module->close(port);
}

int main(void)
{
    static char memory[SIZE];
    unsetenv("UCX_TLS");
    unsetenv("UCX_IB_REG_METHODS");
    unsetenv("UCX_NET_DEVICES");
    setenv("UCX_MEM_EVENTS", "n", 1);
    setenv("UCX_WARN_INVALID_CONFIG", "n", 1);
    void *library = dlopen(MODULE, RTLD_NOW | RTLD_NODELETE);
    CHECK(library);
    module = dlsym(library, "farside_module");

    check_ordering("auto", false);
    check_ordering("y", false);
    check_ordering("no", true);
    check_ordering(NULL, true);
    CHECK(!getenv("UCX_IB_REG_METHODS"));
    srd_gives_way();

    int inherited = count_listeners();
    struct port *on_hardware = open_port(true);
    CHECK_EQUAL(count_listeners(), inherited);
    module->close(on_hardware);

    origin = open_port(false);
    target = open_port(false);
    CHECK(count_listeners() > inherited);
    struct remote_buffer remote_buffer = {.size = SIZE};
    void *handle;
    memset(memory, 1, SIZE);
    CHECK_OK(module->open_remote_buffer(origin, memory, SIZE, PEER_READS, &remote_buffer, &handle));
    only_pieces_are_paged_on_demand(memory);
    keys_are_kept(&remote_buffer);
    keys_outlast_their_transfers(&remote_buffer);
    module->close_remote_buffer(origin, handle);
    module->close(target);
    module->close(origin);
    CHECK_EQUAL(unpacked, destroyed);
    return 0;
}
