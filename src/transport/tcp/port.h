/* A port of the TCP module: a connection to each peer that it has used, and one epoll set. */
#ifndef FARSIDE_TRANSPORT_TCP_PORT_H
#define FARSIDE_TRANSPORT_TCP_PORT_H

#include "base/list.h"
#include "base/sparse.h"
#include "transport/ip.h"
#include "transport/module.h"
#include <sys/epoll.h>

enum { CHUNK_SIZE = 64 * KIB, INPUT_SIZE = 128 * KIB, READY_AT_ONCE = 64 };

struct tcp_address {
    union ip_address listener;
    uint64_t token; /* random; a connection that does not begin with it is closed */
};

/* A stream is a sequence of frames. The side that connects begins with a HELLO, or with a
 * HELLO_ONE_WAY if its port only sends. WRITTEN answers a WRITE, and DATA a READ, in order. */
enum frame_kind { HELLO = 1, HELLO_ONE_WAY, MESSAGE, WRITE, WRITTEN, READ, DATA };
struct frame {
    uint32_t kind;
    uint32_t number; /* HELLO: the process. MESSAGE: the bytes that follow, less their padding. */
    uint64_t key;    /* HELLO: the listener's token. WRITE and READ: the buffer's key. */
};

/* Frames that are yet to be sent, and perhaps a payload after them, which is not copied. */
struct chunk {
    struct link in_output;
    struct iovec frames, payload;
    char bytes[CHUNK_SIZE];
};

/* Memory that is open to a peer, or that a transfer of this process is using. */
struct buffer {
    struct link link;
    struct iovec bytes;
    bool is_writable;
    int grantee;
    uint64_t key;
    void *token;
};

struct connection {
    struct link in_port;
    int socket;
    int process; /* -1 until the hello has come */
    struct link output, transfers;
    int chunks;
    bool awaits_room;
    struct iovec unfinished; /* the start of a frame, on the heap */
    struct iovec payload;    /* where the next bytes belong, if its length is not zero */
    uint32_t payload_kind;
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

    struct epoll_event ready[READY_AT_ONCE];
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
/* Queues a frame, a copy of its message if it has one, and its payload. False if out of memory. */
bool connection_queue(struct tcp_port *port, struct connection *connection, struct frame frame,
                      const void *message, struct iovec payload);
void connection_flush(struct tcp_port *port, struct connection *connection);
/* Closes the socket, and moves the connection to `closed`, where polling reports on it. */
void connection_close(struct tcp_port *port, struct connection *connection);
void connection_free(struct connection *connection);

static inline void advance(struct iovec *bytes, size_t size)
{
    if (size > 0)
        *bytes = (struct iovec){(char *)bytes->iov_base + size, bytes->iov_len - size};
}

#endif
