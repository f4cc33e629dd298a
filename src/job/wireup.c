/* Each process tells all the others who and where it is; neighbours then map each other's inbox. */
#include "job/wireup.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "boot/agree.h"
#include "job/neighbours.h"
#include "memory/adopt/share.h"
#include "transport/cards.h"
#include "transport/choice.h"
#include "transport/loader.h"
#include <errno.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/stat.h>

struct peer_info {
    int32_t status;
    uint8_t way, transport, has_rdma, observers;
    uint64_t machine; /* processes on one machine share cores */
    uint64_t host;    /* those on one host share a loopback interface too */
    uint64_t node;    /* and those on one node can share memory */
    uint64_t socket_name, secret;
    int64_t segment;
    cpu_set_t cores;
};

/* Each observer must be on in every process or in none. These are the bits of `observers`. */
static const char *const observer_variables[] = {"FARSIDE_CHECK", "FARSIDE_LAZY", "FARSIDE_PROFILE",
                                                 "FARSIDE_TRACE"};

static uint8_t observers_asked_for(const struct settings *settings)
{
    return (uint8_t)(settings->check | settings_ask_for_lazy(settings) << 1 |
                     (*settings->profile != '\0') << 2 | (*settings->trace != '\0') << 3);
}

static int compare_observers(const struct peer_info *infos, int count)
{
    for (int i = 1; i < count; i++) {
        unsigned differences = infos[i].observers ^ infos[0].observers;
        if (differences == 0)
            continue;
        int bit = __builtin_ctz(differences);
        int asker = infos[0].observers >> bit & 1 ? 0 : i;
        return fail(FAR_ERR_SETTING,
                    "%s is given to process %d, but not to process %d: give it to all or to none",
                    observer_variables[bit], asker, i - asker);
    }
    return FAR_OK;
}

static int identify_machine(uint64_t *machine)
{
    char text[256] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    /* Falling back after a transient error would put this process on a node of its own. */
    if (!file && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return fail_errno("cannot read this machine's identity");
    if (!file || !fgets(text, sizeof text, file))
        gethostname(text, sizeof text - 1);
    if (file)
        fclose(file);
    *machine = hash_add_text(0, text);
    return FAR_OK;
}

static uint64_t identify_host(uint64_t machine)
{
    struct stat network;
    return stat("/proc/self/ns/net", &network) == 0 ? hash_add(machine, network.st_ino) : machine;
}

/* The sockets of fd_exchange work within one network namespace, and admit only one user. */
static uint64_t identify_node(const far_job *job, uint64_t host)
{
    int size = job->settings.node_size;
    return hash_add(hash_add(host, geteuid()), size > 0 ? (uint64_t)(job->rank / size) : 0);
}

static int prepare(far_job *job, struct peer_info *info, int *listener)
{
    if (!allocate_reserve())
        return fail_memory("the job's processes");

    uint64_t random[2];
    if (getentropy(random, sizeof random) != 0)
        return fail_errno("cannot get random bytes");
    info->socket_name = random[0];
    info->secret = random[1];
    info->way = (uint8_t)job->settings.way;
    info->transport = (uint8_t)job->settings.transport;
    info->observers = observers_asked_for(&job->settings);
    info->has_rdma = machine_has_rdma() || cards_are_listed(job->settings.interface);
    TRY(identify_machine(&info->machine));
    info->host = identify_host(info->machine);
    info->node = identify_node(job, info->host);
    if (job->settings.xpmem && job->size > 1)
        info->segment = job->peers.segment = segment_make(&(const char *){NULL});
    if (sched_getaffinity(0, sizeof info->cores, &info->cores) != 0)
        memset(&info->cores, 0xff, sizeof info->cores);
    *listener = fd_exchange_listen(info->socket_name);
    return *listener < 0 ? *listener : FAR_OK;
}

static int compare_by_node(const void *left, const void *right, void *everybody)
{
    const struct peer_info *infos = everybody;
    int a = *(const int *)left;
    int b = *(const int *)right;
    if (infos[a].node != infos[b].node)
        return infos[a].node < infos[b].node ? -1 : 1;
    return a - b;
}

static void number_nodes(far_job *job, struct peer_info *infos)
{
    struct peers *peers = &job->peers;
    int *tables = allocate_or_wait(node_map_size(job->size));
    int *sorted = tables + job->size; /* borrowed until node_map_make fills it */
    for (int i = 0; i < job->size; i++)
        sorted[i] = i;
    qsort_r(sorted, (size_t)job->size, sizeof *sorted, compare_by_node, infos);
    for (int i = 0, first = sorted[0]; i < job->size; i++) {
        if (infos[sorted[i]].node != infos[first].node)
            first = sorted[i];
        tables[sorted[i]] = first;
    }
    node_map_make(&peers->map, job->size, tables);
    if (!peers->map.tables)
        free(tables);
    peers->node = node_of(&peers->map, job->rank);
    peers->self = index_in_node(&peers->map, job->rank);
    peers->neighbour_count = node_size(&peers->map, peers->node);
    int first = node_member(&peers->map, peers->node, 0);
    int last = node_member(&peers->map, peers->node, peers->neighbour_count - 1);
    peers->first_neighbour = last - first + 1 == peers->neighbour_count ? first : -1;
}

static void measure_oversubscription(far_job *job, const struct peer_info *infos)
{
    cpu_set_t cores;
    int processes = 0;
    CPU_ZERO(&cores);
    for (int i = 0; i < job->size; i++)
        if (infos[i].machine == infos[job->rank].machine) {
            CPU_OR(&cores, &cores, &infos[i].cores);
            processes++;
        }
    job->peers.processes_per_core = (processes + CPU_COUNT(&cores) - 1) / CPU_COUNT(&cores);
    job->peers.oversubscribed = job->peers.processes_per_core > 1;
}

static void note_segment(const far_job *job, struct neighbour *neighbour, int64_t id)
{
    if (id == 0 || job->peers.segment == 0 || job->settings.way == WAY_AGENT ||
        neighbour->process == job->rank)
        return;
    share_stop_adopting();
    neighbour->xpmem = id;
}

static int connect_neighbours(far_job *job, const struct peer_info *infos, int listener)
{
    size_t count = (size_t)job->peers.neighbour_count;
    job->peers.neighbours = calloc(count, sizeof *job->peers.neighbours);
    uint64_t *names = calloc(count, sizeof *names);
    int *processes = calloc(count, sizeof *processes);
    int status;
    if (job->peers.neighbours && names && processes) {
        for (int index = 0; index < (int)count; index++) {
            int process = node_member(&job->peers.map, job->peers.node, index);
            job->peers.neighbours[index].process = processes[index] = process;
            names[index] = infos[process].socket_name;
            note_segment(job, &job->peers.neighbours[index], infos[process].segment);
        }
        struct fd_exchange exchange = {listener,   job->secret, job->peers.self,
                                       (int)count, names,       processes};
        status = neighbours_connect(job, &exchange);
    } else {
        close(listener);
        status = fail_memory("this node's processes");
    }
    free(processes);
    free(names);
    return status;
}

static int exchange_infos(struct boot *boot, const struct peer_info *mine, struct peer_info *infos)
{
    TRY(boot->allgather(boot, mine, infos, sizeof *mine));
    for (int i = 0; i < boot->size; i++)
        if (infos[i].status != FAR_OK)
            return boot_share_failure(boot, i, infos[i].status);
    for (int i = 0, asker = -1; i < boot->size; i++) {
        if (infos[i].transport == TRANSPORT_AUTO)
            continue;
        if (asker >= 0 && infos[i].transport != infos[asker].transport)
            return fail(FAR_ERR_SETTING,
                        "FARSIDE_TRANSPORT is %s on process %d, but %s on process %d",
                        transport_name(infos[asker].transport), asker,
                        transport_name(infos[i].transport), i);
        asker = i;
    }
    return compare_observers(infos, boot->size);
}

/* A setting that any process asks for applies to all. */
static void merge_settings(far_job *job, const struct peer_info *infos)
{
    job->secret = infos[0].secret;
    job->peers.on_one_host = job->peers.all_have_rdma = true;
    for (const struct peer_info *info = infos; info < infos + job->size; info++) {
        if (info->way == WAY_AGENT)
            job->settings.way = WAY_AGENT;
        if (info->transport != TRANSPORT_AUTO)
            job->settings.transport = info->transport;
        job->peers.on_one_host = job->peers.on_one_host && info->host == infos[0].host;
        job->peers.all_have_rdma = job->peers.all_have_rdma && info->has_rdma;
        job->peers.any_has_rdma = job->peers.any_has_rdma || info->has_rdma;
    }
}

int wireup_run(far_job *job, struct boot *boot, int status, bool *must_agree)
{
    struct peer_info mine = {0};
    int listener = -1;
    *must_agree = false;
    struct peer_info *infos = allocate_or_wait((size_t)boot->size * sizeof *infos);
    mine.status = status == FAR_OK ? prepare(job, &mine, &listener) : status;
    status = exchange_infos(boot, &mine, infos);
    if (status == FAR_OK && mine.status == FAR_OK) {
        *must_agree = true;
        merge_settings(job, infos);
        number_nodes(job, infos);
        measure_oversubscription(job, infos);
        status = connect_neighbours(job, infos, listener);
    } else if (listener >= 0) {
        close(listener);
    }
    free(infos);
    return status;
}

void wireup_close(far_job *job)
{
    neighbours_close(job);
    segment_remove(job->peers.segment);
    free(job->peers.neighbours);
    free((void *)job->peers.map.tables);
}
