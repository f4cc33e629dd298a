/* Registering memory with a card, and posting transfers to it. */
#include "net/card.h"

#include "base/allocate.h"
#include "core/tsan.h"
#include "memory/process.h"
#include "net/heartbeat_state.h"
#include "net/registration.h"
#include <search.h>
#include <sys/mman.h>

enum { BOUNCE_BUFFERS = 32 }; /* one for each bit of `bounces_in_use` */
#define SHORTEST_STRIPE (64 * KIB)

int card_compare_pieces(const void *left, const void *right)
{
    const struct piece_name *a = left;
    const struct piece_name *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->offsets.begin >= b->offsets.end) - (a->offsets.end <= b->offsets.begin);
}

void *card_find_piece(void *const *tree, int rank, struct range offsets)
{
    void **node = tfind(&(struct piece_name){rank, offsets}, tree, card_compare_pieces);
    return node ? *node : NULL;
}

void card_open(far_job *job)
{
    struct network *network = job->network;
    if (!network->ports[0].port->has_card)
        return;
    for (struct port_state *state = network->ports; state < network->ports + MAX_PORTS; state++) {
        list_init(&state->unposted);
        list_init(&state->abandoned);
    }
    pthread_mutex_init(&network->grants_lock, NULL);
    list_init(&network->grants);
    sparse_init(&network->card_peers, job->size, sizeof(struct card_peer));
}

void card_close_registrations(far_job *job)
{
    struct network *network = job->network;
    for (int i = 0; i < network->port_count; i++)
        if (network->ports[i].bounce_registration)
            network->module->close_remote_buffer(network->ports[i].port,
                                                 network->ports[i].bounce_registration);
}

void card_close(far_job *job)
{
    struct network *network = job->network;
    if (network->card_peers.count == 0)
        return;
    for (struct port_state *state = network->ports; state < network->ports + MAX_PORTS; state++) {
        LIST_EACH (item, &state->abandoned)
            free(CONTAINER_OF(item, struct card_transfer, in_port));
        if (state->bounces)
            munmap(state->bounces, BOUNCE_BUFFERS * BOUNCE_SIZE);
    }
    pthread_mutex_destroy(&network->grants_lock);
    sparse_free(&network->card_peers);
}

/* ---- Registration ---- */

void *card_register(far_job *job, int rail, struct range bytes, struct remote_buffer *remote)
{
    struct registration *registration =
        registration_open(job, &job->network->ports[rail], bytes, PEERS_READ_AND_WRITE, remote);
    if (!registration)
        *remote = (struct remote_buffer){0};
    process_count_pins(registration != NULL);
    return registration;
}

void card_deregister(far_job *job, void *registration)
{
    registration_revoke(job, registration);
    process_count_pins(-1);
}

/* ---- Local buffers ---- */

static struct port_state *port_of(const struct card_transfer *transfer)
{
    return &transfer->job->network->ports[transfer->port];
}

/* It is tried once: the pages stay mapped even if the card refuses them. */
static COLD void make_bounce_buffers(far_job *job, struct port_state *port_state)
{
    struct remote_buffer unused;
    size_t size = BOUNCE_BUFFERS * BOUNCE_SIZE;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return;
    /* Before Linux 5.12, a fork would otherwise part the pinned pages from their addresses. */
    madvise(pages, size, MADV_DONTFORK);
    port_state->bounces = pages;
    port_state->bounces_in_use = job->network->reads_back; /* every read-back lands in the first */
    port_state->bounce_registration = registration_open_plainly(
        job, port_state, range_at(pages, size), OWN_READS_AND_WRITES, &unused);
}

static bool has_bounce_buffers(far_job *job, struct port_state *port_state)
{
    if (UNLIKELY(!port_state->bounces))
        make_bounce_buffers(job, port_state);
    return port_state->bounce_registration != NULL;
}

bool card_take_bounce_buffer(struct card_transfer *transfer)
{
    struct port_state *port_state = port_of(transfer);
    port_lock(port_state);
    if (has_bounce_buffers(transfer->job, port_state) && port_state->bounces_in_use != UINT32_MAX) {
        unsigned index = (unsigned)__builtin_ctz(~port_state->bounces_in_use);
        port_state->bounces_in_use |= 1U << index;
        transfer->bounce = port_state->bounces + index * BOUNCE_SIZE;
    }
    port_unlock(port_state);
    if (transfer->bounce && transfer->is_put)
        memcpy(transfer->bounce, transfer->local, transfer->remote.size);
    return transfer->bounce != NULL;
}

static bool needs_read_back(const struct card_transfer *transfer)
{
    return transfer->is_put && transfer->job->network->reads_back;
}

bool card_can_read_back(const struct card_transfer *transfer)
{
    if (!needs_read_back(transfer))
        return true;
    port_lock(port_of(transfer));
    bool can = has_bounce_buffers(transfer->job, port_of(transfer));
    port_unlock(port_of(transfer));
    return can;
}

bool card_register_local_buffer(struct card_transfer *transfer)
{
    if (!card_can_read_back(transfer))
        return false;
    transfer->registration = registration_open(
        transfer->job, port_of(transfer), range_at(transfer->local, transfer->remote.size),
        transfer->is_put ? OWN_READS : OWN_READS_AND_WRITES, NULL);
    return transfer->registration != NULL;
}

static void release_local_buffer(struct card_transfer *transfer)
{
    struct port_state *port_state = port_of(transfer);
    if (transfer->registration)
        registration_close(transfer->job, transfer->registration);
    port_lock(port_state);
    if (transfer->bounce)
        port_state->bounces_in_use &=
            ~(1U << (size_t)(transfer->bounce - port_state->bounces) / BOUNCE_SIZE);
    port_unlock(port_state);
    transfer->registration = NULL;
    transfer->bounce = NULL;
}

/* ---- Transfers ---- */

size_t card_stripe_size(const far_job *job, size_t size)
{
    size_t rails = (size_t)job->network->rails;
    if (rails == 1 || size / rails < SHORTEST_STRIPE)
        return size;
    size_t rounds = (size - 1) / (rails * CARD_PIECE) + 1;
    return round_up((size - 1) / (rails * rounds) + 1, 4 * KIB);
}

/* Returns false if the port is busy. */
static bool post_locked(struct card_transfer *transfer)
{
    far_job *job = transfer->job;
    struct port_state *port_state = port_of(transfer);
    const struct remote_buffer *remote = &transfer->remote;
    struct remote_buffer last_byte;
    if (transfer->is_reading_back) {
        last_byte = *remote;
        last_byte.address += last_byte.size - 1;
        last_byte.size = 1;
        remote = &last_byte;
    }
    char *bounce = transfer->is_reading_back ? port_state->bounces : transfer->bounce;
    tsan_ignore_begin();
    const struct module *module = job->network->module;
    const void *address = port_peer(job, port_state, transfer->process);
    int status;
    if (transfer->is_atomic && !transfer->is_reading_back)
        status = module->atomic(port_state->port, transfer->process, address, &transfer->atomic,
                                remote, &transfer->token);
    else
        status = module->transfer(
            port_state->port, transfer->process, address,
            transfer->is_put && !transfer->is_reading_back, bounce ? bounce : transfer->local,
            bounce ? port_state->bounce_registration : transfer->registration->handle, remote,
            &transfer->token);
    tsan_ignore_end();
    transfer->is_posted = status == FAR_OK;
    if (status != FAR_OK && status != FAR_ERR_BUSY)
        heartbeat_declare_dead(job, transfer->process, false);
    return status != FAR_ERR_BUSY;
}

static void post(struct card_transfer *transfer)
{
    far_job *job = transfer->job;
    struct port_state *port_state = port_of(transfer);
    list_init(&transfer->in_port);
    port_lock(port_state);
    heartbeat_expect(job, transfer->port, transfer->process);
    bool is_busy = !post_locked(transfer);
    if (is_busy) {
        list_append(&port_state->unposted, &transfer->in_port);
        atomic_fetch_add(&job->network->unposted_count, 1);
    }
    port_unlock(port_state);
    if (is_busy)
        doorbell_wake_agent(&job->inbox->doorbell);
    else
        network_alert_agent(job);
}

/* A card acknowledges a put that may still be on its way to memory. Whatever follows through the
 * same card stays behind it, but what follows through another need not. A get pushes it there. */
static void read_back(struct transfer_token *token, int status)
{
    struct card_transfer *transfer = CONTAINER_OF(token, struct card_transfer, token);
    *token = transfer->after_read_back;
    transfer->is_reading_back = true;
    if (status == FAR_OK && !job_is_dead(transfer->job, transfer->process))
        post(transfer);
    else
        token->end(token, FAR_ERR_PEER);
}

void card_start(struct card_transfer *transfer)
{
    if (needs_read_back(transfer)) {
        transfer->after_read_back = transfer->token;
        transfer->token.end = read_back;
    }
    post(transfer);
}

int card_retry(far_job *job, struct port_state *port_state)
{
    int posted = 0;
    LIST_EACH (item, &port_state->unposted)
        if (post_locked(CONTAINER_OF(item, struct card_transfer, in_port))) {
            list_remove(item);
            posted++;
        }
    atomic_fetch_sub(&job->network->unposted_count, posted);
    return posted;
}

void card_ended(struct card_transfer *transfer, int status)
{
    transfer->is_posted = false;
    /* In a user's build, ThreadSanitizer sees memcpy but not the atomics that order it. */
    tsan_ignore_begin();
    if (status == FAR_OK && transfer->bounce && !transfer->is_put)
        memcpy(transfer->local, transfer->bounce, transfer->remote.size);
    if (status == FAR_OK && transfer->is_atomic && transfer->local)
        memcpy(transfer->local, &transfer->atomic.old, CARD_WORD);
    tsan_ignore_end();
    release_local_buffer(transfer);
    /* A card fails a transfer only together with its connection. */
    if (status != FAR_OK)
        heartbeat_declare_dead(transfer->job, transfer->process, false);
}

bool card_can_abandon(const struct card_transfer *transfer)
{
    const struct module *module = transfer->job->network->module;
    if (!transfer->is_posted || transfer->bounce || !module->disconnect)
        return true;
    port_lock(port_of(transfer));
    bool will_end = module->disconnect(port_of(transfer)->port, transfer->process);
    port_unlock(port_of(transfer));
    return !will_end;
}

static void end_abandoned(struct transfer_token *token, int status)
{
    struct card_transfer *transfer = CONTAINER_OF(token, struct card_transfer, token);
    (void)status;
    release_local_buffer(transfer);
    port_lock(port_of(transfer));
    list_remove(&transfer->in_port);
    port_unlock(port_of(transfer));
    free(transfer);
}

void card_abandon(struct card_transfer *transfer)
{
    struct port_state *port_state = port_of(transfer);
    port_lock(port_state);
    if (transfer->in_port.next && !list_is_empty(&transfer->in_port)) {
        list_remove(&transfer->in_port);
        atomic_fetch_sub(&transfer->job->network->unposted_count, 1);
    }
    port_unlock(port_state);
    /* The card cannot touch memory whose registration has gone. */
    if (transfer->is_posted && transfer->registration) {
        registration_revoke(transfer->job, transfer->registration);
        transfer->registration = NULL;
    }
    if (!transfer->is_posted) {
        release_local_buffer(transfer);
        free(transfer);
        return;
    }
    transfer->token.end = end_abandoned;
    list_append(&port_state->abandoned, &transfer->in_port);
}
