/* On each rail, each process sends one message to the next rank that is on another node. Those
 * messages link all processes, so if they all arrive, the rail's cards are on one network. */
#include "net/reach.h"

#include "base/sleep.h"
#include "boot/agree.h"
#include "core/tsan.h"
#include "memory/quiesce.h"
#include "net/ports.h"

#define LONGEST_TRIAL (10 * SECOND)
#define BETWEEN_POLLS (200 * MICROSECOND)

struct trial {
    far_job *job;
    int next;
    bool is_sent[MAX_RAILS];
    _Atomic int arrivals[MAX_RAILS];
    _Atomic bool is_over;
};

static int next_on_another_node(const far_job *job)
{
    int next = job->rank;
    while (is_neighbour(&job->peers, next))
        next = (next + 1) % job->size;
    return next;
}

static int count_senders(const far_job *job)
{
    const struct node_map *map = &job->peers.map;
    int last = job->rank + job->size - 1;
    int node = node_of(map, last % job->size);
    int count = 0;
    while (node != job->peers.node && node_of(map, (last - count) % job->size) == node)
        count++;
    return count;
}

static int send_and_poll(struct trial *trial, int rail)
{
    far_job *job = trial->job;
    struct network *network = job->network;
    struct port_state *port_state = &network->ports[rail];
    struct message hello = {.secret = job->secret};
    struct port_event event;
    if (!trial->is_sent[rail])
        trial->is_sent[rail] = network->module->send(port_state->port, trial->next,
                                                     port_peer(network, port_state, trial->next),
                                                     &hello, sizeof hello) != FAR_ERR_BUSY;
    int count = network->module->poll(port_state->port, &event, 1);
    if (count > 0 && event.kind == PORT_ARRIVED &&
        message_is_ours(event.data, event.size, job->secret, job->size))
        trial->arrivals[rail]++;
    return count;
}

/* A message may need its sender to poll, and the launcher's all-gather polls nothing. */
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

int reach_count_rails(far_job *job, struct boot *boot)
{
    struct trial trial = {.job = job, .next = next_on_another_node(job)};
    int senders = count_senders(job);
    int64_t ns = job->settings.timeout * SECOND / 4;
    int64_t deadline = clock_ns() + (ns > 0 && ns < LONGEST_TRIAL ? ns : LONGEST_TRIAL);
    pthread_t thread;
    bool is_started = thread_start(&thread, keep_polling, &trial) == FAR_OK;
    int status = FAR_OK;
    int rails = 0;
    while (status == FAR_OK && rails < job->network->rails) {
        while (is_started && trial.arrivals[rails] < senders && clock_ns() < deadline)
            sleep_for(BETWEEN_POLLS);
        status = boot_agree(boot, trial.arrivals[rails] >= senders
                                      ? FAR_OK
                                      : fail(FAR_ERR_TIMEOUT,
                                             "a trial message has not reached process %d on %s",
                                             job->rank, job->network->ports[rails].port->device));
        rails += status == FAR_OK;
    }
    if (is_started) {
        quiesce_count_agent(-1);
        trial.is_over = true;
        pthread_join(thread, NULL);
    }
    return status == FAR_ERR_PEER ? status : rails;
}
