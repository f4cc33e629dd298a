/* Sending and receiving through ports. Messages are numbered, so a module need keep no order. */
#include "net/network.h"

#include "base/allocate.h"
#include "core/tsan.h"
#include "net/card.h"
#include "net/heartbeat_state.h"
#include "net/registration.h"
#include "transport/run.h"

enum { EVENTS_AT_ONCE = 16 };

struct early_message {
    struct link in_network;
    size_t size;
    uint64_t message[];
};

int network_send(far_job *job, int process, struct message *message, size_t size, bool is_corked)
{
    struct network *network = job->network;
    struct port_state *port_state = &network->ports[message->port];
    port_lock(port_state);
    if (message->kind != MESSAGE_PING && message->kind != MESSAGE_PONG)
        heartbeat_expect(job, message->port, process);
    const void *address = port_peer(job, port_state, process);
    if (UNLIKELY(!address)) {
        port_unlock(port_state);
        return FAR_ERR_BUSY;
    }
    uint16_t *next_out = sparse_get(&port_state->next_out, process, allocate_or_wait);
    message->number = *next_out;
    port_state->port->is_corked = is_corked;
    tsan_ignore_begin(); /* any call may move a transfer on */
    int status = network->module->send(port_state->port, process, address, message, size);
    tsan_ignore_end();
    port_state->port->is_corked = false;
    if (status >= FAR_OK)
        ++*next_out;
    port_unlock(port_state);
    if (status == PORT_NEEDS_POLLING)
        network_alert_agent(job);
    if (status < FAR_OK && status != FAR_ERR_BUSY)
        heartbeat_lose(job, process);
    return status == FAR_ERR_BUSY ? status : FAR_OK;
}

int network_send_run(far_job *job, int process, const struct split_message *run, int count)
{
    uint16_t port = ((const struct message *)run->head)->port;
    struct port_state *port_state = &job->network->ports[port];
    port_lock(port_state);
    heartbeat_expect(job, port, process);
    uint16_t *next_out = sparse_get(&port_state->next_out, process, allocate_or_wait);
    for (int i = 0; i < count; i++)
        ((struct message *)run[i].head)->number = (uint16_t)(*next_out + i);
    tsan_ignore_begin();
    int taken = job->network->module->send_run(port_state->port, process, run, count);
    tsan_ignore_end();
    *next_out = (uint16_t)(*next_out + taken);
    bool needs_polling = port_state->port->needs_polling;
    port_unlock(port_state);
    if (needs_polling)
        network_alert_agent(job);
    return taken;
}

static bool deliver_in_turn(far_job *job, const struct message *message, size_t size,
                            deliver_fn *deliver)
{
    _Atomic uint16_t *next = network_next_in(job->network, (int)message->from, message->port);
    if (message->number != atomic_load_explicit(next, memory_order_relaxed))
        return false;
    atomic_store_explicit(next, (uint16_t)(message->number + 1), memory_order_relaxed);
    if (message->kind == MESSAGE_BATCH)
        atomic_store_explicit(&job->network->batches, network_batches(job) + 1,
                              memory_order_relaxed);
    deliver(job, message, size);
    return true;
}

static COLD void deliver_early_ones(far_job *job, deliver_fn *deliver)
{
    for (bool moved = true; moved;) {
        moved = false;
        LIST_EACH (item, &job->network->early) {
            struct early_message *early = CONTAINER_OF(item, struct early_message, in_network);
            if (deliver_in_turn(job, (const void *)early->message, early->size, deliver)) {
                list_remove(item);
                free(early);
                moved = true;
            }
        }
    }
}

static void keep_early(struct network *network, const struct message *message, size_t size)
{
    struct early_message *early = allocate_or_wait(sizeof *early + size);
    early->size = size;
    memcpy(early->message, message, size);
    list_append(&network->early, &early->in_network);
}

void network_keep_for_later(far_job *job, const struct message *message, size_t size)
{
    if (message->port < MAX_PORTS)
        keep_early(job->network, message, size);
    job->network->has_kept = true;
}

static void arrive(far_job *job, const struct message *message, size_t size, deliver_fn *deliver)
{
    struct network *network = job->network;
    if (!message_is_ours(message, size, job->secret, job->size) || message->port >= MAX_PORTS)
        return;
    /* Ignore a process that was declared dead and has resumed. It would write under locks that it
     * has lost, and report living processes as dead. */
    if (UNLIKELY(job_peer_state(job, (int)message->from) == PEER_CLEANED_UP))
        return;
    if (deliver_in_turn(job, message, size, deliver)) {
        if (UNLIKELY(!list_is_empty(&network->early)))
            deliver_early_ones(job, deliver);
        return;
    }
    heartbeat_expect(job, 0, (int)message->from); /* the missing message may be a lost reply */
    keep_early(network, message, size);
}

static NOINLINE void arrive_packed(far_job *job, const struct port_event *event,
                                   deliver_fn *deliver)
{
    size_t offset = 0;
    size_t size;
    for (const void *message; (message = run_unpack(event->data, event->size, &offset, &size));)
        arrive(job, message, size, deliver);
}

/* Without `deliver`, the module keeps the messages for a later poll. */
static int poll_port(far_job *job, struct port_state *port_state, deliver_fn *deliver)
{
    struct network *network = job->network;
    struct port_event events[EVENTS_AT_ONCE];
    /* A thread that polls without pause would otherwise keep a sender from the lock. */
    if (atomic_load_explicit(&port_state->wanted, memory_order_relaxed) > 0 ||
        !port_try_lock(port_state))
        return 0;
    port_state->port->holds_messages = !deliver;
    port_state->port->is_unwatched = network_is_unwatched(job);
    tsan_ignore_begin();
    int count = network->module->poll(port_state->port, events, EVENTS_AT_ONCE);
    tsan_ignore_end();
    int posted = UNLIKELY(atomic_load_explicit(&network->unposted_count, memory_order_relaxed) != 0)
                     ? card_retry(job, port_state)
                     : 0;
    if (port_state->cache.count > 0)
        registrations_expire(job, port_state);
    /* Unlock before delivering: that takes contexts' locks, which come first in lock order. */
    port_unlock(port_state);
    if (count == EVENTS_AT_ONCE || (count > 0 && !deliver))
        network_alert_agent(job); /* the descriptor may not show the events that are left */
    if (deliver && port_state == network->ports)
        heartbeat_record_poll(job);
    /* Transfers come first, because their threads cannot end them while they lie here. */
    for (const struct port_event *event = events; event < events + count; event++)
        if (event->kind == PORT_TRANSFERRED)
            ((struct transfer_token *)event->data)->end(event->data, event->status);
    for (const struct port_event *event = events; event < events + count; event++) {
        if (event->kind == PORT_ARRIVED && deliver) {
            bool was_corked = network_cork_replies(network, event + 1, events + count);
            if (event->size > MAX_MESSAGE)
                arrive_packed(job, event, deliver);
            else
                arrive(job, event->data, event->size, deliver);
            network_uncork_replies(network, was_corked);
        } else if (event->kind == PORT_LOST) {
            heartbeat_lose(job, event->process);
        }
    }
    return count + posted;
}

int network_receive(far_job *job, deliver_fn *deliver)
{
    int happened = job->network->has_kept;
    if (UNLIKELY(happened)) {
        job->network->has_kept = false;
        deliver_early_ones(job, deliver);
    }
    for (int i = 0; i < atomic_load(&job->network->port_count); i++)
        happened += poll_port(job, &job->network->ports[i], deliver);
    return happened;
}

int network_end_transfers(far_job *job, unsigned ports)
{
    struct network *network = job->network;
    int happened = 0;
    for (int i = 0; i < atomic_load(&network->port_count); i++) {
        if (!(ports >> i & 1))
            continue;
        /* Pairs with network_monopolise: it sees this count, or its flag is seen here. */
        atomic_fetch_add(&network->ports[i].pollers, 1);
        if (!atomic_load(&network->is_monopolised))
            happened += poll_port(job, &network->ports[i], NULL);
        atomic_fetch_sub(&network->ports[i].pollers, 1);
    }
    return happened;
}

bool network_monopolise(far_job *job, bool begins)
{
    struct network *network = job->network;
    if (!network)
        return true;
    atomic_store(&network->is_monopolised, begins);
    for (int i = 0; i < atomic_load(&network->port_count); i++)
        if (atomic_load(&network->ports[i].pollers) != 0)
            return false;
    return true;
}

void network_prepare_to_close(far_job *job)
{
    struct port_state *port_state = &job->network->ports[0]; /* all tagged messages use this port */
    port_lock(port_state);
    port_state->port->closes_soon = true;
    port_unlock(port_state);
}

bool network_is_sending(far_job *job)
{
    struct network *network = job->network;
    bool is_sending = false;
    for (int i = 0; !is_sending && i < atomic_load(&network->port_count); i++) {
        port_lock(&network->ports[i]);
        is_sending = network->module->is_sending(network->ports[i].port);
        port_unlock(&network->ports[i]);
    }
    return is_sending;
}

int network_arm(far_job *job, struct pollfd descriptors[MAX_PORTS])
{
    struct network *network = job->network;
    int count = atomic_load(&network->port_count);
    for (int i = 0; i < count; i++) {
        struct port_state *port_state = &network->ports[i];
        if (port_state->port->descriptor < 0)
            return FAR_ERR_UNSUPPORTED;
        port_lock(port_state);
        tsan_ignore_begin();
        int status = network->module->arm(port_state->port);
        tsan_ignore_end();
        port_unlock(port_state);
        TRY(status);
        descriptors[i] = (struct pollfd){.fd = port_state->port->descriptor, .events = POLLIN};
    }
    return count;
}
