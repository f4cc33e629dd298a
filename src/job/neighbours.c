/* The node's inboxes lie in one file, which each process maps whole. A neighbour's pool is mapped
 * only when job_map asks for it. */
#include "job/neighbours.h"

#include "collective/placement.h"
#include "core/liveness.h"
#include "memory/backing.h"
#include "memory/pages.h"
#include "memory/pool.h"
#include <stdlib.h>

enum { INBOX_FILE, LIVENESS_FILE, DIRECTORY_FILE, FILES };

struct inbox_file {
    _Atomic size_t untouched; /* see commit.h */
    struct inbox inboxes[];   /* followed by the notes */
};

static size_t inbox_file_size(const struct peers *peers)
{
    return round_up(sizeof(struct inbox_file) + (size_t)peers->neighbour_count *
                                                    (sizeof(struct inbox) + sizeof *peers->notes),
                    page_size());
}

static int create_files(const struct peers *peers, int *files, int count)
{
    if (count > DIRECTORY_FILE &&
        (files[DIRECTORY_FILE] = memfd_create("farside-directory", MFD_CLOEXEC)) < 0)
        return fail_errno("cannot make a file for the addresses of the job");
    TRY(files[LIVENESS_FILE] = liveness_create_file(peers->neighbour_count));
    files[INBOX_FILE] = memfd_create("farside-inboxes", MFD_CLOEXEC);
    if (files[INBOX_FILE] < 0)
        return fail_errno("cannot make the node's inboxes");
    backing_lock();
    int status = file_resize(files[INBOX_FILE], inbox_file_size(peers));
    backing_unlock();
    return status;
}

static int map_inboxes(far_job *job, int descriptor)
{
    struct peers *peers = &job->peers;
    size_t size = inbox_file_size(peers);
    char *place = pages_place(size, page_size());
    if (!place || !pages_map_sparse(place, size, descriptor, 0)) {
        error_describe_errno("cannot map the node's inboxes");
        return FAR_ERR_MEMORY;
    }
    if (!pages_open(place, size)) {
        munmap(place, size);
        return fail_memory("the node's inboxes");
    }
    struct inbox_file *file = (void *)place;
    peers->inboxes = file->inboxes;
    peers->notes = (void *)&file->inboxes[peers->neighbour_count];
    job->inbox = &file->inboxes[peers->self];
    (void)sched_getaffinity(0, sizeof job->inbox->cpus, &job->inbox->cpus);
    cma_gate_add(&job->inbox->gate);
    peers->account = (struct commit_account){.pools = &peers->pools, .untouched = &file->untouched};
    commit_open_account(&peers->account);
    return FAR_OK;
}

int neighbours_connect(far_job *job, const struct fd_exchange *exchange, int *directory_file)
{
    int files[FILES] = {-1, -1, -1};
    int count = exchange->count < job->size ? FILES : DIRECTORY_FILE;
    int pool = pool_descriptor();
    int status = pool >= 0 && exchange->self == 0 ? create_files(&job->peers, files, count) : pool;
    if (status >= 0)
        status = fd_exchange_run(exchange, pool, files, count, &job->peers.pools);
    else
        close(exchange->listener);
    *directory_file = files[DIRECTORY_FILE];
    if (status == FAR_OK)
        status = map_inboxes(job, files[INBOX_FILE]);
    if (files[INBOX_FILE] >= 0)
        close(files[INBOX_FILE]);
    if (status == FAR_OK)
        return liveness_register(job, files[LIVENESS_FILE]);
    if (files[LIVENESS_FILE] >= 0)
        close(files[LIVENESS_FILE]);
    return status;
}

/* The kernel frees a pool with its last descriptor or mapping, so nobody loses a page in use. */
void neighbours_release_dead(far_job *job)
{
    struct peers *peers = &job->peers;
    if (job->face.fails_as_a_whole)
        return;
    for (int i = 0; i < peers->neighbour_count; i++) {
        if (!job_is_dead(job, peers->neighbours[i].process))
            continue;
        if (!fd_table_try_drop(&peers->pools, i))
            liveness_ask_for_cleanup(job, peers->neighbours[i].process);
        views_keep_none(peers->neighbours[i].views);
    }
    placements_release_dead(job);
}

void neighbours_close(far_job *job)
{
    struct peers *peers = &job->peers;
    for (int i = 0; peers->neighbours && i < peers->neighbour_count; i++) {
        views_close(peers->neighbours[i].views);
        views_close(peers->neighbours[i].xpmem_views);
    }
    if (job->inbox) {
        commit_close_account(&peers->account);
        cma_gate_remove(&job->inbox->gate);
        munmap(CONTAINER_OF(peers->inboxes, struct inbox_file, inboxes), inbox_file_size(peers));
    }
    fd_table_close(&peers->pools);
}
