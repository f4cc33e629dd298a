/* Making windows. The ranks first vote through the host, so that all are served or none is. */
#include "mpi/access.h"
#include "mpi/report.h"
#include <limits.h>
#include <stdlib.h>

enum { LEFT_TO_HOST = -1 };
/* The core maps so many members of one node when it makes a region, so asking about each is cheap.
 */
enum { FEW_MEMBERS = 16 };

/* The ranks' votes are combined by MPI_MAX. A negated copy of a value gives its minimum. */
enum {
    VOTE_OBJECTOR, /* the size less the lowest rank that cannot be served, or zero */
    VOTE_MISTAKE,  /* the error class of an argument that makes no sense */
    VOTE_NEW_TEAM,
    VOTE_IDLE_TEAM,
    VOTE_IDLE_TEAM_NEGATED,
    VOTE_UNIT,
    VOTE_UNIT_NEGATED,
    VOTE_LOCKED_ATOMICS,
    VOTE_CONTIGUOUS,
    VOTE_REPORT,
    VOTE_CONCURRENT,
    VOTE_COUNT
};

struct plan {
    int flavor;
    void *base;
    MPI_Aint size, unit;
    MPI_Info info;
    MPI_Comm comm;
    bool lacks_result; /* a pointer for one is NULL */

    int rank, members;
    int *world_ranks;
    MPI_Group group;
    struct window *window;
    struct window_team *window_team;
    bool is_all_mapped;
    int64_t votes[VOTE_COUNT];
};

/* Returns false, on every rank, if the communicator has a process from outside MPI_COMM_WORLD. */
static bool find_world_ranks(struct plan *plan)
{
    int *own_ranks = plan->world_ranks + plan->members;
    for (int i = 0; i < plan->members; i++)
        own_ranks[i] = plan->world_ranks[i] = i;
    if (plan->comm != MPI_COMM_WORLD &&
        PMPI_Group_translate_ranks(plan->group, plan->members, own_ranks, layer.world_group,
                                   plan->world_ranks) != MPI_SUCCESS)
        return false;
    for (int i = 0; i < plan->members; i++)
        if (plan->world_ranks[i] == MPI_UNDEFINED)
            return false;
    return true;
}

static int allocate_aligned(struct plan *plan)
{
    size_t alignment = info_alignment(plan->info);
    size_t spare = alignment > SMALLEST_PAGE && plan->size > 0 ? alignment : 0;
    if (spare > PTRDIFF_MAX)
        return refuse_memory("such an alignment");
    REQUIRE_CORE(far_alloc((size_t)plan->size + spare, &plan->window->allocation));
    char *memory = plan->window->allocation;
    plan->base = spare ? memory + (spare - (uintptr_t)memory % spare) % spare : memory;
    return MPI_SUCCESS;
}

static int check_arguments(const struct plan *plan)
{
    /* The standard forbids a unit of zero, but programs pass it where Open MPI takes it. */
    bool takes_zero = false;
#ifdef OPEN_MPI
    takes_zero = plan->flavor == MPI_WIN_FLAVOR_SHARED;
#endif
    if (plan->lacks_result)
        return refuse(MPI_ERR_ARG, "a pointer for a result is NULL");
    if (plan->size < 0)
        return refuse(MPI_ERR_SIZE, "the size %lld is negative", (long long)plan->size);
    if (plan->unit < 0 || (plan->unit == 0 && !takes_zero))
        return refuse(MPI_ERR_DISP, "the displacement unit %lld is not positive",
                      (long long)plan->unit);
    return MPI_SUCCESS;
}

static int prepare(struct plan *plan)
{
    REQUIRE(window_new(plan->members, &plan->window));
    struct window *window = plan->window;
    REQUIRE(hints_read(&window->hints, plan->info));
    plan->votes[VOTE_LOCKED_ATOMICS] = !hint_is(&window->hints, HINT_SINGLE_ELEMENTS, "true");
    plan->votes[VOTE_CONTIGUOUS] = plan->flavor == MPI_WIN_FLAVOR_SHARED &&
                                   !hint_is(&window->hints, HINT_NONCONTIGUOUS, "true");
    if (hint_is(&window->hints, HINT_SERVE, "false"))
        return refuse(MPI_ERR_OTHER, "the info key farside_serve is false");
    if (plan->comm != MPI_COMM_WORLD && layer.sessions > 0)
        return refuse(MPI_ERR_OTHER, "a session is open, whose windows may outlive MPI_Finalize");
    if (plan->unit == 0 || plan->unit > INT_MAX)
        return refuse(MPI_ERR_OTHER, "the displacement unit is zero, or larger than an int");
    if (plan->flavor == MPI_WIN_FLAVOR_SHARED && info_alignment(plan->info) > SMALLEST_PAGE)
        return refuse(MPI_ERR_OTHER, "it is to be aligned to more than a page");
    return plan->flavor == MPI_WIN_FLAVOR_ALLOCATE ? allocate_aligned(plan) : MPI_SUCCESS;
}

static int vote(struct plan *plan)
{
    int64_t *votes = plan->votes;
    votes[VOTE_MISTAKE] = check_arguments(plan);
    if (votes[VOTE_MISTAKE] == MPI_SUCCESS && prepare(plan) != MPI_SUCCESS)
        votes[VOTE_OBJECTOR] = plan->members - plan->rank;
    struct window_team *idle = window_team_claim(plan->world_ranks, plan->members);
    votes[VOTE_NEW_TEAM] = window_team_new_id();
    votes[VOTE_IDLE_TEAM] = idle ? idle->id : 0;
    votes[VOTE_IDLE_TEAM_NEGATED] = -votes[VOTE_IDLE_TEAM];
    votes[VOTE_UNIT] = plan->unit;
    votes[VOTE_UNIT_NEGATED] = plan->unit < 0 ? 0 : -plan->unit;
    votes[VOTE_REPORT] = layer.wants_report;
    votes[VOTE_CONCURRENT] = layer.is_concurrent;
    int error = HOST(Allreduce)(MPI_IN_PLACE, votes, VOTE_COUNT, MPI_INT64_T, MPI_MAX, plan->comm);
    if (error == MPI_SUCCESS && votes[VOTE_IDLE_TEAM] == -votes[VOTE_IDLE_TEAM_NEGATED])
        plan->window_team = idle;
    else if (idle)
        window_team_give_back(idle);
    return error;
}

/* Member 0 allocates the whole of a contiguous shared window. `*total` becomes SIZE_MAX, which
 * cannot be allocated, if it overflows. */
static int place_contiguously(const struct window *window, struct window_part *own, size_t *total)
{
    size_t *sizes = calloc(window->size, sizeof *sizes);
    int error = sizes ? from_core(far_gather(window->team, sizes, &own->size, sizeof *sizes))
                      : refuse_memory("a window");
    *total = 0;
    for (int i = 0; error == MPI_SUCCESS && (unsigned)i < window->size; i++) {
        if (i == window->window_team->rank)
            own->start = *total;
        if (__builtin_add_overflow(*total, sizes[i], total))
            *total = SIZE_MAX;
    }
    free(sizes);
    return error;
}

static int make_region(const struct plan *plan)
{
    struct window *window = plan->window;
    far_region_options options = {
        .flags = (window->locks_atomics ? FAR_REGION_LOCKED_ATOMICS : 0) |
                 (hint_is(&window->hints, HINT_ADOPT, "true") ? FAR_REGION_ADOPT : 0) |
                 (hint_is(&window->hints, HINT_ADOPT, "false") ? FAR_REGION_NO_ADOPT : 0)};
    if (window->is_dynamic)
        return from_core(far_region_dynamic(window->team, &options, &window->region));
    void *base = plan->base;
    size_t size = (size_t)plan->size;
    struct window_part *own = &window->window_team->own->part;
    *own = (struct window_part){.unit = (size_t)plan->unit, .size = size};
    if (plan->flavor == MPI_WIN_FLAVOR_SHARED) {
        if (window->is_contiguous)
            REQUIRE(place_contiguously(window, own, &size));
        if (window->is_contiguous && plan->rank > 0)
            size = 0;
        /* A failure leaves NULL, which makes far_region_expose fail on every member. */
        (void)far_alloc(size, &window->allocation);
        base = window->allocation;
    }
    return from_core(far_region_expose(window->team, base, size, &options, &window->region));
}

/* The ranks agree on this, because all of them must change their barriers or none. The core knows
 * it for memory in the pools. Otherwise, as with XPMEM, only a few members are asked about. */
static int agree_on_mapping(struct plan *plan)
{
    const struct window *window = plan->window;
    bool is_few = window->team->on_one_node && plan->members <= FEW_MEMBERS;
    int asked = window->region->all_direct      ? !is_few && window->is_contiguous
                : is_few && !window->is_dynamic ? plan->members
                                                : 0;
    int32_t is_mapped = window->region->all_direct || asked > 0;
    for (int member = 0; member < asked && is_mapped; member++) {
        far_region_info info;
        is_mapped = far_region_query(window->region, member, &info) == FAR_OK &&
                    info.direct_size == info.size;
    }
    if (asked > 0)
        REQUIRE_CORE(far_reduce(window->team, &is_mapped, &is_mapped, 1, FAR_INT32, FAR_MIN));
    plan->is_all_mapped = is_mapped;
    return MPI_SUCCESS;
}

static int find_shared_base(const struct plan *plan)
{
    struct window *window = plan->window;
    LAYER_NOTICE(EVENT_POINTER);
    if (!plan->is_all_mapped)
        return refuse(MPI_ERR_RMA_SHARED, "its ranks do not all map each other's memory");
    return window_find_base(window, plan->rank, window->window_team->own->part.start,
                            &window->base);
}

static int build(struct plan *plan)
{
    struct window *window = plan->window;
    if (!plan->window_team)
        REQUIRE(window_team_create(plan->world_ranks, plan->members, plan->votes[VOTE_NEW_TEAM],
                                   &plan->window_team));
    window->window_team = plan->window_team;
    window->team = plan->window_team->core;
    window->may_bypass = plan->window_team->is_small && !layer.is_concurrent;
    window->flavor = plan->flavor;
    window->locks_atomics = plan->votes[VOTE_LOCKED_ATOMICS];
    window->is_dynamic = plan->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    window->is_contiguous = plan->votes[VOTE_CONTIGUOUS];
    window->has_unlike_parts =
        window->is_contiguous || plan->votes[VOTE_UNIT] != -plan->votes[VOTE_UNIT_NEGATED];
    POKE(window->is_all_direct, !layer.observers);
    window->base = plan->base;
    window->own_size = plan->size;
    window->own_unit = (int)plan->unit;
    REQUIRE(make_region(plan));
    REQUIRE(agree_on_mapping(plan));
    if (plan->flavor == MPI_WIN_FLAVOR_SHARED)
        REQUIRE(find_shared_base(plan));
    window->accumulating =
        hint_is(&window->hints, HINT_ORDERING, "none") ? layer.context : layer.ordered;
    return MPI_SUCCESS;
}

static void abandon(const struct plan *plan)
{
    if (plan->window && plan->window->region)
        (void)far_region_destroy(plan->window->region);
    if (plan->window_team)
        (void)window_team_release(plan->window_team);
    if (plan->window)
        (void)window_delete(plan->window);
}

static int leave_to_host(struct plan *plan, int objector)
{
    if (plan->votes[VOTE_REPORT])
        report_objection(plan->comm, plan->flavor, objector);
    abandon(plan);
    return LEFT_TO_HOST;
}

/* The host would refuse only the rank that made the mistake, and leave the others waiting. */
static int refuse_on_all(const struct plan *plan, const char *call)
{
    abandon(plan);
    int error = check_arguments(plan);
    if (error == MPI_SUCCESS)
        error = refuse((int)plan->votes[VOTE_MISTAKE], "another rank has passed a wrong argument");
    return raise_on_communicator(plan->comm, call, error);
}

static void record_if_indirect(const struct plan *plan)
{
    if (plan->is_all_mapped)
        return;
    plan->window->needs_agents = true;
    layer.indirect_windows++;
    layer.has_had_indirect = true;
    /* Threads may make their collectives in any order, which counts could not follow. */
    if (plan->members == layer.job->size && !plan->votes[VOTE_CONCURRENT])
        layer.counts_collectives = true;
    PMPI_Comm_set_attr(plan->comm, layer.indirect_key, NULL);
}

static int decide(struct plan *plan, const char *call)
{
    const char *obstacle = NULL;
    if (!layer.job)
        obstacle = "Farside's job could not be started";
    else if (!find_world_ranks(plan))
        obstacle = "its communicator reaches outside MPI_COMM_WORLD";
    if (obstacle) {
        report_obstacle(plan->comm, plan->flavor, obstacle);
        return LEFT_TO_HOST;
    }
    if (vote(plan) != MPI_SUCCESS)
        return leave_to_host(plan, 0);
    if (plan->votes[VOTE_MISTAKE])
        return refuse_on_all(plan, call);
    if (plan->votes[VOTE_OBJECTOR])
        return leave_to_host(plan, plan->members - (int)plan->votes[VOTE_OBJECTOR]);
    if (build(plan) != MPI_SUCCESS)
        return leave_to_host(plan, 0);
    if (plan->votes[VOTE_REPORT])
        report_served(plan->comm, plan->window);
    record_if_indirect(plan);
    plan->window->group = plan->group;
    plan->group = MPI_GROUP_NULL;
    window_publish(plan->window);
    return MPI_SUCCESS;
}

/* An invalid communicator is left to the host too, which reports the error itself. */
static int serve(struct plan plan, void *base_pointer, MPI_Win *win, const char *call)
{
    int is_inter;
    bool allocates = plan.flavor == MPI_WIN_FLAVOR_ALLOCATE || plan.flavor == MPI_WIN_FLAVOR_SHARED;
    plan.lacks_result = !win || (allocates && !base_pointer);
    if (!layer.is_started || plan.comm == MPI_COMM_NULL ||
        PMPI_Comm_test_inter(plan.comm, &is_inter) != MPI_SUCCESS || is_inter)
        return LEFT_TO_HOST;
    layer_name_call(&call[1]);
    REQUIRE(PMPI_Comm_rank(plan.comm, &plan.rank));
    REQUIRE(PMPI_Comm_size(plan.comm, &plan.members));
    REQUIRE(PMPI_Comm_group(plan.comm, &plan.group));
    plan.world_ranks = calloc(2 * (size_t)plan.members, sizeof(int));
    int outcome = plan.world_ranks
                      ? decide(&plan, call)
                      : raise_on_communicator(plan.comm, call, refuse_memory("a window"));
    free(plan.world_ranks);
    if (plan.group != MPI_GROUP_NULL)
        PMPI_Group_free(&plan.group);
    REQUIRE(outcome);
    if (win)
        *win = plan.window->handle;
    if (allocates && base_pointer)
        *(void **)base_pointer = plan.window->base;
    return MPI_SUCCESS;
}

static int made_by_host(int error, const MPI_Win *win)
{
    /* Processes can synchronise through the host's window where observers cannot see it. */
    LAYER_NOTICE(EVENT_POINTER);
    if (error == MPI_SUCCESS)
        registry_evict(&windows, (handle_bits)*win);
    return error;
}

#define DEFINE_CREATE(name, unit_type)                                                       \
    INTERPOSE(name, void *base, MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, \
              MPI_Win *win)                                                                  \
    {                                                                                        \
        struct plan plan = {MPI_WIN_FLAVOR_CREATE, base, size, unit, info, .comm = comm};    \
        int outcome = serve(plan, NULL, win, __func__);                                      \
        if (outcome != LEFT_TO_HOST)                                                         \
            return outcome;                                                                  \
        return made_by_host(HOST(name)(base, size, unit, info, comm, win), win);             \
    }

#define DEFINE_ALLOCATE(name, unit_type, flavor)                                             \
    INTERPOSE(name, MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm, void *base, \
              MPI_Win *win)                                                                  \
    {                                                                                        \
        struct plan plan = {flavor, NULL, size, unit, info, .comm = comm};                   \
        int outcome = serve(plan, base, win, __func__);                                      \
        if (outcome != LEFT_TO_HOST)                                                         \
            return outcome;                                                                  \
        return made_by_host(HOST(name)(size, unit, info, comm, base, win), win);             \
    }

DEFINE_CREATE(Win_create, int)
DEFINE_ALLOCATE(Win_allocate, int, MPI_WIN_FLAVOR_ALLOCATE)
DEFINE_ALLOCATE(Win_allocate_shared, int, MPI_WIN_FLAVOR_SHARED)
#if HAVE_LARGE_COUNTS
DEFINE_CREATE(Win_create_c, MPI_Aint)
DEFINE_ALLOCATE(Win_allocate_c, MPI_Aint, MPI_WIN_FLAVOR_ALLOCATE)
DEFINE_ALLOCATE(Win_allocate_shared_c, MPI_Aint, MPI_WIN_FLAVOR_SHARED)
#endif

INTERPOSE(Win_create_dynamic, MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    struct plan plan = {MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, 0, 1, info, .comm = comm};
    int outcome = serve(plan, NULL, win, __func__);
    if (outcome != LEFT_TO_HOST)
        return outcome;
    return made_by_host(HOST(Win_create_dynamic)(info, comm, win), win);
}
