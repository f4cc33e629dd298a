/* Loading a network's module, and undoing what its library does to the process. */
#include "transport/loader.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/modules.h"
#include "base/settings.h"
#include "base/signals.h"
#include "transport/libc_hooks.h"
#include <dlfcn.h>
#include <pthread.h>

static const struct {
    const char *name, *needs, *when_built;
} modules[] = {
    [TRANSPORT_OFI] = {"ofi", "libfabric (Debian: libfabric1)",
                       "it is built if libfabric-dev is installed"},
    [TRANSPORT_UCX] = {"ucx", "UCX (Debian: libucx0)", "it is built if libucx-dev is installed"},
    [TRANSPORT_TCP] = {"tcp", "Farside again", "every install of Farside has one"},
};

/* Without these, loading either library installs signal handlers or patches libc. Both are set
 * for both, because each library may load the other's dependencies. */
static const char *const quieting[] = {
    "IPATH_NO_BACKTRACE=1", "HFI_NO_BACKTRACE=1", "UCX_ERROR_SIGNALS=",
    "UCX_DEBUG_SIGNO=0",    "UCX_MEM_EVENTS=n",   "UCX_HANDLE_ERRORS=none",
};

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static const struct module *loaded[COUNT_OF(modules)];
/* The hash of the hooks that each transport's library has put into libc, or zero. */
static _Atomic uint64_t own_hooks[COUNT_OF(modules)];

const char *transport_name(int transport)
{
    return modules[transport].name;
}

static int load(int transport)
{
    char path[PATH_MAX];
    if (!module_find(modules[transport].name, path))
        return fail(FAR_ERR_UNSUPPORTED,
                    "there is no farside/%s.so beside the library, or on a static program's "
                    "library path; %s",
                    modules[transport].name, modules[transport].when_built);
    /* Never unloaded: these libraries start threads, and register destructors. */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return fail(FAR_ERR_UNSUPPORTED, "install %s: %s", modules[transport].needs, dlerror());
    const struct module *module = dlsym(library, "farside_module");
    if (!module || module->version != MODULE_VERSION)
        return fail(FAR_ERR_UNSUPPORTED, "%s belongs to another version of Farside", path);
    loaded[transport] = module;
    return FAR_OK;
}

bool transport_has_lost_hooks(int transport)
{
    return own_hooks[transport] != 0 && own_hooks[transport] != libc_hooks_hash();
}

/* The libraries read most of these once, so that they hold for an MPI that starts later too. */
static bool set_variables(int transport, const struct port_request *request, bool may_hook)
{
    /* UCX has no registration cache unless it may hook libc, and on a card it needs one. */
    bool are_set = transport != TRANSPORT_UCX || !request->needs_hardware || !may_hook ||
                   environment_set_default("UCX_MEM_EVENTS=y");
    for (size_t i = 0; are_set && i < COUNT_OF(quieting); i++)
        are_set = environment_set_default(quieting[i]);
    if (!are_set || transport != TRANSPORT_OFI)
        return are_set;
    if (!may_hook && !environment_set_default("FI_MR_CACHE_MONITOR=disabled"))
        return false;
    /* Otherwise cxi may abort when it runs out of match entries. */
    if (!environment_set_default("FI_CXI_RX_MATCH_MODE=hybrid"))
        return false;
    /* With its shared memory on, efa gives no descriptor to sleep on. Farside's neighbours never
     * use the network, but an MPI's may. */
    return dlsym(RTLD_DEFAULT, "PMPI_Init") ||
           environment_set_default("FI_EFA_ENABLE_SHM_TRANSFER=0");
}

static int load_and_open(int transport, const struct port_request *request, struct port **port)
{
    if (!loaded[transport])
        TRY(load(transport));
    return loaded[transport]->open(request, port);
}

/* Opening the first port loads the library and its plug-ins, which may change signal handlers and
 * the environment. Both are restored afterwards. */
static int open_through_library(int transport, const struct port_request *request,
                                struct port **port)
{
    struct sigaction handlers[NSIG];
    bool is_known[NSIG];
    struct environment *environment = environment_save();
    if (!environment)
        return fail_memory("a copy of the environment");
    for (int number = 1; number < NSIG; number++)
        is_known[number] = sigaction(number, NULL, &handlers[number]) == 0;
    uint64_t hooks = libc_hooks_hash();
    bool may_hook =
        hooks == own_hooks[TRANSPORT_OFI] || hooks == own_hooks[TRANSPORT_UCX] || !libc_is_hooked();

    int status = set_variables(transport, request, may_hook)
                     ? load_and_open(transport, request, port)
                     : fail_memory("the network's variables");

    if (libc_hooks_hash() != hooks) {
        own_hooks[transport] = libc_hooks_hash();
        if (!may_hook && request->rank == 0)
            say("warning: %s has replaced another library's hooks in libc, whose registration "
                "cache may now be stale. Set FARSIDE_TRANSPORT to the library that the MPI uses",
                modules[transport].name);
    }
    environment_restore(environment);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (is_known[number] && sigaction(number, NULL, &now) == 0 &&
            now.sa_handler != handlers[number].sa_handler)
            sigaction(number, &handlers[number], NULL);
    }
    return status;
}

int module_open_port(int transport, const struct port_request *request,
                     const struct module **module, struct port **port)
{
    pthread_mutex_lock(&loading);
    sigset_t before = signals_block_all();
    /* The tcp module has no library of its own to guard against. */
    int status = request->first || transport == TRANSPORT_TCP
                     ? load_and_open(transport, request, port)
                     : open_through_library(transport, request, port);
    *module = loaded[transport];
    signals_restore(&before);
    pthread_mutex_unlock(&loading);
    return status;
}
