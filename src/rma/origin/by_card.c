/* When a put, get or atomic goes by the card, and how it is cut into transfers. */
#include "rma/origin/by_card.h"

#include "base/word.h"
#include "progress/wait.h"
#include "rma/origin/lane_queue.h"
#include <stdlib.h>

/* A card has the lower latency, but batches have the higher rate for operations up to this size. */
#define LARGEST_BATCHED (4 * KIB)
/* A thread that posts more small operations than this between waits or flushes is sending a stream.
 */
enum { SMALL_TRANSFERS_PER_WAIT = 2 };

/* For a transfer that is too short to be worth a wait for commands. */
static bool pays(const struct operation *operation, bool batches_are_slower)
{
    struct lane *lane = operation->lane;
    bool is_idle = lane->answered == lane->posted;
    if (operation->has_parts)
        return false;
    if (batches_are_slower)
        return is_idle || lane_queue_last_transfer(lane, lane->posted);
    if (!is_idle)
        return false;
    if (operation->fetches && !operation->completion)
        return true;
    if (this_thread.small_transfers == SMALL_TRANSFERS_PER_WAIT)
        return false;
    this_thread.small_transfers++;
    lane->awaits_flush = true;
    return true;
}

/* A short transfer goes in commands while its key is being fetched. A long one would be held back
 * there by flow control, so it may as well wait. */
static struct held_key *find_key(struct operation *operation, far_region *region,
                                 struct range offsets, bool is_large)
{
    far_job *job = operation->job;
    struct held_key *key = key_acquire(region, operation->rank, offsets.begin);
    if (LIKELY(key))
        return key;
    uint32_t ticket = keys_request(region, operation->rank, operation->lane->port, offsets);
    if (!is_large || !operation_may_wait(operation))
        return NULL;
    int status;
    WAIT_UNTIL(status,
               keys_have_come(job, operation->process, ticket) ||
                   job_is_dead(job, operation->process),
               .job = job, .holding_back = true, .peer_plus_one = 1 + operation->process,
               .what = "the key to a peer's memory");
    (void)status;
    return key_acquire(region, operation->rank, offsets.begin);
}

/* Returns NULL if there is no memory, or the piece is not registered. */
static struct lane_transfer *new_transfer(const struct operation *operation, struct held_key *key,
                                          bool is_put, struct range offsets, char *local,
                                          size_t rail)
{
    struct lane_transfer *transfer = key->rails == 0 ? NULL : malloc(sizeof *transfer);
    if (!transfer)
        return NULL;
    uint64_t base = key->base;
    *transfer = (struct lane_transfer){
        .card = {.job = operation->job,
                 .process = operation->process,
                 .port = rail > 0 ? (uint16_t)rail : operation->lane->port,
                 .is_put = is_put,
                 .remote = {.size = range_size(offsets),
                            .address = key->address + (offsets.begin - key->name.offsets.begin),
                            .key_size = key->key_size}},
        .key = key,
        .at_target = {base + offsets.begin, base + offsets.end}};
    transfer->card.local = local;
    memcpy(transfer->card.remote.key, key->key + rail * key->key_size, key->key_size);
    return transfer;
}

/* Also returns NULL if there is no local buffer that the card can use. */
static struct lane_transfer *prepare(const struct operation *operation, struct held_key *key,
                                     bool is_put, struct range offsets, char *local, bool is_large,
                                     size_t rail)
{
    struct lane_transfer *transfer = new_transfer(operation, key, is_put, offsets, local, rail);
    if (!transfer ||
        (range_size(offsets) <= BOUNCE_SIZE && card_take_bounce_buffer(&transfer->card)) ||
        (is_large && card_register_local_buffer(&transfer->card)))
        return transfer;
    free(transfer);
    return NULL;
}

size_t transfer_by_card(struct operation *operation, far_region *region, enum direction direction,
                        size_t offset, char *local, size_t size)
{
    bool is_large = size >= operation->job->settings.wire_min;
    size_t largest = min_size(is_large ? CARD_PIECE : BOUNCE_SIZE,
                              operation->job->network->ports[0].port->largest_transfer);
    /* A callback cannot wait until the card has read its source. */
    if (size == 0 || !operation->lane ||
        (is_large && !operation->completion && completion_in_callback()))
        return 0;
    operation_lock(operation);
    if (!is_large && !pays(operation, size > LARGEST_BATCHED))
        return 0;
    size_t stripe = is_large ? card_stripe_size(operation->job, size) : size;
    size_t done = 0;
    while (done < size) {
        if (is_large)
            operation_unlock(operation); /* registering is slow */
        struct range offsets = {offset + done, offset + size};
        struct held_key *key = find_key(operation, region, offsets, is_large);
        if (!key)
            break;
        size_t length = min_size(min_size(size - done, stripe - done % stripe), largest);
        size_t rail = key->rails > 1 ? done / stripe % key->rails : 0;
        offsets.end = min_size(key->name.offsets.end, offsets.begin + length);
        struct lane_transfer *transfer =
            prepare(operation, key, direction == PUT, offsets, local + done, is_large, rail);
        if (!transfer) {
            key_release(key);
            break;
        }
        operation->fetches |= is_large;
        operation_use_lane(operation);
        lane_queue_transfer(operation->lane, transfer, operation->report);
        done += range_size(offsets);
    }
    return done;
}

/* A read is a compare-and-swap that cannot change the word. It expects an unlikely value, because
 * an exclusive atomic that writes the word back may undo a store by the word's owner. */
static bool translate(const struct update *update, struct card_atomic *atomic)
{
    const uint64_t unlikely = UINT64_C(0xd1b54a32d192ed03);
    if (element_size(update->type) != CARD_WORD)
        return false;
    *atomic = (struct card_atomic){.compares = true, .operand = unlikely, .expected = unlikely};
    if (update->op == FAR_READ)
        return true;
    atomic->operand = word_from(update->operands, CARD_WORD);
    atomic->compares = update->expected != NULL;
    if (update->expected)
        atomic->expected = word_from(update->expected, CARD_WORD);
    return update->expected || (update->op == FAR_SUM && element_is_integer(update->type));
}

/* Atomics take the first rail, since those of different cards are not atomic with each other. */
bool update_by_card(struct operation *operation, far_region *region, size_t offset,
                    const struct update *update)
{
    struct card_atomic atomic;
    struct range offsets = {offset, offset + CARD_WORD};
    if (region_card_atomics(region) == CARD_ATOMICS_NONE || !operation->lane ||
        !card_is_candidate(operation, region) || !translate(update, &atomic))
        return false;
    operation_lock(operation);
    struct held_key *key = pays(operation, region_has_exclusive_atomics(region))
                               ? find_key(operation, region, offsets, false)
                               : NULL;
    if (!key)
        return false;
    struct lane_transfer *transfer =
        offsets.end <= key->name.offsets.end
            ? new_transfer(operation, key, true, offsets, update->old, 0)
            : NULL;
    if (!transfer || !card_can_read_back(&transfer->card)) {
        free(transfer);
        key_release(key);
        return false;
    }
    transfer->card.is_atomic = true;
    transfer->card.atomic = atomic;
    operation_use_lane(operation);
    lane_queue_transfer(operation->lane, transfer, operation->report);
    return true;
}
