/* What the core asks of a transport: to carry messages between processes, whole and in order. */
#ifndef FARSIDE_TRANSPORT_TRANSPORT_H
#define FARSIDE_TRANSPORT_TRANSPORT_H

#include "base/compiler.h"

enum { MAX_MESSAGE = 16000 };

/* `message` is aligned to 8 bytes, and valid only during the call, which may send. */
typedef void deliver_fn(void *owner, const void *message, size_t size);

struct transport {
    /* Copies the message, or returns FAR_ERR_BUSY. Never waits. Any threads, at any time. */
    int (*send)(struct transport *transport, int process, const void *message, size_t size);
    /* Delivers some of what has arrived, and returns how many. One thread at a time. */
    int (*receive)(struct transport *transport, deliver_fn *deliver, void *owner);
    /* The process has died: stop waiting for anything that it held. */
    void (*forget)(struct transport *transport, int process);
    void (*close)(struct transport *transport);
};

#endif
