/* Loading hwloc, and having it read as little as will do. */
#include "base/topology.h"

#include "base/error.h"
#include <dlfcn.h>
#include <pthread.h>

#ifdef HWLOC_LIBRARY

struct hwloc_calls hwloc;

static int load_hwloc(void)
{
    static bool is_loaded;
    if (is_loaded)
        return FAR_OK;
    void *library = dlopen(HWLOC_LIBRARY, RTLD_LAZY);
    if (!library)
        return fail(FAR_ERR_UNSUPPORTED, "%s", dlerror());
#define LOAD_CALL(name)                                     \
    *(void **)&hwloc.name = dlsym(library, "hwloc_" #name); \
    if (!hwloc.name)                                        \
        return fail(FAR_ERR_UNSUPPORTED, HWLOC_LIBRARY " has no hwloc_" #name);
    HWLOC_CALLS(LOAD_CALL)
    is_loaded = true;
    return FAR_OK;
}

int topology_open(const hwloc_obj_type_t *types, size_t count, unsigned long flags,
                  hwloc_topology_t *topology)
{
    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&loading);
    int status = load_hwloc();
    pthread_mutex_unlock(&loading);
    TRY(status);
    if (hwloc.topology_init(topology) != 0)
        return fail_errno("hwloc cannot start");
    /* This component would move the thread to every processor in turn, to run CPUID there. */
    hwloc.topology_set_components(*topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc.topology_set_flags(*topology, flags);
    hwloc.topology_set_all_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    for (size_t i = 0; i < count; i++) /* hwloc refuses to keep all groups */
        hwloc.topology_set_type_filter(*topology, types[i],
                                       types[i] == HWLOC_OBJ_GROUP
                                           ? HWLOC_TYPE_FILTER_KEEP_STRUCTURE
                                           : HWLOC_TYPE_FILTER_KEEP_ALL);
    if (hwloc.topology_load(*topology) == 0)
        return FAR_OK;
    status = fail_errno("hwloc cannot read this machine's layout");
    hwloc.topology_destroy(*topology);
    return status;
}

#endif
