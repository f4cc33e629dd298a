/* One reduction shows whether all parts of a region are alike, and if so a member's own stands for
 * all. Otherwise the leaders exchange the parts, and each keeps one table for its node. */
#include "job/region_parts.h"

#include "base/allocate.h"
#include "core/liveness.h"
#include "memory/alloc.h"
#include "progress/tagged.h"

/* The reduction finds the largest of each of these facts. The first five take two words. A number
 * is followed by its complement, whose largest gives the smallest number. For a flag, a member puts
 * its rank plus one in the first word if it has the flag, and otherwise in the second. */
enum {
    SIZE = 0,
    TRAITS = 2,
    ID = 4,
    DYNAMIC = 6,
    LOCKS = 8,
    DEVICE = 10,
    READ_ONLY,
    INDIRECT,
    UNROUTED,
    FACTS
};
/* Members that are in different teams may have different ids free. Each search is a reduction. */
enum { SEARCHES_FOR_AN_ID = 3 };

int region_take_id(far_region *region, uint32_t lowest)
{
    far_job *job = region->job;
    uint32_t id;
    TRY(table_insert_from(job->regions, region, lowest, &id));
    region_drop_id(region);
    region->id = id;
    region->own_part.id = (uint16_t)id;
    region->has_id = true;
    atomic_store(&job->header_table[id], (uintptr_t)region->header);
    return FAR_OK;
}

void region_drop_id(far_region *region)
{
    if (!region->has_id)
        return;
    atomic_store(&region->job->header_table[region->id], 0);
    table_remove(region->job->regions, region->id);
}

static bool can_forward(const far_region *region)
{
    const far_job *job = region->job;
    return job->settings.routing && job->settings.way != WAY_AGENT && region->team == job->world &&
           !region->is_dynamic && !region->locks_atomics && !region_has_exclusive_atomics(region);
}

static void describe(const far_region *region, uint64_t *facts)
{
    const struct region_part *part = &region->own_part;
    memset(facts, 0, FACTS * sizeof *facts);
    facts[SIZE] = part->size;
    facts[TRAITS] = (uint64_t)(part->misalignment << 3 | part->is_read_only << 2 |
                               part->takes_notifications << 1 | part->is_device);
    facts[ID] = part->id;
    for (int fact = SIZE; fact <= ID; fact += 2)
        facts[fact + 1] = ~facts[fact];
    facts[DYNAMIC + !region->is_dynamic] = facts[LOCKS + !region->locks_atomics] =
        (uint64_t)region->team->rank + 1;
    facts[DEVICE] = part->is_device;
    facts[READ_ONLY] = part->is_read_only;
    facts[INDIRECT] = part->is_device || (region->share.size != part->size && region->members > 1);
    facts[UNROUTED] = facts[INDIRECT] || facts[READ_ONLY] || !can_forward(region);
}

static bool is_common(const uint64_t *facts, int fact)
{
    return facts[fact] == ~facts[fact + 1];
}

static int check_flag(const uint64_t *facts, int flag, const char *meaning)
{
    if (!facts[flag] || !facts[flag + 1])
        return FAR_OK;
    return fail(FAR_ERR_ARGUMENT, "members %d and %d disagree on whether the region %s",
                (int)facts[flag] - 1, (int)facts[flag + 1] - 1, meaning);
}

struct entry {
    struct region_part part;
    int64_t rank;
};

/* Bruck's all-gather, among leaders that begin with `held` entries each. */
static int exchange_among_leaders(far_team *team, struct entry *entries, size_t held)
{
    int nodes = team->nodes.count;
    size_t members = (size_t)team->size;
    for (int distance = 1; distance < nodes; distance *= 2) {
        int to = team_leader(team, (team->nodes.own - distance + nodes) % nodes);
        int from = team_leader(team, (team->nodes.own + distance) % nodes);
        size_t to_holds;
        size_t from_holds;
        TRY(tagged_send(team, to, &held, sizeof held));
        TRY(tagged_send(team, from, &held, sizeof held));
        TRY(tagged_receive(team, to, &to_holds, sizeof to_holds));
        TRY(tagged_receive(team, from, &from_holds, sizeof from_holds));
        size_t count = min_size(from_holds, members - held);
        TRY(tagged_send(team, to, entries, min_size(held, members - to_holds) * sizeof *entries));
        TRY(tagged_receive(team, from, entries + held, count * sizeof *entries));
        held += count;
    }
    return FAR_OK;
}

static int gather_entries(far_team *team, struct entry *entries)
{
    for (int i = 1; i < team->nodes.local_size; i++)
        TRY(tagged_receive(team, team_local_member(team, i), &entries[i], sizeof *entries));
    return exchange_among_leaders(team, entries, (size_t)team->nodes.local_size);
}

static int make_table(far_region *region, const struct entry *own, void **table)
{
    /* This allocation may not fail, because other leaders need the entries that pass through. */
    struct entry *entries = allocate_zeroed(region->members * sizeof *entries);
    entries[0] = *own;
    int status = gather_entries(region->team, entries);
    if (status == FAR_OK)
        status = alloc_essential(region->members * sizeof own->part, table);
    for (unsigned i = 0; status == FAR_OK && i < region->members; i++)
        if ((uint64_t)entries[i].rank < region->members)
            ((struct region_part *)*table)[entries[i].rank] = entries[i].part;
    free(entries);
    return status;
}

/* A leader that fails sends a null address, and says why in the agreement that follows. */
static int share_table(far_region *region)
{
    far_team *team = region->team;
    int leader = team_local_member(team, 0);
    struct entry own = {region->own_part, team->rank};
    void *made = NULL;
    int status = leader == team->rank ? make_table(region, &own, &made)
                                      : tagged_send(team, leader, &own, sizeof own);
    uint64_t address = (uintptr_t)made;
    status = first_failure_of(status, tagged_broadcast_in_node(team, &address, sizeof address));
    if (address == 0)
        return status;
    char *table;
    TRY(job_map(team->job, team_process(team, leader), address, region->members * sizeof own.part,
                &table));
    /* The agent reads the parts only to recall a key, which nobody can have asked for yet. */
    region->parts = (const void *)table;
    region->part_mask = ~0U;
    return status;
}

int region_parts_open(far_team *team, far_region *region, int status)
{
    uint64_t facts[FACTS] = {0};
    if (status == FAR_OK)
        describe(region, facts);
    TRY(first_failure_of(tagged_agree_on(team, status, facts, FACTS), status));
    TRY(check_flag(facts, DYNAMIC, "is dynamic"));
    TRY(check_flag(facts, LOCKS, "has FAR_REGION_LOCKED_ATOMICS"));
    region->allows_routing = !facts[UNROUTED] && team->nodes.count < team->size;
    region->has_devices = facts[DEVICE];
    region->stream_members = facts[READ_ONLY] ? 0 : region->members;
    region->all_direct = team->on_one_node && !region->is_dynamic &&
                         team->job->settings.way != WAY_AGENT && !facts[INDIRECT];
    bool are_alike = is_common(facts, SIZE) && is_common(facts, TRAITS);
    for (int i = 0; are_alike && !is_common(facts, ID) && i < SEARCHES_FOR_AN_ID; i++) {
        if (region->id != facts[ID])
            (void)region_take_id(region, (uint32_t)facts[ID]);
        describe(region, facts);
        TRY(tagged_agree_on(team, FAR_OK, facts, FACTS));
    }
    return are_alike && is_common(facts, ID) ? FAR_OK : tagged_agree(team, share_table(region));
}

/* After a death, no agreement shows that the neighbours have finished with the region. The death of
 * any member of the team fails its destruction, and that of any process fails leaving the job. */
static bool may_still_be_used(const far_region *region)
{
    const far_team *team = region->team;
    return team->nodes.local_size > 1 &&
           liveness_check_team(atomic_load(&team->job->leaving) ? team->job->world : team) !=
               FAR_OK;
}

void region_parts_close(far_region *region)
{
    far_job *job = region->job;
    if (region->part_mask == 0)
        return;
    int leader = region_process(region, team_local_member(region->team, 0));
    if (leader != job->rank)
        job_unmap(job, leader, (const char *)region->parts);
    else if (!may_still_be_used(region))
        (void)far_free((void *)region->parts);
}
