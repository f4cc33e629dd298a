/* Electing a star's leader on a Unix socket in the abstract namespace, and messages within a star.
 */
#include "boot/star.h"

#include "base/allocate.h"
#include "base/signals.h"
#include "base/socket.h"
#include <fcntl.h>
#include <poll.h>

enum { CONNECT_ATTEMPTS = 10000, ACCEPT_POLL_MS = 100 };

static bool accept_all(struct star *star)
{
    for (;;) {
        int connection = accept4(star->listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0) {
            if (errno == EINTR || errno == ECONNABORTED ||
                (errno == EMFILE && raise_descriptor_limit()))
                continue;
            return errno == EAGAIN || errno == EINVAL; /* the latter after shutdown */
        }
        if (!socket_peer_is_same_user(connection)) {
            close(connection);
            continue;
        }
        int *grown = realloc(star->connections, ((size_t)star->count + 1) * sizeof *grown);
        if (!grown) {
            close(connection);
            errno = ENOMEM;
            return false;
        }
        star->connections = grown;
        grown[star->count++] = connection;
    }
}

/* A thread accepts while the leader is in the barrier, because a backlog may hold as few as 128. */
static void *accept_until_sealed(void *argument)
{
    struct star *star = argument;
    for (bool is_last = false; !is_last;) {
        poll(&(struct pollfd){.fd = star->listener, .events = POLLIN}, 1, ACCEPT_POLL_MS);
        is_last = atomic_load(&star->is_sealed);
        if (!accept_all(star)) {
            star->error = errno;
            break;
        }
    }
    return NULL;
}

static int lead(struct star *star, int listener)
{
    star->listener = listener;
    if (listen(listener, SOMAXCONN) == 0) {
        sigset_t before = signals_block_all();
        int refusal = pthread_create(&star->acceptor, NULL, accept_until_sealed, star);
        signals_restore(&before);
        if (refusal == 0)
            return FAR_OK;
        errno = refusal;
    }
    int status = fail_errno("cannot wait for this node's processes");
    close(listener);
    star->listener = -1;
    return status;
}

/* Returns FAR_ERR_BUSY if the name is a stranger's. A leader refuses until it has called listen. */
static int try_name(struct star *star, uint64_t name)
{
    struct sockaddr_un address;
    socklen_t length = local_socket_address(name, &address);
    int end = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int status = FAR_ERR_BUSY;
    for (int attempt = 0; attempt < CONNECT_ATTEMPTS; attempt++) {
        if (end >= 0 && bind(end, (struct sockaddr *)&address, length) == 0)
            return lead(star, end);
        if (end >= 0 && errno == EADDRINUSE &&
            connect(end, (struct sockaddr *)&address, length) == 0) {
            if (!socket_peer_is_same_user(end))
                break;
            fcntl(end, F_SETFL, 0);
            star->leader = end;
            return FAR_OK;
        }
        if (errno != ECONNREFUSED && errno != EAGAIN) {
            status = fail_errno("cannot open a socket to meet this node's processes");
            break;
        }
        sleep_for(MILLISECOND);
    }
    if (end >= 0)
        close(end);
    return status;
}

int star_open(struct star *star, uint64_t name)
{
    *star = (struct star){.leader = -1, .listener = -1};
    int status;
    while ((status = try_name(star, name)) == FAR_ERR_BUSY)
        name++;
    return status;
}

int star_seal(struct star *star)
{
    if (star->listener < 0)
        return FAR_OK;
    atomic_store(&star->is_sealed, true);
    shutdown(star->listener, SHUT_RD); /* this ends the poll, and keeps the backlog */
    pthread_join(star->acceptor, NULL);
    close(star->listener);
    star->listener = -1;
    if (star->error == 0)
        return FAR_OK;
    star_close(star);
    errno = star->error;
    return fail_errno("cannot admit this node's processes");
}

void star_close(struct star *star)
{
    if (star->leader >= 0)
        close(star->leader);
    while (star->count > 0)
        close(star->connections[--star->count]);
    free(star->connections);
    star->connections = NULL;
    star->leader = -1;
}

bool star_send(int connection, const void *bytes, size_t size)
{
    return socket_send(connection, &(uint32_t){(uint32_t)size}, sizeof(uint32_t)) &&
           socket_send(connection, bytes, size);
}

void *star_receive(int connection, size_t *size)
{
    uint32_t length;
    if (!socket_receive(connection, &length, sizeof length))
        return NULL;
    void *bytes = allocate_or_wait(*size = length);
    if (socket_receive(connection, bytes, length))
        return bytes;
    free(bytes);
    return NULL;
}
