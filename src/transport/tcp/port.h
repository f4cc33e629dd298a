/* A port of the TCP module: a connection to each peer that it has used, and one epoll set. */
#ifndef FARSIDE_TRANSPORT_TCP_PORT_H
#define FARSIDE_TRANSPORT_TCP_PORT_H

#include "base/list.h"
#include "base/sparse.h"
#include "transport/ip.h"
#include "transport/module.h"
#include <sys/epoll.h>

enum { CHUNK_SIZE = 64 * KIB, INPUT_SIZE = 128 * KIB, READY_AT_ONCE = 64 };
/* While so many connections have an unfinished frame, the others leave theirs in the socket. */
enum { MOST_UNFINISHED = 32 };

struct tcp_address {
    union ip_address listener;
    uint64_t token; /* random; a connection that does not begin with it is closed */
};

/* A stream is a sequence of frames. The side that connects begins with a HELLO, or with a
 * HELLO_ONE_WAY if its port only sends. WRITTEN answers a WRITE, and DATA a READ, in order.
 * A change to frames needs a new OUTSIDE_PROTOCOL, in net/admission/handshake.h. */
enum frame_kind { HELLO = 1, HELLO_ONE_WAY, MESSAGE, WRITE, WRITTEN, READ, DATA };
struct frame {
    uint32_t kind;
    uint32_t number; /* HELLO: the process. MESSAGE: the bytes that follow, less their padding. */
    uint64_t key;    /* HELLO: the listener's token. WRITE and READ: the buffer's key. */
};

/* What is left of an array of blocks. Advancing it shortens the array's entries in place. */
struct cursor {
    struct iovec *next;
    size_t count;
};

/* Frames that are yet to be sent, and perhaps a payload after them, which is not copied. */
struct chunk {
    struct link in_output;
    uint64_t key;                       /* of the open buffer that is its payload, or zero */
    struct cursor unsent;               /* in `parts` */
    struct iovec parts[1 + MAX_BLOCKS]; /* the frames, and then the payload */
    char bytes[CHUNK_SIZE];
};

/* Memory that is open to a peer, or that a transfer of this process is using. */
struct buffer {
    struct link link;
    bool is_writable, is_taken;
    int grantee;
    uint64_t key;
    void *token;
    size_t count;
    struct iovec blocks[];
};

struct connection {
    struct link in_port;
    int socket;
    int process; /* -1 until the hello has come */
    struct link output, transfers;
    int chunks;
    bool awaits_room;
    int awaited;             /* the socket is readable only with so many bytes; or zero */
    struct iovec unfinished; /* the start of a frame, on the heap */
    struct cursor payload;   /* where the next bytes belong, if its count is not zero */
    struct iovec *blocks;    /* the payload's, on the heap, since its buffer may be closed first */
    uint32_t payload_kind;
    uint64_t payload_key;
};

struct peer {
    struct connection *connection; /* the one to send on */
    bool is_lost;
};

struct tcp_port {
    struct port port;
    struct tcp_address address;
    int rank, processes;
    int64_t lacks_since_ns; /* when descriptors ran out, or zero */
    int listener;           /* -1 in later ports */
    bool borrows_sockets;
    struct sparse peers;
    struct link connections, closed, open_buffers;
    uint64_t latest_key;
    int chunks; /* of all connections */
    struct chunk *spare;
    struct connection *corked; /* the one whose output waits for more to follow, or NULL */
    int unfinished;            /* how many connections have such a frame */

    /* The connection that was read last, and how many times in a row. While `is_direct`, it is out
     * of the epoll set, and every poll tries to read it. */
    struct connection *latest;
    int streak;
    bool is_direct, has_stirred;

    struct epoll_event ready[READY_AT_ONCE + 1];
    int next_ready, ready_count;
    /* The connections share one input buffer. Its bytes from `begin` to `end` are `reading`'s. */
    struct connection *reading;
    size_t begin, end;
    _Alignas(8) char input[INPUT_SIZE];
};

static inline struct tcp_port *tcp_port_of(struct port *port)
{
    return CONTAINER_OF(port, struct tcp_port, port);
}

int port_open(const struct port_request *request, struct port **result);
void port_close(struct port *port);
int port_listen(const struct port_request *request, union ip_address *address);

/* Finds or makes the connection on which to send. Returns a code as `send` does. */
int connection_to(struct tcp_port *port, int process, const struct tcp_address *address,
                  struct connection **connection);
void connection_accept(struct tcp_port *port);
int connection_attach(struct port *port, int process, int socket);
/* Returns false if the frame is not the hello of a process of this job. */
bool connection_take_hello(struct tcp_port *port, struct connection *connection,
                           const struct frame *frame);
/* These two take the latest connection out of the epoll set, and put it back. The second returns
 * false if the kernel has no memory for that. */
void connection_begin_direct(struct tcp_port *port);
bool connection_end_direct(struct tcp_port *port);
/* Closes the socket, and moves the connection to `closed`, where polling reports on it. */
void connection_close(struct tcp_port *port, struct connection *connection);
void connection_drop_unfinished(struct tcp_port *port, struct connection *connection);
void connection_free(struct connection *connection);

bool output_has_spare(struct tcp_port *port);
/* Queues a frame, a copy of its message if it has one, and any payload. False if out of memory. */
bool output_queue(struct tcp_port *port, struct connection *connection, struct frame frame,
                  const struct split_message *message, const struct buffer *payload);
/* The same, and sends it unless the port is corked. Returns FAR_OK or FAR_ERR_BUSY. */
int output_post(struct tcp_port *port, struct connection *connection, struct frame frame,
                const struct split_message *message, const struct buffer *payload);
void output_flush(struct tcp_port *port, struct connection *connection);
void output_drop(struct tcp_port *port, struct connection *connection);
/* The module's `send`, `uncork`, `send_run` and `is_sending`. */
int output_send(struct port *port, int process, const void *address, const void *message,
                size_t size);
void output_uncork(struct port *port);
int output_send_run(struct port *port, int process, const struct split_message *run, int count);
bool output_is_sending(struct port *port);

/* It leaves out a payload. */
static inline size_t size_of(const struct frame *frame)
{
    return sizeof *frame + (frame->kind == MESSAGE ? round_up(frame->number, 8) : 0);
}

static inline uint32_t awaited_events(const struct connection *connection)
{
    return connection->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN;
}

/* It also passes the empty blocks that follow. */
static inline void advance(struct cursor *cursor, size_t size)
{
    for (; cursor->count > 0 && size >= cursor->next->iov_len; cursor->count--)
        size -= cursor->next++->iov_len;
    if (size > 0)
        *cursor->next =
            (struct iovec){(char *)cursor->next->iov_base + size, cursor->next->iov_len - size};
}

#endif
