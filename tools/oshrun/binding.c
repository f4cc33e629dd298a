/* Finds the parts of the machine that oshrun may use, and deals them out to the PEs. */
#include "binding.h"

#include "base/error.h"
#include "base/topology.h"
#include <sched.h>
#include <stdlib.h>

static struct mapping plan; /* `bind_to` is unsaid if the PEs stay unbound */

#ifdef HWLOC_LIBRARY

static hwloc_topology_t topology;
static const hwloc_obj_type_t types[PARTS] = {
    [PART_HWTHREAD] = HWLOC_OBJ_PU,   [PART_CORE] = HWLOC_OBJ_CORE,
    [PART_L1] = HWLOC_OBJ_L1CACHE,    [PART_L2] = HWLOC_OBJ_L2CACHE,
    [PART_L3] = HWLOC_OBJ_L3CACHE,    [PART_NUMA] = HWLOC_OBJ_NUMANODE,
    [PART_SOCKET] = HWLOC_OBJ_PACKAGE};

/* hwloc's plug-ins add nothing about cores, and would take longer to load than the rest of a
 * launch. Only a variable disables them, which is safe to set while oshrun has one thread. */
static int open_without_plugins(size_t type_count)
{
    static const char plugins[] = "HWLOC_PLUGINS_PATH";
    bool is_ours = !getenv(plugins) && setenv(plugins, "", 0) == 0;
    int status = topology_open(types + PART_CORE, type_count, 0, &topology);
    if (is_ours)
        unsetenv(plugins);
    return status;
}

static int load_topology(bool only_cores)
{
    static bool is_loaded;
    if (is_loaded)
        return FAR_OK;
    TRY(open_without_plugins(only_cores ? 1 : PART_SOCKET - PART_CORE + 1));
    hwloc_bitmap_t allowed = hwloc.bitmap_alloc();
    int status = FAR_OK;
    if (!allowed || hwloc.get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) != 0 ||
        hwloc.topology_restrict(topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS) != 0)
        status = fail_errno("hwloc cannot tell which cores are allowed");
    hwloc.bitmap_free(allowed);
    is_loaded = status == FAR_OK;
    return status;
}

/* Where hwloc sees no cores, a hardware thread stands for one. For any other part, or for none, the
 * whole machine does. */
static int depth_of(enum part part)
{
    int depth = part > PART_NONE ? hwloc.get_type_depth(topology, types[part]) : 0;
    if (depth != HWLOC_TYPE_DEPTH_UNKNOWN && depth != HWLOC_TYPE_DEPTH_MULTIPLE)
        return depth;
    return part == PART_CORE ? hwloc.get_type_depth(topology, HWLOC_OBJ_PU) : 0;
}

static int count_of(enum part part)
{
    return (int)hwloc.get_nbobjs_by_depth(topology, depth_of(part));
}

static hwloc_const_cpuset_t cpus_of(enum part part, int index)
{
    return hwloc.get_obj_by_depth(topology, depth_of(part), (unsigned)index)->cpuset;
}

/* A PE's home is the part that it is mapped to. The PEs of one home take turns at the parts of
 * `bind_to` that it overlaps. */
static void choose_cpus(int pe, hwloc_cpuset_t chosen)
{
    int homes = count_of(plan.map_by);
    int each = plan.per_part > 0 ? plan.per_part : 1;
    int64_t turn = plan.per_part > 0 ? pe % each : pe / homes;
    hwloc_const_cpuset_t home = cpus_of(plan.map_by, pe / each % homes);
    int first = 0;
    int count = 0;
    for (int i = count_of(plan.bind_to); i-- > 0;) {
        if (hwloc.bitmap_intersects(home, cpus_of(plan.bind_to, i))) {
            first = i;
            count++;
        }
    }
    for (int i = 0; i < plan.width && i < count; i++)
        hwloc.bitmap_or(chosen, chosen,
                        cpus_of(plan.bind_to, first + (int)((turn * plan.width + i) % count)));
}

static int bind_pe(int pe)
{
    char list[256];
    hwloc_cpuset_t cpus = hwloc.bitmap_alloc();
    if (!cpus)
        return fail_memory("a set of processors");
    choose_cpus(pe, cpus);
    hwloc.bitmap_list_snprintf(list, sizeof list, cpus);
    int status = hwloc.set_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD) == 0
                     ? FAR_OK
                     : fail_errno("processors %s were refused", list);
    /* Not strict, so memory spills over when the near node is full. Containers often refuse the
     * call, and then the kernel's default of first touch does nearly the same. */
    if (status == FAR_OK && count_of(PART_NUMA) > 1)
        hwloc.set_membind(topology, cpus, HWLOC_MEMBIND_BIND, 0);
    if (status == FAR_OK && plan.reports)
        say("PE %d is bound to processors %s", pe, list);
    hwloc.bitmap_free(cpus);
    return status;
}

#else

static int load_topology(bool only_cores)
{
    (void)only_cores;
    return fail(FAR_ERR_UNSUPPORTED, "oshrun was built without hwloc's headers");
}

static int count_of(enum part part)
{
    (void)part;
    return load_topology(true);
}

static int bind_pe(int pe)
{
    (void)pe;
    return load_topology(true);
}

#endif

int binding_count(enum part part)
{
    TRY(load_topology(false));
    return count_of(part);
}

bool binding_is_crowded(int pes)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 && pes > CPU_COUNT(&allowed);
}

void binding_plan(const struct options *options)
{
    const struct mapping *wanted = &options->mapping;
    bool asked = wanted->bind_to != PART_UNSAID;
    plan.reports = wanted->reports;
    /* An oversubscribed job is not bound by default, so it can skip the cost of loading hwloc. */
    if (wanted->bind_to == PART_NONE || (!asked && binding_is_crowded(options->pes)))
        return;
    if (load_topology(wanted->map_by <= PART_CORE && wanted->bind_to <= PART_CORE) != FAR_OK) {
        if (asked)
            say("warning: the PEs run unbound: %s", far_error_message());
        return;
    }
    enum part cpu = wanted->map_by == PART_HWTHREAD ? PART_HWTHREAD : mapping_cpu(wanted);
    if (!asked && options->pes > count_of(cpu))
        return;
    plan = *wanted;
    if (!asked)
        plan.bind_to = plan.map_by != PART_UNSAID ? plan.map_by : cpu;
    if (plan.width > 1 && plan.map_by <= plan.bind_to) /* such a home would be too small */
        plan.map_by = PART_UNSAID;
}

void binding_apply(int pe)
{
    if (plan.bind_to == PART_UNSAID && plan.reports)
        say("PE %d is not bound", pe);
    if (plan.bind_to != PART_UNSAID && bind_pe(pe) != FAR_OK)
        say("warning: PE %d runs unbound: %s", pe, far_error_message());
}
