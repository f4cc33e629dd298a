/* A network module that plays all the other nodes, by taking them to do as the real one does.
 *
 * Farside's collectives send to the peer at some distance, and hear from the one as far in the
 * other direction. So a tagged message comes back from there. Any other comes back from its
 * destination: a put thus lands in its own origin, whose reply returns as the target's. */
#include "simulated.h"

#include "base/socket.h"
#include "base/sparse.h"
#include "core/message.h"
#include "transport/module.h"

struct mirror {
    struct port port;
    struct mirror_address address;
    int rank, processes, node_size;
    struct sparse numbers; /* a uint16_t for each simulated process: that of its next message */
    uint64_t arrived[MAX_MESSAGE / 8 + 1];
};

static int open_port(const struct port_request *request, struct port **port)
{
    struct mirror *mirror = calloc(1, sizeof *mirror);
    const char *node_size = getenv("FARSIDE_NODE_SIZE");
    REQUIRE(mirror && node_size && !request->first);
    mirror->rank = request->rank;
    mirror->processes = request->processes;
    mirror->node_size = (int)strtol(node_size, NULL, 10);
    mirror->address = (struct mirror_address){request->rank, (uint64_t)getppid() << 32, ""};
    sparse_init(&mirror->numbers, request->processes, sizeof(uint16_t));
    mirror->port = (struct port){.name = "mirror",
                                 .device = "lo",
                                 .address = &mirror->address,
                                 .address_size = sizeof mirror->address,
                                 .descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0)};
    struct sockaddr_un own;
    socklen_t length =
        local_socket_address(mirror->address.sockets + (uint64_t)request->rank, &own);
    REQUIRE(bind(mirror->port.descriptor, (struct sockaddr *)&own, length) == 0);
    *port = &mirror->port;
    return FAR_OK;
}

static void close_port(struct port *port)
{
    close(port->descriptor);
    sparse_free(&((struct mirror *)port)->numbers);
    free(port);
}

/* Sets the sender of the message's reflection, and returns its receiver. */
static int reflect(const struct mirror *mirror, int process, struct message *message)
{
    int size = mirror->node_size;
    int receiver = mirror->rank;
    int sender = process;
    if (message->kind == MESSAGE_TAGGED && mirror->rank == 0 && process == mirror->processes - 1) {
        /* On leaving, the first process of each node tells the last of the node before. */
        receiver = size - 1;
        sender = size;
    } else if (message->kind == MESSAGE_TAGGED) {
        int nodes = (mirror->processes + size - 1) / size;
        sender = (nodes - process / size) * size + process % size;
    }
    message->from = (uint32_t)sender;
    return receiver;
}

static int send_message(struct port *port, int process, const void *address, const void *bytes,
                        size_t size)
{
    const struct mirror *mirror = (const void *)port;
    REQUIRE(((const struct mirror_address *)address)->process == process);
    struct message head = *(const struct message *)bytes;
    struct sockaddr_un to;
    uint64_t name = mirror->address.sockets + (uint64_t)reflect(mirror, process, &head);
    struct iovec parts[] = {{&head, sizeof head},
                            {(char *)bytes + sizeof head, size - sizeof head}};
    struct msghdr datagram = {.msg_name = &to,
                              .msg_namelen = local_socket_address(name, &to),
                              .msg_iov = parts,
                              .msg_iovlen = 2};
    return sendmsg(port->descriptor, &datagram, 0) < 0 && errno == EAGAIN ? FAR_ERR_BUSY : FAR_OK;
}

static int poll_port(struct port *port, struct port_event *events, int limit)
{
    struct mirror *mirror = (void *)port;
    struct message *message = (void *)mirror->arrived;
    ssize_t size = limit > 0 ? recv(port->descriptor, message, sizeof mirror->arrived, 0) : -1;
    if (size < (ssize_t)sizeof *message)
        return 0;
    uint16_t *number = sparse_get(&mirror->numbers, (int)message->from, malloc);
    REQUIRE(number);
    message->number = (*number)++;
    *events = (struct port_event){.kind = PORT_ARRIVED, .data = message, .size = (size_t)size};
    return 1;
}

static int arm(struct port *port)
{
    (void)port;
    return FAR_OK;
}

static bool is_sending(struct port *port)
{
    (void)port;
    return false;
}

const struct module farside_module = {.version = MODULE_VERSION,
                                      .open = open_port,
                                      .close = close_port,
                                      .send = send_message,
                                      .poll = poll_port,
                                      .arm = arm,
                                      .is_sending = is_sending};
