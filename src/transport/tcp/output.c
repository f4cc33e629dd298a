/* A connection's output: frames wait in chunks until its socket takes them. */
#include "transport/tcp/port.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

/* A connection takes no more messages while so many chunks wait for room in its socket. */
enum { MOST_CHUNKS = 4 };
/* A call holds its socket's lock, and acknowledgements and pacing timers wait for that. So after a
 * longer call the receiver would have been idle. */
#define LONGEST_SEND (256 * KIB)

_Static_assert(sizeof(struct frame) + MAX_MESSAGE <= CHUNK_SIZE, "a chunk holds any frame");
_Static_assert(1 + MAX_BLOCKS <= UIO_MAXIOV, "one system call takes any chunk");

bool output_has_spare(struct tcp_port *port)
{
    if (!port->spare)
        port->spare = malloc(sizeof *port->spare);
    return port->spare != NULL;
}

static size_t room_in(const struct chunk *chunk)
{
    const char *end = (const char *)chunk->parts->iov_base + chunk->parts->iov_len;
    bool has_payload = chunk->unsent.next + chunk->unsent.count > chunk->parts + 1;
    return has_payload ? 0 : (size_t)(chunk->bytes + CHUNK_SIZE - end);
}

static struct chunk *last_chunk(const struct connection *connection)
{
    return CONTAINER_OF(connection->output.previous, struct chunk, in_output);
}

bool output_queue(struct tcp_port *port, struct connection *connection, struct frame frame,
                  const struct split_message *message, const struct buffer *payload)
{
    size_t size = size_of(&frame);
    if (connection->chunks == 0 || room_in(last_chunk(connection)) < size) {
        if (!output_has_spare(port))
            return false;
        struct chunk *fresh = port->spare;
        port->spare = NULL;
        fresh->parts[0] = (struct iovec){fresh->bytes, 0};
        fresh->unsent = (struct cursor){fresh->parts, 1};
        list_append(&connection->output, &fresh->in_output);
        connection->chunks++;
        port->chunks++;
    }
    struct chunk *chunk = last_chunk(connection);
    char *end = (char *)chunk->parts->iov_base + chunk->parts->iov_len;
    memset(end + size - 8, 0, 8); /* the padding */
    memcpy(end, &frame, sizeof frame);
    if (message)
        memcpy(end + sizeof frame, message->head, message->head_size);
    if (message && message->body_size > 0)
        memcpy(end + sizeof frame + message->head_size, message->body, message->body_size);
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

void output_drop(struct tcp_port *port, struct connection *connection)
{
    LIST_EACH (item, &connection->output)
        drop_chunk(port, connection, CONTAINER_OF(item, struct chunk, in_output));
    if (port->corked == connection)
        port->corked = NULL;
}

/* Sends up to LONGEST_SEND bytes, and says how many it has offered. */
static ssize_t send_some(int socket, const struct cursor *unsent, size_t *offered)
{
    struct iovec *last = unsent->next;
    size_t before = 0;
    while (last + 1 < unsent->next + unsent->count && before + last->iov_len < LONGEST_SEND)
        before += last++->iov_len;
    size_t whole = last->iov_len;
    last->iov_len = min_size(whole, LONGEST_SEND - before);
    *offered = before + last->iov_len;
    struct msghdr parts = {.msg_iov = unsent->next,
                           .msg_iovlen = (size_t)(last - unsent->next) + 1};
    ssize_t sent = last == unsent->next ? send(socket, last->iov_base, last->iov_len, MSG_NOSIGNAL)
                                        : sendmsg(socket, &parts, MSG_NOSIGNAL);
    last->iov_len = whole;
    return sent;
}

/* Returns false if some of the chunk has to wait for room. After an error the chunk is given up,
 * but the connection is closed only once what has arrived on it has been read. */
static bool send_chunk(struct tcp_port *port, int socket, struct chunk *chunk)
{
    for (size_t offered; chunk->unsent.count > 0;) {
        ssize_t sent = send_some(socket, &chunk->unsent, &offered);
        if (sent < 0 && (errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM))
            return false;
        if (sent < 0) {
            shutdown(socket, SHUT_RDWR);
            return true;
        }
        advance(&chunk->unsent, (size_t)sent);
        port->has_stirred = true;
        if ((size_t)sent < offered)
            return false;
    }
    return true;
}

void output_flush(struct tcp_port *port, struct connection *connection)
{
    LIST_EACH (item, &connection->output) {
        struct chunk *chunk = CONTAINER_OF(item, struct chunk, in_output);
        if (!send_chunk(port, connection->socket, chunk))
            break;
        drop_chunk(port, connection, chunk);
    }
    if (port->corked == connection)
        port->corked = NULL;
    if (connection->awaits_room == (connection->chunks > 0))
        return;
    connection->awaits_room = connection->chunks > 0;
    struct epoll_event event = {.events = awaited_events(connection), .data.ptr = connection};
    if (!port->is_direct || port->latest != connection)
        epoll_ctl(port->port.descriptor, EPOLL_CTL_MOD, connection->socket, &event);
}

void output_uncork(struct port *any_port)
{
    struct tcp_port *port = tcp_port_of(any_port);
    if (port->corked)
        output_flush(port, port->corked);
}

/* Only one connection is corked, and with only one chunk, so corking takes no room from others. */
int output_post(struct tcp_port *port, struct connection *connection, struct frame frame,
                const struct split_message *message, const struct buffer *payload)
{
    if (port->corked != connection || room_in(last_chunk(connection)) < size_of(&frame))
        output_uncork(&port->port);
    if (!output_queue(port, connection, frame, message, payload))
        return FAR_ERR_BUSY;
    if (connection->awaits_room)
        return FAR_OK;
    if (port->port.is_corked)
        port->corked = connection;
    else
        output_flush(port, connection);
    return FAR_OK;
}

/* Borrowed sockets share no limit, so that any number of stalled peers leave room for the rest. */
static bool has_room(const struct tcp_port *port, const struct connection *connection)
{
    int chunks = connection ? connection->chunks : 0;
    return chunks < MOST_CHUNKS && (port->borrows_sockets || port_may_send(chunks, port->chunks));
}

int output_send(struct port *any_port, int process, const void *address, const void *message,
                size_t size)
{
    struct tcp_port *port = tcp_port_of(any_port);
    const struct peer *peer = sparse_find(&port->peers, process);
    if (UNLIKELY(peer && peer->is_lost))
        return FAR_OK; /* polling reports the loss, after the peer's last messages */
    struct connection *connection = peer ? peer->connection : NULL;
    if (connection && !has_room(port, connection))
        output_flush(port, connection);
    if (!has_room(port, connection))
        return FAR_ERR_BUSY;
    int status = connection_to(port, process, address, &connection);
    if (status != FAR_OK)
        return status;
    return output_post(port, connection, (struct frame){MESSAGE, (uint32_t)size, 0},
                       &(struct split_message){.head = (void *)message, .head_size = size}, NULL);
}

/* The kernel copies straight from the caller's memory. If it takes a part of a message, the rest of
 * that one is queued. */
int output_send_run(struct port *any_port, int process, const struct split_message *run, int count)
{
    static const uint64_t padding;
    struct tcp_port *port = tcp_port_of(any_port);
    const struct peer *peer = sparse_find(&port->peers, process);
    struct connection *connection = peer && !peer->is_lost ? peer->connection : NULL;
    output_uncork(any_port);
    if (!connection || connection->chunks > 0 || !has_room(port, connection) ||
        !output_has_spare(port))
        return 0;
    struct frame frames[LONGEST_RUN];
    struct iovec parts[4 * LONGEST_RUN];
    size_t used = 0;
    for (int i = 0; i < count; i++) {
        frames[i] = (struct frame){MESSAGE, (uint32_t)(run[i].head_size + run[i].body_size), 0};
        parts[used++] = (struct iovec){&frames[i], sizeof *frames};
        parts[used++] = (struct iovec){run[i].head, run[i].head_size};
        parts[used++] = (struct iovec){(void *)run[i].body, run[i].body_size};
        if (frames[i].number % 8 != 0)
            parts[used++] = (struct iovec){(void *)&padding, 8 - frames[i].number % 8};
    }
    ssize_t sent = sendmsg(connection->socket,
                           &(struct msghdr){.msg_iov = parts, .msg_iovlen = used}, MSG_NOSIGNAL);
    size_t left = sent > 0 ? (size_t)sent : 0;
    int taken = 0;
    while (taken < count && left >= size_of(&frames[taken]))
        left -= size_of(&frames[taken++]);
    if (taken == count || left == 0)
        return taken;
    output_queue(port, connection, frames[taken], &run[taken], NULL);
    advance(&last_chunk(connection)->unsent, left);
    output_flush(port, connection);
    return taken + 1;
}

/* Closing a socket with unread input discards its output, so the peer must have acknowledged that.
 * The peer may be waiting likewise, so this side's acknowledgements are not delayed. */
bool output_is_sending(struct port *any_port)
{
    struct tcp_port *port = tcp_port_of(any_port);
    bool has_output = false;
    LIST_EACH (item, &port->connections) {
        const struct connection *connection = CONTAINER_OF(item, struct connection, in_port);
        int unacknowledged = 0;
        setsockopt(connection->socket, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
        ioctl(connection->socket, SIOCOUTQ, &unacknowledged);
        has_output |= connection->chunks > 0 || unacknowledged > 0;
    }
    return has_output;
}
