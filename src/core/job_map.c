/* Mapping a neighbour's memory. Its views are opened on first use. */
#include "base/allocate.h"
#include "core/job.h"
#include "core/liveness.h"

static struct neighbour *find_neighbour(const far_job *job, int process)
{
    return &job->peers.neighbours[neighbour_of(&job->peers, process)];
}

/* Of two threads that open a neighbour's views at once, one closes its own again. */
static void keep_first(struct views *_Atomic *kept, struct views *opened)
{
    if (!atomic_compare_exchange_strong(kept, &(struct views *){NULL}, opened))
        views_close(opened);
}

int job_map(far_job *job, int process, uint64_t address, size_t size, char **local)
{
    if (process == job->rank) {
        *local = (char *)(uintptr_t)address;
        return FAR_OK;
    }
    int index = neighbour_of(&job->peers, process);
    char *mapped = NULL;
    if (job->face.find_mapped)
        TRY(job->face.find_mapped(index, address, size, &mapped));
    if (mapped) {
        *local = mapped;
        return FAR_OK;
    }
    struct neighbour *neighbour = &job->peers.neighbours[index];
    if (UNLIKELY(!neighbour->views)) {
        struct views *opened;
        TRY(views_open(&job->peers.pools, index, &opened));
        keep_first(&neighbour->views, opened);
    }
    int status = view_acquire(neighbour->views, address, size, local);
    return status != FAR_OK && job_is_dead(job, process) ? liveness_fail(job, process) : status;
}

static void mark_dead(void *job, int process)
{
    liveness_mark_dead(job, process);
}

bool job_map_by_xpmem(far_job *job, int process, uint64_t address, size_t size, char **local)
{
    struct neighbour *neighbour = find_neighbour(job, process);
    struct segment segment = {
        .id = neighbour->xpmem, .on_death = mark_dead, .argument = job, .process = process};
    struct views *opened;
    if (segment.id && !neighbour->xpmem_views && views_open_segment(segment, &opened) == FAR_OK) {
        /* A signal handler may record this death, and must then find the entry made. */
        sparse_get(&job->liveness.peer_states, process, allocate_or_wait);
        keep_first(&neighbour->xpmem_views, opened);
    }
    return neighbour->xpmem_views &&
           view_acquire(neighbour->xpmem_views, address, size, local) == FAR_OK;
}

void job_unmap(far_job *job, int process, const char *local)
{
    const struct neighbour *neighbour = find_neighbour(job, process);
    if (!view_release(neighbour->views, local))
        view_release(neighbour->xpmem_views, local);
}
