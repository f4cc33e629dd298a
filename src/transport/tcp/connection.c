/* Making and closing TCP connections, and writing frames to them. */
#include "transport/tcp/port.h"

#include "base/sleep.h"
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define LONGEST_LACK (5 * SECOND)

_Static_assert(sizeof(struct frame) + MAX_MESSAGE <= CHUNK_SIZE, "a chunk holds any frame");
_Static_assert(1 + MAX_BLOCKS <= UIO_MAXIOV, "one system call takes any chunk");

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

static bool has_spare(struct tcp_port *port)
{
    if (!port->spare)
        port->spare = malloc(sizeof *port->spare);
    return port->spare != NULL;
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
    if (!peer || !has_spare(port))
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
        connection_queue(port, peer->connection, hello, NULL, NULL);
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

static size_t room_in(const struct chunk *chunk)
{
    const char *end = (const char *)chunk->parts->iov_base + chunk->parts->iov_len;
    bool has_payload = chunk->unsent.next + chunk->unsent.count > chunk->parts + 1;
    return has_payload ? 0 : (size_t)(chunk->bytes + CHUNK_SIZE - end);
}

bool connection_queue(struct tcp_port *port, struct connection *connection, struct frame frame,
                      const void *message, const struct buffer *payload)
{
    size_t size = sizeof frame + (message ? round_up(frame.number, 8) : 0);
    struct chunk *chunk = connection->chunks > 0
                              ? CONTAINER_OF(connection->output.previous, struct chunk, in_output)
                              : NULL;
    if (!chunk || room_in(chunk) < size) {
        if (!has_spare(port))
            return false;
        chunk = port->spare;
        port->spare = NULL;
        chunk->parts[0] = (struct iovec){chunk->bytes, 0};
        chunk->unsent = (struct cursor){chunk->parts, 1};
        list_append(&connection->output, &chunk->in_output);
        connection->chunks++;
        port->chunks++;
    }
    char *end = (char *)chunk->parts->iov_base + chunk->parts->iov_len;
    memset(end + size - 8, 0, 8); /* the padding */
    memcpy(end, &frame, sizeof frame);
    if (message)
        memcpy(end + sizeof frame, message, frame.number);
    chunk->parts->iov_len += size;
    chunk->key = payload ? payload->key : 0;
    if (payload) {
        memcpy(chunk->parts + 1, payload->blocks, payload->count * sizeof *payload->blocks);
        chunk->unsent.count += payload->count;
    }
    return true;
}

static void drop_chunk(struct tcp_port *port, struct connection *connection, struct chunk *chunk)
{
    list_remove(&chunk->in_output);
    connection->chunks--;
    port->chunks--;
    free(port->spare);
    port->spare = chunk;
}

/* Returns false if some of the chunk has to wait for room. After an error the chunk is given up,
 * but the connection is closed only once what has arrived on it has been read. */
static bool send_chunk(int socket, struct chunk *chunk)
{
    struct cursor *unsent = &chunk->unsent;
    ssize_t sent =
        unsent->count == 1
            ? send(socket, unsent->next->iov_base, unsent->next->iov_len, MSG_NOSIGNAL)
            : sendmsg(socket,
                      &(struct msghdr){.msg_iov = unsent->next, .msg_iovlen = unsent->count},
                      MSG_NOSIGNAL);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM))
        return false;
    if (sent < 0) {
        shutdown(socket, SHUT_RDWR);
        return true;
    }
    advance(unsent, (size_t)sent);
    return unsent->count == 0;
}

void connection_flush(struct tcp_port *port, struct connection *connection)
{
    LIST_EACH (item, &connection->output) {
        struct chunk *chunk = CONTAINER_OF(item, struct chunk, in_output);
        if (!send_chunk(connection->socket, chunk))
            break;
        drop_chunk(port, connection, chunk);
    }
    if (connection->awaits_room == (connection->chunks > 0))
        return;
    connection->awaits_room = connection->chunks > 0;
    struct epoll_event event = {.events = connection->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN,
                                .data.ptr = connection};
    epoll_ctl(port->port.descriptor, EPOLL_CTL_MOD, connection->socket, &event);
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
    LIST_EACH (item, &connection->output)
        drop_chunk(port, connection, CONTAINER_OF(item, struct chunk, in_output));
    struct peer *peer =
        connection->process >= 0 ? sparse_find(&port->peers, connection->process) : NULL;
    if (peer)
        peer->is_lost = true;
    connection_drop_unfinished(port, connection);
    if (port->reading == connection)
        port->reading = NULL;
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
