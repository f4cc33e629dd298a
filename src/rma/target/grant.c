/* Granting, recalling and ending the keys to a region's pieces. */
#include "rma/target/grant.h"

#include "base/allocate.h"
#include "core/attachment.h"
#include "net/card.h"
#include "net/messages.h"
#include "progress/wait.h"
#include <search.h>

/* A piece that the card has refused is kept too, so that it is not tried again. */
struct grant {
    struct piece_name name; /* its rank is always zero */
    struct link link; /* in the network's `grants` for as long as it is in its region's tree */
    far_region *region;
    bool is_recalled;
    int users; /* atomics that this process has given its own card */
    int rails; /* on which it is registered */
    void *registrations[MAX_RAILS];
    struct remote_buffer piece; /* as in a key_message */
    uint8_t holders[];          /* a bit for each member */
};

static struct range addresses_of(const far_region *region, struct range offsets)
{
    return range_at(pointer_to((uintptr_t)region->base + offsets.begin), range_size(offsets));
}

/* Returns an empty range if the offset is not exposed. */
static struct range piece_at(far_region *region, size_t offset)
{
    struct range whole = {0, region->size};
    struct attachment_record record;
    if (region->is_dynamic && attachments_try_lock(region)) {
        if (attachments_describe(region, offset, &record))
            whole = (struct range){record.base, record.base + record.size};
        attachments_unlock(region);
    }
    if (!range_has(whole, offset))
        return (struct range){0, 0};
    size_t into_piece = ((uintptr_t)region->base + offset) % CARD_PIECE;
    return range_overlap(whole, (struct range){offset - min_size(into_piece, offset),
                                               offset + (CARD_PIECE - into_piece)});
}

/* A rail that refuses the piece, or names it in another form, is left out with those after it. */
static void register_on_rails(struct grant *grant)
{
    far_job *job = grant->region->job;
    struct range bytes = addresses_of(grant->region, grant->name.offsets);
    struct remote_buffer *piece = &grant->piece;
    grant->registrations[0] = card_register(job, 0, bytes, piece);
    if (!grant->registrations[0])
        return;
    for (grant->rails = 1; grant->rails < job->network->rails; grant->rails++) {
        struct remote_buffer further;
        size_t at = (size_t)grant->rails * piece->key_size;
        void *registration = card_register(job, grant->rails, bytes, &further);
        if (!registration)
            return;
        if (further.address != piece->address || further.key_size != piece->key_size ||
            at + further.key_size > MAX_KEY) {
            card_deregister(job, registration);
            return;
        }
        memcpy(piece->key + at, further.key, further.key_size);
        grant->registrations[grant->rails] = registration;
    }
}

static struct grant *find_or_make(far_region *region, size_t offset)
{
    struct grant *grant = card_find_piece(&region->grants, 0, (struct range){offset, offset + 1});
    if (grant)
        return grant;
    struct range offsets = piece_at(region, offset);
    grant = range_is_empty(offsets) ? NULL : calloc(1, sizeof *grant + (region->members + 7) / 8);
    if (!grant)
        return NULL;
    grant->name.offsets = offsets;
    if (!tsearch(grant, &region->grants, card_compare_pieces)) {
        free(grant);
        return NULL;
    }
    grant->region = region;
    list_append(&region->job->network->grants, &grant->link);
    register_on_rails(grant);
    return grant;
}

/* Sending under the lock keeps a key ahead of its recall. A recalled piece is not registered anew
 * before it has ended, since a registration cache would give it the same key. */
static void grant_all(far_region *region, int rank, struct range wanted, struct key_message *answer)
{
    far_job *job = region->job;
    pthread_mutex_lock(&job->network->grants_lock);
    for (struct grant *grant; !range_is_empty(wanted) && region->grant_suspensions == 0 &&
                              (grant = find_or_make(region, wanted.begin)) &&
                              !grant->is_recalled;) {
        grant->holders[rank / 8] |= (uint8_t)(1 << rank % 8);
        answer->offsets = grant->name.offsets;
        answer->base = (uintptr_t)region->base;
        answer->piece = grant->piece;
        answer->rails = (uint64_t)grant->rails;
        net_send(job, team_process(region->team, rank), &answer->header,
                 KEY_MESSAGE_HEAD + answer->rails * grant->piece.key_size);
        wanted.begin = grant->name.offsets.end;
    }
    pthread_mutex_unlock(&job->network->grants_lock);
}

/* No key to a read-only part is given out, because a library's cache registers memory for every
 * kind of access, whatever is asked for. */
static bool has_keys(const far_region *region)
{
    return !region->device && !region->own_part.is_read_only;
}

void grant_take_request(far_job *job, const struct message *message, size_t size)
{
    struct key_message answer = {0};
    if (!card_is_present(job) || size != KEY_MESSAGE_HEAD)
        return;
    memcpy(&answer, message, size);
    answer.header = (struct message){.kind = MESSAGE_KEY};
    far_region *region = table_find(job->regions, answer.target_region);
    int rank = region ? team_rank_of(region->team, (int)message->from) : -1;
    if (rank >= 0 && has_keys(region) && range_size(answer.offsets) <= LARGEST_KEY_REQUEST)
        grant_all(region, rank, answer.offsets, &answer);
    answer.offsets = (struct range){0, 0};
    answer.rails = answer.piece.key_size = 0;
    net_send(job, (int)message->from, &answer.header, KEY_MESSAGE_HEAD);
}

static bool is_holder(const struct grant *grant, unsigned rank)
{
    return grant->holders[rank / 8] & 1 << rank % 8;
}

static void recall(struct grant *grant)
{
    const far_region *region = grant->region;
    far_job *job = region->job;
    for (unsigned rank = 0; rank < region->members; rank++) {
        if (!is_holder(grant, rank))
            continue;
        int holder = region_process(region, (int)rank);
        struct key_message message = {.header.kind = MESSAGE_KEY_RECALL,
                                      .offsets = grant->name.offsets,
                                      .origin_region = region_part(region, (int)rank)->id};
        atomic_fetch_add(&card_peer(job, holder)->recalls, 1);
        net_send(job, holder, &message.header, KEY_MESSAGE_HEAD);
    }
    grant->is_recalled = true;
}

static bool are_all_returned(const far_job *job)
{
    SPARSE_EACH (process, &job->network->card_peers)
        if (atomic_load(&card_peer(job, process)->recalls) > 0 && !job_is_dead(job, process))
            return false;
    return true;
}

/* A grant stays in its tree until its key ends, since until then a card may update its words.
 * Returns false if it is still in use. */
static bool end(struct grant *grant)
{
    if (grant->users > 0)
        return false;
    tdelete(grant, &grant->region->grants, card_compare_pieces);
    list_remove(&grant->link);
    for (int rail = 0; rail < grant->rails; rail++)
        card_deregister(grant->region->job, grant->registrations[rail]);
    free(grant);
    return true;
}

/* Ending them under the lock keeps their regions and attachments from going first. */
static void end_returned(far_job *job)
{
    struct network *network = job->network;
    pthread_mutex_lock(&network->grants_lock);
    if (network->has_recalled_grants && are_all_returned(job)) {
        network->has_recalled_grants = false;
        LIST_EACH (item, &network->grants) {
            struct grant *grant = CONTAINER_OF(item, struct grant, link);
            if (grant->is_recalled && !end(grant))
                network->has_recalled_grants = true;
        }
    }
    pthread_mutex_unlock(&network->grants_lock);
}

/* Until all keys are back, a holder may be waiting for this atomic before it returns one. */
int grant_acquire(far_region *region, struct range offsets, struct grant **grant,
                  struct remote_buffer *remote)
{
    far_job *job = region->job;
    pthread_mutex_lock(&job->network->grants_lock);
    struct grant *found = card_find_piece(&region->grants, 0, offsets);
    bool is_ending = found && found->is_recalled && are_all_returned(job);
    *grant = found && found->rails > 0 && !is_ending ? found : NULL;
    if (*grant) {
        found->users++;
        *remote = found->piece;
        remote->address += offsets.begin - found->name.offsets.begin;
        remote->size = range_size(offsets);
    }
    pthread_mutex_unlock(&job->network->grants_lock);
    return is_ending ? FAR_ERR_BUSY : FAR_OK;
}

void grant_release(struct grant *grant)
{
    far_job *job = grant->region->job;
    pthread_mutex_lock(&job->network->grants_lock);
    grant->users--;
    pthread_mutex_unlock(&job->network->grants_lock);
    end_returned(job);
}

void grant_take_return(far_job *job, const struct message *message, size_t size)
{
    (void)size;
    if (!card_is_present(job))
        return;
    atomic_fetch_sub(&card_peer(job, (int)message->from)->recalls, 1);
    end_returned(job);
}

static bool has_dead_holder(const struct grant *grant)
{
    const far_region *region = grant->region;
    for (unsigned rank = 0; rank < region->members; rank++)
        if (is_holder(grant, rank) && job_is_dead(region->job, region_process(region, (int)rank)))
            return true;
    return false;
}

void grants_withdraw_from_dead(far_job *job)
{
    struct network *network = job->network;
    if (!card_is_present(job))
        return;
    pthread_mutex_lock(&network->grants_lock);
    LIST_EACH (item, &network->grants) {
        struct grant *grant = CONTAINER_OF(item, struct grant, link);
        if (grant->rails > 0 && !grant->is_recalled && has_dead_holder(grant)) {
            recall(grant);
            network->has_recalled_grants = true;
        }
    }
    pthread_mutex_unlock(&network->grants_lock);
    end_returned(job);
}

static struct grant *find_in(far_region *region, struct range offsets)
{
    return range_is_empty(offsets) ? NULL : card_find_piece(&region->grants, 0, offsets);
}

static void recall_all(far_region *region, struct range offsets)
{
    for (struct grant *grant; (grant = find_in(region, offsets));) {
        if (!grant->is_recalled)
            recall(grant);
        recall_all(region, (struct range){offsets.begin, grant->name.offsets.begin});
        offsets.begin = grant->name.offsets.end;
    }
}

/* Returns true once no grant is left there. */
static bool end_all(far_region *region, struct range offsets, bool are_recalled)
{
    struct grant *grant;
    pthread_mutex_lock(&region->job->network->grants_lock);
    bool may_end = !are_recalled || are_all_returned(region->job);
    while ((grant = find_in(region, offsets)) && may_end && end(grant))
        continue;
    pthread_mutex_unlock(&region->job->network->grants_lock);
    return !grant;
}

static void withdraw(far_region *region, struct range offsets, bool recalls)
{
    far_job *job = region->job;
    if (!card_is_present(job))
        return;
    pthread_mutex_lock(&job->network->grants_lock);
    region->grant_suspensions++;
    if (recalls)
        recall_all(region, offsets);
    pthread_mutex_unlock(&job->network->grants_lock);
    int status;
    WAIT_UNTIL(status, end_all(region, offsets, recalls), .job = job,
               .what = "peers to return their keys");
    (void)status;
}

void grants_suspend(far_region *region, struct range offsets)
{
    withdraw(region, offsets, true);
}

void grants_resume(far_region *region)
{
    if (card_is_present(region->job))
        atomic_fetch_sub(&region->grant_suspensions, 1);
}

void grants_close(far_region *region)
{
    withdraw(region, (struct range){0, SIZE_MAX}, false);
}
