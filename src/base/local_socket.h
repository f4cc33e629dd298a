/* Unix sockets that are named by a number, and leave nothing in the file system. */
#ifndef FARSIDE_BASE_LOCAL_SOCKET_H
#define FARSIDE_BASE_LOCAL_SOCKET_H

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

static inline socklen_t local_socket_address(uint64_t name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length =
        snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "farside-%016" PRIx64, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

#endif
