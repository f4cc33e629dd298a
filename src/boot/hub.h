/* Joining by a unique id. The process that makes the id runs a hub, a thread to which all members
 * connect, and which relays their all-gathers until they have joined. */
#ifndef FARSIDE_BOOT_HUB_H
#define FARSIDE_BOOT_HUB_H

#include "base/compiler.h"
#include <farside.h>

enum { HUB_ADDRESSES = 20 };

/* Any process that has the id may join. The hub sends `greeting` first, so that a member never
 * sends `secret` to another server on that port. */
struct hub_id {
    uint64_t greeting, secret[2], socket_name;
    uint16_t port, address_count;
    uint32_t addresses[HUB_ADDRESSES]; /* IPv4; these and the port are in network order */
};

/* A member's first message. Once all have sent it, the hub answers each with a hub_verdict. */
struct hub_request {
    uint64_t secret[2];
    int32_t rank, size;
};

struct hub_verdict {
    char complaint[120]; /* empty if all members have joined */
};

int hub_start(struct hub_id *id);

struct hub_member {
    int connection, size;
};

/* Fills in the options with which this process joins. The caller closes the connection afterwards.
 */
int hub_connect(struct hub_member *member, const struct hub_id *id, int rank, int size,
                far_job_options *options);

/* Sets the time-out of each later call on the socket. Zero means none. */
void hub_set_patience(int connection, int seconds);

#endif
