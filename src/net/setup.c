/* Choosing one transport for the whole job, and opening and closing its ports. */
#include "net/setup.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "boot/agree.h"
#include "core/tsan.h"
#include "net/card.h"
#include "net/heartbeat.h"
#include "net/registration.h"
#include "net/rendezvous.h"
#include "transport/choice.h"
#include "transport/loader.h"

struct offer {
    uint64_t name, address_size;
};

static int open_next_port(void *argument)
{
    far_job *job = argument;
    struct network *network = job->network;
    int index = network->port_count;
    struct port_state *port_state = &network->ports[index];
    const struct module *module;
    sparse_init(&port_state->next_out, job->size, sizeof(uint16_t));
    network->request.first = index > 0 ? network->ports[0].port : NULL;
    tsan_ignore_begin();
    int status =
        module_open_port(network->transport, &network->request, &module, &port_state->port);
    tsan_ignore_end();
    TRY(status);
    if (index == 0)
        network->module = module;
    pthread_mutex_init(&port_state->lock, NULL);
    list_init(&port_state->cache.idle);
    atomic_store(&network->port_count, index + 1);
    return FAR_OK;
}

static int close_ports(void *argument)
{
    struct network *network = argument;
    while (network->port_count > 0) {
        struct port_state *port_state = &network->ports[--network->port_count];
        network->module->close(port_state->port);
        pthread_mutex_destroy(&port_state->lock);
        sparse_free(&port_state->next_out);
    }
    return FAR_OK;
}

static void close_all_ports(struct network *network)
{
    if (thread_call_with_stack(close_ports, network) != FAR_OK)
        close_ports(network);
}

int network_pick_port(far_job *job)
{
    struct network *network = job->network;
    int limit = job->settings.ports < 1 ? 1 : job->settings.ports;
    pthread_mutex_lock(&job->objects.lock);
    int index = network->threads_seen++ % (limit < MAX_PORTS ? limit : MAX_PORTS);
    if (index > network->port_count ||
        (index == network->port_count && thread_call_with_stack(open_next_port, job) != FAR_OK))
        index = 0; /* sharing the first port is slower, but works */
    pthread_mutex_unlock(&job->objects.lock);
    network_alert_agent(job);
    return index;
}

/* Collective. */
static int compare_offers(far_job *job, struct boot *boot)
{
    struct network *network = job->network;
    const struct port *port = network->ports[0].port;
    struct offer mine = {hash_add_text(port->has_card, port->name), port->address_size};
    struct offer *offers = allocate_or_wait((size_t)job->size * sizeof *offers);
    int status = boot->allgather(boot, &mine, offers, sizeof mine);

    network->address_size = 0;
    for (int i = 0; status == FAR_OK && i < job->size; i++) {
        network->address_size =
            max_size(network->address_size, round_up(offers[i].address_size, 8));
        if (offers[i].name != mine.name)
            status =
                fail(FAR_ERR_UNSUPPORTED, "process %d has %s, and process %d has something else",
                     job->rank, port->name, i);
    }
    free(offers);
    return status;
}

/* Collective. */
static int exchange_addresses(far_job *job, struct boot *boot)
{
    struct network *network = job->network;
    const struct port *port = network->ports[0].port;
    char *mine = allocate_zeroed(network->address_size);
    network->addresses = allocate_or_wait((size_t)job->size * network->address_size);
    memcpy(mine, port->address, port->address_size);
    int status = boot->allgather(boot, mine, network->addresses, network->address_size);
    free(mine);
    return status;
}

/* Collective. */
static int choose(far_job *job, struct boot *boot)
{
    struct network *network = job->network;
    struct transport_choice choices[MAX_TRANSPORT_CHOICES];
    enum rdma_hosts rdma = job->peers.all_have_rdma  ? RDMA_ON_ALL
                           : job->peers.any_has_rdma ? RDMA_ON_SOME
                                                     : RDMA_NOWHERE;
    int count = transport_choices(job->settings.transport, rdma, getenv("UCX_TLS"), choices);
    for (const struct transport_choice *choice = choices; choice < choices + count; choice++) {
        network->transport = choice->transport;
        network->request.needs_hardware = choice->needs_hardware;
        network->request.needs_rma = choice->needs_rma;
        int status = boot_agree(boot, thread_call_with_stack(open_next_port, job));
        if (status == FAR_OK)
            status = compare_offers(job, boot);
        if (status == FAR_OK && job->settings.debug && job->rank == 0)
            say("%d nodes, joined by %s (%s on %s), because %s", job->peers.map.node_count,
                transport_name(choice->transport), network->ports[0].port->name,
                network->ports[0].port->device, choice->why);
        if (status == FAR_OK || status == FAR_ERR_PEER)
            return status;
        close_all_ports(network);
    }
    return fail(FAR_ERR_UNSUPPORTED,
                "the job spans %d nodes, and no network is usable. Tried %s: %s",
                job->peers.map.node_count, transport_name(network->transport), far_error_message());
}

static int prepare(far_job *job)
{
    struct network *network = job->network = allocate_apart(sizeof *network);
    if (!network)
        return fail_memory("the network");
    list_init(&network->early);
    network->request = (struct port_request){
        .interface =
            job->settings.interface && *job->settings.interface ? job->settings.interface : NULL,
        .loopback_only = job->peers.on_one_host,
        .rank = job->rank,
        .processes = job->size,
        .describe = error_describe,
    };
    network->doorbell = doorbell_listen(&job->inbox->doorbell);
    TRY(network->doorbell);
    rendezvous_open(job);
    sparse_init(&network->next_in, job->size, MAX_PORTS * sizeof(_Atomic uint16_t));
    return heartbeat_open(job);
}

int network_open(far_job *job, struct boot *boot)
{
    TRY(boot_agree(boot, prepare(job)));
    TRY(choose(job, boot));
    card_open(job);
    return exchange_addresses(job, boot);
}

void network_close(far_job *job)
{
    struct network *network = job->network;
    if (!network)
        return;
    card_close_registrations(job);
    for (int i = 0; i < network->port_count; i++)
        registrations_close_idle(job, &network->ports[i]);
    close_all_ports(network);
    card_close(job);
    heartbeat_close(job);
    LIST_EACH (item, &network->early)
        free(item);
    if (network->doorbell >= 0)
        close(network->doorbell);
    sparse_free(&network->next_in);
    sparse_free(&network->rendezvous_peers);
    free(network->addresses);
    free(network);
    job->network = NULL;
}
