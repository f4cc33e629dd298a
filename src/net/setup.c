/* Choosing one transport for the whole job, and opening and closing its ports. */
#include "net/setup.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "boot/agree.h"
#include "core/tsan.h"
#include "net/card.h"
#include "net/heartbeat.h"
#include "net/reach.h"
#include "net/registration.h"
#include "net/rendezvous.h"
#include "transport/choice.h"
#include "transport/loader.h"

#define CLASSES "/sys/class"
/* A rail pins buffers and pieces of its own, so it is opened only if this much more can be pinned.
 */
#define ROOM_FOR_A_RAIL (512 * MIB)

struct offer {
    uint64_t name;
    uint32_t address_size;
    uint16_t card_atomics, wants_atomics;
};

static int open_next_port(void *argument)
{
    far_job *job = argument;
    struct network *network = job->network;
    int index = network->port_count;
    struct port_state *port_state = &network->ports[index];
    const struct module *module;
    sparse_init(&port_state->next_out, job->size, sizeof(uint16_t));
    network->request.first = index >= network->rails ? network->ports[0].port : NULL;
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

/* Closes all but the ports of the rails. */
static int close_ports(void *argument)
{
    struct network *network = argument;
    while (network->port_count > network->rails) {
        struct port_state *port_state = &network->ports[--network->port_count];
        network->module->close(port_state->port);
        pthread_mutex_destroy(&port_state->lock);
        sparse_free(&port_state->next_out);
    }
    return FAR_OK;
}

static void keep_rails(struct network *network, int rails)
{
    network->rails = rails;
    if (thread_call_with_stack(close_ports, network) != FAR_OK)
        close_ports(network);
}

int network_pick_port(far_job *job)
{
    struct network *network = job->network;
    int limit = job->settings.ports < 1 ? 1 : job->settings.ports;
    pthread_mutex_lock(&job->objects.lock);
    int others = network->rails - 1; /* the other rails' ports, which follow the first */
    int index = network->threads_seen++ % (limit < MAX_PORTS - others ? limit : MAX_PORTS - others);
    index += index > 0 ? others : 0;
    if (index > network->port_count ||
        (index == network->port_count && thread_call_with_stack(open_next_port, job) != FAR_OK))
        index = 0; /* sharing the first port is slower, but works */
    pthread_mutex_unlock(&job->objects.lock);
    network_alert_agent(job);
    return index;
}

static int open_first_port(far_job *job)
{
    TRY(thread_call_with_stack(open_next_port, job));
    const struct port *port = job->network->ports[0].port;
    if (job->settings.atomics == ATOMICS_CARD && port->atomics == CARD_ATOMICS_NONE)
        return fail(FAR_ERR_UNSUPPORTED,
                    "FARSIDE_ATOMICS is card, but %s on %s leaves atomics to the processor",
                    port->name, port->device);
    bool is_used =
        job->settings.atomics == ATOMICS_CARD ||
        (job->settings.atomics == ATOMICS_AUTO && port->atomics == CARD_ATOMICS_COHERENT);
    job->card_atomics = (uint8_t)(is_used ? port->atomics : CARD_ATOMICS_NONE);
    return FAR_OK;
}

/* Collective. */
static int compare_offers(far_job *job, struct boot *boot)
{
    struct network *network = job->network;
    const struct port *port = network->ports[0].port;
    struct offer mine = {hash_add_text(port->has_card, port->name), (uint32_t)port->address_size,
                         job->card_atomics, network->request.wants_atomics};
    for (int rail = 1; rail < network->rails; rail++)
        if (network->ports[rail].port->address_size > mine.address_size)
            mine.address_size = (uint32_t)network->ports[rail].port->address_size;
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
        else if (offers[i].wants_atomics != mine.wants_atomics)
            status = fail(FAR_ERR_SETTING,
                          "FARSIDE_ATOMICS is card on process %d, but not on process %d",
                          mine.wants_atomics ? job->rank : i, mine.wants_atomics ? i : job->rank);
        job->card_atomics = (uint8_t)min_size(job->card_atomics, offers[i].card_atomics);
    }
    free(offers);
    return status;
}

/* Collective. */
static int exchange_addresses(far_job *job, struct boot *boot)
{
    struct network *network = job->network;
    size_t each = network->address_size;
    network->address_size *= (size_t)network->rails;
    char *mine = allocate_zeroed(network->address_size);
    for (int i = 0; i < MAX_PORTS; i++)
        network->ports[i].address_offset = i < network->rails ? (size_t)i * each : 0;
    for (struct port_state *at = network->ports; at < network->ports + network->rails; at++)
        memcpy(mine + at->address_offset, at->port->address, at->port->address_size);
    free(network->addresses);
    network->addresses = allocate_or_wait((size_t)job->size * network->address_size);
    int status = boot->allgather(boot, mine, network->addresses, network->address_size);
    free(mine);
    return status;
}

/* Collective. `card` may be NULL, which leaves the choice to the module. */
static int open_first_rail(far_job *job, struct boot *boot, const char *card)
{
    job->network->rails = 1;
    job->network->request.interface = card;
    return boot_agree(boot, open_first_port(job));
}

static int open_next_rail(far_job *job, const char *card)
{
    struct network *network = job->network;
    const struct port *first = network->ports[0].port;
    if (!card || !first->has_card || network->rails >= job->settings.rails ||
        !registration_is_affordable(ROOM_FOR_A_RAIL))
        return FAR_ERR_UNSUPPORTED;
    const char *first_card = network->request.interface;
    network->request.interface = card;
    int rail = network->rails++;
    int status = thread_call_with_stack(open_next_port, job);
    network->request.interface = first_card;
    TRY(status);
    const struct port *port = network->ports[rail].port;
    return port->has_card && strcmp(port->name, first->name) == 0 ? FAR_OK : FAR_ERR_UNSUPPORTED;
}

/* Collective. Returns FAR_ERR_TIMEOUT if not even the first rail joins all processes. */
static int keep_reaching_rails(far_job *job, struct boot *boot)
{
    struct network *network = job->network;
    int reached = reach_count_rails(job, boot);
    TRY(reached);
    if (reached < network->rails && job->rank == 0)
        say("warning: over %s, %s. FARSIDE_INTERFACE can name the cards to use",
            transport_name(network->transport), far_error_message());
    keep_rails(network, reached);
    return reached > 0 ? FAR_OK : FAR_ERR_TIMEOUT;
}

/* Collective. Takes the set's cards from `turn` on, and keeps as many rails as work on every
 * process. */
static int open_rails(far_job *job, struct boot *boot, uint32_t set, int turn)
{
    struct network *network = job->network;
    TRY(open_first_rail(job, boot, card_in_turn(&network->cards, set, turn)));
    int rails = 1;
    for (; rails < MAX_RAILS; rails++) {
        const char *card = rails < __builtin_popcount(set)
                               ? card_in_turn(&network->cards, set, turn + rails)
                               : NULL;
        int status = boot_agree(boot, open_next_rail(job, card));
        if (status == FAR_ERR_PEER)
            return status;
        if (status != FAR_OK)
            break;
    }
    keep_rails(network, rails);
    TRY(compare_offers(job, boot));
    TRY(exchange_addresses(job, boot));
    return keep_reaching_rails(job, boot);
}

/* UCX chooses among cards and stripes by itself if it is told to. */
static bool has_cards_to_choose(const far_job *job, const struct transport_choice *choice)
{
    const struct cards *cards = &job->network->cards;
    if (cards->are_listed)
        return cards->count > 1;
    if (choice->transport == TRANSPORT_TCP ||
        (choice->transport == TRANSPORT_UCX &&
         (!choice->needs_hardware || getenv("UCX_NET_DEVICES") || getenv("UCX_MAX_RMA_RAILS"))))
        return false;
    return cards->count > 1 || (cards->count == 1 && job->peers.on_one_host);
}

/* Collective. Neighbours that have the same nearest cards take them in turn. If those do not reach
 * each other, the cards may be on separate networks, so all processes try the same ones. */
static int open_cards(far_job *job, struct boot *boot, const struct transport_choice *choice)
{
    struct network *network = job->network;
    const struct cards *cards = &network->cards;
    bool has_choice = has_cards_to_choose(job, choice);
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        memset(&cpus, 0xff, sizeof cpus);
    if (has_choice && job->inbox->nearest_cards == 0)
        job->inbox->nearest_cards = cards_nearest(CLASSES, cards, &cpus);
    TRY(boot_agree(boot, has_choice ? FAR_OK : FAR_ERR_UNSUPPORTED));
    int turn = 0;
    for (int i = 0; i < job->peers.self; i++)
        turn += job->peers.inboxes[i].nearest_cards == job->inbox->nearest_cards;
    network->request.needs_hardware |= !cards->are_listed;
    int status = open_rails(job, boot, job->inbox->nearest_cards, turn);
    network->reads_back = status == FAR_OK && cards->count > 1;
    for (turn = 0; status == FAR_ERR_TIMEOUT && turn < MAX_RAILS; turn++) {
        TRY(boot_agree(boot, cards->count > 1 && turn < cards->count ? FAR_OK : FAR_ERR_TIMEOUT));
        status = open_rails(job, boot, cards_all(cards), turn);
        network->reads_back = status == FAR_OK && network->rails > 1;
    }
    return status;
}

/* Collective. */
static int try_choice(far_job *job, struct boot *boot, const struct transport_choice *choice)
{
    struct network *network = job->network;
    network->transport = choice->transport;
    network->request.needs_hardware = choice->needs_hardware;
    network->request.needs_rma = choice->needs_rma;
    int status = job->peers.all_have_rdma ? open_cards(job, boot, choice) : FAR_ERR_UNSUPPORTED;
    if (status == FAR_OK || status == FAR_ERR_PEER)
        return status;
    keep_rails(network, 0);
    network->request.needs_hardware = choice->needs_hardware;
    TRY(open_first_rail(job, boot, network->cards.are_listed ? network->cards.names[0] : NULL));
    TRY(compare_offers(job, boot));
    TRY(exchange_addresses(job, boot));
    /* The module may well have chosen cards that have just failed. */
    return status == FAR_ERR_TIMEOUT ? keep_reaching_rails(job, boot) : FAR_OK;
}

static void explain_choice(const far_job *job, const struct transport_choice *choice)
{
    const struct network *network = job->network;
    const struct port_state *ports = network->ports;
    if (job->rank == 0)
        say("%d nodes, joined by %s (%s on %s), because %s", job->peers.map.node_count,
            transport_name(choice->transport), ports[0].port->name, ports[0].port->device,
            choice->why);
    for (int rail = 0; network->cards.count > 1 && ports->port->has_card && rail < network->rails;
         rail++)
        say("process %d has rail %d on %s", job->rank, rail, ports[rail].port->device);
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
        int status = try_choice(job, boot, choice);
        if (status == FAR_OK && job->settings.debug)
            explain_choice(job, choice);
        if (status == FAR_OK || status == FAR_ERR_PEER || status == FAR_ERR_SETTING)
            return status;
        keep_rails(network, 0);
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
    const char *interface = job->settings.interface;
    if ((interface && *interface) || job->peers.all_have_rdma)
        cards_find(CLASSES, interface && *interface ? interface : NULL, &network->cards);
    network->request = (struct port_request){
        .loopback_only = job->peers.on_one_host,
        .wants_atomics = job->settings.atomics == ATOMICS_CARD,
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
    return FAR_OK;
}

void network_close(far_job *job)
{
    struct network *network = job->network;
    if (!network)
        return;
    card_close_registrations(job);
    for (int i = 0; i < network->port_count; i++)
        registrations_close_idle(job, &network->ports[i]);
    keep_rails(network, 0);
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
