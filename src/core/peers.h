/* What a process knows of where the job's other processes are. */
#ifndef FARSIDE_CORE_PEERS_H
#define FARSIDE_CORE_PEERS_H

#include "core/directory.h"
#include "memory/commit.h"
#include "memory/view.h"
#include "transport/shm/ring.h"

/* A process on this node, this one included. */
struct neighbour {
    int process;
    int64_t xpmem; /* the id of its segment; zero unless both processes have XPMEM */
    struct views *_Atomic views, *_Atomic xpmem_views; /* NULL until they are first needed */
    _Atomic int pid; /* for cma.c: zero until it is needed, and -1 if it is of no use */
    _Atomic int64_t pid_checked_ns;
};

enum { NOTE_WORDS = 3 };

struct peers {
    bool on_one_host, all_have_rdma, any_has_rdma;
    int64_t segment; /* this process's for XPMEM, or zero */
    struct node_map map;
    struct directory directory;
    int node, self; /* this process's node, and its index in `neighbours` */
    int neighbour_count;
    int first_neighbour; /* -1 unless the neighbours' ranks are consecutive */
    struct neighbour *neighbours;
    struct inbox *inboxes;         /* each neighbour's */
    struct fd_table pools;         /* likewise */
    uint64_t (*notes)[NOTE_WORDS]; /* likewise: what its face tells the others, in shared memory */
    struct commit_account account;
    int processes_per_core; /* processes for each core of this host, rounded up */
    bool oversubscribed;    /* processes_per_core > 1 */
};

/* A process's index in `neighbours` and `inboxes`, or -1 if it is on another node or outside the
 * job. */
static inline int neighbour_of(const struct peers *peers, int process)
{
    if (LIKELY(peers->first_neighbour >= 0)) {
        int index = process - peers->first_neighbour;
        return (unsigned)index < (unsigned)peers->neighbour_count ? index : -1;
    }
    return process < peers->map.processes && node_of(&peers->map, process) == peers->node
               ? index_in_node(&peers->map, process)
               : -1;
}

static inline bool is_neighbour(const struct peers *peers, int process)
{
    return neighbour_of(peers, process) >= 0;
}

#endif
