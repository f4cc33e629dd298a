/* NVSHMEM teams. A team has the same handle on all its members, because the handle gives the offset
 * of the team's synchronisation words in the heap. */
#include "nvshmem/teams.h"

#include "job/team.h"
#include "memory/cuda/copy.h"
#include "progress/tagged.h"
#include <stdlib.h>

enum { FIRST_SPLIT = FAR_NVSHMEM_NODE + 1 };

/* The device memory and the stream are kept for the next team that gets this handle. */
struct record {
    _Atomic bool is_taken;
    far_team *core;
    int contexts;
    void *pes, *scratch;
    cuda_stream stream;
};

static struct tables {
    struct far_nvshmem_team teams[FAR_NVSHMEM_TEAMS];
    struct record records[FAR_NVSHMEM_TEAMS];
} * tables;

static int describe_to_host(int handle, far_team *core)
{
    int32_t *pes = malloc((size_t)core->size * sizeof *pes);
    if (!pes)
        return fail_memory("a team");
    for (int rank = 0; rank < core->size; rank++)
        pes[rank] = team_process(core, rank);
    tables->records[handle].core = core;
    tables->teams[handle] = (struct far_nvshmem_team){pes, NULL, core->rank, core->size};
    return FAR_OK;
}

static int write_entry(int handle, struct far_nvshmem_team entry)
{
    return device_copy(nvshmem.device,
                       copy_of((void *)&nvshmem.on_device.teams[handle], &entry, sizeof entry));
}

static bool is_mapped(const far_team *core)
{
    bool all_are = true;
    for (int rank = 0; rank < core->size; rank++)
        all_are = all_are && nvshmem.on_host.targets[team_process(core, rank)].pointer;
    return all_are;
}

/* The members synchronise after this, so nobody signals before the words are zero. */
static int describe_to_device(int handle)
{
    struct record *record = &tables->records[handle];
    struct far_nvshmem_team *team = &tables->teams[handle];
    size_t words_size = FAR_NVSHMEM_TEAM_WORDS * sizeof(uint64_t);
    bool needs_scratch = !is_mapped(record->core);
    if (!record->pes)
        TRY(device_allocate(nvshmem.device, (size_t)nvshmem.job->size * sizeof *team->pes,
                            &record->pes));
    if (needs_scratch && !record->scratch)
        TRY(device_allocate(nvshmem.device, FAR_NVSHMEM_SCRATCH, &record->scratch));
    team->scratch = needs_scratch ? record->scratch : NULL;
    TRY(device_clear(nvshmem.device, nvshmem.on_host.heap + (size_t)handle * words_size,
                     words_size));
    TRY(device_copy(nvshmem.device,
                    copy_of(record->pes, team->pes, (size_t)team->size * sizeof *team->pes)));
    return write_entry(
        handle, (struct far_nvshmem_team){record->pes, team->scratch, team->rank, team->size});
}

int device_teams_begin(void)
{
    tables = calloc(1, sizeof *tables);
    if (!tables)
        return fail_memory("the table of teams");
    nvshmem.on_host.teams = tables->teams;
    TRY(describe_to_host(FAR_NVSHMEM_WORLD, nvshmem.job->world));
    return describe_to_host(FAR_NVSHMEM_NODE, nvshmem.job->node_team);
}

/* NVSHMEM_TEAM_SHARED is the node if all of its heaps are mapped on all of it, or else this PE. */
int device_teams_open(void)
{
    far_job *job = nvshmem.job;
    far_team *shared = job->node_team;
    int32_t all_map_all = is_mapped(shared);
    void *table;
    nvshmem.on_device.teams = NULL;
    TRY(far_reduce(shared, &all_map_all, &all_map_all, 1, FAR_INT32, FAR_MIN));
    if (!all_map_all)
        TRY(far_team_create(job->world, &job->rank, 1, 0, &shared));
    TRY(describe_to_host(FAR_NVSHMEM_SHARED, shared));
    TRY(device_allocate(nvshmem.device, sizeof tables->teams, &table));
    nvshmem.on_device.teams = table;
    for (int handle = 0; handle < FIRST_SPLIT; handle++)
        TRY(describe_to_device(handle));
    return FAR_OK;
}

void device_teams_close(void)
{
    for (int handle = 0; handle < FAR_NVSHMEM_TEAMS; handle++) {
        const struct record *record = &tables->records[handle];
        free((void *)tables->teams[handle].pes);
        device_free(nvshmem.device, record->pes);
        device_free(nvshmem.device, record->scratch);
        if (record->stream)
            device_destroy_stream(nvshmem.device, record->stream);
    }
    device_free(nvshmem.device, (void *)nvshmem.on_device.teams);
    free(tables);
}

const struct far_nvshmem_team *device_team_of(const char *name, int32_t handle)
{
    if ((unsigned)handle >= FAR_NVSHMEM_TEAMS || tables->teams[handle].size == 0)
        nvshmem_refuse(name, FAR_ERR_STATE, handle, NULL);
    return &tables->teams[handle];
}

cuda_stream device_team_stream(const char *name, int32_t handle)
{
    device_team_of(name, handle);
    struct record *record = &tables->records[handle];
    if (!record->stream)
        must(name, device_create_stream(nvshmem.device, &record->stream));
    return record->stream;
}

/* Collective. Finds a handle that is free on every member of the parent, while other threads may be
 * splitting other teams. Each member takes its lowest free handle that is not below the highest of
 * the last round, until all have taken the same. */
static int take_handle(far_team *parent, int *handle)
{
    for (int32_t from = FIRST_SPLIT;;) {
        int32_t own = from;
        while (own < FAR_NVSHMEM_TEAMS && atomic_exchange(&tables->records[own].is_taken, true))
            own++;
        int32_t most[] = {own, -own};
        TRY(far_reduce(parent, most, most, COUNT_OF(most), FAR_INT32, FAR_MAX));
        *handle = from = most[0];
        if (from == -most[1] && from < FAR_NVSHMEM_TEAMS)
            return FAR_OK;
        if (own < FAR_NVSHMEM_TEAMS)
            tables->records[own].is_taken = false;
        if (from == FAR_NVSHMEM_TEAMS)
            return fail(FAR_ERR_MEMORY, "all %d handles of teams are in use", FAR_NVSHMEM_TEAMS);
    }
}

static void forget(const char *name, int handle)
{
    struct record *record = &tables->records[handle];
    if (record->core) {
        must(name, far_team_destroy(record->core));
        must(name, write_entry(handle, (struct far_nvshmem_team){0}));
    }
    free((void *)tables->teams[handle].pes);
    tables->teams[handle] = (struct far_nvshmem_team){0};
    record->core = NULL;
    record->is_taken = false;
}

static int make(far_team *parent, struct triplet members, int handle)
{
    struct record *record = &tables->records[handle];
    /* Only one thread at a time splits a parent, so its id keeps concurrent splits apart. */
    TRY(triplet_create_team(parent, members, parent->id, &record->core));
    TRY(describe_to_host(handle, record->core));
    return describe_to_device(handle);
}

/* Collective over the parent, whose members may be making different teams, or none. */
static int split(const char *name, far_team *parent, struct triplet members, int contexts,
                 int32_t *team)
{
    int handle;
    TRY(take_handle(parent, &handle));
    bool is_member = triplet_rank(members, parent->rank) >= 0;
    int status = tagged_agree(parent, is_member ? make(parent, members, handle) : FAR_OK);
    tables->records[handle].contexts = contexts;
    if (status == FAR_OK && is_member)
        *team = handle;
    else
        forget(name, handle);
    return status;
}

static far_team *begin_split(const char *name, int32_t parent)
{
    far_nvshmem_require_device(name);
    device_team_of(name, parent);
    return tables->records[parent].core;
}

static int end_split(const char *name, int status)
{
    if (status == FAR_ERR_PEER)
        must(name, status);
    if (status != FAR_OK && nvshmem.job->settings.debug)
        say("PE %d: %s: %s", nvshmem.job->rank, name, far_error_message());
    return status;
}

int far_nvshmem_split(const char *name, int32_t parent, int start, int stride, int size,
                      int contexts, int32_t *team)
{
    struct triplet members = {start, stride, size};
    *team = -1;
    if (parent < 0)
        return FAR_ERR_ARGUMENT;
    far_team *whole = begin_split(name, parent);
    if (!triplet_fits(members, whole->size))
        return end_split(name,
                         fail(FAR_ERR_RANK, "start %d, stride %d and size %d do not fit in %d PEs",
                              start, stride, size, whole->size));
    return end_split(name, split(name, whole, members, contexts, team));
}

int far_nvshmem_split_2d(const char *name, int32_t parent, int xrange, const int contexts[2],
                         int32_t teams[2])
{
    struct triplet row;
    struct triplet column;
    teams[0] = teams[1] = -1;
    if (parent < 0)
        return FAR_ERR_ARGUMENT;
    far_team *whole = begin_split(name, parent);
    if (xrange <= 0)
        return end_split(name, fail(FAR_ERR_ARGUMENT, "xrange %d is not positive", xrange));
    triplets_of_grid(whole, xrange, &row, &column);
    int status = split(name, whole, row, contexts[0], &teams[0]);
    if (status == FAR_OK &&
        (status = split(name, whole, column, contexts[1], &teams[1])) != FAR_OK) {
        forget(name, teams[0]);
        teams[0] = -1;
    }
    return end_split(name, status);
}

int far_nvshmem_team_contexts(const char *name, int32_t team)
{
    device_team_of(name, team);
    return tables->records[team].contexts;
}

void far_nvshmem_destroy_team(const char *name, int32_t team)
{
    if (team < 0)
        return;
    nvshmem_enter(name);
    device_team_of(name, team);
    if (team < FIRST_SPLIT)
        die(name, "a predefined team cannot be destroyed");
    nvshmem_await_kernels(name); /* its collectives may still be in a stream */
    forget(name, team);
}
