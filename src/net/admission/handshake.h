/* What the two ends of a new connection say before its first message. The client sends a hello, and
 * the listener answers with a welcome. After any verdict but ADMITTED it closes the connection. */
#ifndef FARSIDE_NET_ADMISSION_HANDSHAKE_H
#define FARSIDE_NET_ADMISSION_HANDSHAKE_H

#include "net/admission/descriptor.h"

/* The two ends may be of different releases. So this must change with the format of the handshake,
 * of the TCP module's frames, or of batches and replies. It is sent in the host's byte order, as
 * those are, so hosts that differ in that refuse each other too. */
enum { OUTSIDE_PROTOCOL = 1 };

#define HELLO_MAGIC "FARH"
#define WELCOME_MAGIC "FARW"

struct hello {
    char magic[4];
    uint32_t protocol;
    uint64_t listener;
    uint8_t key[DESCRIPTOR_KEY_SIZE];
};

enum verdict { ADMITTED, OTHER_PROTOCOL, OTHER_LISTENER, UNKNOWN_KEY, NO_ROOM };

/* The fields after the verdict describe the published part, and are zero unless it is ADMITTED. */
struct welcome {
    char magic[4];
    uint8_t verdict, misalignment;
    uint16_t region;
    uint64_t size;
    uint8_t takes_notifications, is_device, is_read_only, locks_atomics;
    uint8_t has_exclusive_atomics, unused[3];
};

#endif
