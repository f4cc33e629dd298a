/* The descriptor of a published region: where its process listens, and the key that admits to it.
 */
#ifndef FARSIDE_NET_ADMISSION_DESCRIPTOR_H
#define FARSIDE_NET_ADMISSION_DESCRIPTOR_H

#include "base/compiler.h"
#include "transport/ip.h"

enum { DESCRIPTOR_SIZE = 56, DESCRIPTOR_KEY_SIZE = 16 };

struct descriptor {
    union ip_address address;
    uint64_t listener; /* random; it also names the listener's Unix socket */
    uint8_t key[DESCRIPTOR_KEY_SIZE];
};

void descriptor_write(const struct descriptor *descriptor, uint8_t bytes[DESCRIPTOR_SIZE]);
/* Takes any bytes. Returns FAR_ERR_DESCRIPTOR unless descriptor_write could have made them. */
int descriptor_read(const uint8_t *bytes, size_t size, struct descriptor *descriptor);

#endif
