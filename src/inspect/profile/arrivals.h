/* Who kept a team waiting in its collectives. Each member notes its own arrivals, and only now and
 * then do they compare notes, so that a collective costs hardly more than it did. */
#ifndef FARSIDE_INSPECT_PROFILE_ARRIVALS_H
#define FARSIDE_INSPECT_PROFILE_ARRIVALS_H

#include "base/brief_lock.h"
#include "base/list.h"
#include "inspect/profile/ledger.h"

struct arrivals {
    struct brief_lock lock; /* guards the list, in order of the teams' ids */
    struct link teams;
};

void arrivals_open(struct arrivals *arrivals);
void arrivals_close(struct arrivals *arrivals);

/* These are collective over the team, and charge waiting to the calling thread's `ledger`. The
 * first follows a collective that no member leaves before all have come. */
void arrivals_note(struct arrivals *arrivals, far_team *team, const struct step *step,
                   struct ledger *ledger);
void arrivals_end_team(struct arrivals *arrivals, far_team *team, struct ledger *ledger);
/* Collective over the job. */
void arrivals_end_all(struct arrivals *arrivals, struct ledger *ledger);

#endif
