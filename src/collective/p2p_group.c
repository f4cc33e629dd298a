/* The algorithms between nodes. A send never waits for its receive, so each step sends first. */
#include "collective/p2p_group.h"
#include "base/error.h"
#include "base/kernels.h"
#include "core/job.h"
#include "progress/tagged.h"
#include <stdlib.h>

/* Messages that arrive before their receive are buffered by the receiver. These constants bound the
 * memory that they take. */
#define SEGMENT BOUNCE_SIZE
#define RUN_AHEAD_LIMIT (8 * MIB)
#define MESSAGE_OVERHEAD ((size_t)256)
/* For longer vectors, the algorithms that send fewer bytes in twice as many steps are faster. */
#define SHORT_VECTOR (16 * KIB)

static int power_of_two_within(int limit)
{
    return limit > 0 ? 1 << (31 - __builtin_clz((unsigned)limit)) : 0;
}

/* `place` wraps round, and may be out of range by up to the group's size in either direction. */
static int rank_at(const struct p2p_group *group, int place)
{
    place = (place + group->places) % group->places;
    return group->of_leaders ? team_leader(group->team, place) : place;
}

static int send_to(const struct p2p_group *group, int place, const void *data, size_t size)
{
    return tagged_send_part(group->team, rank_at(group, place), data, size);
}

static int receive_from(const struct p2p_group *group, int place, void *data, size_t size)
{
    return tagged_receive_part(group->team, rank_at(group, place), data, size);
}

/* A dissemination barrier. */
int p2p_group_barrier(struct p2p_group *group)
{
    char nothing = 0;
    for (int distance = 1; distance < group->places; distance *= 2) {
        TRY(send_to(group, group->place + distance, &nothing, 0));
        TRY(receive_from(group, group->place - distance, &nothing, 0));
    }
    group->run_ahead = 0;
    return FAR_OK;
}

/* In a broadcast or a scan some members only send, and could run ahead of the receivers without
 * bound. This adds a barrier after every RUN_AHEAD_LIMIT bytes. */
static int limit_run_ahead(struct p2p_group *group, size_t size)
{
    group->run_ahead += size + MESSAGE_OVERHEAD;
    return group->run_ahead < RUN_AHEAD_LIMIT ? FAR_OK : p2p_group_barrier(group);
}

/* Segments flow down a binary tree, so no member sends the data more than twice. */
int p2p_group_broadcast(struct p2p_group *group, char *data, size_t size, int root)
{
    int position = (group->place - root + group->places) % group->places;
    for (size_t done = 0; done < size; done += SEGMENT) {
        size_t piece = min_size(SEGMENT, size - done);
        if (position > 0)
            TRY(receive_from(group, root + (position - 1) / 2, data + done, piece));
        for (int child = 2 * position + 1; child <= 2 * position + 2; child++)
            if (child < group->places)
                TRY(send_to(group, root + child, data + done, piece));
        TRY(limit_run_ahead(group, piece));
    }
    return FAR_OK;
}

/* A vector with a part for each place: at `bounds`, or else `count` elements divided evenly. */
struct parts {
    char *data;
    const size_t *bounds;
    size_t count;
    far_type type;
    far_op op;
};

static size_t bound(const struct p2p_group *group, const struct parts *parts, int place)
{
    if (parts->bounds)
        return parts->bounds[place];
    return parts->count * (size_t)place / (size_t)group->places * element_size(parts->type);
}

/* The bytes of a run of parts. The second range is empty unless the run wraps round the group. */
struct ranges {
    size_t at[2], size[2];
};

static struct ranges ranges_of(const struct p2p_group *group, const struct parts *parts, int first,
                               int count)
{
    int places = group->places;
    first %= places;
    int beyond = first + count > places ? first + count - places : 0;
    size_t at = bound(group, parts, first);
    size_t start = bound(group, parts, 0);
    return (struct ranges){
        {at, start},
        {bound(group, parts, first + count - beyond) - at, bound(group, parts, beyond) - start}};
}

/* One step of Bruck's algorithm, which moves `distance` parts each way, or in its last step only
 * those that are still missing. A gather sends this place's run of parts downward, and receives the
 * next run. A reduction does the reverse, and combines what it receives with the parts in `own`. */
static int exchange_parts(const struct p2p_group *group, const struct parts *parts, const char *own,
                          int distance, bool reduces)
{
    int here = group->place;
    int count = distance < group->places - distance ? distance : group->places - distance;
    int forward = reduces ? distance : -distance;
    struct ranges out = ranges_of(group, parts, reduces ? here + distance : here, count);
    struct ranges in = ranges_of(group, parts, reduces ? here : here + distance, count);
    struct receive receives[2];
    for (int i = 0; i < 2; i++) {
        if (in.size[i] == 0)
            continue;
        receives[i] = (struct receive){.data = parts->data + in.at[i],
                                       .size = in.size[i],
                                       .left = reduces ? own + in.at[i] : NULL,
                                       .type = parts->type,
                                       .op = parts->op};
        tagged_post_part(group->team, rank_at(group, here - forward), &receives[i]);
    }
    int status = FAR_OK;
    for (int i = 0; i < 2 && status == FAR_OK; i++)
        if (out.size[i] > 0)
            status = send_to(group, here + forward, own + out.at[i], out.size[i]);
    for (int i = 0; i < 2; i++)
        if (in.size[i] > 0)
            status = tagged_finish(group->team, &receives[i], status);
    return status;
}

/* Bruck's all-gather: each step doubles the run of parts that a place has, starting at its own. */
static int gather_parts(const struct p2p_group *group, const struct parts *parts)
{
    for (int distance = 1; distance < group->places; distance *= 2)
        TRY(exchange_parts(group, parts, parts->data, distance, false));
    return FAR_OK;
}

/* Reduce-scatter: gather_parts run backwards, which leaves each place with the total of its part.
 * The first step reads `own`, so only the parts that it neither sends nor combines are copied. */
static int reduce_parts(const struct p2p_group *group, const struct parts *parts, const char *own)
{
    int distance = power_of_two_within(group->places - 1);
    int moved = group->places - distance;
    struct ranges rest = ranges_of(group, parts, group->place + moved, distance - moved);
    for (int i = 0; i < 2 && own != parts->data; i++)
        copy_bytes(parts->data + rest.at[i], own + rest.at[i], rest.size[i]);
    for (; distance > 0; distance /= 2, own = parts->data)
        TRY(exchange_parts(group, parts, own, distance, true));
    return FAR_OK;
}

int p2p_group_gather(struct p2p_group *group, char *data, const size_t *bounds)
{
    return gather_parts(group, &(struct parts){.data = data, .bounds = bounds});
}

/* Recursive doubling among the first power of two of places. Each remaining place sends its vector
 * to one of those. Partners put the same operand on the left, so they get the same bits. */
static int reduce_short(const struct p2p_group *group, const struct parts *parts, char *scratch)
{
    char *data = parts->data;
    size_t size = parts->count * element_size(parts->type);
    int here = group->place;
    int core = power_of_two_within(group->places);
    if (here >= core) {
        TRY(send_to(group, here - core, data, size));
        return receive_from(group, here - core, data, size);
    }
    bool stands_in = here + core < group->places;
    if (stands_in) {
        TRY(receive_from(group, here + core, scratch, size));
        combine(data, data, scratch, parts->count, parts->type, parts->op);
    }
    for (int bit = 1; bit < core; bit *= 2) {
        TRY(send_to(group, here ^ bit, data, size));
        TRY(receive_from(group, here ^ bit, scratch, size));
        combine(data, here & bit ? scratch : data, here & bit ? data : scratch, parts->count,
                parts->type, parts->op);
    }
    return stands_in ? send_to(group, here + core, data, size) : FAR_OK;
}

static int reduce_long(const struct p2p_group *group, struct parts parts, const char *own)
{
    size_t element = element_size(parts.type);
    for (size_t left = parts.count; left > 0; left -= parts.count) {
        parts.count = min_size(left, RUN_AHEAD_LIMIT / element);
        TRY(reduce_parts(group, &parts, own));
        TRY(gather_parts(group, &parts));
        parts.data += parts.count * element;
        own += parts.count * element;
    }
    return FAR_OK;
}

int p2p_group_reduce(struct p2p_group *group, char *data, const char *own, size_t count,
                     far_type type, far_op op)
{
    struct parts parts = {.data = data, .count = count, .type = type, .op = op};
    size_t size = count * element_size(type);
    if (size > SHORT_VECTOR)
        return reduce_long(group, parts, own);
    char *scratch;
    TRY(bounce_take(&scratch));
    if (own != data)
        copy_bytes(data, own, size);
    int status = reduce_short(group, &parts, scratch);
    bounce_give_back(scratch);
    return status;
}

struct scan {
    const struct p2p_group *group;
    far_type type;
    far_op op;
    char *total, *before;
    int core, pairs; /* for halving: a power of two of places, and how many more there are */
};

/* Each step doubles the run of places, ending at this one, that `total` covers. */
static int scan_short(const struct scan *scan, size_t count, char *scratch)
{
    const struct p2p_group *group = scan->group;
    size_t size = count * element_size(scan->type);
    int here = group->place;
    for (int distance = 1; distance < group->places; distance *= 2) {
        if (here + distance < group->places)
            TRY(send_to(group, here + distance, scan->total, size));
        if (here < distance)
            continue;
        char *earlier = distance == 1 ? scan->before : scratch;
        TRY(receive_from(group, here - distance, earlier, size));
        combine(scan->total, earlier, scan->total, count, scan->type, scan->op);
        if (earlier != scan->before)
            combine(scan->before, earlier, scan->before, count, scan->type, scan->op);
    }
    return FAR_OK;
}

/* Two runs of `bit` places merge, and each partner goes on with half of the elements at `at`.
 * On the way back `before` holds what precedes the merged run: that is the lower run's prefix, and
 * the upper run's is that and the lower's total, which has been kept in `kept`. */
static int scan_halves(const struct scan *scan, int bit, size_t at, size_t count, char *kept)
{
    if (bit == scan->core)
        return FAR_OK;
    const struct p2p_group *group = scan->group;
    int here = group->place < 2 * scan->pairs ? group->place / 2 : group->place - scan->pairs;
    int partner = (here ^ bit) + ((here ^ bit) < scan->pairs ? here ^ bit : scan->pairs);
    bool upper = here & bit;
    size_t own_count = upper ? count - count / 2 : count / 2;
    size_t own_size = own_count * element_size(scan->type);
    size_t other_size = (count - own_count) * element_size(scan->type);
    size_t own_at = upper ? at + other_size : at;
    size_t other_at = upper ? at : at + own_size;
    char *total = scan->total + own_at;
    char *before = scan->before + own_at;

    TRY(send_to(group, partner, scan->total + other_at, other_size));
    TRY(receive_from(group, partner, before, own_size));
    copy_bytes(kept, upper ? before : total, own_size);
    combine(total, kept, upper ? total : before, own_count, scan->type, scan->op);

    TRY(scan_halves(scan, 2 * bit, own_at, own_count, kept + own_size));

    bool preceded = here >= 2 * bit;
    if (preceded)
        combine(kept, before, kept, own_count, scan->type, scan->op);
    if (preceded || !upper)
        TRY(send_to(group, partner, upper ? before : kept, own_size));
    if (upper)
        copy_bytes(before, kept, own_size);
    return preceded || upper ? receive_from(group, partner, scan->before + other_at, other_size)
                             : FAR_OK;
}

/* scan_halves needs a power of two of places. So the first places form pairs, and the even member
 * of each pair takes part for both. */
static int scan_long(struct scan *scan, const char *own, size_t count, char *scratch)
{
    const struct p2p_group *group = scan->group;
    size_t size = count * element_size(scan->type);
    int here = group->place;
    scan->core = power_of_two_within(group->places);
    scan->pairs = group->places - scan->core;
    if (here >= 2 * scan->pairs)
        return scan_halves(scan, 1, 0, count, scratch);
    if (here % 2) {
        TRY(send_to(group, here - 1, own, size));
        return receive_from(group, here - 1, scan->before, size);
    }
    TRY(receive_from(group, here + 1, scratch, size));
    combine(scan->total, own, scratch, count, scan->type, scan->op);
    TRY(scan_halves(scan, 1, 0, count, scratch));
    if (here > 0)
        combine(scratch, scan->before, own, count, scan->type, scan->op);
    return send_to(group, here + 1, here > 0 ? scratch : own, size);
}

int p2p_group_scan(struct p2p_group *group, char *before, const char *own, size_t count,
                   far_type type, far_op op)
{
    size_t size = count * element_size(type);
    struct scan scan = {.group = group, .type = type, .op = op, .before = before};
    TRY(bounce_take(&scan.total));
    copy_bytes(scan.total, own, size);
    char *scratch = scan.total + LONGEST_SCAN;
    int status = size <= SHORT_VECTOR || group->places < 4 ? scan_short(&scan, count, scratch)
                                                           : scan_long(&scan, own, count, scratch);
    bounce_give_back(scan.total);
    return status == FAR_OK ? limit_run_ahead(group, size) : status;
}

/* Block i of `turned` has i places to travel, and goes one bit of i in each step. */
static int forward_blocks(const struct p2p_group *group, char *turned, char *packed, size_t block)
{
    size_t places = (size_t)group->places;
    for (size_t bit = 1; bit < places; bit *= 2) {
        size_t size = 0;
        for (size_t i = bit; i < places; i = (i + 1) | bit, size += block)
            copy_bytes(packed + size, turned + i * block, block);
        TRY(send_to(group, group->place + (int)bit, packed, size));
        TRY(receive_from(group, group->place - (int)bit, packed, size));
        size = 0;
        for (size_t i = bit; i < places; i = (i + 1) | bit, size += block)
            copy_bytes(turned + i * block, packed + size, block);
    }
    return FAR_OK;
}

/* Bruck's all-to-all. */
int p2p_group_alltoall(struct p2p_group *group, char *destination, const char *source, size_t block)
{
    size_t places = (size_t)group->places;
    size_t here = (size_t)group->place;
    char *turned = malloc((places + places / 2) * block);
    if (!turned)
        return fail_memory("an all-to-all");
    for (size_t i = 0; i < places; i++)
        copy_bytes(turned + i * block, source + (here + i) % places * block, block);
    int status = forward_blocks(group, turned, turned + places * block, block);
    for (size_t i = 0; status == FAR_OK && i < places; i++)
        copy_bytes(destination + (here + places - i) % places * block, turned + i * block, block);
    free(turned);
    return status;
}

/* The pairing is symmetric, so in place a block is sent before the block that replaces it arrives.
 * Returns -1 if the partner is on this node. */
static int partner_in_step(const far_team *team, int step)
{
    int partner = (step - team->rank + team->size) % team->size;
    return is_neighbour(&team->job->peers, team_process(team, partner)) ? -1 : partner;
}

static int exchange_pieces(far_team *team, char *destination, const char *source, size_t block,
                           size_t size)
{
    int window = (int)(SEGMENT / (size + MESSAGE_OVERHEAD)) + 1;
    for (int step = 0; step < team->size + window; step++) {
        int to = step < team->size ? partner_in_step(team, step) : -1;
        if (to >= 0)
            TRY(tagged_send_part(team, to, source + (size_t)to * block, size));
        int from = step >= window ? partner_in_step(team, step - window) : -1;
        if (from >= 0)
            TRY(tagged_receive_part(team, from, destination + (size_t)from * block, size));
    }
    return FAR_OK;
}

int exchange_between_nodes(far_team *team, char *destination, const char *source, size_t block)
{
    for (size_t done = 0; done < block; done += SEGMENT)
        TRY(exchange_pieces(team, destination + done, source + done, block,
                            min_size(SEGMENT, block - done)));
    return FAR_OK;
}
