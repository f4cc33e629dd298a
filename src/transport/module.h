/* A network module is one table, exported as `farside_module` by a library that is loaded only when
 * a job spans nodes.
 *
 * A module only has to move bytes reliably. net/ provides ordering, authentication by the job's
 * secret, flow control, time-outs and locking, so only one thread at a time uses a port. */
#ifndef FARSIDE_TRANSPORT_MODULE_H
#define FARSIDE_TRANSPORT_MODULE_H

#include "transport/ip.h"
#include "transport/transport.h"
#include <farside.h>
#include <sys/uio.h>

enum { MODULE_VERSION = 7, MAX_KEY = 512, MAX_BLOCKS = 1000 };

struct port_request {
    const char *interface; /* a card or an interface, or NULL for the module's choice */
    bool needs_hardware;   /* fail unless there is an RDMA network */
    bool needs_rma;        /* and unless its RMA can be used; only the UCX module is asked this */
    bool loopback_only;    /* every process is on this host, so nothing else may be listened on */
    bool wants_atomics;    /* the card's atomics will be used even if they are exclusive */
    bool borrows_sockets;  /* it neither listens nor connects: see `attach` */
    int rank, processes;
    /* NULL when opening the first port on a card, which is the one that peers send to. Later ports
     * only send, and may share its resources. */
    struct port *first;
    /* Sets the message of an error that is about to be returned. */
    PRINTF_LIKE(1, 2) void (*describe)(const char *format, ...);
};

/* The first field of a module's own structure. */
struct port {
    char name[64];       /* the provider or protocol, which all processes must share */
    char device[64];     /* for messages to the user */
    const void *address; /* what peers need to reach it */
    size_t address_size;
    int descriptor; /* readable when there is something to poll, after `arm`; or -1 */
    /* Nonzero only if the port has RMA that can be cancelled: either the card checks keys, or
     * `is_tcp` is set and the connections of the listener at `address`, a struct sockaddr, can be
     * reset. */
    size_t largest_transfer;
    bool is_tcp;
    /* A card carries out transfers and checks their keys, with no help from the peer's process. So
     * regions stay registered, and every port may transfer. */
    bool has_card;
    bool takes_runs;           /* see `send_run` */
    bool needs_polling;        /* set by `send_run`, where `send` would return PORT_NEEDS_POLLING */
    enum card_atomics atomics; /* NONE if the library would emulate them on a processor */
    /* Set by net/ during a send, if the module has `uncork`. The message may wait for the next that
     * is sent without this, or for `uncork`. */
    bool is_corked;
    /* Set by net/ for a poll: nobody sleeps on the descriptor until after the next `arm`. */
    bool is_unwatched;
    /* Set by net/ for a poll of a port with a card, while another thread may be reading the last
     * messages. Those stay valid, and new ones are kept for a later poll and count as STIRRED. */
    bool holds_messages;
    bool closes_soon; /* set by net/: from now on `is_sending` must count every message */
    /* Set by net/ if sockets are borrowed: the process that may use the buffer being opened. */
    int grantee;
};

/* Who reads or writes registered memory. A port over TCP is given only the first two. */
enum buffer_use { PEER_READS, PEER_WRITES, PEERS_READ_AND_WRITE, OWN_READS, OWN_READS_AND_WRITES };

/* Memory that a peer may read or write. With a card, any part of it is named by adding to `address`
 * and lessening `size`. */
struct remote_buffer {
    uint64_t size, address, key_size;
    char key[MAX_KEY];
};

/* A fetch-and-add of `operand`, or a compare-and-swap that stores it. */
struct card_atomic {
    bool compares;
    uint64_t operand, expected, old;
};

struct port_event {
    /* STIRRED says only that bytes are moving, so that it is too soon to sleep. */
    enum { PORT_ARRIVED, PORT_TRANSFERRED, PORT_LOST, PORT_STIRRED } kind;
    int process; /* LOST: who cannot be reached. ARRIVED on a borrowed socket: the sender. */
    int status;  /* TRANSFERRED */
    void *data;  /* ARRIVED: aligned to 8 bytes, and valid until the next poll. Else the token. */
    size_t size;
};

/* Returned by `send` if the port must be polled before the message can leave. */
enum { PORT_NEEDS_POLLING = 1 };

/* Whether a port may start another send, given how many are unfinished. One peer that has stopped
 * reading must not use up all buffers, or the other peers would hear nothing and presume this
 * process dead. */
enum { USUAL_SENDS = 64, MOST_SENDS = 512 };
static inline bool port_may_send(int to_the_peer, int in_all)
{
    return to_the_peer == 0 ? in_all < MOST_SENDS : to_the_peer + in_all < USUAL_SENDS;
}

/* `address` is the peer's first port's; a module connects on first use. FAR_ERR_BUSY means "poll,
 * and try again", and FAR_ERR_PEER that the peer cannot be reached. */
struct module {
    int version;
    int (*open)(const struct port_request *request, struct port **port);
    /* Abandons whatever is unfinished. Its remote buffers and all later ports are already
     * closed. */
    void (*close)(struct port *port);

    /* Copies the message, of at most MAX_MESSAGE bytes. Messages may overtake each other. */
    int (*send)(struct port *port, int process, const void *address, const void *message,
                size_t size);
    /* Optional, for a stream, where a send costs as much as copying tens of kilobytes. */
    void (*uncork)(struct port *port);
    /* For a port that `takes_runs`. Returns how many of the messages it has taken, and `send` is
     * given the others. They may arrive packed in one event, as transport/run.h describes. */
    int (*send_run)(struct port *port, int process, const struct split_message *run, int count);
    /* Returns how many events it wrote. */
    int (*poll)(struct port *port, struct port_event *events, int limit);
    /* FAR_OK if it is now safe to sleep on the descriptor, else FAR_ERR_BUSY. */
    int (*arm)(struct port *port);
    bool (*is_sending)(struct port *port);

    /* Peers reach only the memory that is registered with the first port on a card. */
    int (*open_remote_buffer)(struct port *port, void *base, size_t size, enum buffer_use use,
                              struct remote_buffer *remote, void **handle);
    void (*close_remote_buffer)(struct port *port, void *handle);
    /* Starts a put or a get between `local` and the whole remote buffer. If it returns FAR_OK,
     * exactly one TRANSFERRED event with the token follows, once the data is visible at its
     * destination. `registration` is this port's handle for memory that holds `local`, or NULL. */
    int (*transfer)(struct port *port, int process, const void *address, bool is_put, void *local,
                    void *registration, const struct remote_buffer *remote, void *token);
    /* Optional, as a pair, for a port over TCP: open_remote_buffer and `transfer` for memory that
     * is up to MAX_BLOCKS blocks, end to end. They copy the array. The remote buffer has no key.
     * Both ends' blocks have the same sizes. If a list is refused, its blocks go one by one. */
    int (*open_remote_blocks)(struct port *port, const struct iovec *blocks, size_t count,
                              enum buffer_use use, struct remote_buffer *remote, void **handle);
    int (*transfer_blocks)(struct port *port, int process, const void *address, bool is_put,
                           const struct iovec *blocks, size_t count,
                           const struct remote_buffer *remote, void *token);
    /* Optional, for a port with a card: returns whether the transfers to a dead process will now
     * end soon. If not, a transfer is stopped by closing its `registration`, and need never end.
     * A port over TCP is told too, after its connections' reset, and gives up its lists. */
    bool (*disconnect)(struct port *port, int process);
    /* Optional, for a port with `atomics`: like `transfer`, on a remote buffer of one word, which
     * may be this process's own. `*atomic` is the module's until the event, and then has `old`. */
    int (*atomic)(struct port *port, int process, const void *address, struct card_atomic *atomic,
                  const struct remote_buffer *remote, void *token);

    /* Only the TCP module has these two. `listen` returns a socket that listens where a port would.
     * `attach` lends a port a connected stream socket, as its way to `process`. The caller may shut
     * the socket down at any time. After PORT_LOST it closes the socket, and may reuse the number.
     */
    int (*listen)(const struct port_request *request, union ip_address *address);
    int (*attach)(struct port *port, int process, int socket);
};

#endif
