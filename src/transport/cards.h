/* A host's RDMA cards, and which of them are nearest to a process. */
#ifndef FARSIDE_TRANSPORT_CARDS_H
#define FARSIDE_TRANSPORT_CARDS_H

#include "base/compiler.h"
#include <sched.h>

enum { MAX_CARDS = 32, CARD_NAME_SIZE = 64 };

/* A set of these cards has a bit for each. */
struct cards {
    int count;
    bool are_listed; /* by the user */
    char names[MAX_CARDS][CARD_NAME_SIZE];
};

/* Whether FARSIDE_INTERFACE, which may be NULL, names more than one card. */
bool cards_are_listed(const char *interface);
/* The cards that `interface` names. If it is NULL, the quickest of those that are up, in order of
 * name. `classes` is /sys/class, except in tests. */
void cards_find(const char *classes, const char *interface, struct cards *cards);

static inline uint32_t cards_all(const struct cards *cards)
{
    return (uint32_t)((UINT64_C(1) << cards->count) - 1);
}

/* The set of those nearest to these processors. Without hwloc, that is all of them. */
uint32_t cards_nearest(const char *classes, const struct cards *cards, const cpu_set_t *cpus);
/* The name of a member of a set that is not empty. Turns go round the set. */
const char *card_in_turn(const struct cards *cards, uint32_t set, int turn);

#endif
