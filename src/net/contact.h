/* A process's entry in the directory: where it answers probes, and then its address on each rail.
 */
#ifndef FARSIDE_NET_CONTACT_H
#define FARSIDE_NET_CONTACT_H

#include "base/compiler.h"
#include <netinet/in.h>

enum { CONTACT_NONE, CONTACT_IPV4, CONTACT_IPV6 };

/* A million of these fill much of a node's directory, so only one for IPv6 has all of `ip`. */
struct contact {
    uint64_t token; /* random; a probe without it gets no answer */
    unsigned port : 16, kind : 2;
    unsigned address_words : 14; /* the room for each address, in units of 8 bytes */
    uint8_t ip[sizeof(struct in6_addr)];
};

static inline size_t contact_size(const struct contact *contact)
{
    return contact->kind == CONTACT_IPV6 ? sizeof *contact
                                         : offsetof(struct contact, ip) + sizeof(struct in_addr);
}

static inline const void *contact_address(const struct contact *contact, int rail)
{
    return (const char *)contact + contact_size(contact) +
           (size_t)rail * contact->address_words * 8;
}

#endif
