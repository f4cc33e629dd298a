/* The steps of start-up. All that is likely to fail lies between the two exchanges, so that the
 * second settles whether the job exists. A node therefore opens its network before it has heard
 * from the others, and the second exchange is repeated only if nodes turn out to differ, or cards
 * fail their trial. */
#include "job/wireup.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "job/exchange.h"
#include "job/neighbours.h"
#include "memory/adopt/share.h"
#include "net/setup.h"
#include "progress/agent.h"

static int prepare(far_job *job, struct greeting *own, int *listener)
{
    if (!allocate_reserve())
        return fail_memory("the job's processes");
    TRY(greeting_make(job, own));
    if (job->settings.xpmem && job->size > 1)
        own->segment = job->peers.segment = segment_make(&(const char *){NULL});
    *listener = fd_exchange_listen(own->socket_name);
    return *listener < 0 ? *listener : FAR_OK;
}

static void list_neighbours(struct peers *peers, const struct exchange *exchange, uint64_t *names,
                            int *processes)
{
    int count = 0;
    for (const struct greeting *one = exchange->greetings; count < peers->neighbour_count; one++) {
        if (one->node != exchange->own.node)
            continue;
        if (one->process == exchange->own.process)
            peers->self = count;
        peers->neighbours[count].process = processes[count] = one->process;
        names[count++] = one->socket_name;
    }
    peers->first_neighbour = processes[count - 1] - processes[0] + 1 == count ? processes[0] : -1;
}

/* Closes the listener. */
static int connect_neighbours(far_job *job, struct exchange *exchange, int listener)
{
    struct peers *peers = &job->peers;
    size_t count = 1;
    for (const struct greeting *one = exchange->greetings;
         one < exchange->greetings + exchange->count; one++)
        count += one->node == exchange->own.node && one->process != job->rank;
    peers->neighbour_count = (int)count;
    peers->neighbours = calloc(count, sizeof *peers->neighbours);
    uint64_t *names = calloc(count, sizeof *names);
    int *processes = calloc(count, sizeof *processes);
    int status;
    if (peers->neighbours && names && processes) {
        list_neighbours(peers, exchange, names, processes);
        struct fd_exchange descriptors = {listener,   job->secret, peers->self,
                                          (int)count, names,       processes};
        status = neighbours_connect(job, &descriptors, &exchange->directory_file);
    } else {
        close(listener);
        status = fail_memory("this node's processes");
    }
    free(processes);
    free(names);
    return status;
}

static bool have_all_greeted(const struct exchange *exchange)
{
    for (int i = 0; i < exchange->count; i++)
        if (exchange->greetings[i].status != FAR_OK)
            return false;
    return true;
}

static void note_segments(far_job *job, const struct exchange *exchange)
{
    if (job->peers.segment == 0 || job->settings.way == WAY_AGENT)
        return;
    for (const struct greeting *one = exchange->greetings;
         one < exchange->greetings + exchange->count; one++) {
        int index = neighbour_of(&job->peers, one->process);
        if (index < 0 || one->process == job->rank || one->segment == 0)
            continue;
        share_stop_adopting();
        /* A signal handler may record this death, and must then find the entry made. */
        sparse_get(&job->liveness.peer_states, one->process, allocate_or_wait);
        job->peers.neighbours[index].xpmem = one->segment;
    }
}

/* Makes the second exchange. `status` and the thread's message are this process's on entry. On
 * return the message is that of any failure in the outcome. */
static int report(struct exchange *exchange, int status, struct offer offer,
                  const struct network *network, struct outcome *outcome)
{
    char own[ERROR_MESSAGE_SIZE];
    snprintf(own, sizeof own, "%s", status == FAR_OK ? "" : far_error_message());
    *outcome = (struct outcome){
        .report = {.status = status,
                   .culprit = exchange->own.process,
                   .offer = offer,
                   .lacks_network = status != FAR_OK && offer.plan != 0,
                   .address_size = network && status == FAR_OK ? network->entry_size : 0}};
    snprintf(outcome->message, sizeof outcome->message, "%s", own);
    TRY(exchange->ops->report(exchange, network ? network->entry : NULL, outcome));
    if (outcome->report.status != FAR_OK && strcmp(own, outcome->message) == 0)
        error_describe("%s", own);
    else if (outcome->report.status != FAR_OK)
        error_describe("process %d cannot join: %s", outcome->report.culprit, outcome->message);
    return FAR_OK;
}

static int open_network(far_job *job, const struct exchange *exchange,
                        const struct network_search *search, struct offer *offer)
{
    TRY(network_open(job, search, offer));
    int status = directory_reserve(&job->peers.directory, exchange->directory_file, job->size,
                                   job->network->entry_size);
    offer->plan = status == FAR_OK ? offer->plan : 0;
    return status;
}

static int open_directory(far_job *job, const struct exchange *exchange,
                          const struct directory_layout *layout)
{
    struct peers *peers = &job->peers;
    struct directory *directory = &peers->directory;
    peers->map.processes = job->size;
    TRY(directory_open(directory, exchange->directory_file, layout, &peers->map));
    peers->node = node_of(&peers->map, job->rank);
    directory->store = exchange->boot->store;
    directory->tag = hash_add(job->secret, 0);
    return FAR_OK;
}

/* A fence would bring all that is published to every node, so this has to follow the last. */
static int publish_address(const far_job *job)
{
    const struct directory *directory = &job->peers.directory;
    if (directory_stored(directory, &job->peers.map, job->rank))
        return FAR_OK;
    return directory->store->publish(directory->tag, job->network->entry, job->network->entry_size);
}

/* An exchange with no addresses, which leaves the directory alone. */
static int agree_on_rails(int rails, int status, void *argument)
{
    struct exchange *exchange = argument;
    struct offer offer = {.differs = -1, .plan = 1, .rails = (uint8_t)rails};
    struct outcome outcome;
    int file = exchange->directory_file;
    exchange->directory_file = -1;
    status = report(exchange, status, offer, NULL, &outcome);
    exchange->directory_file = file;
    TRY(status);
    if (report_is_fatal(&outcome.report))
        return outcome.report.status;
    error_describe("%s", outcome.message);
    return outcome.report.offer.rails;
}

/* Opens the network, if there are other nodes, and finds out whether every process has succeeded.
 * Returns FAR_ERR_BUSY if all have to try another network. `job` is NULL after a failed greeting.
 */
static int make_round(far_job *job, struct exchange *exchange, int status,
                      struct network_search *search, bool *is_agreed)
{
    bool spans_nodes = job && status == FAR_OK && job->peers.neighbour_count < job->size;
    struct offer offer = {.process = exchange->own.process, .differs = -1};
    struct outcome outcome;
    if (spans_nodes)
        status = open_network(job, exchange, search, &offer);
    *is_agreed = false;
    TRY(report(exchange, status, offer, job ? job->network : NULL, &outcome));
    *is_agreed = true;
    if (report_is_fatal(&outcome.report) || !job)
        return outcome.report.status;
    exchange->directory_end = outcome.layout.size;
    TRY(facts_check(&exchange->facts, spans_nodes));
    facts_apply(&exchange->facts, job);
    if (spans_nodes)
        TRY(network_judge(job, &outcome.report.offer, outcome.layout.node_count, search));
    *is_agreed = false;
    TRY(open_directory(job, exchange, &outcome.layout));
    status = spans_nodes ? network_confirm(job, search, agree_on_rails, exchange) : FAR_OK;
    *is_agreed = status != FAR_ERR_PEER;
    return status;
}

static int settle(far_job *job, struct exchange *exchange, int status, bool *is_agreed)
{
    struct network_search search = {0};
    if (status == FAR_OK && job->peers.neighbour_count < job->size)
        status = agent_prepare(job);
    status = make_round(job, exchange, status, &search, is_agreed);
    while (status == FAR_ERR_BUSY && job->network) {
        network_close(job);
        status = make_round(job, exchange, FAR_OK, &search, is_agreed);
    }
    TRY(status);
    note_segments(job, exchange);
    status = job->network ? publish_address(job) : FAR_OK;
    *is_agreed = status == FAR_OK;
    return status;
}

static int run(far_job *job, struct exchange *exchange, int listener,
               int (*open_layers)(far_job *job), bool *is_agreed)
{
    int greeted = exchange->ops->greet(exchange);
    int status = first_failure_of(greeted, exchange->own.status);
    bool may_go_on = job && status == FAR_OK && have_all_greeted(exchange);
    if (!may_go_on && listener >= 0)
        close(listener);
    TRY(greeted);
    if (!may_go_on) /* the second exchange says why */
        return make_round(NULL, exchange, status, NULL, is_agreed);
    facts_apply(&exchange->facts, job);
    /* Until the other nodes have been heard, only simulated ones are taken to share the host. */
    if (exchange->boot->store && exchange->count < job->size)
        job->peers.on_one_host = job->settings.node_size > 0;
    status = connect_neighbours(job, exchange, listener);
    return settle(job, exchange, status == FAR_OK ? open_layers(job) : status, is_agreed);
}

int wireup_run(far_job *job, struct boot *boot, int status, int (*open_layers)(far_job *job),
               bool *is_agreed)
{
    struct exchange exchange = {.boot = boot,
                                .ops = boot->store ? &exchange_by_store : &exchange_by_allgather,
                                .own.process = boot->rank,
                                .directory_file = -1,
                                .largest_table = job ? job->settings.address_table : 0,
                                .star = {.leader = -1, .listener = -1}};
    int listener = -1;
    *is_agreed = false;
    exchange.own.status = job && status == FAR_OK ? prepare(job, &exchange.own, &listener) : status;
    status = run(job, &exchange, listener, open_layers, is_agreed);
    if (exchange.directory_file >= 0)
        close(exchange.directory_file);
    star_close(&exchange.star);
    free(exchange.greetings);
    free(exchange.firsts);
    return status;
}

void wireup_close(far_job *job)
{
    neighbours_close(job);
    segment_remove(job->peers.segment);
    directory_close(&job->peers.directory);
    free(job->peers.neighbours);
}
