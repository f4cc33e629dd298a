/* Each port periodically sends a ping behind its messages to a process, whose agent answers with a
 * pong. Messages are delivered in order, so the pong proves that none was lost. While a pong is
 * overdue, UDP probes check whether the peer is only slow or busy. The peer counts as dead after
 * FARSIDE_TIMEOUT with no such sign, or at once if its host refuses a probe.
 *
 * Each process also watches the next rank, so some process sees every death. The news then spreads
 * in a logarithmic number of steps. */
#include "net/heartbeat.h"

#include "net/messages.h"
#include "net/probe.h"
#include "net/rendezvous.h"
#include <stdlib.h>

/* The time-out counts beats, not time, so a process that was itself stopped blames no peer. */
enum { BEATS_TO_TIME_OUT = 16, BEATS_BETWEEN_PINGS = 4 };
enum { TICKS_TO_BUSY = 3, PROBES_PER_TICK = 4 };
#define LONGEST_TICK (200 * MILLISECOND)

int heartbeat_open(far_job *job)
{
    struct heartbeat *heartbeat = job->network->heartbeat = calloc(1, sizeof *heartbeat);
    if (!heartbeat)
        return fail_memory("the network");
    sparse_init(&heartbeat->peers, job->size, sizeof(struct heartbeat_peer));
    int64_t beat_ns = job->settings.timeout * SECOND / BEATS_TO_TIME_OUT;
    int64_t ticks = (beat_ns + LONGEST_TICK - 1) / LONGEST_TICK;
    heartbeat->ticks_per_beat = (uint64_t)ticks;
    heartbeat->tick_ns = ticks > 0 ? beat_ns / ticks : LONGEST_TICK;
    return FAR_OK;
}

static void answer_probe(far_job *job, int asker, struct probe_answer *answer)
{
    struct heartbeat *heartbeat = job->network->heartbeat;
    answer->is_busy =
        clock_ns() - atomic_load(&heartbeat->polled_ns) > TICKS_TO_BUSY * heartbeat->tick_ns;
    struct heartbeat_peer *peer = sparse_find(&heartbeat->peers, asker);
    _Atomic uint16_t *next_in = sparse_find(&job->network->next_in, asker);
    for (int port = 0; port < MAX_PORTS; port++) {
        answer->pings[port] = peer ? atomic_load(&peer->ports[port].pings_taken) : 0;
        answer->messages[port] = next_in ? atomic_load(&next_in[port]) : 0;
    }
}

int heartbeat_listen(far_job *job, struct contact *contact)
{
    return probe_open(job, answer_probe, contact, &job->network->heartbeat->probe);
}

void heartbeat_close(far_job *job)
{
    struct heartbeat *heartbeat = job->network->heartbeat;
    if (!heartbeat)
        return;
    probe_close(heartbeat->probe);
    sparse_free(&heartbeat->peers);
    free(heartbeat);
}

static int next_living(const far_job *job)
{
    int next = (job->rank + 1) % job->size;
    while (next != job->rank && job_is_dead(job, next))
        next = (next + 1) % job->size;
    return next;
}

/* The time-out does not restart if the pong has arrived meanwhile. */
static void restart_timeout(struct ping_state *state)
{
    uint8_t age = atomic_load(&state->age);
    if (age > 0)
        atomic_compare_exchange_strong(&state->age, &age, 1);
}

/* A ping's time-out restarts if the queue that holds the ping or its pong has moved, or if the peer
 * is too busy to poll. Other traffic does not count, or a lost message would never show. */
static void take_answer(far_job *job, int process, const struct probe_answer *answer)
{
    struct heartbeat_peer *peer = heartbeat_peer(job, process);
    uint16_t heard = 0;
    bool any_has_moved = false;
    for (int port = 0; port < MAX_PORTS; port++) {
        heard = (uint16_t)(heard + atomic_load(network_next_in(job->network, process, port)));
        any_has_moved |=
            answer->messages[port] != heartbeat_ping_state(job, port, process)->arrived;
    }
    bool backlog_moves = any_has_moved && net_is_backlogged(job, process);
    for (int port = 0; port < atomic_load(&job->network->port_count); port++) {
        struct ping_state *state = heartbeat_ping_state(job, port, process);
        bool is_moving = answer->pings[port] == state->pings_sent
                             ? heard != peer->heard
                             : backlog_moves || answer->messages[port] != state->arrived;
        if (is_moving || answer->is_busy)
            restart_timeout(state);
        state->arrived = answer->messages[port];
    }
    peer->heard = heard;
}

static void take_answers(far_job *job)
{
    struct probe_answer answer;
    int process;
    for (enum probe_outcome outcome; (outcome = probe_receive(job->network->heartbeat->probe,
                                                              &process, &answer)) != PROBE_NOTHING;)
        if (outcome == PROBE_REFUSED)
            heartbeat_lose(job, process);
        else
            take_answer(job, process, &answer);
}

/* Returns whether a pong is overdue. No pong can be stale, because only a pong clears `age` and
 * only one ping is outstanding at a time. */
static bool check_ping(far_job *job, int port, int process, bool may_ping)
{
    struct ping_state *state = heartbeat_ping_state(job, port, process);
    uint8_t age = atomic_load(&state->age);
    if (age > BEATS_TO_TIME_OUT) {
        heartbeat_declare_dead(job, process, true);
    } else if (age > 0) {
        return atomic_compare_exchange_strong(&state->age, &age, (uint8_t)(age + 1));
    } else if (may_ping && atomic_load(&state->is_due)) {
        atomic_store(&state->is_due, false);
        atomic_store(&state->age, 1);
        state->pings_sent++;
        struct message ping = {.kind = MESSAGE_PING, .port = (uint16_t)port};
        net_send(job, process, &ping, sizeof ping);
    }
    return false;
}

static void beat(far_job *job, int process, bool may_ping)
{
    bool is_overdue = false;
    for (int port = 0; port < atomic_load(&job->network->port_count); port++)
        is_overdue |= check_ping(job, port, process, may_ping);
    if (!is_overdue)
        return;
    probe_send(job->network->heartbeat->probe, process);
    if (rendezvous_has_moved(job, process))
        for (int port = 0; port < atomic_load(&job->network->port_count); port++)
            restart_timeout(heartbeat_ping_state(job, port, process));
}

/* Checks on a process that must not have left yet, even if nothing has been sent to it. */
static void watch(far_job *job, int process)
{
    if (is_neighbour(&job->peers, process) || job_is_dead(job, process))
        return;
    if (atomic_load(&heartbeat_peer(job, process)->has_closed))
        heartbeat_declare_dead(job, process, false);
    heartbeat_expect(job, 0, process);
    probe_send(job->network->heartbeat->probe, process);
}

static bool has_been_sent_to(far_job *job, int process)
{
    for (int port = 0; port < atomic_load(&job->network->port_count); port++) {
        struct ping_state *state = heartbeat_ping_state(job, port, process);
        if (atomic_load(&state->is_due) || atomic_load(&state->age) > 0)
            return true;
    }
    return false;
}

/* Probes a few recent destinations in turn, because their own watchers may be stopped or busy. */
static void probe_partners(far_job *job, int next)
{
    struct heartbeat *heartbeat = job->network->heartbeat;
    for (int first = -1, sent = 0; sent < PROBES_PER_TICK;) {
        int process = sparse_next(&heartbeat->peers, heartbeat->last_probed + 1);
        if (process < 0)
            process = sparse_next(&heartbeat->peers, 0);
        if (process == first)
            return;
        first = first < 0 ? process : first;
        heartbeat->last_probed = process;
        if (process != next && has_been_sent_to(job, process) && !job_is_dead(job, process)) {
            probe_send(heartbeat->probe, process);
            sent++;
        }
    }
}

void heartbeat_await_last(far_job *job, int process)
{
    atomic_store(&job->network->heartbeat->awaited, 1 + process);
}

void heartbeat_take_close_ack(far_job *job, int process)
{
    if (process == next_living(job))
        atomic_store(&job->network->heartbeat->next_has_left, true);
}

void heartbeat_tick(far_job *job, int64_t now_ns)
{
    struct heartbeat *heartbeat = job->network->heartbeat;
    if (now_ns < heartbeat->next_tick_ns)
        return;
    heartbeat->next_tick_ns = now_ns + heartbeat->tick_ns;
    if (!atomic_exchange(&heartbeat->was_polled, false))
        return;
    atomic_store(&heartbeat->polled_ns, now_ns);
    int next = next_living(job);
    int awaited = atomic_load(&heartbeat->awaited) - 1;
    if (awaited >= 0 && atomic_load(&heartbeat->next_has_left))
        next = awaited;
    /* Watch before reading answers, so that a leaver's last messages have a tick to arrive. */
    watch(job, next);
    if (awaited < 0)
        probe_partners(job, next);
    else if (awaited != next)
        watch(job, awaited);
    take_answers(job);
    if (heartbeat->ticks_per_beat == 0 || ++heartbeat->ticks % heartbeat->ticks_per_beat != 0)
        return;
    bool may_ping = heartbeat->ticks / heartbeat->ticks_per_beat % BEATS_BETWEEN_PINGS == 0;
    SPARSE_EACH (process, &heartbeat->peers)
        if (!job_is_dead(job, process) && (awaited < 0 || process == awaited || process == next))
            beat(job, process, may_ping);
}

void heartbeat_take(far_job *job, const struct message *message, size_t size)
{
    (void)size;
    if (!job->network)
        return;
    int from = (int)message->from;
    if (message->kind == MESSAGE_PING && message->port < MAX_PORTS) {
        atomic_fetch_add(&heartbeat_ping_state(job, message->port, from)->pings_taken, 1);
        net_send_empty(job, from, MESSAGE_PONG, message->port);
    } else if (message->kind == MESSAGE_PONG && message->tag < MAX_PORTS) {
        atomic_store(&heartbeat_ping_state(job, (int)message->tag, from)->age, 0);
    } else if ((message->kind == MESSAGE_DEATH || message->kind == MESSAGE_SILENCE) &&
               message->tag < (uint64_t)job->size && message->tag != (uint64_t)job->rank) {
        heartbeat_declare_dead(job, (int)message->tag, message->kind == MESSAGE_SILENCE);
    }
}

void heartbeat_spread_death(far_job *job, int process)
{
    enum message_kind kind = liveness_timed_out(job, process) ? MESSAGE_SILENCE : MESSAGE_DEATH;
    net_send_empty(job, next_living(job), kind, (uint64_t)process);
    for (int distance = 2; distance < job->size; distance *= 2)
        net_send_empty(job, (job->rank + distance) % job->size, kind, (uint64_t)process);
}
