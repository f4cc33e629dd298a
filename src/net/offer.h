/* An offer says which transport a process has opened. Merged, offers say whether all have opened
 * the same. */
#ifndef FARSIDE_NET_OFFER_H
#define FARSIDE_NET_OFFER_H

#include "base/compiler.h"

struct offer {
    uint64_t name;   /* a hash of the port's name, in `process` */
    uint64_t card;   /* a hash of the card that was asked for, if any; zero if those differ */
    int32_t process; /* the lowest that is counted */
    int32_t differs; /* one whose port has another name, or -1 */
    /* Stands for all that the list of choices depends on. Zero if plans differ, or there is none.
     */
    uint8_t plan;
    uint8_t least, most;         /* the number of the attempt; past the last if none has worked */
    uint8_t rails, card_atomics; /* the least */
    uint8_t unused[3];
};

/* `from` must count only processes that come after `into->process`. */
static inline void offer_merge(struct offer *into, const struct offer *from)
{
    if (into->differs < 0)
        into->differs = from->name != into->name ? from->process : from->differs;
    into->card = into->card == from->card ? into->card : 0;
    into->plan = into->plan == from->plan ? into->plan : 0;
    into->least = (uint8_t)min_size(into->least, from->least);
    into->most = (uint8_t)max_size(into->most, from->most);
    into->rails = (uint8_t)min_size(into->rails, from->rails);
    into->card_atomics = (uint8_t)min_size(into->card_atomics, from->card_atomics);
}

static inline bool offer_is_unanimous(const struct offer *offer)
{
    return offer->least == offer->most && offer->differs < 0;
}

#endif
