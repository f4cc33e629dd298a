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
/* A longer pause between polls means that this process has stalled, which is no card's fault. */
#define LONGEST_COUNTED_PAUSE (10 * MILLISECOND)

struct trial {
    far_job *job;
    int next, senders;
    bool is_sent[MAX_RAILS];
    _Atomic int arrivals[MAX_RAILS];
    _Atomic int64_t polled_ns;
    _Atomic bool have_all_left, is_over;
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
    struct network *network = trial->job->network;
    for (int64_t last_ns = clock_ns(); !trial->is_over;) {
        int events = 0;
        bool have_all_left = true;
        quiesce_enter();
        tsan_ignore_begin();
        for (int rail = 0; rail < network->rails; rail++) {
            events += send_and_poll(trial, rail);
            have_all_left &=
                trial->is_sent[rail] && !network->module->is_sending(network->ports[rail].port);
        }
        tsan_ignore_end();
        trial->have_all_left = have_all_left;
        int64_t pause = clock_ns() - last_ns;
        last_ns += pause;
        trial->polled_ns += pause < LONGEST_COUNTED_PAUSE ? pause : LONGEST_COUNTED_PAUSE;
        quiesce_leave();
        if (events == 0)
            sleep_for(BETWEEN_POLLS);
    }
    return NULL;
}

static int count_reached(const struct trial *trial)
{
    int rails = 0;
    while (rails < trial->job->network->rails && trial->arrivals[rails] >= trial->senders)
        rails++;
    return rails;
}

static int wait_and_agree(const struct trial *trial, reach_agree_fn *agree, void *argument)
{
    const far_job *job = trial->job;
    int all = job->network->rails;
    int64_t ns = job->settings.timeout * SECOND / 4;
    int64_t deadline = trial->polled_ns + (ns > 0 && ns < LONGEST_TRIAL ? ns : LONGEST_TRIAL) / 2;
    while ((count_reached(trial) < all || !trial->have_all_left) && trial->polled_ns < deadline)
        sleep_for(BETWEEN_POLLS);
    int rails = count_reached(trial);
    if (rails < all)
        error_describe("a trial message has not reached process %d on %s", job->rank,
                       job->network->ports[rails].port->device);
    return agree(rails, rails < all ? FAR_ERR_TIMEOUT : FAR_OK, argument);
}

/* A message may be missing only because its sender is late. Every sender has had its time once all
 * have agreed, so only a second failure counts. */
int reach_count_rails(far_job *job, reach_agree_fn *agree, void *argument)
{
    const struct node_map *map = &job->peers.map;
    int node = job->peers.node;
    int previous = (node + map->node_count - 1) % map->node_count;
    struct trial trial = {.job = job,
                          .next = node_member(map, (node + 1) % map->node_count, 0),
                          .senders = job->peers.self == 0 ? node_size(map, previous) : 0};
    pthread_t thread;
    int status = thread_start(&thread, keep_polling, &trial);
    int rails = 0;
    for (int round = 0; round < 2 && rails >= 0 && rails < job->network->rails; round++)
        rails =
            status == FAR_OK ? wait_and_agree(&trial, agree, argument) : agree(0, status, argument);
    if (status == FAR_OK) {
        quiesce_count_agent(-1);
        trial.is_over = true;
        pthread_join(thread, NULL);
    }
    return rails;
}
