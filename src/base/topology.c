/* Loading hwloc, and having it read as little as will do. */
#include "base/topology.h"

#include "base/error.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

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

/* Loading hwloc's plug-ins and running CPUID on every processor would take longer than the rest of
 * a launch, and add nothing about cores. So both are disabled. */
static int start(hwloc_topology_t *topology)
{
    static const char plugins[] = "HWLOC_PLUGINS_PATH";
    TRY(load_hwloc());
    bool ours = !getenv(plugins) && setenv(plugins, "", 0) == 0;
    int started = hwloc.topology_init(topology);
    if (ours)
        unsetenv(plugins);
    if (started != 0)
        return fail_errno("hwloc cannot start");
    hwloc.topology_set_components(*topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    return FAR_OK;
}

int topology_open(const hwloc_obj_type_t *types, size_t count, unsigned long flags,
                  hwloc_topology_t *topology)
{
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&starting);
    int status = start(topology);
    pthread_mutex_unlock(&starting);
    TRY(status);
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
