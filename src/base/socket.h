/* Naming Unix sockets, making room for descriptors, and using a stream socket. */
#ifndef FARSIDE_BASE_SOCKET_H
#define FARSIDE_BASE_SOCKET_H

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* An address in the abstract namespace, which leaves nothing in the file system. */
static inline socklen_t local_socket_address(uint64_t name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length =
        snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "farside-%016" PRIx64, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* Raises the soft `ulimit -n` to the hard one. Returns false, with errno kept, if it is there. */
static inline bool raise_descriptor_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max &&
           setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0;
}

/* Returns false unless all of the bytes were sent. It never raises SIGPIPE. */
static inline bool socket_send(int connection, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t part = TEMP_FAILURE_RETRY(
            send(connection, (const char *)bytes + done, size - done, MSG_NOSIGNAL));
        if (part <= 0)
            return false;
        done += (size_t)part;
    }
    return true;
}

/* Returns false, with errno, unless all of the bytes came. */
static inline bool socket_receive(int connection, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t part = TEMP_FAILURE_RETRY(recv(connection, (char *)bytes + done, size - done, 0));
        if (part == 0)
            errno = ECONNRESET;
        if (part <= 0)
            return false;
        done += (size_t)part;
    }
    return true;
}

static inline bool socket_peer_is_same_user(int connection)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
           peer.uid == geteuid();
}

#endif
