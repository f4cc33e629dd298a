/* Opening the network to outsiders, moving their messages, and ending their connections. */
#include "net/outside.h"

#include "core/liveness.h"
#include "core/tsan.h"
#include "net/messages.h"
#include "net/outside_socket.h"
#include "transport/loader.h"

enum { EVENTS_AT_ONCE = 16 };
/* Each lane's window keeps its share of this to about 1 MiB. */
#define MOST_HELD_FOR_CLIENT (256 * MIB)

/* ---- Opening and closing ---- */

static int open_port(void *argument)
{
    struct network *network = argument;
    return module_open_port(TRANSPORT_TCP, &network->request, &network->module,
                            &network->ports->port);
}

static int open_network(far_job *job, struct network *network)
{
    const char *interface = job->settings.interface;
    network->request = (struct port_request){
        .interface = interface && *interface ? interface : NULL,
        .borrows_sockets = true,
        .processes = job->size + MAX_OUTSIDERS,
        .describe = error_describe,
    };
    TRY(thread_call_with_stack(open_port, network));
    network->doorbell = job->network ? -1 : doorbell_listen(&job->inbox->doorbell);
    if (!job->network && network->doorbell < 0) {
        network->module->close(network->ports->port);
        return FAR_ERR_SYSTEM;
    }
    pthread_mutex_init(&network->ports->lock, NULL);
    return FAR_OK;
}

static int open_locked(far_job *job, const struct outside_handlers *handlers)
{
    struct outside *outside = allocate_apart(sizeof *outside);
    int status = outside ? open_network(job, &outside->network) : fail_memory("the network");
    if (status != FAR_OK) {
        free(outside);
        return status;
    }
    outside->handlers = handlers;
    outside->most_held = MOST_HELD_FOR_CLIENT;
    pthread_mutex_init(&outside->lock, NULL);
    list_init(&outside->spare);
    sparse_init(&job->liveness.outsiders, MAX_OUTSIDERS, sizeof(struct outsider));
    atomic_store(&job->outside, &outside->network);
    /* The agent may still be asleep on the eventcount, where the doorbell no longer rings. */
    doorbell_wake_agent(&job->inbox->doorbell);
    wake_sleepers(&job->inbox->doorbell.agent.state);
    return FAR_OK;
}

int outside_open(far_job *job, const struct outside_handlers *handlers)
{
    pthread_mutex_lock(&job->objects.lock);
    int status = outside_of(job) ? FAR_OK : open_locked(job, handlers);
    pthread_mutex_unlock(&job->objects.lock);
    return status;
}

/* Returns NULL if the number is spare. */
static struct outsider *outsider_at(const far_job *job, int index)
{
    struct outsider *outsider = job_outsider(job, job->size + index);
    return atomic_load(&outsider->is_in_use) ? outsider : NULL;
}

void outside_close(far_job *job)
{
    struct outside *outside = outside_of(job);
    if (!outside)
        return;
    struct network *network = &outside->network;
    network->module->close(network->ports->port);
    for (int i = 0; i < outside->count; i++) {
        struct outsider *outsider = outsider_at(job, i);
        if (outsider) {
            socket_close(outsider->socket);
            outside->handlers->forget(job, outsider);
        }
    }
    if (network->doorbell >= 0)
        close(network->doorbell);
    pthread_mutex_destroy(&network->ports->lock);
    pthread_mutex_destroy(&outside->lock);
    sparse_free(&job->liveness.outsiders);
    atomic_store(&job->outside, NULL);
    free(outside);
}

/* ---- Adding and ending connections ---- */

static int make_spare(far_job *job, struct outside *outside)
{
    if (outside->count == MAX_OUTSIDERS)
        return fail(FAR_ERR_MEMORY, "a process can have at most %d connections in one job",
                    MAX_OUTSIDERS);
    struct outsider *made = sparse_get(&job->liveness.outsiders, outside->count, malloc);
    if (!made)
        return fail_memory("a connection");
    made->process = job->size + outside->count;
    list_append(&outside->spare, &made->in_spare);
    outside->count++;
    return FAR_OK;
}

int outsider_add(far_job *job, int socket, far_region *region, bool is_client,
                 struct outsider **outsider)
{
    struct outside *outside = outside_of(job);
    struct port_state *port_state = outside->network.ports;
    if (list_is_empty(&outside->spare))
        TRY(make_spare(job, outside));
    struct outsider *added = CONTAINER_OF(outside->spare.next, struct outsider, in_spare);
    added->state = PEER_ALIVE;
    added->is_client = is_client;
    added->is_to_end = false;
    added->socket = socket;
    added->holds = !is_client;
    added->region = region;
    port_lock(port_state);
    int status = outside->network.module->attach(port_state->port, added->process, socket);
    added->is_in_use = status == FAR_OK; /* before any poll can report on it */
    port_unlock(port_state);
    if (status != FAR_OK)
        return fail_memory("a connection");
    list_remove(&added->in_spare);
    *outsider = added;
    return FAR_OK;
}

void outsider_end(far_job *job, struct outsider *outsider)
{
    if (!atomic_exchange(&outsider->is_to_end, true))
        liveness_ask_for_cleanup(job, outsider->process);
}

bool outside_end_clients(far_job *job, const far_region *region)
{
    struct outside *outside = outside_of(job);
    bool has_any = false;
    pthread_mutex_lock(&outside->lock);
    for (int i = 0; i < outside->count; i++) {
        struct outsider *outsider = outsider_at(job, i);
        if (outsider && outsider->region == region) {
            outsider_end(job, outsider);
            has_any = true;
        }
    }
    pthread_mutex_unlock(&outside->lock);
    return has_any;
}

static void lose(far_job *job, struct outside *outside, struct outsider *outsider)
{
    int state = cancellation_disable();
    pthread_mutex_lock(&outside->lock);
    socket_close(outsider->socket);
    outsider->socket = -1;
    pthread_mutex_unlock(&outside->lock);
    cancellation_restore(state);
    outsider->state = PEER_DEAD;
    job->liveness.outsiders_need_cleanup = true;
}

/* Returns how many steps the outsider has advanced. */
static int clean_up(far_job *job, struct outside *outside, struct outsider *outsider)
{
    if (outsider->state == PEER_ALIVE) {
        /* Not sooner, or the reply to a batch whose effect the caller has seen could be lost. */
        return outsider->is_to_end && shutdown(outsider->socket, SHUT_RDWR) == 0;
    }
    /* The holds are read first, because a holder may still post. */
    bool is_held = outsider->holds > 0;
    if (!outside->handlers->abandon(job, outsider) || net_is_backlogged(job, outsider->process)) {
        job->liveness.outsiders_need_cleanup = true;
        return 0;
    }
    outsider->state = PEER_CLEANED_UP;
    if (is_held)
        return 1;
    outside->handlers->forget(job, outsider);
    pthread_mutex_lock(&outside->lock);
    outsider->is_in_use = false;
    list_append(&outside->spare, &outsider->in_spare);
    pthread_mutex_unlock(&outside->lock);
    return 1;
}

/* ---- Messages ---- */

bool outside_send(far_job *job, int process, struct message *message, size_t size, bool is_corked)
{
    struct network *network = atomic_load(&job->outside);
    port_lock(network->ports);
    network->ports->port->is_corked = is_corked;
    tsan_ignore_begin();
    int status = network->module->send(network->ports->port, process, NULL, message, size);
    tsan_ignore_end();
    network->ports->port->is_corked = false;
    port_unlock(network->ports);
    return status != FAR_ERR_BUSY;
}

int outside_send_run(far_job *job, int process, const struct split_message *run, int count)
{
    struct network *network = atomic_load(&job->outside);
    port_lock(network->ports);
    tsan_ignore_begin();
    int taken = network->module->send_run(network->ports->port, process, run, count);
    tsan_ignore_end();
    port_unlock(network->ports);
    return taken;
}

static void arrive(far_job *job, struct outside *outside, const struct port_event *event)
{
    struct outsider *outsider = job_outsider(job, event->process);
    struct message *message = event->data;
    if (outsider->is_to_end)
        return;
    tsan_message_received(job);
    if (event->size >= sizeof *message)
        message->from = (uint32_t)event->process;
    if (event->size < sizeof *message ||
        !outside->handlers->take(job, outsider, message, event->size))
        outsider_end(job, outsider);
}

static int receive(far_job *job, struct outside *outside)
{
    struct port_state *port_state = outside->network.ports;
    struct port_event events[EVENTS_AT_ONCE];
    /* A thread that polls without pause would otherwise keep a sender from the lock. */
    if (atomic_load_explicit(&port_state->wanted, memory_order_relaxed) > 0 ||
        !port_try_lock(port_state))
        return 0;
    port_state->port->is_unwatched = network_is_unwatched(job);
    tsan_ignore_begin();
    int count = outside->network.module->poll(port_state->port, events, EVENTS_AT_ONCE);
    tsan_ignore_end();
    bool has_more = count > 0 && !network_is_unwatched(job) &&
                    outside->network.module->arm(port_state->port) != FAR_OK;
    port_unlock(port_state);
    if (has_more)
        network_alert_agent(job); /* the descriptor does not show what is left */
    for (const struct port_event *event = events; event < events + count; event++) {
        if (event->kind == PORT_TRANSFERRED) {
            ((struct transfer_token *)event->data)->end(event->data, event->status);
        } else if (event->kind == PORT_ARRIVED) {
            bool was_corked = network_cork_replies(&outside->network, event + 1, events + count);
            arrive(job, outside, event);
            network_uncork_replies(&outside->network, was_corked);
        } else if (event->kind == PORT_LOST) {
            lose(job, outside, job_outsider(job, event->process));
        }
    }
    return count;
}

int outside_progress(far_job *job)
{
    struct outside *outside = outside_of(job);
    _Atomic bool *is_due = &job->liveness.outsiders_need_cleanup;
    int moved = receive(job, outside);
    if (LIKELY(!atomic_load(is_due)) || !atomic_exchange(is_due, false))
        return moved;
    for (int i = 0; i < outside->count; i++) {
        struct outsider *outsider = outsider_at(job, i);
        moved += outsider ? clean_up(job, outside, outsider) : 0;
    }
    if (atomic_load(is_due)) /* this may be an application thread's last pass */
        doorbell_wake_agent(&job->inbox->doorbell);
    return moved;
}

int outside_arm(far_job *job, struct pollfd *descriptor)
{
    struct network *network = atomic_load(&job->outside);
    port_lock(network->ports);
    int status = network->module->arm(network->ports->port);
    port_unlock(network->ports);
    *descriptor = (struct pollfd){.fd = network->ports->port->descriptor, .events = POLLIN};
    return status;
}
