/* On each rail, each process sends one message to the first process of the next node, whose address
 * is always in the directory. Those messages link all processes, so if they all arrive, the rail's
 * cards are on one network. */
#include "net/reach.h"

#include "base/sleep.h"
#include "core/tsan.h"
#include "memory/quiesce.h"
#include "net/network.h"

#define LONGEST_TRIAL (10 * SECOND)
#define BETWEEN_POLLS (200 * MICROSECOND)

struct trial {
    far_job *job;
    int next;
    bool is_sent[MAX_RAILS];
    _Atomic int arrivals[MAX_RAILS];
    _Atomic bool is_over;
};

static int send_and_poll(struct trial *trial, int rail)
{
    far_job *job = trial->job;
    struct network *network = job->network;
    struct port_state *port_state = &network->ports[rail];
    struct message hello = {.secret = job->secret, .kind = MESSAGE_KINDS};
    struct port_event event;
    const void *address = port_peer(job, port_state, trial->next);
    if (!trial->is_sent[rail])
        trial->is_sent[rail] = network->module->send(port_state->port, trial->next, address, &hello,
                                                     sizeof hello) != FAR_ERR_BUSY;
    int count = network->module->poll(port_state->port, &event, 1);
    if (count == 0 || event.kind != PORT_ARRIVED ||
        !message_is_ours(event.data, event.size, job->secret, job->size))
        return count;
    /* A peer that is the first to hear the outcome may send at once. */
    if (((const struct message *)event.data)->kind == hello.kind)
        trial->arrivals[rail]++;
    else
        network_keep_for_later(job, event.data, event.size);
    return count;
}

/* A message may need its sender to poll, and the launcher's exchange polls nothing. */
static void *keep_polling(void *argument)
{
    struct trial *trial = argument;
    quiesce_enter();
    while (!trial->is_over) {
        int events = 0;
        tsan_ignore_begin();
        for (int rail = 0; rail < trial->job->network->rails; rail++)
            events += send_and_poll(trial, rail);
        tsan_ignore_end();
        quiesce_leave();
        if (events == 0)
            sleep_for(BETWEEN_POLLS);
        quiesce_enter();
    }
    quiesce_leave();
    return NULL;
}

int reach_count_rails(far_job *job, reach_agree_fn *agree, void *argument)
{
    const struct node_map *map = &job->peers.map;
    int node = job->peers.node;
    int previous = (node + map->node_count - 1) % map->node_count;
    struct trial trial = {.job = job, .next = node_member(map, (node + 1) % map->node_count, 0)};
    int senders = job->peers.self == 0 ? node_size(map, previous) : 0;
    int64_t ns = job->settings.timeout * SECOND / 4;
    int64_t deadline = clock_ns() + (ns > 0 && ns < LONGEST_TRIAL ? ns : LONGEST_TRIAL);
    pthread_t thread;
    bool is_started = thread_start(&thread, keep_polling, &trial) == FAR_OK;
    int rails = 0;
    while (rails < job->network->rails) {
        if (trial.arrivals[rails] >= senders)
            rails++;
        else if (is_started && clock_ns() < deadline)
            sleep_for(BETWEEN_POLLS);
        else
            break;
    }
    int status = rails == job->network->rails
                     ? FAR_OK
                     : fail(FAR_ERR_TIMEOUT, "a trial message has not reached process %d on %s",
                            job->rank, job->network->ports[rails].port->device);
    rails = agree(rails, status, argument);
    if (is_started) {
        quiesce_count_agent(-1);
        trial.is_over = true;
        pthread_join(thread, NULL);
    }
    return rails;
}
