/* Transfers through a TCP port, receiving, and the module's table. A transfer's payload goes
 * between the socket and the user's memory, with no copy in between. */
#include "transport/tcp/port.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A borrowed connection has a limit for transfers, since its peer may ask for any number of them.
 */
enum { MOST_CHUNKS_FOR_TRANSFERS = 16 };
/* Reading a socket directly spares its sender the kernel's call into epoll, and its reader a system
 * call after the bytes have come. That repays the change of the epoll set after a few messages. */
enum { STREAK_FOR_DIRECT = 16 };

/* ---- Transfers ---- */

/* An empty block may have any address, but the kernel would fail the whole call for a bad one. */
static struct buffer *new_buffer(const struct iovec *blocks, size_t count, bool is_writable)
{
    struct buffer *buffer = malloc(sizeof *buffer + count * sizeof *blocks);
    if (buffer) {
        *buffer = (struct buffer){.is_writable = is_writable, .count = count};
        for (size_t i = 0; i < count; i++)
            buffer->blocks[i] = blocks[i].iov_len > 0 ? blocks[i] : (struct iovec){0};
    }
    return buffer;
}

static int open_remote_blocks(struct port *any_port, const struct iovec *blocks, size_t count,
                              enum buffer_use use, struct remote_buffer *remote, void **handle)
{
    struct tcp_port *port = tcp_port_of(any_port);
    struct buffer *buffer = new_buffer(blocks, count, use == PEER_WRITES);
    if (!buffer)
        return FAR_ERR_MEMORY;
    buffer->grantee = any_port->grantee;
    remote->address = buffer->key = ++port->latest_key;
    list_append(&port->open_buffers, &buffer->link);
    *handle = buffer;
    return FAR_OK;
}

static int open_remote_buffer(struct port *port, void *base, size_t size, enum buffer_use use,
                              struct remote_buffer *remote, void **handle)
{
    return open_remote_blocks(port, &(struct iovec){base, size}, 1, use, remote, handle);
}

static void free_buffer(struct buffer *buffer)
{
    list_remove(&buffer->link);
    free(buffer);
}

static void end_payload(struct connection *connection)
{
    free(connection->blocks);
    connection->blocks = NULL;
    connection->payload.count = 0;
}

static bool is_using(struct connection *connection, uint64_t key)
{
    LIST_EACH (item, &connection->output)
        if (CONTAINER_OF(item, struct chunk, in_output)->key == key)
            return true;
    return connection->payload.count > 0 && connection->payload_key == key;
}

/* A peer on a borrowed socket is not trusted, and may answer a command while its transfer is still
 * under way. The memory is the program's again from now on, so that ends the connection. */
static void close_remote_buffer(struct port *any_port, void *handle)
{
    struct tcp_port *port = tcp_port_of(any_port);
    struct buffer *buffer = handle;
    const struct peer *peer =
        port->borrows_sockets ? sparse_find(&port->peers, buffer->grantee) : NULL;
    if (peer && !peer->is_lost && peer->connection && is_using(peer->connection, buffer->key)) {
        shutdown(peer->connection->socket, SHUT_RDWR);
        end_payload(peer->connection);
    }
    free_buffer(buffer);
}

static int transfer_blocks(struct port *any_port, int process, const void *address, bool is_put,
                           const struct iovec *blocks, size_t count,
                           const struct remote_buffer *remote, void *token)
{
    struct tcp_port *port = tcp_port_of(any_port);
    struct connection *connection;
    int status = connection_to(port, process, address, &connection);
    if (status != FAR_OK)
        return status;
    if (port->borrows_sockets && connection->chunks >= MOST_CHUNKS_FOR_TRANSFERS)
        return FAR_ERR_BUSY;
    struct buffer *buffer = new_buffer(blocks, count, !is_put);
    if (!buffer)
        return FAR_ERR_BUSY;
    buffer->token = token;
    status =
        output_post(port, connection, (struct frame){is_put ? WRITE : READ, 0, remote->address},
                    NULL, is_put ? buffer : NULL);
    if (status == FAR_OK)
        list_append(&connection->transfers, &buffer->link);
    else
        free(buffer);
    return status;
}

static int transfer(struct port *port, int process, const void *address, bool is_put, void *local,
                    void *registration, const struct remote_buffer *remote, void *token)
{
    (void)registration;
    return transfer_blocks(port, process, address, is_put, &(struct iovec){local, remote->size}, 1,
                           remote, token);
}

/* A peer on a borrowed socket gets one transfer of each buffer, or its answers could pile up. */
static const struct buffer *take_open_buffer(struct tcp_port *port, int process,
                                             const struct frame *frame)
{
    LIST_EACH (item, &port->open_buffers) {
        struct buffer *buffer = CONTAINER_OF(item, struct buffer, link);
        if (buffer->key == frame->key && buffer->is_writable == (frame->kind == WRITE) &&
            (!port->borrows_sockets || (buffer->grantee == process && !buffer->is_taken))) {
            buffer->is_taken = true;
            return buffer;
        }
    }
    return NULL;
}

static struct buffer *oldest_transfer(const struct connection *connection)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a transfer leaves the list before it is freed */
    return list_is_empty(&connection->transfers)
               ? NULL
               : CONTAINER_OF(connection->transfers.next, struct buffer, link);
}

static int end_transfer(struct buffer *buffer, int status, struct port_event *event)
{
    *event = (struct port_event){.kind = PORT_TRANSFERRED, .data = buffer->token, .status = status};
    free_buffer(buffer);
    return 1;
}

/* ---- Receiving. Each step returns how many events it wrote, or BROKEN. ---- */

enum { BROKEN = -1 };

static int answer(struct tcp_port *port, struct connection *connection, enum frame_kind kind,
                  const struct buffer *payload)
{
    return output_post(port, connection, (struct frame){.kind = kind}, NULL, payload) == FAR_OK
               ? 0
               : BROKEN;
}

static int count_payload(struct tcp_port *port, struct connection *connection, size_t size,
                         struct port_event *event)
{
    advance(&connection->payload, size);
    if (connection->payload.count > 0)
        return 0;
    end_payload(connection);
    return connection->payload_kind == WRITE
               ? answer(port, connection, WRITTEN, NULL)
               : end_transfer(oldest_transfer(connection), FAR_OK, event);
}

static int take_frame(struct tcp_port *port, struct connection *connection, struct frame *frame,
                      struct port_event *event)
{
    if (UNLIKELY(connection->process < 0))
        return connection_take_hello(port, connection, frame) ? 0 : BROKEN;
    if (frame->kind == MESSAGE) {
        *event = (struct port_event){.kind = PORT_ARRIVED,
                                     .process = connection->process,
                                     .data = frame + 1,
                                     .size = frame->number};
        return 1;
    }
    struct buffer *oldest = oldest_transfer(connection);
    if (frame->kind == WRITTEN)
        return oldest && !oldest->is_writable ? end_transfer(oldest, FAR_OK, event) : BROKEN;
    const struct buffer *buffer =
        frame->kind == DATA ? oldest : take_open_buffer(port, connection->process, frame);
    if (buffer && frame->kind == READ)
        return answer(port, connection, DATA, buffer);
    if (!buffer || !buffer->is_writable)
        return BROKEN;
    connection->blocks = malloc(buffer->count * sizeof *buffer->blocks);
    if (!connection->blocks)
        return BROKEN;
    memcpy(connection->blocks, buffer->blocks, buffer->count * sizeof *buffer->blocks);
    connection->payload = (struct cursor){connection->blocks, buffer->count};
    connection->payload_kind = frame->kind;
    connection->payload_key = buffer->key;
    return count_payload(port, connection, 0, event);
}

/* Moves the start of a frame out of the shared buffer, until its connection is read again. */
static int put_aside(struct tcp_port *port, struct connection *connection)
{
    size_t size = port->end - port->begin;
    port->reading = NULL;
    if (size == 0)
        return 0;
    void *copy = malloc(size);
    if (!copy)
        return BROKEN;
    connection->unfinished = (struct iovec){memcpy(copy, port->input + port->begin, size), size};
    port->unfinished++;
    return 0;
}

/* Returns how many of the bytes fit. */
static size_t scatter(struct cursor to, const char *bytes, size_t size)
{
    size_t done = 0;
    for (const struct iovec *block = to.next; block < to.next + to.count && done < size; block++) {
        size_t part = min_size(size - done, block->iov_len);
        if (part > 0)
            memcpy(block->iov_base, bytes + done, part);
        done += part;
    }
    return done;
}

static int parse_next(struct tcp_port *port, struct port_event *event)
{
    struct connection *connection = port->reading;
    size_t left = port->end - port->begin;
    char *next = port->input + port->begin;
    if (connection->payload.count > 0 && left > 0) {
        size_t size = scatter(connection->payload, next, left);
        /* A payload has no padding, so what follows it is moved back to an aligned place. */
        memmove(next, next + size, left - size);
        port->end -= size;
        return count_payload(port, connection, size, event);
    }
    if (left < sizeof(struct frame))
        return put_aside(port, connection);
    struct frame *frame = (struct frame *)(void *)next;
    size_t size = size_of(frame);
    if (size > sizeof *frame + MAX_MESSAGE)
        return BROKEN;
    if (left < size)
        return put_aside(port, connection);
    port->begin += size;
    return take_frame(port, connection, frame, event);
}

static void await_bytes(struct connection *connection, size_t size)
{
    if (connection->awaited != (int)size)
        setsockopt(connection->socket, SOL_SOCKET, SO_RCVLOWAT, &(int){size > 0 ? (int)size : 1},
                   sizeof(int));
    connection->awaited = (int)size;
}

/* Returns how many bytes to read so that only whole frames are taken, or zero to wait for the rest
 * of the first. A socket that is readable with less than was awaited has ended, or the kernel is
 * short of memory. It is then read as it is, or its peer could never send the rest. */
static size_t measure_whole_frames(struct tcp_port *port, struct connection *connection)
{
    ssize_t peeked = recv(connection->socket, port->input, INPUT_SIZE, MSG_PEEK);
    size_t size = peeked > 0 ? (size_t)peeked : 0;
    size_t whole = 0;
    size_t next = sizeof(struct frame);
    for (bool goes_on = true; goes_on && size - whole >= sizeof(struct frame); whole += next) {
        const struct frame *frame = (const void *)(port->input + whole);
        goes_on = frame->kind != WRITE && frame->kind != DATA;
        next = size_of(frame);
        if (next > size - whole)
            break;
    }
    if (whole > 0)
        return whole;
    if (size == 0 || size < (size_t)connection->awaited ||
        next > sizeof(struct frame) + MAX_MESSAGE)
        return INPUT_SIZE;
    await_bytes(connection, next);
    return 0;
}

static void count_read(struct tcp_port *port, struct connection *connection)
{
    if (port->latest != connection && connection_end_direct(port))
        port->latest = connection;
    port->streak += port->streak < STREAK_FOR_DIRECT;
    port->has_stirred = true;
}

static int receive(struct tcp_port *port, struct connection *connection, struct port_event *event)
{
    size_t kept = connection->unfinished.iov_len;
    bool is_payload = connection->payload.count > 0;
    size_t room = INPUT_SIZE - kept;
    if (UNLIKELY(port->unfinished >= MOST_UNFINISHED) && kept == 0 && !is_payload &&
        !(port->is_direct && port->latest == connection) &&
        (room = measure_whole_frames(port, connection)) == 0)
        return 0;
    await_bytes(connection, 0);
    struct msghdr blocks = {.msg_iov = connection->payload.next,
                            .msg_iovlen = connection->payload.count};
    ssize_t size = is_payload ? recvmsg(connection->socket, &blocks, 0)
                              : recv(connection->socket, port->input + kept, room, 0);
    if (size <= 0)
        return size < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : BROKEN;
    count_read(port, connection);
    if (is_payload)
        return count_payload(port, connection, (size_t)size, event);
    if (kept > 0) {
        memcpy(port->input, connection->unfinished.iov_base, kept);
        connection_drop_unfinished(port, connection);
    }
    port->reading = connection;
    port->begin = 0;
    port->end = kept + (size_t)size;
    return 0;
}

/* Takes one step with the connection that is being read, or else with the next that is ready. */
static int step(struct tcp_port *port, struct port_event *event)
{
    struct connection *connection = port->reading;
    int written = 0;
    if (connection) {
        written = parse_next(port, event);
    } else {
        struct epoll_event ready = port->ready[port->next_ready++];
        connection = ready.data.ptr;
        if (!connection)
            connection_accept(port);
        if (connection && ready.events & EPOLLOUT)
            output_flush(port, connection);
        if (connection && ready.events != EPOLLOUT)
            written = receive(port, connection, event);
    }
    if (written != BROKEN)
        return written;
    connection_close(port, connection);
    return 0;
}

/* Fails a closed connection's transfers, one a call, and then reports its peer as lost. */
static int report_closed(struct connection *connection, struct port_event *event)
{
    struct buffer *oldest = oldest_transfer(connection);
    if (oldest)
        return end_transfer(oldest, FAR_ERR_SYSTEM, event);
    *event = (struct port_event){.kind = connection->process >= 0 ? PORT_LOST : PORT_STIRRED,
                                 .process = connection->process};
    connection_free(connection);
    return 1;
}

static bool has_steps(const struct tcp_port *port)
{
    return port->reading || port->next_ready < port->ready_count;
}

static void find_ready(struct tcp_port *port)
{
    if (!port->is_direct && port->streak == STREAK_FOR_DIRECT && port->port.is_unwatched &&
        port->unfinished < MOST_UNFINISHED)
        connection_begin_direct(port);
    int count = epoll_wait(port->port.descriptor, port->ready, READY_AT_ONCE, 0);
    port->next_ready = 0;
    port->ready_count = count > 0 ? count : 0;
    port->has_stirred = count > 0;
    if (port->is_direct)
        port->ready[port->ready_count++] =
            (struct epoll_event){awaited_events(port->latest), {.ptr = port->latest}};
}

static int poll_port(struct port *any_port, struct port_event *events, int limit)
{
    struct tcp_port *port = tcp_port_of(any_port);
    if (!has_steps(port)) {
        if (UNLIKELY(!list_is_empty(&port->closed)))
            return report_closed(CONTAINER_OF(port->closed.next, struct connection, in_port),
                                 events);
        find_ready(port);
    }
    /* Events point into the input buffer, so no other connection is read once there are some. */
    int count = 0;
    while (count == 0 ? has_steps(port) : count < limit && port->reading)
        count += step(port, events + count);
    if (count == 0 && (port->has_stirred || !list_is_empty(&port->closed)))
        events[count++] = (struct port_event){.kind = PORT_STIRRED};
    return count;
}

static int arm(struct port *any_port)
{
    struct tcp_port *port = tcp_port_of(any_port);
    return has_steps(port) || !list_is_empty(&port->closed) || !connection_end_direct(port)
               ? FAR_ERR_BUSY
               : FAR_OK;
}

__attribute__((visibility("default"))) const struct module farside_module = {
    .version = MODULE_VERSION,
    .open = port_open,
    .close = port_close,
    .send = output_send,
    .uncork = output_uncork,
    .send_run = output_send_run,
    .poll = poll_port,
    .arm = arm,
    .is_sending = output_is_sending,
    .open_remote_buffer = open_remote_buffer,
    .close_remote_buffer = close_remote_buffer,
    .transfer = transfer,
    .open_remote_blocks = open_remote_blocks,
    .transfer_blocks = transfer_blocks,
    .listen = port_listen,
    .attach = connection_attach,
};
