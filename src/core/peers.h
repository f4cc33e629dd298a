/* What a process knows of where the job's other processes are. */
#ifndef FARSIDE_CORE_PEERS_H
#define FARSIDE_CORE_PEERS_H

#include "memory/view.h"
#include "transport/shm/ring.h"

/* A process on this node, this one included. */
struct neighbour {
    int process;
    struct views *views; /* NULL for this process */
    struct views *xpmem; /* of its whole address space; NULL unless both processes have XPMEM */
    _Atomic int pid;     /* for cma.c: zero until it is needed, and -1 if it is of no use */
    _Atomic int64_t pid_checked_ns;
};

struct peers {
    bool on_one_host, all_have_rdma, any_has_rdma;
    int64_t segment; /* this process's for XPMEM, or zero */
    int node_count;
    int *node_of;      /* for each process: nodes count from 0, in order of their first process */
    int *neighbour_of; /* for each process: its index in `neighbours`, or -1 */
    int neighbour_count;
    struct neighbour *neighbours;
    struct inbox **inboxes; /* each neighbour's */
    int processes_per_core; /* processes for each core of this host, rounded up */
    bool oversubscribed;    /* processes_per_core > 1 */
};

#endif
