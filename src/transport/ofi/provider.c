/* Asking libfabric for providers, checking what it answers, and ranking them. */
#include "transport/ofi/port.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#define OLDEST_API FI_VERSION(1, 9)
#define MESSAGE_CAPS (FI_MSG | FI_SEND | FI_RECV)
#define RMA_CAPS (FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
/* FI_ASYNC_IOV concerns only vectors of several entries, and ofi_takes_lists rules those out. */
#define HANDLED_MODES (FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV)
#define HANDLED_MR_MODES \
    (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT)

enum { UNUSABLE, SLOW, LAYERED_SOCKETS, SOCKETS, HARDWARE };

static bool has_core(const char *name, const char *core)
{
    size_t length = strcspn(name, ";");
    return length == strlen(core) && strncmp(name, core, length) == 0;
}

static int grade_of_name(const char *name)
{
    if (has_core(name, "tcp") || has_core(name, "net"))
        return strchr(name, ';') ? LAYERED_SOCKETS : SOCKETS;
    if (has_core(name, "sockets") || has_core(name, "udp") || has_core(name, "shm") ||
        has_core(name, "sm2") || strstr(name, "ofi_rxd"))
        return SLOW;
    return HARDWARE;
}

bool provider_has_rma(const struct fi_info *info)
{
    return (info->caps & RMA_CAPS) == RMA_CAPS &&
           info->domain_attr->mr_key_size <= sizeof(uint64_t) &&
           (info->tx_attr->op_flags & FI_DELIVERY_COMPLETE) &&
           grade_of_name(info->fabric_attr->prov_name) != SLOW;
}

bool provider_is_tcp(const struct fi_info *info)
{
    int grade = grade_of_name(info->fabric_attr->prov_name);
    return grade == SOCKETS || grade == LAYERED_SOCKETS;
}

/* Under rxm, a message of more than 16 KiB would be cut up again. */
bool provider_takes_runs(const struct fi_info *info)
{
    return grade_of_name(info->fabric_attr->prov_name) == SOCKETS &&
           info->ep_attr->max_msg_size >= MAX_PACKED_RUN &&
           !(info->domain_attr->mr_mode & FI_MR_LOCAL);
}

/* The options are those of libfabric 1.18, which older headers lack. Before it, efa emulated every
 * write. */
static bool efa_emulates_nothing(struct fid_ep *endpoint)
{
    enum { EMULATED_READ = 1 - (0xefa << 16), EMULATED_WRITE };
    bool emulates = false;
    for (int option = EMULATED_READ; !emulates && option <= EMULATED_WRITE; option++)
        if (fi_getopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &emulates,
                      &(size_t){sizeof emulates}) != 0)
            return false;
    return !emulates;
}

/* psm3 and opx need the target's processor for RMA, and efa does on some of its cards. */
bool provider_has_card(const struct fi_info *info, struct fid_ep *endpoint)
{
    const char *name = info->fabric_attr->prov_name;
    return has_core(name, "verbs") || has_core(name, "cxi") ||
           (has_core(name, "efa") && efa_emulates_nothing(endpoint));
}

/* cxi maps a local buffer by itself, so closing the caller's registration stops nothing. But it
 * needs no connection, and reports a peer that it cannot reach. */
bool provider_ends_transfers(const struct fi_info *info)
{
    return has_core(info->fabric_attr->prov_name, "cxi");
}

/* Every other provider of reliable messages has the target's processor carry out its atomics. That
 * includes verbs, because rxm does not pass them on to the card. */
bool provider_has_atomics(const struct fi_info *info)
{
    return info->caps & FI_ATOMIC && has_core(info->fabric_attr->prov_name, "cxi");
}

/* These two give a descriptor. Traffic never makes that of sockets readable, and psm3 signals its
 * own only while it is being polled. */
bool provider_can_wake(const struct fi_info *info)
{
    const char *name = info->fabric_attr->prov_name;
    return !has_core(name, "sockets") && !has_core(name, "psm3");
}

enum reach { NOT_IP, LOOPBACK, LINK_LOCAL, IPV6, IPV4 };

static enum reach reach_of(const struct fi_info *info)
{
    const struct sockaddr_in *v4 = info->src_addr;
    const struct sockaddr_in6 *v6 = info->src_addr;
    bool is_socket = info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
                     info->addr_format == FI_SOCKADDR_IN6;
    if (!is_socket || !v4)
        return NOT_IP;
    if (v4->sin_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? LOOPBACK : IPV4;
    if (v4->sin_family != AF_INET6)
        return NOT_IP;
    if (IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr))
        return LOOPBACK;
    return IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr) ? LINK_LOCAL : IPV6;
}

static bool is_on_interface(const struct fi_info *info, const char *interface)
{
    const char *device = info->nic && info->nic->device_attr ? info->nic->device_attr->name : NULL;
    return strcmp(info->domain_attr->name, interface) == 0 ||
           (device && strcmp(device, interface) == 0);
}

/* fi_getinfo has been known to answer with providers that do not do what was asked. */
static bool meets_needs(const struct fi_info *info)
{
    /* efa-direct reports its RMA limit as max_msg_size, but its messages hold only one packet. */
    if (info->fabric_attr->name && strcmp(info->fabric_attr->name, "efa-direct") == 0)
        return false;
    return info->ep_attr->type == FI_EP_RDM && (info->caps & MESSAGE_CAPS) == MESSAGE_CAPS &&
           info->ep_attr->max_msg_size >= MAX_MESSAGE && info->domain_attr->name &&
           info->domain_attr->resource_mgmt != FI_RM_DISABLED && !(info->mode & ~HANDLED_MODES) &&
           !(info->domain_attr->mr_mode & ~HANDLED_MR_MODES);
}

/* Higher is better, and zero means unusable. */
static int score(const struct fi_info *info, const struct port_request *request)
{
    const char *name = info->fabric_attr->prov_name;
    int grade = grade_of_name(name);
    enum reach reach = reach_of(info);
    bool stays_on_host = reach == LOOPBACK || has_core(name, "shm") || has_core(name, "sm2");
    if (!meets_needs(info) || (request->needs_hardware && grade != HARDWARE) || reach == LINK_LOCAL)
        return UNUSABLE;
    if (request->interface       ? !is_on_interface(info, request->interface)
        : request->loopback_only ? reach > LOOPBACK
                                 : stays_on_host)
        return UNUSABLE;
    /* Without hardware, these providers open sockets of their own on every interface. */
    if ((has_core(name, "psm3") || has_core(name, "ucx")) && !request->needs_hardware &&
        !getenv("FI_PROVIDER"))
        return UNUSABLE;
    /* cxi lists each card with its own keys too, which stay valid in its cache once closed. */
    bool has_stale_keys = has_core(name, "cxi") && info->domain_attr->mr_mode & FI_MR_PROV_KEY;
    return grade * 8 + provider_has_rma(info) * 4 + (info->addr_format != FI_SOCKADDR_IN6) * 2 +
           !has_stale_keys;
}

static int ask(uint64_t caps, struct fi_info **list)
{
    struct fi_info *hints = fi_allocinfo();
    if (!hints)
        return -FI_ENOMEM;
    hints->caps = caps;
    hints->mode = HANDLED_MODES;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->op_flags = caps & FI_RMA ? FI_DELIVERY_COMPLETE : 0;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = HANDLED_MR_MODES;
    /* The agent makes progress, so a provider needs no thread of its own. */
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    int result = fi_getinfo(OLDEST_API, NULL, NULL, 0, hints, list);
    fi_freeinfo(hints);
    return result;
}

/* Sorts the list by score and frees the unusable entries. Ties keep libfabric's order. */
static struct fi_info *rank(struct fi_info *list, const struct port_request *request)
{
    struct fi_info *ranked = NULL;
    while (list) {
        struct fi_info *info = list;
        list = info->next;
        info->next = NULL;
        int points = score(info, request);
        if (points == UNUSABLE) {
            fi_freeinfo(info);
            continue;
        }
        struct fi_info **place = &ranked;
        while (*place && score(*place, request) >= points)
            place = &(*place)->next;
        info->next = *place;
        *place = info;
    }
    return ranked;
}

int providers_find(const struct port_request *request, struct fi_info **found)
{
    /* Without RMA, large transfers go in messages. */
    static const uint64_t wishes[] = {MESSAGE_CAPS | RMA_CAPS | FI_ATOMIC, MESSAGE_CAPS | RMA_CAPS,
                                      MESSAGE_CAPS};
    *found = NULL;
    for (size_t i = request->wants_atomics ? 0 : 1; !*found && i < COUNT_OF(wishes); i++) {
        struct fi_info *list = NULL;
        if (ask(wishes[i], &list) == 0)
            *found = rank(list, request);
    }
    if (*found)
        return FAR_OK;
    const char *filter = getenv("FI_PROVIDER");
    request->describe(
        "libfabric %u.%u has no provider of reliable messages%s%s%s%s%s (see fi_info)",
        FI_MAJOR(fi_version()), FI_MINOR(fi_version()),
        request->needs_hardware ? " on RDMA hardware" : "",
        request->interface ? " on FARSIDE_INTERFACE=" : "",
        request->interface ? request->interface : "", filter ? " with FI_PROVIDER=" : "",
        filter ? filter : "");
    return FAR_ERR_UNSUPPORTED;
}
