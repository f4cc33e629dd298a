/* Making and closing TCP connections. */
#include "transport/tcp/port.h"

#include "base/sleep.h"
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define LONGEST_LACK (5 * SECOND)

static void release_socket(const struct tcp_port *port, int socket)
{
    if (!port->borrows_sockets)
        close(socket);
}

/* Releases the socket if it fails. */
static struct connection *add_connection(struct tcp_port *port, int socket, int process)
{
    struct connection *connection = calloc(1, sizeof *connection);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};
    if (!connection || epoll_ctl(port->port.descriptor, EPOLL_CTL_ADD, socket, &event) != 0) {
        free(connection);
        release_socket(port, socket);
        return NULL;
    }
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    connection->socket = socket;
    connection->process = process;
    list_init(&connection->output);
    list_init(&connection->transfers);
    list_append(&port->connections, &connection->in_port);
    return connection;
}

/* Takes the result of each attempt to make a socket. A lack may pass, so it counts only once it has
 * lasted. */
static bool is_out_of_descriptors(struct tcp_port *port, int made)
{
    struct rlimit limit;
    if (made >= 0)
        port->lacks_since_ns = 0;
    if (made >= 0 || errno != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return false;
    if (limit.rlim_cur < limit.rlim_max) {
        limit.rlim_cur = limit.rlim_max;
        if (setrlimit(RLIMIT_NOFILE, &limit) == 0)
            return false;
    }
    if (port->lacks_since_ns == 0)
        port->lacks_since_ns = clock_ns();
    if (clock_ns() - port->lacks_since_ns < LONGEST_LACK)
        return false;
    fputs("farside: there is no descriptor left for a TCP connection: raise `ulimit -Hn`\n",
          stderr);
    return true;
}

/* The socket is bound to the listener's host address, by which transport/tcp.c recognises it. */
static int start_connecting(struct tcp_port *port, const struct tcp_address *address)
{
    union ip_address own = port->address.listener;
    *(own.any.sa_family == AF_INET ? &own.v4.sin_port : &own.v6.sin6_port) = 0;
    int made = socket(own.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (is_out_of_descriptors(port, made))
        return FAR_ERR_PEER;
    if (made < 0)
        return FAR_ERR_BUSY;
    setsockopt(made, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    if (bind(made, &own.any, ip_size(&own.any)) == 0 &&
        (connect(made, &address->listener.any, ip_size(&own.any)) == 0 || errno == EINPROGRESS))
        return made;
    int status = errno == ECONNREFUSED || errno == ENETUNREACH ? FAR_ERR_PEER : FAR_ERR_BUSY;
    close(made);
    return status;
}

int connection_to(struct tcp_port *port, int process, const struct tcp_address *address,
                  struct connection **connection)
{
    struct peer *peer = sparse_get(&port->peers, process, malloc);
    if (!peer || !output_has_spare(port))
        return FAR_ERR_BUSY;
    if (UNLIKELY(peer->is_lost))
        return FAR_ERR_BUSY; /* until polling has reported the loss */
    if (UNLIKELY(!peer->connection)) {
        int socket = start_connecting(port, address);
        if (socket < 0)
            return socket;
        peer->connection = add_connection(port, socket, process);
        if (!peer->connection)
            return FAR_ERR_BUSY;
        struct frame hello = {port->listener >= 0 ? HELLO : HELLO_ONE_WAY, (uint32_t)port->rank,
                              address->token};
        output_queue(port, peer->connection, hello, NULL, NULL);
    }
    *connection = peer->connection;
    return FAR_OK;
}

void connection_accept(struct tcp_port *port)
{
    int socket = accept4(port->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (is_out_of_descriptors(port, socket) &&
        epoll_ctl(port->port.descriptor, EPOLL_CTL_DEL, port->listener, NULL) == 0)
        shutdown(port->listener, SHUT_RDWR); /* those who are connecting then fail at once */
    if (socket >= 0)
        add_connection(port, socket, -1);
}

int connection_attach(struct port *any_port, int process, int socket)
{
    struct tcp_port *port = tcp_port_of(any_port);
    struct peer *peer = sparse_get(&port->peers, process, malloc);
    struct connection *connection = peer ? add_connection(port, socket, process) : NULL;
    if (!connection)
        return FAR_ERR_MEMORY;
    *peer = (struct peer){.connection = connection};
    return FAR_OK;
}

bool connection_take_hello(struct tcp_port *port, struct connection *connection,
                           const struct frame *frame)
{
    if ((frame->kind != HELLO && frame->kind != HELLO_ONE_WAY) ||
        frame->key != port->address.token || frame->number >= (uint32_t)port->processes)
        return false;
    struct peer *peer = sparse_get(&port->peers, (int)frame->number, malloc);
    connection->process = (int)frame->number;
    if (!peer) /* dropping the connection would tell the other end that this process is dead */
        return true;
    /* With both directions on one connection, replies carry TCP's acknowledgements. So if two
     * processes connect to each other at once, both go on with the lower one's connection. */
    if (frame->kind == HELLO && (!peer->connection || connection->process < port->rank))
        peer->connection = connection;
    return true;
}

void connection_begin_direct(struct tcp_port *port)
{
    port->is_direct =
        epoll_ctl(port->port.descriptor, EPOLL_CTL_DEL, port->latest->socket, NULL) == 0;
}

bool connection_end_direct(struct tcp_port *port)
{
    port->streak = 0;
    if (port->is_direct) {
        struct epoll_event event = {awaited_events(port->latest), {.ptr = port->latest}};
        port->is_direct =
            epoll_ctl(port->port.descriptor, EPOLL_CTL_ADD, port->latest->socket, &event) != 0;
    }
    return !port->is_direct;
}

void connection_drop_unfinished(struct tcp_port *port, struct connection *connection)
{
    port->unfinished -= connection->unfinished.iov_len > 0;
    free(connection->unfinished.iov_base);
    connection->unfinished = (struct iovec){0};
}

void connection_close(struct tcp_port *port, struct connection *connection)
{
    /* A forked child may hold the socket, in which case closing it would do neither of these. */
    epoll_ctl(port->port.descriptor, EPOLL_CTL_DEL, connection->socket, NULL);
    shutdown(connection->socket, SHUT_RDWR);
    release_socket(port, connection->socket);
    output_drop(port, connection);
    struct peer *peer =
        connection->process >= 0 ? sparse_find(&port->peers, connection->process) : NULL;
    if (peer)
        peer->is_lost = true;
    connection_drop_unfinished(port, connection);
    if (port->reading == connection)
        port->reading = NULL;
    if (port->latest == connection) {
        port->latest = NULL;
        port->is_direct = false;
        port->streak = 0;
    }
    list_remove(&connection->in_port);
    list_append(&port->closed, &connection->in_port);
}

void connection_free(struct connection *connection)
{
    LIST_EACH (item, &connection->transfers)
        free(CONTAINER_OF(item, struct buffer, link));
    list_remove(&connection->in_port);
    free(connection->blocks);
    free(connection);
}
