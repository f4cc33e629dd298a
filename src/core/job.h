/* A job: its processes, which of them share this node, and what has been made from it. */
#ifndef FARSIDE_CORE_JOB_H
#define FARSIDE_CORE_JOB_H

#include "base/list.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "memory/view.h"
#include <pthread.h>
#include <stdatomic.h>

/* A process on this node, this one included. */
struct neighbour {
    int process;
    struct views *views; /* NULL for this process */
    uint64_t inbox_address;
};

struct far_job {
    int rank, size;
    far_team *world, *node_team;
    struct settings settings;
    far_features features;
    struct boot *launcher; /* NULL if the caller supplied the all-gather */
    void (*idle)(void *argument);
    void *idle_argument;

    int node_count;
    int *node_of;      /* for each process: nodes count from 0, in order of their first process */
    int *neighbour_of; /* for each process: its index in `neighbours`, or -1 */
    int neighbour_count;
    struct neighbour *neighbours;
    bool crowded; /* the node has more processes than they have cores */

    uint64_t serial;           /* unique in this process */
    _Atomic int busy_contexts; /* those with commands that are not known to be complete */
    _Atomic int deaths;
    _Atomic bool *dead; /* for each process */

    struct roll *roll;
    struct post *post;
    struct agent *agent;
    struct executor *executor;
    struct mailbox *mailbox;
    struct table *regions, *lanes;

    pthread_mutex_t lock; /* guards what follows */
    struct link teams, region_list, queues, counters;
    uint32_t teams_led;
    pthread_mutex_t context_lock;
    struct link contexts;
};

/* Where the `size` bytes at `address` in a neighbour's pool are here, until job_unmap. */
int job_map(far_job *job, int process, uint64_t address, size_t size, char **local);
void job_unmap(far_job *job, int process, const char *local);

#endif
