/* Choosing an interface, and opening and closing a TCP port on it. */
#include "transport/tcp/port.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In megabits a second, or zero if the kernel does not know. */
static int64_t speed_of(const char *interface)
{
    char text[64];
    snprintf(text, sizeof text, "/sys/class/net/%s/speed", interface);
    FILE *file = fopen(text, "re");
    long speed = file && fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    if (file)
        fclose(file);
    return speed > 0 && speed < INT32_MAX ? speed : 0;
}

/* Zero means unusable. IPv4 is best, and then the quickest link. */
static int64_t score(const struct ifaddrs *interface, const struct port_request *request)
{
    const union ip_address *address = (const void *)interface->ifa_addr;
    if (!address || !(interface->ifa_flags & IFF_UP))
        return 0;
    bool is_v4 = address->any.sa_family == AF_INET;
    if (!is_v4 &&
        (address->any.sa_family != AF_INET6 || IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr)))
        return 0;
    if (request->interface ? strcmp(interface->ifa_name, request->interface) != 0
                           : request->loopback_only != ((interface->ifa_flags & IFF_LOOPBACK) != 0))
        return 0;
    bool has_carrier = interface->ifa_flags & IFF_RUNNING;
    return ((int64_t)(2 * has_carrier + is_v4) << 32) + 1 + speed_of(interface->ifa_name);
}

static bool choose_interface(const struct port_request *request, union ip_address *address,
                             char name[IF_NAMESIZE])
{
    struct ifaddrs *all;
    int64_t best = 0;
    if (getifaddrs(&all) != 0)
        return false;
    for (const struct ifaddrs *interface = all; interface; interface = interface->ifa_next) {
        int64_t points = score(interface, request);
        if (points <= best)
            continue;
        best = points;
        memcpy(address, interface->ifa_addr, ip_size(interface->ifa_addr));
        snprintf(name, IF_NAMESIZE, "%s", interface->ifa_name);
    }
    freeifaddrs(all);
    errno = ENODEV;
    return best > 0;
}

static int refuse(const struct port_request *request)
{
    request->describe("cannot listen on %s%s: %s",
                      request->interface       ? "FARSIDE_INTERFACE="
                      : request->loopback_only ? "loopback"
                                               : "an interface that leaves this host",
                      request->interface ? request->interface : "", strerror(errno));
    return FAR_ERR_SYSTEM;
}

static int make_listener(const struct port_request *request, union ip_address *address,
                         char interface[IF_NAMESIZE])
{
    if (!choose_interface(request, address, interface))
        return refuse(request);
    socklen_t size = ip_size(&address->any);
    int made = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made >= 0 && bind(made, &address->any, size) == 0 && listen(made, SOMAXCONN) == 0 &&
        getsockname(made, &address->any, &size) == 0)
        return made;
    int status = refuse(request);
    if (made >= 0)
        close(made);
    return status;
}

int port_listen(const struct port_request *request, union ip_address *address)
{
    char interface[IF_NAMESIZE];
    return make_listener(request, address, interface);
}

static int start_listening(const struct port_request *request, struct tcp_port *port)
{
    port->listener = make_listener(request, &port->address.listener, port->port.device);
    if (port->listener < 0)
        return port->listener;
    snprintf(port->port.name, sizeof port->port.name, "IPv%d",
             port->address.listener.any.sa_family == AF_INET ? 4 : 6);
    port->port.address = &port->address;
    port->port.address_size = sizeof port->address;
    return getentropy(&port->address.token, sizeof port->address.token) == 0 &&
                   epoll_ctl(port->port.descriptor, EPOLL_CTL_ADD, port->listener,
                             &(struct epoll_event){.events = EPOLLIN}) == 0
               ? FAR_OK
               : refuse(request);
}

int port_open(const struct port_request *request, struct port **result)
{
    struct tcp_port *port = calloc(1, sizeof *port);
    if (!port) {
        request->describe("out of memory for a TCP port");
        return FAR_ERR_MEMORY;
    }
    port->rank = request->rank;
    port->processes = request->processes;
    port->listener = -1;
    sparse_init(&port->peers, request->processes, sizeof(struct peer));
    list_init(&port->connections);
    list_init(&port->closed);
    list_init(&port->open_buffers);
    if (request->first)
        port->address = tcp_port_of(request->first)->address;
    port->borrows_sockets = request->borrows_sockets;
    port->port.is_tcp = !request->first;
    port->port.takes_runs = true;
    port->port.largest_transfer = request->first ? 0 : SIZE_MAX;
    port->port.descriptor = epoll_create1(EPOLL_CLOEXEC);
    int status = port->port.descriptor < 0 ? refuse(request) : FAR_OK;
    if (status == FAR_OK && !request->first && !request->borrows_sockets)
        status = start_listening(request, port);
    if (status == FAR_OK)
        *result = &port->port;
    else
        port_close(&port->port);
    return status;
}

void port_close(struct port *any_port)
{
    struct tcp_port *port = tcp_port_of(any_port);
    LIST_EACH (item, &port->connections)
        connection_close(port, CONTAINER_OF(item, struct connection, in_port));
    LIST_EACH (item, &port->closed)
        connection_free(CONTAINER_OF(item, struct connection, in_port));
    LIST_EACH (item, &port->open_buffers)
        free(CONTAINER_OF(item, struct buffer, link));
    if (port->listener >= 0)
        close(port->listener);
    if (port->port.descriptor >= 0)
        close(port->port.descriptor);
    free(port->spare);
    sparse_free(&port->peers);
    free(port);
}
