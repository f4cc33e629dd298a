/* The quick paths of farside.h, for one process that is its own target. With the argument
 * `batched`, and FARSIDE_WAY=agent, those of operations that join an open batch. */
#include "paths.h"
#include <farside.h>
#include <semaphore.h>
#include <stdbool.h>
#include <string.h>

static far_team *team;
static far_region *region;
static const uint64_t one = 1;
static uint64_t fetched;
static sem_t agent_is_held, agent_may_go;

PATH(far_put)
{
    far_put(NULL, region, 0, 0, &one, sizeof one, NULL);
}

PATH(far_get)
{
    far_get(NULL, region, 0, 0, &fetched, sizeof fetched, NULL);
}

PATH(far_atomic)
{
    far_atomic(NULL, region, 0, 0, FAR_UINT64, FAR_SUM, &one, &fetched, NULL);
}

PATH(far_flush)
{
    far_flush(NULL, team, 0);
}

PATH(batched_put)
{
    far_put(NULL, region, 0, 0, &one, sizeof one, FAR_BY_FLUSH);
}

PATH(batched_atomic)
{
    far_atomic(NULL, region, 0, 0, FAR_UINT64, FAR_SUM, &one, NULL, FAR_BY_FLUSH);
}

PATH(batched_get)
{
    far_get(NULL, region, 0, 0, &fetched, sizeof fetched, FAR_BY_FLUSH);
}

PATH(batched_fetch)
{
    far_atomic(NULL, region, 0, 0, FAR_UINT64, FAR_READ, NULL, &fetched, FAR_BY_FLUSH);
}

static void run_directly(void)
{
    RUN(far_put);
    RUN(far_get);
    CHECK_EQUAL(fetched, 1);
    RUN(far_atomic);
    RUN(far_flush);
}

static void hold_agent(const far_event *event, void *argument)
{
    (void)event;
    (void)argument;
    sem_post(&agent_is_held);
    sem_wait(&agent_may_go);
}

/* While the agent is held no reply comes, so the batch stays open however threads are scheduled. */
static void run_batched(void)
{
    far_region_info info;
    CHECK_OK(far_region_query(region, 0, &info));
    CHECK_EQUAL(info.way, FAR_WAY_AGENT);
    sem_init(&agent_is_held, 0, 0);
    sem_init(&agent_may_go, 0, 0);
    CHECK_OK(far_get(NULL, region, 0, 0, &fetched, sizeof fetched,
                     &(far_completion){.callback = hold_agent}));
    sem_wait(&agent_is_held);
    RUN(batched_put);
    RUN(batched_atomic);
    RUN(batched_get);
    RUN(batched_fetch);
    sem_post(&agent_may_go);
    CHECK_OK(far_flush(NULL, team, 0));
    CHECK_EQUAL(fetched, 1 + RUNS);
}

int main(int argc, char **argv)
{
    far_job *job;
    uint64_t *word;
    CHECK_OK(far_job_join(NULL, &job));
    team = far_job_team(job);
    bool is_batched = argc > 1 && strcmp(argv[1], "batched") == 0;
    far_region_options options = {.flags = is_batched ? FAR_REGION_LOCKED_ATOMICS : 0};
    CHECK_OK(far_region_allocate(team, sizeof *word, &options, (void **)&word, &region));
    if (is_batched)
        run_batched();
    else
        run_directly();
    CHECK_OK(far_flush(NULL, team, 0));
    CHECK_EQUAL(*word, 1 + RUNS);
    CHECK_OK(far_job_leave(job));
    return 0;
}
