/* Fetching, finding and returning keys. */
#include "rma/origin/keys.h"

#include "base/allocate.h"
#include "net/messages.h"
#include <search.h>

static struct held_key *find(far_region *region, int rank, size_t offset)
{
    return card_find_piece(&region->keys, rank, (struct range){offset, offset + 1});
}

struct held_key *key_acquire(far_region *region, int rank, size_t offset)
{
    spin_lock(&region->keys_lock);
    struct held_key *key = find(region, rank, offset);
    if (key)
        key->users++;
    spin_unlock(&region->keys_lock);
    return key;
}

void key_release(struct held_key *key)
{
    far_region *region = key->region;
    spin_lock(&region->keys_lock);
    bool is_due = --key->users == 0 && key->is_recalled;
    spin_unlock(&region->keys_lock);
    if (!is_due)
        return;
    net_send_empty(region->job, region_process(region, key->name.rank), MESSAGE_KEY_RETURN, 0);
    free(key);
}

bool keys_cover(far_region *region, int rank, size_t offset, size_t size)
{
    if (!card_is_present(region->job))
        return false;
    size_t at = offset;
    spin_lock(&region->keys_lock);
    for (const struct held_key *key; at - offset < size && (key = find(region, rank, at));)
        at = key->name.offsets.end;
    spin_unlock(&region->keys_lock);
    return at - offset >= size;
}

uint32_t keys_request(far_region *region, int rank, uint16_t port, struct range offsets)
{
    far_job *job = region->job;
    int process = region_process(region, rank);
    struct key_message request = {
        .header = {.kind = MESSAGE_KEY_REQUEST, .port = port},
        .offsets = {offsets.begin,
                    offsets.begin + min_size(range_size(offsets), LARGEST_KEY_REQUEST)},
        .origin_serial = region->serial,
        .origin_region = region->id,
        .target_region = region_part(region, rank)->id};
    uint32_t ticket = atomic_fetch_add(&card_peer(job, process)->requests, 1) + 1;
    net_send(job, process, &request.header, KEY_MESSAGE_HEAD);
    return ticket;
}

/* Another thread's answer may be counted first, which only sends a transfer by commands. */
bool keys_have_come(const far_job *job, int process, uint32_t ticket)
{
    return (int32_t)(atomic_load(&card_peer(job, process)->answers) - ticket) >= 0;
}

static far_region *region_of(far_job *job, const struct key_message *message, int *rank)
{
    far_region *region = table_find(job->regions, message->origin_region);
    *rank = region ? team_rank_of(region->team, (int)message->header.from) : -1;
    return *rank < 0 ? NULL : region;
}

void keys_take(far_job *job, const struct message *message, size_t size)
{
    const struct key_message *answer = (const void *)message;
    if (!card_is_present(job) || size < KEY_MESSAGE_HEAD || size > sizeof *answer ||
        answer->rails > (uint64_t)job->network->rails || answer->piece.key_size > MAX_KEY ||
        size - KEY_MESSAGE_HEAD != answer->rails * answer->piece.key_size)
        return;
    if (range_is_empty(answer->offsets)) {
        atomic_fetch_add(&card_peer(job, (int)message->from)->answers, 1);
        return;
    }
    int rank;
    far_region *region = region_of(job, answer, &rank);
    struct held_key *key = region && region->serial == answer->origin_serial
                               ? malloc(sizeof *key + size - KEY_MESSAGE_HEAD)
                               : NULL;
    if (!key)
        return;
    *key = (struct held_key){.name = {rank, answer->offsets},
                             .region = region,
                             .base = answer->base,
                             .address = answer->piece.address,
                             .key_size = answer->piece.key_size,
                             .rails = answer->rails};
    memcpy(key->key, answer->piece.key, size - KEY_MESSAGE_HEAD);
    spin_lock(&region->keys_lock);
    void **node = tsearch(key, &region->keys, card_compare_pieces);
    bool is_new = node && *node == key;
    spin_unlock(&region->keys_lock);
    if (!is_new)
        free(key);
}

/* If the region's number has passed to another, a key may be dropped needlessly. It is fetched
 * again. */
void keys_take_recall(far_job *job, const struct message *message, size_t size)
{
    const struct key_message *recall = (const void *)message;
    if (!card_is_present(job) || size != KEY_MESSAGE_HEAD)
        return;
    int rank;
    far_region *region = region_of(job, recall, &rank);
    struct held_key *key = region ? key_acquire(region, rank, recall->offsets.begin) : NULL;
    if (!key) {
        net_send_empty(job, (int)message->from, MESSAGE_KEY_RETURN, 0);
        return;
    }
    spin_lock(&region->keys_lock);
    tdelete(key, &region->keys, card_compare_pieces);
    key->is_recalled = true;
    spin_unlock(&region->keys_lock);
    key_release(key);
}

void keys_free(far_region *region)
{
    tdestroy(region->keys, free);
}
