/* One word counts arrivals, of lock-alls in its low half and of exclusive lockers in its high half.
 * Its value before an arrival is the ticket. Each party counts its departures in a word of its own,
 * and a ticket is called once the other party's earlier arrivals have all departed. */
#include "mpi/gate.h"

#include "mpi/layer.h"

#define GATE_OFFSET offsetof(struct crew_words, gate)
enum { SHORTEST_PAUSE_NS = 2000, LONGEST_PAUSE_NS = 1000000 };

struct arrival {
    const struct crew *crew;
    enum party party;
    uint64_t ticket;
};

static uint64_t weight(enum party party)
{
    return party == PARTY_EXCLUSIVE ? UINT64_C(1) << 32 : 1;
}

static bool is_called(const struct arrival *arrival, uint64_t lock_alls_gone,
                      uint64_t exclusives_gone)
{
    int32_t lock_alls_ahead = (int32_t)(uint32_t)(arrival->ticket - lock_alls_gone);
    if (arrival->party == PARTY_EXCLUSIVE)
        return lock_alls_ahead == 0;
    /* Taking away their full count undoes every carry into the high half. */
    uint64_t lock_alls = lock_alls_gone + (uint64_t)(int64_t)lock_alls_ahead;
    return (arrival->ticket - lock_alls) >> 32 == (uint32_t)exclusives_gone;
}

/* The loads pair with gate_leave and gate_set_flag. */
static int is_called_directly(void *argument)
{
    const struct arrival *arrival = argument;
    const struct crew *crew = arrival->crew;
    const _Atomic uint64_t *gone = &crew->first->gate[GATE_DEPARTURES];
    for (int i = 0; arrival->party == PARTY_LOCK_ALL && crew->is_small && i < crew->size; i++)
        if (atomic_load(&crew->first->has_slipped_in[i]))
            return 0;
    return is_called(arrival, atomic_load(&gone[PARTY_LOCK_ALL]),
                     atomic_load(&gone[PARTY_EXCLUSIVE]));
}

static NOINLINE int enter_from_afar(const struct crew *crew, enum party party)
{
    uint64_t additions[GATE_WORDS] = {[GATE_ARRIVALS] = weight(party)};
    uint64_t seen[GATE_WORDS];
    REQUIRE_CORE(far_accumulate(layer.context, crew->region, 0, GATE_OFFSET, FAR_UINT64, FAR_SUM,
                                additions, seen, GATE_WORDS, NULL));
    struct arrival arrival = {crew, party, seen[GATE_ARRIVALS]};
    int64_t pause = SHORTEST_PAUSE_NS;
    while (!is_called(&arrival, seen[GATE_DEPARTURES + PARTY_LOCK_ALL],
                      seen[GATE_DEPARTURES + PARTY_EXCLUSIVE])) {
        REQUIRE(layer_pause(crew->team, pause));
        pause += pause < LONGEST_PAUSE_NS ? pause / 2 : 0;
        REQUIRE_CORE(far_accumulate(layer.context, crew->region, 0, GATE_OFFSET, FAR_UINT64,
                                    FAR_READ, NULL, seen, GATE_WORDS, NULL));
    }
    return MPI_SUCCESS;
}

int gate_enter(const struct crew *crew, enum party party)
{
    if (!crew->first)
        return enter_from_afar(crew, party);
    struct arrival arrival = {crew, party,
                              atomic_fetch_add(&crew->first->gate[GATE_ARRIVALS], weight(party))};
    if (LIKELY(is_called_directly(&arrival)))
        return MPI_SUCCESS;
    return from_core(far_wait(crew->team, is_called_directly, &arrival, FAR_FOREVER));
}

int gate_leave(const struct crew *crew, enum party party)
{
    if (crew->first) {
        atomic_fetch_add(&crew->first->gate[GATE_DEPARTURES + party], 1);
        return MPI_SUCCESS;
    }
    uint64_t one = 1;
    return from_core(far_atomic(layer.context, crew->region, 0,
                                GATE_OFFSET + (GATE_DEPARTURES + party) * sizeof one, FAR_UINT64,
                                FAR_SUM, &one, NULL, NULL));
}
