/* What decides whether memory can be adopted. */
#ifndef FARSIDE_MEMORY_ADOPT_CONDITIONS_H
#define FARSIDE_MEMORY_ADOPT_CONDITIONS_H

#include "base/compiler.h"
#include <sys/types.h>

/* Why memory was not adopted. It is a number, because it is sent to peers. */
typedef uint8_t share_reason;
enum {
    SHARE_WHOLE = 0,
    SHARE_FORBIDDEN,
    SHARE_SMALL,
    SHARE_THREADS,
    SHARE_EDGES,
    SHARE_PINNED,
    SHARE_STACK,
    SHARE_NOT_PRIVATE,
    SHARE_RUNTIME,
    SHARE_MAPPINGS,
    SHARE_REFUSED,
    SHARE_XPMEM
};

/* Threads that write to none of the program's buffers, such as those of an MPI library. */
struct bystanders {
    size_t count;
    pid_t threads[32];
};

/* What is known of other threads while some bytes are acquired or released. */
struct other_threads {
    bool undisturbed; /* the caller guarantees that none writes to those bytes */
    bool is_unasked;  /* the program has not asked for adoption, so it guarantees nothing */
    const struct bystanders *bystanders; /* may be NULL */
};

#endif
