/* Creating a node area, and arriving and waiting in its rounds. */
#include "collective/node_area.h"
#include "base/sleep.h"
#include "core/job.h"
#include "core/liveness.h"
#include "memory/pool.h"
#include "progress/tagged.h"
#include <sched.h>
#include <stdlib.h>

/* A payload that does not fit in its slot goes in a spill area. That is sized for one member's
 * share of SHORT_FOLD_IN_ALL, and for an all-to-all with blocks of SHORT_BLOCK. Its pages take
 * memory only once they are used. */
enum { SHORT_FOLD_IN_ALL = 32 * KIB, SHORT_BLOCK = 16 };

#define ANNOUNCEMENT_PATIENCE (100 * MILLISECOND)

static size_t slot_count(const struct node_area *area)
{
    return 2 * (size_t)area->set_size;
}

static size_t counter_count(const struct node_area *area)
{
    return (size_t)(area->set_size - area->local_size);
}

static size_t node_area_size(const struct node_area *area)
{
    return round_up(sizeof *area->head +
                        slot_count(area) * (sizeof(struct slot) + area->spill_size) +
                        counter_count(area) * sizeof(struct arrival_count) +
                        (size_t)area->set_size * sizeof(struct vertex),
                    page_size());
}

static void lay_out(struct node_area *area, void *memory)
{
    area->head = memory;
    area->slots = area->head->slots;
    area->arrival_counts = (struct arrival_count *)(area->slots + slot_count(area));
    area->spills = (char *)(area->arrival_counts + counter_count(area));
    area->tree = (void *)(area->spills + slot_count(area) * area->spill_size);
}

static int create(struct node_area *area)
{
    void *memory;
    TRY(pool_reserve(node_area_size(area), 0, &memory));
    lay_out(area, memory);
    if (!node_area_counts_arrivals(area))
        return FAR_OK;
    const struct peers *peers = &area->team->job->peers;
    int *neighbours = malloc((size_t)area->local_size * sizeof *neighbours);
    if (!neighbours)
        return fail_memory("a team's collectives");
    for (int i = 0; i < area->local_size; i++)
        neighbours[i] =
            neighbour_of(peers, team_process(area->team, team_local_member(area->team, i)));
    int status = node_tree_build(peers, neighbours, area->local_size, area->tree);
    free(neighbours);
    return status;
}

/* The other members are waiting for the address, so a failure is sent too, as a null address. */
static int create_and_share(struct node_area *area)
{
    int status = create(area);
    uint64_t address = status == FAR_OK ? (uintptr_t)area->head : 0;
    TRY(tagged_broadcast_in_node(area->team, &address, sizeof address));
    return status;
}

static int receive_and_map(struct node_area *area)
{
    uint64_t address;
    char *local = NULL;
    TRY(tagged_broadcast_in_node(area->team, &address, sizeof address));
    if (address)
        TRY(node_area_map(area, 0, address, node_area_size(area), &local));
    if (local)
        lay_out(area, local);
    return FAR_OK;
}

static size_t spill_size_near(size_t size)
{
    return min_size(round_up(max_size(size, 1), CACHE_PAIR), LARGEST_SPILL);
}

int node_area_open(struct node_area *area)
{
    size_t local_size = (size_t)area->local_size;
    area->longest_short_fold = spill_size_near(SHORT_FOLD_IN_ALL / local_size);
    area->spill_size =
        max_size(area->longest_short_fold, spill_size_near(SHORT_BLOCK * local_size));
    area->set_size =
        node_area_counts_arrivals(area) ? (int)node_tree_size(area->local_size) : area->local_size;
    int status = FAR_OK;
    if (area->local_size > 1)
        status = area->local_rank == 0 ? create_and_share(area) : receive_and_map(area);
    return tagged_agree(area->team, status);
}

void node_area_close(struct node_area *area)
{
    if (area->head && area->local_rank == 0)
        pool_release(area->head, node_area_size(area));
    else if (area->head)
        node_area_unmap(area, 0, (char *)area->head);
}

int node_area_map(const struct node_area *area, int local_rank, uint64_t address, size_t size,
                  char **local)
{
    far_team *team = area->team;
    return job_map(team->job, team_process(team, team_local_member(area->team, local_rank)),
                   address, size, local);
}

void node_area_unmap(const struct node_area *area, int local_rank, const char *local)
{
    job_unmap(area->team->job, team_process(area->team, team_local_member(area->team, local_rank)),
              local);
}

/* Each addition acquires the earlier arrivals and releases them to the next. The reset can be
 * relaxed: nobody adds again before the root is published, which releases it. */
int node_area_climb(struct node_area *area, int vertex)
{
    int parent = area->tree[vertex].parent;
    if (parent == NO_VERTEX)
        return NO_VERTEX;
    _Atomic int *arrived = &area->arrival_counts[parent - area->local_size].arrived;
    if (atomic_fetch_add_explicit(arrived, 1, memory_order_acq_rel) !=
        area->tree[parent].children - 1)
        return NO_VERTEX;
    atomic_store_explicit(arrived, 0, memory_order_relaxed);
    return parent;
}

static uint64_t stamp_of(const struct node_area *area, int local_rank)
{
    return atomic_load_explicit(&area->slots[local_rank].stamp, memory_order_acquire);
}

/* A slot's stamp is of this round or of two rounds ago, so the round number may safely wrap. */
static bool has_arrived(const struct node_area *area, int local_rank)
{
    return (uint32_t)stamp_of(area, local_rank) == (uint32_t)area->stamp;
}

/* Sequentially consistent, to pair node_area_begin_writing with node_area_give_up. */
static uint64_t failure_of(const struct node_area *area)
{
    return atomic_load(&area->head->failure);
}

static COLD int report_failure(const struct node_area *area)
{
    int code = -(int)(uint32_t)failure_of(area);
    if (code == FAR_ERR_PEER) {
        /* Poll liveness as the other member did, so that the error names the dead process. */
        liveness_poll(area->team->job, clock_ns());
        TRY(liveness_check_team(area->team));
    }
    return fail(code, "%s cannot finish, because rank %d gave up: %s", area->call,
                (int)(failure_of(area) >> 32), far_strerror(code));
}

int node_area_check(const struct node_area *area, int local_rank)
{
    if (local_rank == area->local_rank || LIKELY(stamp_of(area, local_rank) == area->stamp))
        return FAR_OK;
    return fail(FAR_ERR_ARGUMENT,
                "rank %d is in %s, but another member made a different collective call, or gave "
                "a different size, type, operation or root",
                area->team->rank, area->call);
}

/* True if every process that shares this core has arrived, so that yielding would help nobody. */
static bool is_last_on_its_core(const struct node_area *area)
{
    const far_job *job = area->team->job;
    if (!job->peers.oversubscribed || area->local_size < job->peers.neighbour_count ||
        node_area_counts_arrivals(area))
        return false;
    struct slot *hints = area->head->slots;
    int core = sched_getcpu();
    if (atomic_load_explicit(&hints[area->local_rank].core, memory_order_relaxed) != core)
        atomic_store_explicit(&hints[area->local_rank].core, core, memory_order_relaxed);
    for (int local_rank = 0; local_rank < area->local_size; local_rank++)
        if (atomic_load_explicit(&hints[local_rank].core, memory_order_relaxed) == core &&
            !has_arrived(area, local_rank))
            return false;
    return true;
}

static int await_stamp(struct node_area *area, int local_rank)
{
    bool is_member = local_rank < area->local_size;
    int status;
    WAIT_UNTIL(
        status, has_arrived(area, local_rank) || failure_of(area), .job = area->team->job,
        .what = area->call, .team = area->team, .eventcount = &area->head->eventcount,
        .eager = is_last_on_its_core(area), .is_collective = true,
        .peer_plus_one =
            is_member ? 1 + team_process(area->team, team_local_member(area->team, local_rank)) : 0,
        .timed = !is_member, .timeout_ns = ANNOUNCEMENT_PATIENCE);
    return status;
}

int node_area_wait_for(struct node_area *area, int local_rank)
{
    if (stamp_of(area, local_rank) == area->stamp)
        return FAR_OK;
    int status;
    /* If the announcement is late, wait for each member in turn, to detect one that has left. */
    while ((status = await_stamp(area, local_rank)) == FAR_ERR_TIMEOUT)
        for (int member = 0; member < area->local_size; member++)
            TRY(await_stamp(area, member));
    TRY(status);
    return has_arrived(area, local_rank) ? node_area_check(area, local_rank) : report_failure(area);
}

int node_area_wait_all(struct node_area *area)
{
    if (node_area_counts_arrivals(area)) {
        TRY(node_area_wait_for(area, area->local_size));
    } else {
        for (int local_rank = 0; local_rank < area->local_size; local_rank++)
            if (local_rank != area->local_rank)
                TRY(node_area_wait_for(area, local_rank));
    }
    area->unsettled = false;
    /* The last to arrive gets here without waiting, so the wake-up's fence delays nobody else. */
    node_area_wake(area);
    return FAR_OK;
}

int node_area_barrier(struct node_area *area)
{
    TRY(node_area_begin(area));
    node_area_arrive(area);
    return node_area_wait_all(area);
}

int node_area_begin_writing(struct node_area *area)
{
    atomic_store(&area->head->slots[area->local_rank].writing, true);
    if (!failure_of(area))
        return FAR_OK;
    node_area_end_writing(area);
    return report_failure(area);
}

void node_area_end_writing(struct node_area *area)
{
    /* Pairs with the load in node_area_give_up. */
    atomic_store_explicit(&area->head->slots[area->local_rank].writing, false,
                          memory_order_release);
}

void node_area_give_up(struct node_area *area, int status)
{
    if (!area->head)
        return;
    far_job *job = area->team->job;
    uint64_t none = 0;
    atomic_compare_exchange_strong(&area->head->failure, &none,
                                   (uint64_t)area->team->rank << 32 | (uint32_t)-status);
    eventcount_signal(&area->head->eventcount);
    for (int local_rank = 0; local_rank < area->local_size; local_rank++) {
        _Atomic bool *writing = &area->head->slots[local_rank].writing;
        int process = team_process(area->team, team_local_member(area->team, local_rank));
        int waited;
        WAIT_UNTIL(waited, !atomic_load(writing) || job_is_dead(job, process), .job = job,
                   .what = area->call);
        if (waited != FAR_OK)
            return;
    }
}
