/* What the ring and the network modules have in common: the messages that they carry, and
 * the kinds of atomic that a card may have. */
#ifndef FARSIDE_TRANSPORT_TRANSPORT_H
#define FARSIDE_TRANSPORT_TRANSPORT_H

#include "base/compiler.h"

enum { MAX_MESSAGE = 16000 };

/* A card's atomics are on aligned words of this size. Exclusive ones are atomic only with each
 * other, and coherent ones with the processor's too. */
enum { CARD_WORD = 8 };
enum card_atomics { CARD_ATOMICS_NONE, CARD_ATOMICS_EXCLUSIVE, CARD_ATOMICS_COHERENT };

/* A message in two places, whose head is a multiple of 8 bytes. A run is several messages to one
 * process, which a stream takes in one system call. */
struct split_message {
    void *head;
    const void *body;
    size_t head_size, body_size;
};
enum { LONGEST_RUN = 17 };

/* `message` is aligned to 8 bytes, and valid only during the call, which may send. */
typedef void deliver_fn(void *owner, const void *message, size_t size);

#endif
