/* Contexts, which hold the state of operations that go by commands. Direct ones need none. */
#ifndef FARSIDE_CORE_CONTEXT_H
#define FARSIDE_CORE_CONTEXT_H

#include "base/sparse.h"
#include "base/spinlock.h"
#include "core/job.h"
#include "core/thread.h"

/* A range of a target's offsets that is either all mapped here, or all reached by commands. */
struct span {
    size_t begin, end;
    char *pointer; /* where `begin` is mapped, or NULL if it takes commands */
};

enum { RECENT_SPANS = 16 };

struct recent_span {
    uint64_t region_serial, detaches;
    int rank;
    struct span span;
};

struct far_context {
    far_job *job;
    far_context *older, *next_spare;
    _Atomic bool is_private, is_busy, is_destroyed;
    bool is_of_other_domain; /* for observers: its atomics may race with other contexts' */
    /* A routed write fails if its forwarder dies, so this is for faces where deaths are fatal. */
    _Atomic bool may_route;

    /* The lock guards the lanes. It is never held across a wait, so the agent may take it. */
    struct spinlock lock;
    struct sparse lanes;         /* a pointer for each process; NULL until the first command */
    struct sparse forwarders;    /* the same for each node: the lane that routed writes take */
    struct sparse outside_lanes; /* and for each outsider; apart, to keep `lanes` shallow */
    struct link buffered_lanes, busy_lanes;
    size_t busy_count, buffered;
    _Atomic int port_plus_one; /* 1 + the network port that it sends through, or 0 */
    struct pending *spare_pendings;

    struct backlog *_Atomic held_back; /* belongs to the observer that delays operations */

    /* A lock-free cache in front of attachment.h's. It is used only in a thread's own context. */
    struct recent_span recent[RECENT_SPANS];
};

#endif
