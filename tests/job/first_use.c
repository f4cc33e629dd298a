/* What a region costs before it is used, and what a first use does. The library's parts are linked
 * in, so that the test can count and refuse its mappings, and count its messages. */
#include "collective/word_lock.h"
#include "core/region.h"
#include "net/messages.h"
#include "support/stop.h"
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>

#undef COUNT_OF
#undef KIB
#undef MIB
#undef MILLISECOND
#include "support/world.h"

enum { THREADS = 4, WORDS = 8 };

static _Atomic int mappings, mappings_until_refusal, sent_to_other_nodes;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
__typeof__(job_map) __real_job_map, __wrap_job_map;
__typeof__(job_unmap) __real_job_unmap, __wrap_job_unmap;
__typeof__(net_send) __real_net_send, __wrap_net_send;

int __wrap_job_map(far_job *of, int process, uint64_t address, size_t size, char **local)
{
    if (mappings_until_refusal > 0 && --mappings_until_refusal == 0)
        return fail(FAR_ERR_MEMORY, "the test refuses this mapping");
    mappings++;
    return __real_job_map(of, process, address, size, local);
}

void __wrap_job_unmap(far_job *of, int process, const char *local)
{
    mappings--;
    __real_job_unmap(of, process, local);
}

void __wrap_net_send(far_job *of, int process, struct message *message, size_t size)
{
    sent_to_other_nodes += message->kind == MESSAGE_TAGGED && !is_neighbour(&of->peers, process);
    __real_net_send(of, process, message, size);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static far_region *region;
static uint64_t *words;

static void open_region(size_t size)
{
    void *base;
    CHECK_OK(far_region_allocate(team, size, NULL, &base, &region));
    words = base;
}

static uint64_t add(int rank, size_t word, uint64_t amount)
{
    uint64_t old;
    CHECK_OK(far_atomic(NULL, region, rank, word * sizeof old, FAR_UINT64, FAR_SUM, &amount, &old,
                        NULL));
    return old;
}

static far_way way_to(int rank)
{
    far_region_info info;
    CHECK_OK(far_region_query(region, rank, &info));
    return info.way;
}

static bool is_near(int rank)
{
    return is_neighbour(&job->peers, rank);
}

static void add_to_next(int thread)
{
    add(next, 0, (uint64_t)thread + 1);
}

/* A neighbour takes two mappings: its header, and its memory. */
static void only_a_neighbour_in_use_is_mapped(void)
{
    int before = mappings;
    open_region(WORDS * sizeof *words);
    CHECK_EQUAL(mappings, before);
    in_threads(THREADS, add_to_next);
    CHECK_EQUAL(mappings, before + (is_near(next) ? 2 : 0));
    CHECK_EQUAL(way_to(next), is_near(next) ? FAR_WAY_DIRECT : FAR_WAY_WIRE);
    CHECK_FAILS(far_put(NULL, region, previous, WORDS * sizeof *words, "", 1, NULL), FAR_ERR_RANGE,
                "outside");
    barrier();
    CHECK_EQUAL(words[0], THREADS * (THREADS + 1) / 2);
    CHECK_OK(far_region_destroy(region));
    CHECK_EQUAL(mappings, before);
}

static size_t bytes_in_use(void)
{
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

/* Only the slots depend on the team, so the test adds those that a node of 128 would have. A
 * header's bytes are the distance to the next. */
static void a_further_region_takes_under_4_kib(void)
{
    enum { REGIONS = 64 };
    far_region *regions[REGIONS];
    size_t before = bytes_in_use();
    for (int i = 0; i < REGIONS; i++)
        CHECK_OK(far_region_expose(team, NULL, 0, NULL, &regions[i]));
    ptrdiff_t heap = (ptrdiff_t)(bytes_in_use() - before) / REGIONS;
    ptrdiff_t header = (char *)regions[REGIONS - 1]->header - (char *)regions[REGIONS - 2]->header;
    ptrdiff_t slots = (128 - regions[0]->slot_count) * (ptrdiff_t)sizeof *regions[0]->slots;
    CHECK_EQUAL(regions[0]->slot_count, team->nodes.local_size);
    CHECK(header > 0 && heap + slots + header < 4096);
    for (int i = 0; i < REGIONS; i++)
        CHECK_OK(far_region_destroy(regions[i]));
}

/* This would hang if the target, or its agent, had to take part. */
static void a_stopped_neighbour_is_mapped(void)
{
    pid_t pid = getpid();
    CHECK_OK(far_broadcast(team, &pid, &pid, sizeof pid, 1));
    open_region(sizeof *words);
    barrier();
    if (me == 2) {
        stop_process(pid);
        add(1, 0, 7);
        resume_process();
    }
    barrier();
    CHECK_EQUAL(words[0], me == 1 ? 7 : 0);
    CHECK_OK(far_region_destroy(region));
}

static void add_under_locks(int rank, size_t word)
{
    uint64_t value;
    CHECK_OK(far_get(NULL, region, rank, word * sizeof value, &value, sizeof value, NULL));
    value++;
    CHECK_OK(far_put(NULL, region, rank, word * sizeof value, &value, sizeof value, NULL));
}

/* Some members fail to map rank 0's directory, some its header, and some its memory. The lock in
 * the first word has its home there too. */
static void a_failure_to_map_leaves_the_agent(void)
{
    int before = mappings;
    int refused = is_near(0) && me > 0 ? me % 4 : 0;
    open_region(WORDS * sizeof *words);
    mappings_until_refusal = refused;
    add(0, 1, 1);
    CHECK_EQUAL(mappings_until_refusal, 0);
    CHECK_EQUAL(way_to(0), refused ? FAR_WAY_AGENT : is_near(0) ? FAR_WAY_DIRECT : FAR_WAY_WIRE);

    CHECK_OK(far_lock(NULL, region, 0, FAR_LOCK_EXCLUSIVE));
    add_under_locks(0, 2);
    CHECK_OK(far_unlock(NULL, region, 0, FAR_LOCK_EXCLUSIVE));

    if (word_lock_try(NULL, region, 0) != FAR_OK)
        CHECK_OK(word_lock_acquire(NULL, region, 0));
    add_under_locks(0, 3);
    CHECK_OK(word_lock_release(NULL, region, 0));
    settle();
    CHECK_FAILS(word_lock_release(NULL, region, 0), FAR_ERR_STATE, "not held");

    for (int word = 1; me == 0 && word <= 3; word++)
        CHECK_EQUAL(words[word], members);
    CHECK_OK(far_region_destroy(region));
    CHECK_EQUAL(mappings, before);
}

static void unequal_parts_are_kept_once_for_a_node(void)
{
    int before = mappings;
    open_region((size_t)me * sizeof *words);
    CHECK_EQUAL(mappings, before + 1);
    for (int rank = 0; rank < members; rank++)
        CHECK_EQUAL(region_part(region, rank)->size, (size_t)rank * sizeof *words);
    if (next > 0)
        add(next, (size_t)me, 1);
    CHECK_FAILS(far_put(NULL, region, next, (size_t)next * sizeof *words, "", 1, NULL),
                FAR_ERR_RANGE, "outside");
    barrier();
    CHECK(me == 0 || words[me - 1] == 1);
    CHECK_OK(far_region_destroy(region));
}

/* The even members hold the even ids below `ids`, and the odd members the odd ones. */
static void check_with_ids_taken(int ids, bool is_symmetric)
{
    far_team *alone;
    far_region *own[8];
    CHECK_OK(far_team_create(team, &me, 1, 0, &alone));
    for (int id = 0; id < ids; id++)
        CHECK_OK(far_region_allocate(alone, 1, NULL, NULL, &own[id]));
    for (int id = !(me % 2); id < ids; id += 2)
        CHECK_OK(far_region_destroy(own[id]));
    open_region(sizeof *words);
    CHECK_EQUAL(region->part_mask == 0, is_symmetric);
    add(next, 0, 1);
    barrier();
    CHECK_EQUAL(words[0], 1);
    CHECK_OK(far_region_destroy(region));
    for (int id = me % 2; id < ids; id += 2)
        CHECK_OK(far_region_destroy(own[id]));
    CHECK_OK(far_team_destroy(alone));
}

static void members_with_different_ids_free(void)
{
    check_with_ids_taken(2, true);
    check_with_ids_taken(8, false);
}

/* Under cyclic placement in a large job, a node's ranks lie far apart. This stands in for such a
 * region with a second record of a real one, in which other nodes' ranks fill the gaps. */
static void ranks_far_apart_take_only_the_pages_in_use(void)
{
    enum { GAP = 1 << 14 };
    int elsewhere = is_near(0) ? members - 1 : 0;
    far_team wide = *team;
    wide.size = members * GAP;
    wide.nodes.local_first *= GAP;
    wide.nodes.local_step *= GAP;
    CHECK((wide.processes = malloc((size_t)wide.size * sizeof(int))));
    for (int rank = 0; rank < wide.size; rank++)
        wide.processes[rank] = rank % GAP ? elsewhere : rank / GAP;
    open_region(sizeof *words);
    far_region *real = region;
    far_region record = {.job = job,
                         .team = &wide,
                         .members = (unsigned)wide.size,
                         .parts = real->parts,
                         .key = real->key};
    int before = mappings;
    CHECK_OK(region_peers_open(&record));
    CHECK_EQUAL(record.slot_count, (team->nodes.local_size - 1) * GAP + 1);
    region = &record;
    add(next * GAP, 0, 1);
    CHECK_EQUAL(way_to(next * GAP), is_near(next) ? FAR_WAY_DIRECT : FAR_WAY_WIRE);
    unsigned char is_resident;
    CHECK(mincore((void *)&record.slots[GAP / 2], 1, &is_resident) == 0);
    CHECK_EQUAL(is_resident & 1, 0);
    CHECK_EQUAL(way_to((int)record.first_slot + 1), FAR_WAY_WIRE);
    add((int)record.first_slot + 1, 0, 0);
    CHECK_EQUAL(mappings, before + (is_near(next) ? 2 : 0));
    region_peers_close(&record);
    CHECK_EQUAL(mappings, before);
    region = real;
    barrier();
    CHECK_EQUAL(words[0], 1);
    CHECK_OK(far_region_destroy(real));
    free(wide.processes);
}

static void stream_to_all(far_team *to)
{
    enum { UPDATES = 100 };
    for (int i = 0; i < UPDATES * members; i++)
        CHECK_OK(far_atomic(NULL, region, i % members, 0, FAR_UINT64, FAR_SUM, &(uint64_t){1}, NULL,
                            FAR_BY_FLUSH));
    CHECK_OK(far_flush(NULL, to, FAR_ALL));
    CHECK_OK(far_barrier(to));
    CHECK_EQUAL(words[0], UPDATES * members);
}

/* The team has the even ranks first, so other nodes' members lie between those of each node. */
static void only_leaders_send_to_other_nodes(void)
{
    int ranks[64] = {0};
    far_team *mixed;
    for (int i = 0; i < members; i++)
        ranks[i / 2 + i % 2 * ((members + 1) / 2)] = i;
    int before = sent_to_other_nodes;
    CHECK_OK(far_team_create(team, ranks, members, 0, &mixed));
    for (int unequal = 0; unequal <= 1; unequal++) {
        void *base;
        CHECK_OK(far_region_allocate(mixed, 8 + (size_t)(unequal * me), NULL, &base, &region));
        words = base;
        for (int rank = 0; rank < members; rank++)
            CHECK_EQUAL(region_part(region, rank)->size, 8 + unequal * ranks[rank]);
        stream_to_all(mixed);
        CHECK_OK(far_region_destroy(region));
    }
    bool leads = mixed->nodes.local_rank == 0 && !mixed->on_one_node;
    CHECK_OK(far_team_destroy(mixed));
    CHECK_EQUAL(sent_to_other_nodes > before, leads);
}

int main(void)
{
    world_join(NULL);
    barrier();
    RUN(only_a_neighbour_in_use_is_mapped());
    if (team->on_one_node) /* a network allocates too, at any time */
        RUN(a_further_region_takes_under_4_kib());
    else
        RUN(ranks_far_apart_take_only_the_pages_in_use());
    RUN(a_stopped_neighbour_is_mapped());
    RUN(a_failure_to_map_leaves_the_agent());
    RUN(unequal_parts_are_kept_once_for_a_node());
    RUN(members_with_different_ids_free());
    RUN(only_leaders_send_to_other_nodes());
    int before = sent_to_other_nodes;
    bool leads = team->nodes.local_rank == 0 && !team->on_one_node;
    world_leave();
    CHECK_EQUAL(sent_to_other_nodes > before, leads);
    return 0;
}
