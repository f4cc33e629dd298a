/* Many peers each send a part of a message to the TCP module. It copies only a few of those parts,
 * sleeps meanwhile, and delivers every message once the rest has come. It also stops a transfer
 * whose buffer is closed, reads a busy connection without epoll, and finishes a run that its socket
 * has taken in part. */
#include "support/check.h"
#include "transport/tcp/port.h"
#include <dlfcn.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { PEERS = 4 * MOST_UNFINISHED, LONGEST_WAIT_MS = 30000 };

static const struct module *module;
static struct port *port;
static int sockets[PEERS];
static int arrived, lost;

static PRINTF_LIKE(1, 2) void describe(const char *format, ...)
{
    FAIL("the module refuses: %s", format);
}

static void send_part(int peer, size_t from, size_t to)
{
    struct {
        struct frame frame;
        char bytes[MAX_MESSAGE];
    } message = {.frame = {MESSAGE, MAX_MESSAGE, 0}};
    memset(message.bytes, peer, MAX_MESSAGE);
    CHECK_EQUAL(send(sockets[peer], (char *)&message + from, to - from, 0), (ssize_t)(to - from));
}

static int poll_once(void)
{
    struct port_event event;
    int count = module->poll(port, &event, 1);
    if (count > 0 && event.kind == PORT_ARRIVED) {
        const unsigned char *bytes = event.data;
        CHECK(event.size == MAX_MESSAGE && bytes[0] == event.process &&
              memcmp(bytes, bytes + 1, MAX_MESSAGE - 1) == 0);
        arrived++;
    }
    lost += count > 0 && event.kind == PORT_LOST;
    return count;
}

/* This would never return if a part in a socket kept the port busy. */
static void poll_until_idle(void)
{
    while (poll_once() > 0)
        continue;
    CHECK(tcp_port_of(port)->unfinished <= MOST_UNFINISHED);
}

static void poll_until(const int *count, int wanted)
{
    for (poll_until_idle(); *count < wanted; poll_until_idle())
        CHECK_EQUAL(poll(&(struct pollfd){port->descriptor, POLLIN, 0}, 1, LONGEST_WAIT_MS), 1);
}

static void connect_peer(int peer)
{
    const struct tcp_address *address = port->address;
    struct frame hello = {HELLO, (uint32_t)peer, address->token};
    sockets[peer] = socket(address->listener.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK_EQUAL(connect(sockets[peer], &address->listener.any, ip_size(&address->listener.any)), 0);
    CHECK_EQUAL(setsockopt(sockets[peer], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), 0);
    CHECK_EQUAL(send(sockets[peer], &hello, sizeof hello, 0), (ssize_t)sizeof hello);
    poll_until_idle();
}

/* The port has taken a request for the buffer, and half of a WRITE's bytes, when it is closed. */
static void close_a_buffer_in_use(enum frame_kind kind)
{
    static char memory[4 * MIB]; /* more than a socket holds */
    struct iovec blocks[] = {{memory + 8, 4}, {memory, kind == WRITE ? 4 : sizeof memory}};
    struct port_request request = {.borrows_sockets = true, .processes = 1, .describe = describe};
    struct remote_buffer remote;
    void *handle;
    int pair[2];
    CHECK_OK(module->open(&request, &port));
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    CHECK_OK(module->attach(port, 0, pair[0]));
    CHECK_OK(module->open_remote_blocks(port, blocks, 2, kind == WRITE ? PEER_WRITES : PEER_READS,
                                        &remote, &handle));
    CHECK(write(pair[1], &(struct frame){kind, 0, remote.address}, sizeof(struct frame)) > 0);
    CHECK(kind != WRITE || write(pair[1], "early", 5) == 5);
    poll_until_idle();
    CHECK(kind != WRITE || write(pair[1], "BAD", 3) == 3);
    module->close_remote_buffer(port, handle);
    poll_until(&lost, lost + 1);
    CHECK(memcmp(memory, "y\0\0\0\0\0\0\0earl", 12) == 0);
    module->close(port);
    close(pair[0]);
    close(pair[1]);
}

static void open_on_pairs(int count, int pairs[][2])
{
    struct port_request request = {
        .borrows_sockets = true, .processes = count, .describe = describe};
    CHECK_OK(module->open(&request, &port));
    for (int peer = 0; peer < count; peer++) {
        CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pairs[peer]), 0);
        CHECK_OK(module->attach(port, peer, pairs[peer][0]));
        sockets[peer] = pairs[peer][1];
    }
}

static void close_pairs(int count, int pairs[][2])
{
    module->close(port);
    for (int peer = 0; peer < count; peer++) {
        close(pairs[peer][0]);
        close(pairs[peer][1]);
    }
}

/* Returns whether the port's descriptor showed the last of the messages. */
static bool receive_from(int peer, int count)
{
    bool is_shown = false;
    for (int wanted = arrived + count; arrived < wanted;) {
        int before = arrived;
        send_part(peer, 0, sizeof(struct frame) + MAX_MESSAGE);
        is_shown = poll(&(struct pollfd){port->descriptor, POLLIN, 0}, 1, 0) == 1;
        poll_until_idle();
        CHECK_EQUAL(arrived, before + 1);
    }
    return is_shown;
}

static void read_directly(void)
{
    enum { MANY = 40 };
    int pairs[2][2];
    open_on_pairs(2, pairs);
    CHECK(receive_from(0, MANY));
    port->is_unwatched = true;
    CHECK(!receive_from(0, MANY));
    CHECK(receive_from(1, 1));
    CHECK(!receive_from(0, MANY));
    CHECK_OK(module->arm(port));
    CHECK(receive_from(0, 1));
    CHECK(!receive_from(1, MANY));
    shutdown(sockets[1], SHUT_RDWR);
    poll_until(&lost, lost + 1);
    CHECK(receive_from(0, 1));
    close_pairs(2, pairs);
}

/* The peer must get exactly the messages that were taken, though their memory is reused at once. */
static void send_a_run_in_part(void)
{
    enum { HEAD = 8, BODY = 14997, EACH = sizeof(struct frame) + HEAD + BODY + 3 };
    static char body[BODY];
    static _Alignas(8) char got[LONGEST_RUN * EACH];
    uint64_t heads[LONGEST_RUN];
    struct split_message run[LONGEST_RUN];
    int pairs[1][2];
    open_on_pairs(1, pairs);
    CHECK_EQUAL(setsockopt(pairs[0][0], SOL_SOCKET, SO_SNDBUF, &(int){20000}, sizeof(int)), 0);
    for (size_t i = 0; i < LONGEST_RUN; i++) {
        heads[i] = i;
        run[i] = (struct split_message){&heads[i], memset(body, 'x', BODY), HEAD, BODY};
    }
    size_t taken = (size_t)module->send_run(port, 0, run, LONGEST_RUN);
    CHECK(taken > 0 && taken < LONGEST_RUN && tcp_port_of(port)->chunks == 1);
    CHECK_EQUAL(module->send_run(port, 0, run, 1), 0);
    memset(body, 0, BODY);
    size_t size = 0;
    for (ssize_t part; (part = read(sockets[0], got + size, sizeof got - size)) > 0;
         poll_until_idle())
        size += (size_t)part;
    CHECK_EQUAL(size, taken * EACH);
    memset(body, 'x', BODY);
    for (size_t i = 0; i < taken; i++) {
        const char *next = got + i * EACH;
        CHECK(memcmp(next, &(struct frame){MESSAGE, HEAD + BODY, 0}, sizeof(struct frame)) == 0);
        CHECK(memcmp(next + sizeof(struct frame), &heads[i], HEAD) == 0);
        CHECK(memcmp(next + sizeof(struct frame) + HEAD, body, BODY) == 0);
    }
    close_pairs(1, pairs);
}

/* A lower rank's connection replaces the port's own, while a corked message waits on that one. */
static void cross_connections(const struct port_request *request)
{
    static const uint64_t message = 1;
    struct tcp_address address = {0};
    char got[2 * sizeof(struct frame) + sizeof message]; /* the hello comes first */
    int listener = module->listen(request, &address.listener);
    CHECK(listener >= 0);
    CHECK_OK(module->open(request, &port));
    port->is_corked = true;
    CHECK_OK(module->send(port, 0, &address, &message, sizeof message));
    port->is_corked = false;
    const struct peer *peer = sparse_find(&tcp_port_of(port)->peers, 0);
    const struct connection *own = peer->connection;
    for (connect_peer(0); peer->connection == own; poll_until_idle())
        CHECK_EQUAL(poll(&(struct pollfd){port->descriptor, POLLIN, 0}, 1, LONGEST_WAIT_MS), 1);
    CHECK_EQUAL(poll(&(struct pollfd){listener, POLLIN, 0}, 1, LONGEST_WAIT_MS), 1);
    int accepted = accept(listener, NULL, NULL);
    CHECK_OK(module->send(port, 0, &address, &message, sizeof message));
    poll_until_idle();
    CHECK_EQUAL(tcp_port_of(port)->chunks, 0);
    CHECK_EQUAL(recv(accepted, got, sizeof got, MSG_WAITALL), (ssize_t)sizeof got);
    module->close(port);
    close(sockets[0]);
    close(accepted);
    close(listener);
}

int main(void)
{
    static const size_t cuts[] = {0, 5, 9000, sizeof(struct frame) + MAX_MESSAGE};
    void *library = dlopen(MODULE, RTLD_NOW | RTLD_NODELETE);
    CHECK(library);
    module = dlsym(library, "farside_module");
    struct port_request request = {
        .loopback_only = true, .rank = PEERS, .processes = PEERS + 1, .describe = describe};
    CHECK_OK(module->open(&request, &port));
    for (int peer = 0; peer < PEERS; peer++)
        connect_peer(peer);
    for (size_t cut = 1; cut < COUNT_OF(cuts); cut++) {
        for (int peer = 0; peer < PEERS; peer++)
            send_part(peer, cuts[cut - 1], cuts[cut]);
        poll_until_idle();
    }
    poll_until(&arrived, PEERS);
    CHECK_EQUAL(tcp_port_of(port)->unfinished, 0);

    /* Whole messages pass while others' parts wait, and a peer that ends in mid-message is lost. */
    for (int peer = 1; peer < PEERS; peer++)
        send_part(peer, 0, cuts[2]);
    poll_until(&tcp_port_of(port)->unfinished, MOST_UNFINISHED);
    send_part(0, 0, cuts[3]);
    poll_until(&arrived, PEERS + 1);
    for (int peer = PEERS - 1; peer >= 0; peer--) {
        close(sockets[peer]);
        poll_until(&lost, PEERS - peer);
    }
    CHECK_EQUAL(tcp_port_of(port)->unfinished, 0);
    module->close(port);

    close_a_buffer_in_use(WRITE);
    close_a_buffer_in_use(READ);
    cross_connections(&request);
    read_directly();
    send_a_run_in_part();
    return 0;
}
