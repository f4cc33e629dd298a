/* Finding the domains that a node's processes are bound within, and grouping members by them. */
#include "collective/node_tree.h"

#include "base/error.h"
#include "base/topology.h"
#include <stdlib.h>

/* A process's domains are one number, with DOMAIN_BITS for each level, the widest level highest. A
 * level is zero if the process is not bound within one domain of it. */
enum { LEVELS = 3, DOMAIN_BITS = 16 };
#define DOMAINS_KNOWN (UINT64_C(1) << LEVELS * DOMAIN_BITS)

#ifdef HWLOC_LIBRARY

static bool is_within(const cpu_set_t *cpus, hwloc_const_cpuset_t domain)
{
    int inside = 0;
    for (int cpu = -1; (cpu = hwloc.bitmap_next(domain, cpu)) >= 0 && cpu < CPU_SETSIZE;)
        inside += CPU_ISSET((size_t)cpu, cpus) != 0;
    return inside > 0 && inside == CPU_COUNT(cpus);
}

static unsigned domain_of(hwloc_topology_t topology, hwloc_obj_type_t type, const cpu_set_t *cpus)
{
    int depth = hwloc.get_type_depth(topology, type);
    unsigned count = hwloc.get_nbobjs_by_depth(topology, depth);
    for (unsigned i = 0; i < count; i++)
        if (is_within(cpus, hwloc.get_obj_by_depth(topology, depth, i)->cpuset))
            return i + 1;
    return 0;
}

/* Reading a large machine's layout is slow, so whoever does it first answers for the whole node.
 * Relaxed: each number stands alone, and two processes that race store the same. */
static void find_domains(const struct peers *peers)
{
    /* Where a NUMA domain is smaller than a cache, this order gives the same tree. Groups are no
     * level, but without them hwloc widens a NUMA domain to the next object that is kept. */
    static const hwloc_obj_type_t types[] = {HWLOC_OBJ_L3CACHE, HWLOC_OBJ_NUMANODE,
                                             HWLOC_OBJ_PACKAGE, HWLOC_OBJ_GROUP};
    hwloc_topology_t topology;
    bool is_open = topology_open(types, COUNT_OF(types), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED,
                                 &topology) == FAR_OK;
    for (int i = 0; i < peers->neighbour_count; i++) {
        struct inbox *inbox = &peers->inboxes[i];
        uint64_t domains = DOMAINS_KNOWN;
        for (int level = 0; is_open && level < LEVELS; level++)
            domains |= (uint64_t)domain_of(topology, types[level], &inbox->cpus)
                       << level * DOMAIN_BITS;
        atomic_store_explicit(&inbox->domains, domains, memory_order_relaxed);
    }
    if (is_open)
        hwloc.topology_destroy(topology);
}

#else

static void find_domains(const struct peers *peers)
{
    (void)peers;
}

#endif

/* A subtree that has no parent yet. */
struct subtree {
    uint64_t domains;
    int vertex;
};

static void plant_members(const struct peers *peers, const int *neighbours, int members,
                          struct subtree *subtrees)
{
    const struct inbox *first = &peers->inboxes[neighbours[0]];
    bool are_apart = false;
    for (int i = 1; i < members && !are_apart; i++)
        are_apart = !CPU_EQUAL(&first->cpus, &peers->inboxes[neighbours[i]].cpus);
    for (int i = 0; i < members; i++) {
        const _Atomic uint64_t *domains = &peers->inboxes[neighbours[i]].domains;
        if (are_apart && atomic_load_explicit(domains, memory_order_relaxed) == 0)
            find_domains(peers);
        subtrees[i] = (struct subtree){
            are_apart ? atomic_load_explicit(domains, memory_order_relaxed) % DOMAINS_KNOWN : 0, i};
    }
}

static int compare_subtrees(const void *left, const void *right)
{
    const struct subtree *a = left;
    const struct subtree *b = right;
    return a->domains == b->domains ? a->vertex - b->vertex : a->domains < b->domains ? -1 : 1;
}

struct forest {
    struct vertex *tree;
    struct subtree *subtrees; /* sorted by their domains */
    int count, root, last_counter;
};

/* Puts up to MOST_CHILDREN subtrees at a time under a counter, if they agree from `level` on. */
static void join_subtrees(struct forest *forest, int level)
{
    struct subtree *subtrees = forest->subtrees;
    int joined = 0;
    for (int first = 0, end = 0; first < forest->count; first = end) {
        while (end < forest->count && end - first < MOST_CHILDREN &&
               (subtrees[end].domains ^ subtrees[first].domains) >> level * DOMAIN_BITS == 0)
            end++;
        struct subtree subtree = subtrees[first];
        if (end - first > 1) {
            subtree.vertex = end - first == forest->count ? forest->root : ++forest->last_counter;
            forest->tree[subtree.vertex] =
                (struct vertex){NO_VERTEX, NO_VERTEX, subtrees[first].vertex, end - first};
            for (int i = first; i < end; i++) {
                struct vertex *child = &forest->tree[subtrees[i].vertex];
                child->parent = subtree.vertex;
                child->next_sibling = i + 1 < end ? subtrees[i + 1].vertex : NO_VERTEX;
            }
        }
        subtrees[joined++] = subtree;
    }
    forest->count = joined;
}

int node_tree_build(const struct peers *peers, const int *neighbours, int members,
                    struct vertex *tree)
{
    struct forest forest = {tree, calloc((size_t)members, sizeof *forest.subtrees), members,
                            members, members};
    if (!forest.subtrees)
        return fail_memory("a team's collectives");
    plant_members(peers, neighbours, members, forest.subtrees);
    qsort(forest.subtrees, (size_t)members, sizeof *forest.subtrees, compare_subtrees);
    for (int level = 0; level <= LEVELS; level++)
        for (int before = 0; before != forest.count;) {
            before = forest.count;
            join_subtrees(&forest, level);
        }
    free(forest.subtrees);
    return FAR_OK;
}
