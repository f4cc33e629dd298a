/* The descriptor of a published region: where its process listens, and the key that admits to it.
 */
#ifndef FARSIDE_NET_ADMISSION_DESCRIPTOR_H
#define FARSIDE_NET_ADMISSION_DESCRIPTOR_H

#include "base/compiler.h"
#include "transport/ip.h"

enum { DESCRIPTOR_SIZE = 64, DESCRIPTOR_KEY_SIZE = 16 };

struct descriptor {
    union ip_address address;
    uint64_t host;           /* from descriptor_find_host */
    in_port_t loopback_port; /* on 127.0.0.1, for processes on that host; or zero */
    uint64_t listener;       /* random; it also names the listener's Unix socket */
    uint8_t key[DESCRIPTOR_KEY_SIZE];
};

static inline union ip_address loopback_address(in_port_t port)
{
    return (union ip_address){
        .v4 = {.sin_family = AF_INET, .sin_port = port, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
}

static inline bool is_loopback_address(const union ip_address *address)
{
    return address->any.sa_family == AF_INET
               ? ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
               : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

/* This host, in the 48 bits that a descriptor has for it. */
int descriptor_find_host(uint64_t *host);

void descriptor_write(const struct descriptor *descriptor, uint8_t bytes[DESCRIPTOR_SIZE]);
/* Takes any bytes. Returns FAR_ERR_DESCRIPTOR unless descriptor_write could have made them. */
int descriptor_read(const uint8_t *bytes, size_t size, struct descriptor *descriptor);

#endif
