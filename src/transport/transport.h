/* What the ring and the network modules have in common: the messages that they carry. */
#ifndef FARSIDE_TRANSPORT_TRANSPORT_H
#define FARSIDE_TRANSPORT_TRANSPORT_H

#include "base/compiler.h"

enum { MAX_MESSAGE = 16000 };

/* `message` is aligned to 8 bytes, and valid only during the call, which may send. */
typedef void deliver_fn(void *owner, const void *message, size_t size);

#endif
