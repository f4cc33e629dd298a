/* The exchanges of start-up where there is only an all-gather. Every process then receives
 * something from every other, but keeps only 4 bytes of it, and those until the job has started. */
#include "job/exchange.h"

#include "base/allocate.h"

/* A report has room for any usual address in a small job, and for one of TCP in a job of any size.
 */
enum { LEAST_ROOM = 72, MOST_ROOM = 1024, ROOM_FOR_ALL = 4 << 20 };
enum { MESSAGE_PIECE = 128 };

static int compare_by_node(const void *left, const void *right, void *everybody)
{
    const struct greeting *greetings = everybody;
    int a = *(const int *)left;
    int b = *(const int *)right;
    if (greetings[a].node != greetings[b].node)
        return greetings[a].node < greetings[b].node ? -1 : 1;
    return a - b;
}

static int *find_firsts(struct greeting *greetings, int count)
{
    int *firsts = allocate_or_wait((size_t)count * sizeof *firsts);
    int *sorted = allocate_or_wait((size_t)count * sizeof *sorted);
    for (int i = 0; i < count; i++)
        sorted[i] = i;
    qsort_r(sorted, (size_t)count, sizeof *sorted, compare_by_node, greetings);
    for (int i = 0, first = sorted[0]; i < count; i++) {
        if (greetings[sorted[i]].node != greetings[first].node)
            first = sorted[i];
        firsts[sorted[i]] = first;
    }
    free(sorted);
    return firsts;
}

static int greet(struct exchange *exchange)
{
    struct boot *boot = exchange->boot;
    const struct greeting *own = &exchange->own;
    struct greeting *all = allocate_or_wait((size_t)boot->size * sizeof *all);
    int status = boot->allgather(boot, own, all, sizeof *all);
    if (status == FAR_OK) {
        exchange->facts = facts_of(own, all, boot->size);
        exchange->firsts = find_firsts(all, boot->size);
        for (int i = 0; i < boot->size; i++)
            if (all[i].node == own->node || all[i].status != FAR_OK)
                all[exchange->count++] = all[i];
        size_t kept = (size_t)exchange->count * sizeof *all;
        exchange->greetings = memcpy(allocate_or_wait(kept), all, kept);
    }
    free(all);
    return status;
}

/* Every process writes what it does not find written, so that none has to wait for another. */
static int write_directory(const struct exchange *exchange, const char *addresses, size_t stride,
                           struct outcome *outcome)
{
    size_t size = outcome->report.address_size;
    int processes = exchange->boot->size;
    int *tables = allocate_or_wait(node_map_size(processes, processes));
    struct directory_writer writer = {.file = size > 0 ? exchange->directory_file : -1,
                                      .size = exchange->directory_end};
    struct node_map map;
    node_map_make(&map, processes,
                  memcpy(tables, exchange->firsts, (size_t)processes * sizeof *tables));
    for (int node = 0; node < map.node_count && size > 0; node++) {
        int members = node_size(&map, node);
        char *packed = allocate_or_wait((size_t)members * size);
        for (int i = 0; i < members; i++)
            memcpy(packed + (size_t)i * size,
                   addresses + (size_t)node_member(&map, node, i) * stride, size);
        directory_add_node(&writer, packed, size, members);
        free(packed);
    }
    int status = directory_finish(&writer, &map, &outcome->layout);
    free(tables);
    return status;
}

/* Each slot holds a report, and `room` bytes for its address. The caller frees `*slots`. */
static int gather_slots(struct boot *boot, const struct report *own, const void *address,
                        size_t room, char **slots)
{
    size_t size = sizeof *own + room;
    char *slot = memcpy(allocate_zeroed(size), own, sizeof *own);
    if (own->address_size > 0 && own->address_size <= room)
        memcpy(slot + sizeof *own, address, own->address_size);
    *slots = allocate_or_wait((size_t)boot->size * size);
    int status = boot->allgather(boot, slot, *slots, size);
    free(slot);
    return status;
}

static void share_message(struct boot *boot, struct outcome *outcome)
{
    char theirs[sizeof outcome->message] = "";
    char *pieces = allocate_or_wait((size_t)boot->size * MESSAGE_PIECE);
    for (size_t at = 0; at < sizeof theirs; at += MESSAGE_PIECE) {
        if (boot->allgather(boot, outcome->message + at, pieces, MESSAGE_PIECE) != FAR_OK)
            break;
        memcpy(theirs + at, pieces + (size_t)outcome->report.culprit * MESSAGE_PIECE,
               MESSAGE_PIECE);
        if (memchr(theirs + at, 0, MESSAGE_PIECE))
            break;
    }
    free(pieces);
    if (outcome->report.culprit != boot->rank)
        memcpy(outcome->message, theirs, sizeof theirs);
}

/* The same in every process. */
static size_t room_for_address(const struct exchange *exchange)
{
    bool is_one_node = true;
    for (int i = 0; i < exchange->boot->size; i++)
        is_one_node = is_one_node && exchange->firsts[i] == 0;
    if (is_one_node)
        return 0;
    if (facts_allow_only_plain_tcp(&exchange->facts))
        return LEAST_ROOM;
    return min_size(max_size(ROOM_FOR_ALL / (size_t)exchange->boot->size / 8 * 8, LEAST_ROOM),
                    MOST_ROOM);
}

static int report(struct exchange *exchange, const void *address, struct outcome *outcome)
{
    struct boot *boot = exchange->boot;
    const struct report own = outcome->report;
    struct report *all = &outcome->report;
    size_t room = room_for_address(exchange);
    char *slots;
    int status = gather_slots(boot, &own, address, room, &slots);
    for (int i = 0; status == FAR_OK && i < boot->size; i++) {
        const struct report *one = (const void *)(slots + (size_t)i * (sizeof own + room));
        if (i == 0)
            *all = *one;
        else
            report_merge(all, one);
    }
    /* Unless all have opened the same, the addresses are of no use, and only the map is made. */
    if (all->status != FAR_OK || !offer_is_unanimous(&all->offer))
        all->address_size = 0;
    if (status == FAR_OK && all->address_size > room) {
        free(slots);
        room = all->address_size;
        status = gather_slots(boot, &own, address, room, &slots);
    }
    if (status == FAR_OK && all->status != FAR_OK)
        share_message(boot, outcome);
    if (status == FAR_OK && !report_is_fatal(all))
        status = write_directory(exchange, slots + sizeof own, sizeof own + room, outcome);
    free(slots);
    return status;
}

const struct exchange_ops exchange_by_allgather = {greet, report};
