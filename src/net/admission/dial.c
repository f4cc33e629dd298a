/* Connecting to a listener: by its Unix socket if that is here, and otherwise by TCP. On the
 * listener's own host that goes to loopback. */
#include "net/admission/dial.h"

#include "base/error.h"
#include "base/sleep.h"
#include "base/socket.h"
#include "net/outside_socket.h"
#include <arpa/inet.h>
#include <poll.h>

/* A listener may close a connection unanswered, if it is crowded or its process is ending. */
enum { MOST_ATTEMPTS = 3 };

struct call {
    const far_job *job;
    const struct descriptor *descriptor;
    int64_t began_ns, timeout_ns;
    union ip_address address;
    bool is_on_its_host;
    char place[INET6_ADDRSTRLEN + sizeof " port 65535"]; /* for messages */
};

static void name_place(struct call *call)
{
    const union ip_address *address = &call->address;
    bool is_v4 = address->any.sa_family == AF_INET;
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(address->any.sa_family,
              is_v4 ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr, host,
              sizeof host);
    snprintf(call->place, sizeof call->place, "%s port %u", host,
             (unsigned)ntohs(is_v4 ? address->v4.sin_port : address->v6.sin6_port));
}

/* Anybody can take a free name, so the key is not shown to another user's socket. */
static int connect_locally(const struct call *call)
{
    struct sockaddr_un address;
    socklen_t size = local_socket_address(call->descriptor->listener, &address);
    int made = socket_make(AF_UNIX);
    if (made >= 0 && connect(made, (struct sockaddr *)&address, size) == 0 &&
        socket_peer_is_same_user(made))
        return made;
    socket_close(made);
    return -1;
}

/* These four return zero, or an errno. */

static int await(const struct call *call, int socket, short event)
{
    for (;;) {
        int64_t left_ns = call->timeout_ns - (clock_ns() - call->began_ns);
        struct timespec limit = timespec_of(left_ns > 0 ? left_ns : 0);
        int ready = ppoll(&(struct pollfd){.fd = socket, .events = event}, 1,
                          call->timeout_ns < 0 ? NULL : &limit, NULL);
        if (ready >= 0)
            return ready > 0 ? 0 : ETIMEDOUT;
        if (errno != EINTR)
            return errno;
    }
}

static int connect_by_tcp(const struct call *call, int *socket)
{
    const struct sockaddr *address = &call->address.any;
    *socket = socket_make(address->sa_family);
    if (*socket < 0 || (connect(*socket, address, ip_size(address)) != 0 && errno != EINPROGRESS))
        return errno;
    /* Closing then discards what a stalled peer has not taken, and leaves no port in TIME_WAIT. */
    setsockopt(*socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    int error = await(call, *socket, POLLOUT);
    if (error == 0)
        getsockopt(*socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error;
}

static int shake_hands(const struct call *call, int socket, struct welcome *welcome)
{
    struct hello hello = {.protocol = OUTSIDE_PROTOCOL, .listener = call->descriptor->listener};
    memcpy(hello.magic, HELLO_MAGIC, sizeof hello.magic);
    memcpy(hello.key, call->descriptor->key, sizeof hello.key);
    if (!socket_send(socket, &hello, sizeof hello))
        return ECONNRESET;
    for (size_t done = 0; done < sizeof *welcome;) {
        int error = await(call, socket, POLLIN);
        if (error != 0)
            return error;
        ssize_t part = recv(socket, (char *)welcome + done, sizeof *welcome - done, 0);
        if (part == 0 || (part < 0 && errno != EAGAIN && errno != EINTR))
            return ECONNRESET;
        done += part > 0 ? (size_t)part : 0;
    }
    return 0;
}

static int attempt(const struct call *call, struct admission *admission)
{
    admission->socket = socket_may_be_local(call->job) ? connect_locally(call) : -1;
    admission->is_local = admission->socket >= 0;
    int error = admission->is_local ? 0 : connect_by_tcp(call, &admission->socket);
    if (error == 0)
        error = shake_hands(call, admission->socket, &admission->welcome);
    if (error != 0)
        socket_close(admission->socket);
    return error;
}

static int refuse_as_stale(const struct call *call)
{
    return fail(FAR_ERR_DESCRIPTOR, "the descriptor is stale: its job no longer listens on %s%s",
                call->place,
                is_loopback_address(&call->address) && !call->is_on_its_host
                    ? " here, and is on another host if it still exists"
                    : "");
}

static int explain_error(const struct call *call, int error)
{
    if (error == ECONNREFUSED || error == ECONNRESET)
        return refuse_as_stale(call);
    if (error == ETIMEDOUT)
        return fail(FAR_ERR_TIMEOUT, "the time-out passed while waiting for an answer from %s",
                    call->place);
    errno = error;
    error_describe_errno("cannot connect to %s", call->place);
    return error == EHOSTUNREACH || error == ENETUNREACH ? FAR_ERR_PEER : FAR_ERR_SYSTEM;
}

static int judge(const struct call *call, const struct welcome *welcome)
{
    if (memcmp(welcome->magic, WELCOME_MAGIC, sizeof welcome->magic) != 0)
        return refuse_as_stale(call);
    switch (welcome->verdict) {
    case ADMITTED:
        return FAR_OK;
    case OTHER_LISTENER:
        return refuse_as_stale(call);
    case UNKNOWN_KEY:
        return fail(FAR_ERR_DESCRIPTOR, "the descriptor has been withdrawn by the process at %s",
                    call->place);
    case NO_ROOM:
        return fail(FAR_ERR_MEMORY, "the process at %s has no room for another connection",
                    call->place);
    default:
        return fail(FAR_ERR_UNSUPPORTED,
                    "the process at %s has another protocol of Farside, or another byte order",
                    call->place);
    }
}

int dial(const far_job *job, const struct descriptor *descriptor, int64_t timeout_ns,
         struct admission *admission)
{
    struct call call = {job, descriptor, clock_ns(), timeout_ns, .address = descriptor->address};
    uint64_t host;
    TRY(descriptor_find_host(&host));
    call.is_on_its_host = host == descriptor->host;
    if (call.is_on_its_host && descriptor->loopback_port != 0)
        call.address = loopback_address(descriptor->loopback_port);
    name_place(&call);
    int error = ECONNRESET;
    for (int i = 0; i < MOST_ATTEMPTS && error == ECONNRESET; i++)
        error = attempt(&call, admission);
    if (error != 0)
        return explain_error(&call, error);
    int status = judge(&call, &admission->welcome);
    if (status == FAR_OK)
        socket_tune(job, admission->socket, admission->is_local);
    else
        socket_close(admission->socket);
    return status;
}
