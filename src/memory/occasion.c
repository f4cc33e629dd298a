/* The process is inspected, and a guard opened, only once some page needs it. */
#include "memory/occasion.h"

#include "memory/backing.h"
#include "memory/gate.h"
#include "memory/guard.h"
#include <unistd.h>

void occasion_begin(struct occasion *occasion, struct range undisturbed)
{
    /* From a callback the gate cannot be closed, and agents count as any other thread. */
    *occasion = (struct occasion){.gate_closed = !gate_is_inside(), .writers.guard = -1};
    if (occasion->gate_closed) {
        gate_close();
        occasion->writers.quiet = range_within(undisturbed, page_size());
    }
    backing_lock();
}

void occasion_end(struct occasion *occasion)
{
    occasion_drop_guard(occasion);
    backing_unlock();
    if (occasion->gate_closed)
        gate_open();
}

static share_reason inspect(struct occasion *occasion)
{
    /* Valgrind would lose track of which bytes are allocated and which are initialised. */
    if (process_under_valgrind() || process_has_static_libc())
        return SHARE_RUNTIME;
    if (backing_descriptor() < 0 || !process_inspect(&occasion->process))
        return SHARE_REFUSED;
    if (occasion->process.pinned)
        return SHARE_PINNED;
    if (occasion->process.threads == 1 + (size_t)(occasion->gate_closed ? gate_agents() : 0))
        occasion->writers = NO_WRITERS;
    return SHARE_WHOLE;
}

share_reason occasion_obstacle(struct occasion *occasion)
{
    if (!occasion->inspected)
        occasion->obstacle = inspect(occasion);
    occasion->inspected = true;
    return occasion->obstacle;
}

bool occasion_can_still(struct occasion *occasion, struct range pages)
{
    if (range_covers(occasion->writers.quiet, pages))
        return true;
    if (!occasion->guard_tried)
        occasion->writers.guard = guard_open();
    occasion->guard_tried = true;
    return occasion->writers.guard >= 0;
}

void occasion_drop_guard(struct occasion *occasion)
{
    if (occasion->writers.guard >= 0)
        close(occasion->writers.guard);
    occasion->writers.guard = -1;
    occasion->guard_tried = true;
}
