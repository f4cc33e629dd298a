/* The machine's layout, from hwloc, which is loaded on first use. Without its headers at build
 * time, HWLOC_LIBRARY is not defined and there is none of this. */
#ifndef FARSIDE_BASE_TOPOLOGY_H
#define FARSIDE_BASE_TOPOLOGY_H

#ifdef HWLOC_LIBRARY
#include <hwloc.h>

#define HWLOC_CALLS(X)               \
    X(topology_init)                 \
    X(topology_destroy)              \
    X(topology_set_components)       \
    X(topology_set_flags)            \
    X(topology_set_all_types_filter) \
    X(topology_set_type_filter)      \
    X(topology_load)                 \
    X(topology_restrict)             \
    X(bitmap_alloc)                  \
    X(bitmap_free)                   \
    X(bitmap_next)                   \
    X(bitmap_or)                     \
    X(bitmap_set)                    \
    X(bitmap_weight)                 \
    X(bitmap_intersects)             \
    X(bitmap_isincluded)             \
    X(bitmap_list_snprintf)          \
    X(bitmap_list_sscanf)            \
    X(get_type_depth)                \
    X(get_nbobjs_by_depth)           \
    X(get_obj_by_depth)              \
    X(get_cpubind)                   \
    X(set_cpubind)                   \
    X(set_membind)

/* The calls are valid once topology_open has succeeded. */
#define DECLARE_CALL(name) __typeof__(hwloc_##name) *(name);
extern struct hwloc_calls {
    HWLOC_CALLS(DECLARE_CALL)
} hwloc;

/* Reads a layout that has only these types, beside the machine, its NUMA nodes and its hardware
 * threads. `flags` are hwloc's. It is safe beside the program's threads. */
int topology_open(const hwloc_obj_type_t *types, size_t count, unsigned long flags,
                  hwloc_topology_t *topology);
#endif

#endif
