/* On each rail, each process sends one hello to the first process of the next node, whose address
 * is always in the directory. Those messages link all processes, so if they all arrive, the rail's
 * cards are on one network.
 *
 * The nodes' first processes, their leaders, then agree on that by a two-phase commit, in a
 * binomial tree on the first rail. A leader may give up at any time until it has said READY, which
 * it says only over a link that has brought its parent's CALL. So the verdict reaches all who wait
 * for it. Only if that is FAILED do the processes agree through the launcher. */
#include "net/reach.h"

#include "base/sleep.h"
#include "core/tsan.h"
#include "memory/quiesce.h"
#include "net/network.h"

#define LONGEST_TRIAL (10 * SECOND)
#define BETWEEN_POLLS (200 * MICROSECOND)
/* A longer pause between polls means that this process has stalled, which is no card's fault. */
#define LONGEST_COUNTED_PAUSE (10 * MILLISECOND)

/* A message's kind is one of these, and its tag the distance between the two nodes of a link. */
enum word { HELLO, CALL, READY, PASSED, FAILED, WORDS };

struct trial {
    far_job *job;
    int next, senders;
    /* Distances are powers of two, so a set of links is their sum. */
    uint32_t parent, children;
    bool is_sent[MAX_RAILS];
    _Atomic int arrivals[MAX_RAILS];
    _Atomic uint32_t to_say[WORDS], heard[WORDS]; /* sets of links */
    _Atomic int64_t polled_ns;
    _Atomic bool have_all_left, is_over;
};

/* A message of the trial that arrives after it must not be taken for one of the job's. */
static uint64_t secret_of(const struct trial *trial)
{
    return ~trial->job->secret;
}

/* Returns false if the port cannot take the message yet. */
static bool send_word(const struct trial *trial, int rail, int process, enum word word,
                      uint32_t link)
{
    far_job *job = trial->job;
    struct port_state *port_state = &job->network->ports[rail];
    struct message message = {.secret = secret_of(trial), .tag = link, .kind = (uint8_t)word};
    return job->network->module->send(port_state->port, process,
                                      port_peer(job, port_state, process), &message,
                                      sizeof message) != FAR_ERR_BUSY;
}

static void send_in_tree(struct trial *trial, enum word word)
{
    const struct peers *peers = &trial->job->peers;
    for (uint32_t links = trial->to_say[word]; links != 0; links &= links - 1) {
        uint32_t link = links & -links;
        int node = word == READY ? peers->node - (int)link : peers->node + (int)link;
        if (send_word(trial, 0, node_member(&peers->map, node, 0), word, link))
            trial->to_say[word] &= ~link;
    }
}

static int poll_rail(struct trial *trial, int rail)
{
    far_job *job = trial->job;
    struct port_event event;
    int count = job->network->module->poll(job->network->ports[rail].port, &event, 1);
    if (count == 0 || event.kind != PORT_ARRIVED)
        return count;
    const struct message *message = event.data;
    /* A peer that is the first to hear the outcome may send at once. */
    if (message_is_ours(message, event.size, job->secret, job->size))
        network_keep_for_later(job, message, event.size);
    else if (!message_is_ours(message, event.size, secret_of(trial), job->size))
        return count;
    else if (message->kind == HELLO)
        trial->arrivals[rail]++;
    else if (message->kind < WORDS)
        trial->heard[message->kind] |= (uint32_t)message->tag;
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
        for (enum word word = CALL; word < WORDS; word++)
            send_in_tree(trial, word);
        for (int rail = 0; rail < network->rails; rail++) {
            trial->is_sent[rail] =
                trial->is_sent[rail] || send_word(trial, rail, trial->next, HELLO, 0);
            events += poll_rail(trial, rail);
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

/* Returns false if the condition does not hold after so long. Zero sets no limit. */
static bool wait_until(const struct trial *trial, bool (*holds)(const struct trial *), int64_t ns)
{
    int64_t deadline = trial->polled_ns + ns;
    while (!holds(trial)) {
        if (ns > 0 && trial->polled_ns >= deadline)
            return false;
        sleep_for(BETWEEN_POLLS);
    }
    return true;
}

static int64_t length_of_round(const far_job *job)
{
    int64_t ns = job->settings.timeout * SECOND / 4;
    return (ns > 0 && ns < LONGEST_TRIAL ? ns : LONGEST_TRIAL) / 2;
}

/* ---- Agreeing over the cards ---- */

static bool is_ready(const struct trial *trial)
{
    return count_reached(trial) == trial->job->network->rails &&
           trial->heard[CALL] == trial->parent && trial->heard[READY] == trial->children;
}

/* Returns zero until it is known. The other members of a node read their leader's. */
static enum word verdict_of(const struct trial *trial)
{
    const far_job *job = trial->job;
    if (job->peers.self == 0)
        return trial->heard[PASSED] ? PASSED : trial->heard[FAILED] ? FAILED : 0;
    uint32_t given = job->peers.inboxes[0].trial_verdict;
    return given / WORDS == job->inbox->trial_verdict / WORDS + 1 ? given % WORDS : 0;
}

static bool has_verdict(const struct trial *trial)
{
    return verdict_of(trial) != 0;
}

/* The word counts the trials, so that a neighbour can tell an earlier one's verdict. */
static void record_verdict(far_job *job, enum word verdict)
{
    job->inbox->trial_verdict = (job->inbox->trial_verdict / WORDS + 1) * WORDS + verdict;
}

static bool has_told_children(const struct trial *trial)
{
    return trial->to_say[PASSED] == 0;
}

/* Returns PASSED or FAILED, the same in all processes, or else an error. */
static int commit(struct trial *trial)
{
    far_job *job = trial->job;
    int64_t patience = job->settings.timeout ? job->settings.timeout * SECOND + LONGEST_TRIAL : 0;
    enum word verdict = PASSED;
    if (job->peers.self == 0 && !wait_until(trial, is_ready, length_of_round(job))) {
        verdict = FAILED;
    } else if (job->rank != 0) {
        trial->to_say[READY] = trial->parent;
        wait_until(trial, has_verdict, patience);
        verdict = verdict_of(trial);
    }
    if (verdict != 0) {
        record_verdict(job, verdict);
        trial->to_say[verdict] = trial->children;
    }
    if (verdict == 0 || !wait_until(trial, has_told_children, patience))
        return fail(FAR_ERR_PEER, "a process has fallen silent during the trial of the cards");
    return (int)verdict;
}

/* ---- Agreeing through the launcher ---- */

static bool is_finished(const struct trial *trial)
{
    return count_reached(trial) == trial->job->network->rails && trial->have_all_left;
}

static int report(const struct trial *trial, reach_agree_fn *agree, void *argument)
{
    const far_job *job = trial->job;
    int rails = count_reached(trial);
    if (rails == job->network->rails)
        return agree(rails, FAR_OK, argument);
    error_describe("a trial message has not reached process %d on %s", job->rank,
                   job->network->ports[rails].port->device);
    return agree(rails, FAR_ERR_TIMEOUT, argument);
}

/* A message may be missing only because its sender is late. Every sender has had its time once all
 * have agreed, so only a second failure counts. */
static int conclude(struct trial *trial, reach_agree_fn *agree, void *argument)
{
    int all = trial->job->network->rails;
    int verdict = commit(trial);
    if (verdict != FAILED)
        return verdict == PASSED ? all : verdict;
    int rails = report(trial, agree, argument);
    if (rails < 0 || rails == all)
        return rails;
    wait_until(trial, is_finished, length_of_round(trial->job));
    return report(trial, agree, argument);
}

static void join_tree(struct trial *trial)
{
    const struct peers *peers = &trial->job->peers;
    uint32_t node = (uint32_t)peers->node;
    trial->parent = node & -node;
    for (uint32_t link = 1; link != trial->parent && node + link < (uint32_t)peers->map.node_count;
         link *= 2)
        trial->children |= link;
    trial->to_say[CALL] = trial->children;
}

int reach_count_rails(far_job *job, reach_agree_fn *agree, void *argument)
{
    const struct node_map *map = &job->peers.map;
    int node = job->peers.node;
    struct trial trial = {.job = job, .next = node_member(map, (node + 1) % map->node_count, 0)};
    if (job->peers.self == 0) {
        trial.senders = node_size(map, (node + map->node_count - 1) % map->node_count);
        join_tree(&trial);
    }
    pthread_t thread;
    int status = thread_start(&thread, keep_polling, &trial);
    if (status != FAR_OK) { /* for want of this process's hello, the others' verdict is FAILED */
        record_verdict(job, FAILED);
        int rails = agree(0, status, argument);
        return rails < 0 ? rails : agree(0, status, argument); /* the others ask twice */
    }
    int rails = conclude(&trial, agree, argument);
    quiesce_count_agent(-1);
    trial.is_over = true;
    pthread_join(thread, NULL);
    return rails;
}
