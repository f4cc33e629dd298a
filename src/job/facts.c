/* Describing this process to the others, and drawing conclusions from what all have said. */
#include "job/facts.h"

#include "base/hash.h"
#include "base/host.h"
#include "transport/cards.h"
#include "transport/choice.h"
#include "transport/loader.h"
#include <sys/random.h>

/* Each of these must be on in every process or in none. */
static const char *const all_or_none[] = {"FARSIDE_CHECK", "FARSIDE_LAZY", "FARSIDE_PROFILE",
                                          "FARSIDE_TRACE"};

enum { NOBODY = INT32_MAX, TRANSPORTS = 4, SWITCHES = COUNT_OF(all_or_none) };

/* A trait that is followed by others stands for a value, which is added to it. */
enum {
    ASKS_FOR_AGENT,
    HAS_RDMA,
    ASKS_FOR_CARD_ATOMICS = HAS_RDMA + 2,
    ASKS_FOR_TRANSPORT = ASKS_FOR_CARD_ATOMICS + 2,
    SWITCH = ASKS_FOR_TRANSPORT + TRANSPORTS, /* off and on, for each of `all_or_none` */
};
_Static_assert(SWITCH + 2 * SWITCHES <= TRAITS, "the facts have room for every trait");

static uint64_t traits_of(const struct settings *settings)
{
    const bool is_on[SWITCHES] = {settings->check, settings_ask_for_lazy(settings),
                                  *settings->profile != '\0', *settings->trace != '\0'};
    bool has_rdma = machine_has_rdma() || cards_are_listed(settings->interface);
    uint64_t traits = (uint64_t)(settings->way == WAY_AGENT) << ASKS_FOR_AGENT |
                      UINT64_C(1) << (HAS_RDMA + has_rdma) |
                      UINT64_C(1) << (ASKS_FOR_CARD_ATOMICS + (settings->atomics == ATOMICS_CARD)) |
                      UINT64_C(1) << (ASKS_FOR_TRANSPORT + settings->transport);
    for (int i = 0; i < SWITCHES; i++)
        traits |= UINT64_C(1) << (SWITCH + 2 * i + is_on[i]);
    return traits;
}

/* The sockets of fd_exchange work within one network namespace, and admit only one user. */
static uint64_t identify_node(const far_job *job, uint64_t host)
{
    int size = job->settings.node_size;
    return hash_add(hash_add(host, geteuid()), size > 0 ? (uint64_t)(job->rank / size) : 0);
}

int greeting_make(const far_job *job, struct greeting *greeting)
{
    uint64_t random[2];
    if (getentropy(random, sizeof random) != 0)
        return fail_errno("cannot get random bytes");
    greeting->socket_name = random[0];
    greeting->secret = random[1];
    greeting->traits = traits_of(&job->settings);
    TRY(identify_machine(&greeting->machine));
    greeting->host = identify_host(greeting->machine);
    greeting->node = identify_node(job, greeting->host);
    if (sched_getaffinity(0, sizeof greeting->cores, &greeting->cores) != 0)
        memset(&greeting->cores, 0xff, sizeof greeting->cores);
    return FAR_OK;
}

static struct facts facts_of_one(const struct greeting *greeting)
{
    struct facts facts = {.first = greeting->process,
                          .on_one_host = true,
                          .secret = greeting->secret,
                          .host = greeting->host,
                          .machine = greeting->machine,
                          .on_machine = 1,
                          .cores = greeting->cores};
    for (int trait = 0; trait < TRAITS; trait++)
        facts.first_with[trait] = greeting->traits >> trait & 1 ? greeting->process : NOBODY;
    return facts;
}

struct facts facts_of(const struct greeting *own, const struct greeting *greetings, int count)
{
    struct facts facts = facts_of_one(own);
    for (const struct greeting *other = greetings; other < greetings + count; other++) {
        struct facts one = facts_of_one(other);
        if (other->process != own->process)
            facts_merge(&facts, &one);
    }
    return facts;
}

void facts_merge(struct facts *into, const struct facts *from)
{
    for (int trait = 0; trait < TRAITS; trait++)
        if (from->first_with[trait] < into->first_with[trait])
            into->first_with[trait] = from->first_with[trait];
    if (from->first < into->first) {
        into->first = from->first;
        into->secret = from->secret;
    }
    into->on_one_host = into->on_one_host && from->on_one_host && from->host == into->host;
    if (from->machine == into->machine) {
        into->on_machine += from->on_machine;
        CPU_OR(&into->cores, &into->cores, &from->cores);
    }
}

static bool any_has(const struct facts *facts, int trait)
{
    return facts->first_with[trait] != NOBODY;
}

/* The transport that the lowest process asks for, leaving out `except`; or TRANSPORT_AUTO. */
static int transport_asked_for(const struct facts *facts, int except)
{
    const int32_t *askers = &facts->first_with[ASKS_FOR_TRANSPORT];
    int found = TRANSPORT_AUTO;
    for (int transport = TRANSPORT_AUTO + 1; transport < TRANSPORTS; transport++)
        if (transport != except && askers[transport] < (found ? askers[found] : NOBODY))
            found = transport;
    return found;
}

bool facts_allow_only_plain_tcp(const struct facts *facts)
{
    int transport = transport_asked_for(facts, TRANSPORT_AUTO);
    return (transport == TRANSPORT_TCP || transport == TRANSPORT_AUTO) &&
           any_has(facts, HAS_RDMA + false);
}

int facts_check(const struct facts *facts, bool spans_nodes)
{
    int one = transport_asked_for(facts, TRANSPORT_AUTO);
    int other = transport_asked_for(facts, one);
    if (other != TRANSPORT_AUTO)
        return fail(FAR_ERR_SETTING, "FARSIDE_TRANSPORT is %s on process %d, but %s on process %d",
                    transport_name(one), facts->first_with[ASKS_FOR_TRANSPORT + one],
                    transport_name(other), facts->first_with[ASKS_FOR_TRANSPORT + other]);
    const int32_t *atomics = &facts->first_with[ASKS_FOR_CARD_ATOMICS];
    if (spans_nodes && atomics[false] != NOBODY && atomics[true] != NOBODY)
        return fail(FAR_ERR_SETTING, "FARSIDE_ATOMICS is card on process %d, but not on process %d",
                    atomics[true], atomics[false]);
    for (int i = 0, off = SWITCH; i < SWITCHES; i++, off += 2)
        if (any_has(facts, off) && any_has(facts, off + 1))
            return fail(
                FAR_ERR_SETTING,
                "%s is given to process %d, but not to process %d: give it to all or to none",
                all_or_none[i], facts->first_with[off + 1], facts->first_with[off]);
    return FAR_OK;
}

void facts_apply(const struct facts *facts, far_job *job)
{
    struct peers *peers = &job->peers;
    int cores = CPU_COUNT(&facts->cores);
    job->secret = facts->secret;
    if (any_has(facts, ASKS_FOR_AGENT))
        job->settings.way = WAY_AGENT;
    job->settings.transport = transport_asked_for(facts, TRANSPORT_AUTO);
    peers->on_one_host = facts->on_one_host;
    peers->all_have_rdma = !any_has(facts, HAS_RDMA + false);
    peers->any_has_rdma = any_has(facts, HAS_RDMA + true);
    peers->processes_per_core = (int)((facts->on_machine + cores - 1) / cores);
    peers->oversubscribed = peers->processes_per_core > 1;
}
