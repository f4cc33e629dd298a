/* Packing a run into one message of a library, which would make a system call for each.
 *
 * Each message follows its size, and is padded to 8 bytes. A packed run is always longer than
 * MAX_MESSAGE, which tells it from a single message. */
#ifndef FARSIDE_TRANSPORT_RUN_H
#define FARSIDE_TRANSPORT_RUN_H

#include "transport/transport.h"
#include <string.h>

/* So many messages hold a put of 64 KiB. */
enum { MOST_PACKED = 5, MAX_PACKED_RUN = MOST_PACKED * (sizeof(uint64_t) + MAX_MESSAGE) };

static inline size_t packed_size(size_t message_size)
{
    return sizeof(uint64_t) + round_up(message_size, sizeof(uint64_t));
}

/* The size of at most MOST_PACKED messages when packed, or 0 if they are too short for that. */
static inline size_t run_size(const struct split_message *run, int count)
{
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += packed_size(run[i].head_size + run[i].body_size);
    return count > 1 && size > MAX_MESSAGE ? size : 0;
}

static inline void run_pack(void *packed, const struct split_message *run, int count)
{
    uint64_t *next = packed;
    for (int i = 0; i < count; i++) {
        size_t size = run[i].head_size + run[i].body_size;
        size_t words = packed_size(size) / sizeof *next;
        next[words - 1] = 0; /* the padding */
        next[0] = size;
        char *body = mempcpy(next + 1, run[i].head, run[i].head_size);
        if (run[i].body_size > 0)
            memcpy(body, run[i].body, run[i].body_size);
        next += words;
    }
}

/* Returns the message at `*offset` and moves on to the next, or returns NULL at the end. The bytes
 * may be a stranger's, so a size that does not fit is the end too. */
static inline const void *run_unpack(const void *packed, size_t length, size_t *offset,
                                     size_t *size)
{
    const uint64_t *next = (const uint64_t *)packed + *offset / sizeof *next;
    size_t left = length - *offset;
    if (left < sizeof *next || *next > MAX_MESSAGE || packed_size(*next) > left)
        return NULL;
    *size = *next;
    *offset += packed_size(*size);
    return next + 1;
}

#endif
