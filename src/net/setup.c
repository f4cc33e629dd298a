/* Choosing one transport for the whole job, and opening and closing its ports. */
#include "net/setup.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "core/tsan.h"
#include "net/card.h"
#include "net/heartbeat.h"
#include "net/registration.h"
#include "net/rendezvous.h"
#include "transport/choice.h"
#include "transport/loader.h"

#define CLASSES "/sys/class"
/* A rail pins buffers and pieces of its own, so it is opened only if so much more can be pinned. */
#define ROOM_FOR_A_RAIL (512 * MIB)
#define LONGEST_WAIT_FOR_TURN (10 * SECOND)

/* The attempts with each choice of transport, in order. At first, neighbours that have the same
 * nearest cards take them in turn. If those do not reach each other, the cards may be on separate
 * networks, so attempt SAME_CARDS + n has every process start from its nth card. In the end the
 * module chooses. */
enum { NEAREST_CARDS, SAME_CARDS, ANY_CARD = SAME_CARDS + MAX_RAILS, ATTEMPTS_EACH };

static int open_next_port(void *argument)
{
    far_job *job = argument;
    struct network *network = job->network;
    int index = network->port_count;
    struct port_state *port_state = &network->ports[index];
    const struct module *module;
    sparse_init(&port_state->next_out, job->size, sizeof(uint16_t));
    port_state->rail = index < network->rails ? index : 0;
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

/* ---- Opening ---- */

static enum rdma_hosts rdma_of(const far_job *job)
{
    return job->peers.all_have_rdma  ? RDMA_ON_ALL
           : job->peers.any_has_rdma ? RDMA_ON_SOME
                                     : RDMA_NOWHERE;
}

static int list_choices(const far_job *job, struct transport_choice *choices)
{
    return transport_choices(job->settings.transport, rdma_of(job), getenv("UCX_TLS"), choices);
}

static uint8_t plan_of(const far_job *job)
{
    return (uint8_t)(1 | job->peers.on_one_host << 1 | (int)rdma_of(job) << 2 |
                     job->settings.transport << 4);
}

static uint64_t name_of(const struct port *port)
{
    return hash_add_text(port->has_card, port->name);
}

/* `card` may be NULL, which leaves the choice to the module. */
static int open_first_rail(far_job *job, const char *card)
{
    job->network->rails = 1;
    job->network->request.interface = card;
    TRY(thread_call_with_stack(open_next_port, job));
    const struct port *port = job->network->ports[0].port;
    if (port->has_card)
        TRY(registration_check_limit(job));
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

static int open_next_rail(far_job *job, const char *card)
{
    struct network *network = job->network;
    const struct port *first = network->ports[0].port;
    if (!first->has_card || network->rails >= job->settings.rails ||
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

/* Takes the set's cards from `turn` on, for as many rails as work. */
static int open_rails(far_job *job, uint32_t set, int turn)
{
    struct network *network = job->network;
    TRY(open_first_rail(job, card_in_turn(&network->cards, set, turn)));
    int rails = 1;
    while (rails < MAX_RAILS && rails < __builtin_popcount(set) &&
           open_next_rail(job, card_in_turn(&network->cards, set, turn + rails)) == FAR_OK)
        rails++;
    keep_rails(network, rails);
    return FAR_OK;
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

/* Counts the earlier neighbours that have the same nearest cards. Only the balance depends on the
 * result, so a neighbour that never publishes its cards is left out. */
static int find_turn(far_job *job)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        memset(&cpus, 0xff, sizeof cpus);
    if (job->inbox->nearest_cards == 0)
        job->inbox->nearest_cards = cards_nearest(CLASSES, &job->network->cards, &cpus);
    int64_t deadline = clock_ns() + LONGEST_WAIT_FOR_TURN;
    int turn = 0;
    for (int i = 0; i < job->peers.self; i++) {
        while (job->peers.inboxes[i].nearest_cards == 0 && clock_ns() < deadline)
            sleep_for(MILLISECOND);
        turn += job->peers.inboxes[i].nearest_cards == job->inbox->nearest_cards;
    }
    return turn;
}

static int make_attempt(far_job *job, const struct transport_choice *choice, int kind)
{
    struct network *network = job->network;
    const struct cards *cards = &network->cards;
    network->transport = choice->transport;
    network->request.needs_hardware = choice->needs_hardware;
    network->request.needs_rma = choice->needs_rma;
    if (kind == ANY_CARD)
        return open_first_rail(job, cards->are_listed ? cards->names[0] : NULL);
    if (!job->peers.all_have_rdma || !has_cards_to_choose(job, choice))
        return FAR_ERR_UNSUPPORTED;
    network->request.needs_hardware |= !cards->are_listed;
    if (kind == NEAREST_CARDS) {
        int turn = find_turn(job);
        return open_rails(job, job->inbox->nearest_cards, turn);
    }
    int turn = kind - SAME_CARDS;
    return cards->count > 1 && turn < cards->count ? open_rails(job, cards_all(cards), turn)
                                                   : FAR_ERR_UNSUPPORTED;
}

/* After a failure to open. It skips SAME_CARDS, which are of use only after a failed trial. */
static int next_attempt(int attempt)
{
    int kind = attempt % ATTEMPTS_EACH;
    return kind == ANY_CARD ? attempt + 1 : attempt - kind + ANY_CARD;
}

static int choose(far_job *job, int attempt, struct offer *offer)
{
    struct network *network = job->network;
    struct transport_choice choices[MAX_TRANSPORT_CHOICES];
    int end = list_choices(job, choices) * ATTEMPTS_EACH;
    for (; attempt < end; attempt = next_attempt(attempt)) {
        if (make_attempt(job, &choices[attempt / ATTEMPTS_EACH], attempt % ATTEMPTS_EACH) == FAR_OK)
            break;
        keep_rails(network, 0);
    }
    offer->least = offer->most = (uint8_t)attempt;
    if (attempt == end) {
        offer->plan = plan_of(job);
        return FAR_ERR_UNSUPPORTED;
    }
    offer->name = name_of(network->ports[0].port);
    offer->card =
        hash_add_text(0, network->request.interface ? network->request.interface : "") | 1;
    offer->card_atomics = job->card_atomics;
    offer->rails = (uint8_t)network->rails;
    return FAR_OK;
}

static int make_entry(far_job *job)
{
    struct network *network = job->network;
    struct contact contact;
    memset(&contact, 0, sizeof contact);
    TRY(heartbeat_listen(job, &contact));
    size_t each = 0;
    for (int rail = 0; rail < network->rails; rail++)
        each = max_size(each, round_up(network->ports[rail].port->address_size, 8));
    contact.address_words = each / 8 & 0x3fff;
    if (contact.address_words != each / 8)
        return fail(FAR_ERR_UNSUPPORTED, "the network's address has %zu bytes", each);
    size_t head = contact_size(&contact);
    network->entry_size = (uint32_t)(head + (size_t)network->rails * each);
    network->entry = memcpy(allocate_zeroed(network->entry_size), &contact, head);
    for (int rail = 0; rail < network->rails; rail++) {
        const struct port *port = network->ports[rail].port;
        memcpy(network->entry + head + (size_t)rail * each, port->address, port->address_size);
    }
    return FAR_OK;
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
        .wants_atomics = job->settings.atomics == ATOMICS_CARD,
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

int network_open(far_job *job, const struct network_search *search, struct offer *offer)
{
    TRY(prepare(job));
    TRY(choose(job, search->first, offer));
    card_open(job);
    TRY(make_entry(job));
    offer->plan = plan_of(job);
    return FAR_OK;
}

/* ---- Agreeing ---- */

/* The thread's message says why the earlier attempts have failed. */
static int go_on_from(const far_job *job, int attempt, int nodes, struct network_search *search)
{
    struct transport_choice choices[MAX_TRANSPORT_CHOICES];
    int count = list_choices(job, choices);
    search->first = attempt;
    if (attempt < count * ATTEMPTS_EACH)
        return FAR_ERR_BUSY;
    return fail(FAR_ERR_UNSUPPORTED,
                "the job spans %d nodes, and no network is usable. Tried %s: %s", nodes,
                transport_name(choices[count - 1].transport), far_error_message());
}

int network_judge(far_job *job, const struct offer *all, int nodes, struct network_search *search)
{
    struct network *network = job->network;
    if (all->plan != plan_of(job))
        return go_on_from(job, 0, nodes, search);
    if (all->least < all->most || all->rails == 0)
        return go_on_from(job, all->most, nodes, search);
    if (all->differs >= 0) {
        const struct port *port = network->ports[0].port;
        error_describe("process %d has %s, and process %d has something else", job->rank,
                       port->name, name_of(port) == all->name ? all->differs : all->process);
        return go_on_from(job, next_attempt(all->most), nodes, search);
    }
    search->first = all->most;
    job->card_atomics = all->card_atomics;
    network->reads_back = all->card == 0;
    keep_rails(network, all->rails);
    return FAR_OK;
}

static void explain_choice(const far_job *job, int index)
{
    const struct network *network = job->network;
    const struct port_state *ports = network->ports;
    struct transport_choice choices[MAX_TRANSPORT_CHOICES];
    list_choices(job, choices);
    if (job->rank == 0)
        say("%d nodes, joined by %s (%s on %s), because %s", job->peers.map.node_count,
            transport_name(network->transport), ports[0].port->name, ports[0].port->device,
            choices[index].why);
    for (int rail = 0; network->cards.count > 1 && ports->port->has_card && rail < network->rails;
         rail++)
        say("process %d has rail %d on %s", job->rank, rail, ports[rail].port->device);
}

int network_confirm(far_job *job, struct network_search *search, reach_agree_fn *agree,
                    void *argument)
{
    struct network *network = job->network;
    int choice = search->first / ATTEMPTS_EACH;
    int kind = search->first % ATTEMPTS_EACH;
    /* The module may well have chosen cards that have just failed. */
    if (kind != ANY_CARD || search->timed_out & 1U << choice) {
        int reached = reach_count_rails(job, agree, argument);
        TRY(reached);
        if (reached < network->rails && job->rank == 0)
            say("warning: over %s, %s. FARSIDE_INTERFACE can name the cards to use",
                transport_name(network->transport), far_error_message());
        if (reached == 0) {
            /* Each card in turn takes long, and has failed already under any earlier library. */
            search->timed_out |= 1U << choice;
            int next =
                search->timed_out == 1U << choice ? search->first + 1 : next_attempt(search->first);
            return go_on_from(job, next, job->peers.map.node_count, search);
        }
        keep_rails(network, reached);
    }
    network->reads_back |= network->rails > 1;
    if (job->settings.debug)
        explain_choice(job, choice);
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
    free(network->entry);
    free(network);
    job->network = NULL;
}
