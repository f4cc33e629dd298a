/* The hub listens on a Unix socket for its own host, and on TCP for the others. It stops listening
 * once all members have connected, and exits when any of them disconnects. */
#include "boot/hub.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/signals.h"
#include "base/socket.h"
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A connection that sends no request within REQUEST_S is dropped, since it delays all others. */
enum { LISTENERS = 2, REQUEST_S = 2, PATIENCE_S = 600 };

struct hub {
    struct hub_id id;
    struct pollfd listeners[LISTENERS];
    int size, present;
    struct pollfd *members; /* by rank; -1 until that member has connected */
    struct hub_verdict verdict;
};

#define COMPLAIN(hub, ...) \
    snprintf((hub)->verdict.complaint, sizeof(hub)->verdict.complaint, __VA_ARGS__)

static void enrol(struct hub *hub, int connection, const struct hub_request *request)
{
    if (!hub->members && (hub->members = calloc((size_t)request->size, sizeof *hub->members))) {
        hub->size = request->size;
        for (int rank = 0; rank < hub->size; rank++)
            hub->members[rank] = (struct pollfd){.fd = -1, .events = POLLIN};
    }
    if (!hub->members)
        COMPLAIN(hub, "the process that made the unique id is out of memory");
    else if (request->size != hub->size)
        COMPLAIN(hub, "one process says that there are %d, and another that there are %d",
                 hub->size, request->size);
    else if (hub->members[request->rank].fd >= 0)
        COMPLAIN(hub, "two processes say that they are rank %d", request->rank);
    if (hub->verdict.complaint[0] || !hub->members) {
        socket_send(connection, &hub->verdict, sizeof hub->verdict);
        close(connection);
        return;
    }
    hub_set_patience(connection, 0);
    hub->members[request->rank].fd = connection;
    hub->present++;
}

static void admit(struct hub *hub, int listener)
{
    struct hub_request request;
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0) {
        if (errno == EMFILE || errno == ENFILE)
            COMPLAIN(hub, "the process that made the unique id needs a descriptor for each PE: "
                          "raise ulimit -n");
        return;
    }
    hub_set_patience(connection, REQUEST_S);
    if (socket_send(connection, &hub->id.greeting, sizeof hub->id.greeting) &&
        socket_receive(connection, &request, sizeof request) &&
        memcmp(request.secret, hub->id.secret, sizeof request.secret) == 0 && request.rank >= 0 &&
        request.rank < request.size)
        enrol(hub, connection, &request);
    else
        close(connection);
}

/* The hub waits without limit for the first member. A member sends nothing while it waits, so a
 * readable socket means that it has exited. */
static void await_members(struct hub *hub)
{
    for (int idle_s = 0;
         !hub->verdict.complaint[0] && (!hub->members || hub->present < hub->size);) {
        if (poll(hub->listeners, LISTENERS, hub->members ? 1000 : -1) > 0) {
            idle_s = 0;
            for (int i = 0; i < LISTENERS; i++)
                if (hub->listeners[i].revents)
                    admit(hub, hub->listeners[i].fd);
        } else if (poll(hub->members, (nfds_t)hub->size, 0) > 0) {
            COMPLAIN(hub, "a process has ended before all %d had joined", hub->size);
        } else if (++idle_s == PATIENCE_S) {
            COMPLAIN(hub, "only %d of %d processes have joined, and none for %d s", hub->present,
                     hub->size, PATIENCE_S);
        }
    }
}

/* Serves one all-gather. Returns false if a member has disconnected or the sizes differ. */
static bool relay(const struct hub *hub)
{
    uint64_t each = 0;
    char *all = NULL;
    bool is_whole = true;
    for (int rank = 0; is_whole && rank < hub->size; rank++) {
        uint64_t size = 0;
        is_whole = socket_receive(hub->members[rank].fd, &size, sizeof size);
        if (is_whole && rank == 0) {
            each = size;
            all = calloc((size_t)hub->size, each);
        }
        is_whole = is_whole && all && size == each &&
                   socket_receive(hub->members[rank].fd, all + (size_t)rank * each, each);
    }
    for (int rank = 0; is_whole && rank < hub->size; rank++)
        is_whole = socket_send(hub->members[rank].fd, all, (size_t)hub->size * each);
    free(all);
    return is_whole;
}

static void close_all(struct pollfd *sockets, int count)
{
    for (int i = 0; i < count; i++)
        if (sockets[i].fd >= 0)
            close(sockets[i].fd);
}

static void *run(void *argument)
{
    struct hub *hub = argument;
    pthread_setname_np(pthread_self(), "farside-hub");
    await_members(hub);
    close_all(hub->listeners, LISTENERS);
    for (int rank = 0; rank < hub->size; rank++)
        if (hub->members[rank].fd >= 0)
            socket_send(hub->members[rank].fd, &hub->verdict, sizeof hub->verdict);
    while (!hub->verdict.complaint[0] && relay(hub))
        continue;
    close_all(hub->members, hub->size);
    free(hub->members);
    free(hub);
    return NULL;
}

/* Puts the address of `interface` into `id` and `only`. If that interface has none, `id` gets every
 * address but the loopback's. */
static int list_addresses(struct hub_id *id, const char *interface, struct in_addr *only)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return fail_errno("cannot list this host's addresses");
    for (const struct ifaddrs *at = interfaces; at && only->s_addr == 0; at = at->ifa_next) {
        if (!at->ifa_addr || at->ifa_addr->sa_family != AF_INET || !(at->ifa_flags & IFF_RUNNING))
            continue;
        struct in_addr address = ((const struct sockaddr_in *)(const void *)at->ifa_addr)->sin_addr;
        if (strcmp(at->ifa_name, interface) == 0) {
            *only = address;
            id->address_count = 0;
        }
        if ((only->s_addr != 0 || !(at->ifa_flags & IFF_LOOPBACK)) &&
            id->address_count < HUB_ADDRESSES)
            id->addresses[id->address_count++] = address.s_addr;
    }
    freeifaddrs(interfaces);
    return FAR_OK;
}

static int listen_on(struct pollfd *listener, int family, void *address, socklen_t length)
{
    listener->fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->fd < 0 || bind(listener->fd, address, length) != 0 ||
        listen(listener->fd, SOMAXCONN) != 0 || getsockname(listener->fd, address, &length) != 0)
        return fail_errno("cannot listen for the processes that will get the unique id");
    return FAR_OK;
}

static int open_hub(struct hub *hub, struct hub_id *id)
{
    struct sockaddr_un local;
    struct sockaddr_in remote = {.sin_family = AF_INET};
    if (getentropy(&hub->id, offsetof(struct hub_id, port)) != 0)
        return fail_errno("cannot get random bytes");
    struct settings settings;
    TRY(settings_read(&settings));
    TRY(list_addresses(&hub->id, settings.interface, &remote.sin_addr));
    socklen_t length = local_socket_address(hub->id.socket_name, &local);
    TRY(listen_on(&hub->listeners[0], AF_UNIX, &local, length));
    TRY(listen_on(&hub->listeners[1], AF_INET, &remote, sizeof remote));
    hub->id.port = remote.sin_port;
    *id = hub->id;

    if (!start_without_signals(run, hub))
        return fail_errno("cannot start the thread that admits the processes");
    return FAR_OK;
}

int hub_start(struct hub_id *id)
{
    struct hub *hub = calloc(1, sizeof *hub);
    if (!hub)
        return fail_memory("a unique id");
    for (int i = 0; i < LISTENERS; i++)
        hub->listeners[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    int status = open_hub(hub, id);
    if (status != FAR_OK) {
        close_all(hub->listeners, LISTENERS);
        free(hub);
    }
    return status;
}
