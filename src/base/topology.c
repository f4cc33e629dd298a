/* Loading hwloc, and having it read as little as will do. */
#include "base/topology.h"

#include "base/error.h"
#include "base/text.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef HWLOC_LIBRARY

#define PLUGINS "HWLOC_PLUGINS_PATH"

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

/* The program's threads may be reading the environment, whose list setenv could free. So hwloc is
 * shown a copy, which is never freed either. */
static int init_without_plugins(hwloc_topology_t *topology)
{
    static char entry[] = PLUGINS "=";
    static char **volatile latest; /* each copy follows a pointer to the last, for leak checkers */
    char **own = environ;
    size_t count = count_strings(own);
    char **copy = getenv(PLUGINS) ? NULL : calloc(count + 3, sizeof *copy);
    if (!copy)
        return hwloc.topology_init(topology);
    *copy = (char *)latest;
    latest = copy++;
    for (size_t i = 0; i < count; i++)
        copy[i] = own[i];
    copy[count] = entry;
    __atomic_store_n(&environ, copy, __ATOMIC_RELEASE);
    int started = hwloc.topology_init(topology);
    if (!__atomic_compare_exchange_n(&environ, &copy, own, false, __ATOMIC_RELEASE,
                                     __ATOMIC_RELAXED))
        unsetenv(PLUGINS); /* another thread has added a variable meanwhile */
    return started;
}

/* Loading hwloc's plug-ins and running CPUID on every processor would take longer than the rest of
 * a launch, and add nothing about cores. So both are disabled. */
static int start(hwloc_topology_t *topology)
{
    TRY(load_hwloc());
    if (init_without_plugins(topology) != 0)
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
