/* The one format of everything that processes send each other, on any transport. A change to
 * batches or replies needs a new OUTSIDE_PROTOCOL, in net/admission/handshake.h. */
#ifndef FARSIDE_CORE_MESSAGE_H
#define FARSIDE_CORE_MESSAGE_H

#include "transport/transport.h"
#include <farside.h>

enum message_kind {
    MESSAGE_BATCH,  /* commands follow */
    MESSAGE_REPLY,  /* the batch and all before it on its lane are done; answers follow */
    MESSAGE_TAGGED, /* part of a tagged message follows */
    MESSAGE_WAKEUP, /* makes the target retry its deferred work */
    MESSAGE_ABORT_NOTICE,
    MESSAGE_DEPARTURE,
    MESSAGE_OBSERVER, /* from one process's observer to another's */
    MESSAGE_PING,
    MESSAGE_PONG,    /* `tag` is the port of the ping */
    MESSAGE_DEATH,   /* `tag` is the process */
    MESSAGE_SILENCE, /* like MESSAGE_DEATH, after a time-out */
    MESSAGE_TCP_PORTS,
    MESSAGE_RENDEZVOUS_PART,
    MESSAGE_KEY_REQUEST, /* net/card.h describes these four */
    MESSAGE_KEY,
    MESSAGE_KEY_RECALL,
    MESSAGE_KEY_RETURN,
    MESSAGE_KINDS
};

struct message {
    uint64_t secret;
    uint64_t tag; /* a tagged message's tag, or a batch's position in its lane */
    uint32_t from;
    uint32_t lane;
    uint8_t kind;
    uint8_t wants_reply;
    int8_t status; /* in a reply: the first failure of a command that has no answer */
    union {
        uint8_t continues;  /* in a tagged message: 1 if another part follows */
        uint8_t is_ordered; /* in a batch: not even a read may overtake a command */
    };
    uint16_t port; /* over a network: the sender's port, and a sequence number */
    uint16_t number;
};

static inline bool message_is_ours(const struct message *message, size_t size, uint64_t secret,
                                   int processes)
{
    return size >= sizeof *message && size <= MAX_MESSAGE && message->secret == secret &&
           message->from < (uint32_t)processes;
}

enum { MAX_BODY = MAX_MESSAGE - sizeof(struct message) };

enum command_kind {
    COMMAND_PUT,
    COMMAND_GET,
    COMMAND_PUT_STRIDED, /* the payload starts with a struct command_strides */
    COMMAND_GET_STRIDED,
    COMMAND_ACCUMULATE,
    COMMAND_COMPARE_SWAP, /* the payload is the expected element, then the desired one */
    COMMAND_NOTIFY,       /* `offset` is the value */
    COMMAND_LOOK_UP,      /* answered with the struct attachment_record that holds `offset` */
    COMMAND_LOCK,         /* `op` is the mode; answered by a message tagged `offset` */
    COMMAND_UNLOCK,
    COMMAND_RENDEZVOUS_PUT,     /* the payload is a struct exposed_buffer, cut to `size` bytes */
    COMMAND_RENDEZVOUS_GET,     /* for either, `op` may be RENDEZVOUS_LIST */
    COMMAND_ACCUMULATE_STRIDED, /* the payload is a struct command_strides, then any operands */
    COMMAND_CMA_PUT, /* the payload is a struct command_buffer, which the target copies from */
    COMMAND_CMA_GET,
    COMMAND_KINDS
};

enum {
    COMMAND_ANSWERED = 1, /* the reply holds a status for it, in 8 bytes */
    COMMAND_FETCHES = 2,  /* and after that, `size` bytes */
    COMMAND_FORWARDED = 4 /* alone: a put or an atomic for a neighbour; see command_forward */
};

/* A command is followed by its payload. Commands and answers are padded to 8 bytes. */
struct command {
    uint8_t kind, flags, type, op;
    uint16_t size; /* the bytes that it reads or writes at the target */
    uint16_t region;
    uint64_t offset;
};

enum { MAX_REGIONS = UINT16_MAX };

/* A forwarded command's `offset` also holds the target's rank less the forwarder's, in its top. */
enum { FORWARDED_OFFSET_BITS = 44, FARTHEST_FORWARD = 1 << (63 - FORWARDED_OFFSET_BITS) };

/* Returns false if the two do not fit. */
static inline bool command_forward(struct command *command, int distance)
{
    if (command->offset >> FORWARDED_OFFSET_BITS || distance < -FARTHEST_FORWARD ||
        distance >= FARTHEST_FORWARD)
        return false;
    command->flags = COMMAND_FORWARDED;
    command->offset |= (uint64_t)(distance + FARTHEST_FORWARD) << FORWARDED_OFFSET_BITS;
    return true;
}

static inline int forwarded_distance(const struct command *command)
{
    return (int)(command->offset >> FORWARDED_OFFSET_BITS) - FARTHEST_FORWARD;
}

static inline size_t forwarded_offset(const struct command *command)
{
    return command->offset & ((UINT64_C(1) << FORWARDED_OFFSET_BITS) - 1);
}

struct command_strides {
    int64_t stride;
    uint64_t block;
};

/* A buffer in the origin's process. */
struct command_buffer {
    uint64_t address, size;
};

/* The rendezvous of a list has no key. In its place come the blocks at the target. */
enum { RENDEZVOUS_LIST = 1 };
struct command_block {
    uint64_t offset, size;
};

struct attachment_record {
    uint64_t base, size, direct_base, direct_size;
    uint32_t is_late; /* commands may have gone to it before it became direct */
    uint32_t allows_xpmem;
};

/* The most bytes that a command moves: a multiple of every element size that fits a batch. */
enum {
    MAX_COMMAND_SIZE =
        (MAX_BODY - sizeof(struct command) - sizeof(struct command_strides)) / 64 * 64
};

static inline size_t command_payload_size(const struct command *command)
{
    switch (command->kind) {
    case COMMAND_PUT:
    case COMMAND_RENDEZVOUS_PUT:
    case COMMAND_RENDEZVOUS_GET:
        return command->size;
    case COMMAND_PUT_STRIDED:
        return sizeof(struct command_strides) + command->size;
    case COMMAND_GET_STRIDED:
        return sizeof(struct command_strides);
    case COMMAND_ACCUMULATE:
        return command->op == FAR_READ ? 0 : command->size;
    case COMMAND_ACCUMULATE_STRIDED:
        return sizeof(struct command_strides) + (command->op == FAR_READ ? 0 : command->size);
    case COMMAND_CMA_PUT:
    case COMMAND_CMA_GET:
        return sizeof(struct command_buffer);
    case COMMAND_COMPARE_SWAP:
        return 2 * (size_t)command->size;
    default:
        return 0;
    }
}

static inline size_t command_length(const struct command *command)
{
    return sizeof *command + round_up(command_payload_size(command), 8);
}

static inline size_t command_answer_length(const struct command *command)
{
    if (!(command->flags & COMMAND_ANSWERED))
        return 0;
    return sizeof(int64_t) + (command->flags & COMMAND_FETCHES ? round_up(command->size, 8) : 0);
}

#endif
