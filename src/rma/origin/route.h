/* Routing: small writes to all the processes of a node share the lane to one of them, the
 * forwarder, which carries them out on its neighbours' mapped memory.
 *
 * A target's own lane and the forwarder's could overtake each other, so they take turns. A write is
 * routed only while the target's lane is complete. When that lane is used again, it follows the
 * forwarder's: its queue holds everything back until the routed writes are complete. */
#ifndef FARSIDE_RMA_ORIGIN_ROUTE_H
#define FARSIDE_RMA_ORIGIN_ROUTE_H

#include "core/region.h"

struct lane;

/* A lane uses the first group of fields if its process is a forwarder, and otherwise the second. */
struct lane_route {
    uint64_t targets; /* bit `process % 64` is set while a routed write to it may be incomplete */
    uint64_t end;     /* the position after the last routed write */
    struct lane *followers;
    bool has_failed;

    struct lane *follows, *next_follower;
    uint64_t follows_until;
};

/* The caller holds the context's lock in all of these. */

/* Posts a checked write that needs no answer, or returns false if it has to go in the target's own
 * lane. It may drop the lock to wait for room. */
bool route_write(far_context *context, const far_region *region, int process,
                 struct command command, const void *payload, size_t size);
/* The lane that may hold incomplete writes to the process, or NULL. */
struct lane *route_to(const far_context *context, int process);
/* Call this before the first addition to a complete lane. */
void route_follow(struct lane *lane);
/* Call this when a lane that has `targets` has completed more. */
void route_advance(struct lane *lane);

#endif
