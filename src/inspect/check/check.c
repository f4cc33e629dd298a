/* Creating the checker and its check area, and mapping the areas of the node's other processes. */
#include "inspect/check/check.h"

#include "base/allocate.h"
#include "inspect/check/checker.h"
#include "memory/pool.h"
#include "progress/tagged.h"
#include <unistd.h>

/* Limits on shadow memory, for each process and for the job. Only the pages that are touched take
 * memory. */
#define MOST_SHADOW_EACH (16 * MIB)
#define MOST_SHADOW (GIB)

enum { CLOCKS = 3 + 2 * LOCK_CLOCKS };

_Atomic int checker_count;

static size_t clock_size(const struct checker *checker)
{
    return round_up((size_t)checker->size * sizeof(moment), CACHE_PAIR);
}

static void lay_out(const struct checker *checker, struct peer *peer, char *area)
{
    char *clocks = area + sizeof(struct check_area);
    peer->area = (void *)area;
    peer->clock = (void *)clocks;
    peer->inbox = (void *)(clocks + clock_size(checker));
    peer->bulk_inbox = (void *)(clocks + 2 * clock_size(checker));
    peer->lock_clocks = (void *)(clocks + 3 * clock_size(checker));
    peer->buckets = (void *)(clocks + CLOCKS * clock_size(checker));
}

static void close_checker(struct observer *observer)
{
    struct checker *checker = CONTAINER_OF(observer, struct checker, observer);
    for (int process = 0; process < checker->size; process++)
        if (checker->peers[process].area)
            job_unmap(observer->job, process, (char *)checker->peers[process].area);
    if (checker->area)
        pool_release(checker->area, checker->area_size);
    free(checker->blocks);
    free(checker);
    checker_count--;
}

static bool has_findings(struct observer *observer)
{
    return CONTAINER_OF(observer, struct checker, observer)->first_area->has_findings;
}

static int make_checker(far_job *job, struct checker **made)
{
    struct checker *checker = calloc(1, sizeof *checker + (size_t)job->size * sizeof(struct peer));
    if (!checker)
        return fail_memory("the checker");
    *made = checker;
    checker_count++;
    checker->observer = (struct observer){.job = job,
                                          .post = watch_posting,
                                          .begin = watch_beginning,
                                          .end = watch_end,
                                          .wait = watch_wait,
                                          .objects = has_findings,
                                          .close = close_checker};
    checker->rank = job->rank;
    checker->size = job->size;
    checker->sees_all = job->peers.map.node_count == 1;
    checker->changes = 1;
    size_t shadow = MOST_SHADOW_EACH;
    while (shadow * (size_t)job->size > MOST_SHADOW && shadow > BUCKET_SIZE)
        shadow /= 2;
    checker->bucket_count = shadow / BUCKET_SIZE;
    checker->area_size =
        round_up(sizeof(struct check_area) + CLOCKS * clock_size(checker) + shadow, page_size());
    void *area;
    TRY(pool_reserve(checker->area_size, 0, &area));
    checker->area = checker->first_area = area;
    checker->area->clock_is_known = true;
    checker->area->process = getpid();
    lay_out(checker, own_peer(checker), area);
    return FAR_OK;
}

/* `first_area` is that of the node's first process, so a job on several nodes prints a finding once
 * for each node. */
static int map_areas(far_job *job, struct checker *checker)
{
    uint64_t *addresses = allocate_or_wait((size_t)job->size * sizeof *addresses);
    uint64_t own = (uintptr_t)checker->area;
    int status = tagged_allgather(job->world, &own, addresses, sizeof own);
    for (int i = 0; status == FAR_OK && i < job->peers.neighbour_count; i++) {
        int process = job->peers.neighbours[i].process;
        char *area;
        status = job_map(job, process, addresses[process], checker->area_size, &area);
        if (status == FAR_OK)
            lay_out(checker, &checker->peers[process], area);
    }
    free(addresses);
    if (status == FAR_OK)
        checker->first_area = checker->peers[job->peers.neighbours[0].process].area;
    return tagged_agree(job->world, status);
}

int check_attach(far_job *job)
{
    struct checker *checker = NULL;
    int status = tagged_agree(job->world, make_checker(job, &checker));
    if (!checker)
        return status;
    if (status == FAR_OK)
        status = map_areas(job, checker);
    if (status != FAR_OK) {
        close_checker(&checker->observer);
        return status;
    }
    if (!checker->sees_all && job->rank == 0)
        say("check: warning: this job spans %d nodes, so races and deadlock will NOT be found; run "
            "it on one node for those",
            job->peers.map.node_count);
    observer_add(job, &checker->observer);
    return FAR_OK;
}
