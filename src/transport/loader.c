/* Loading a network's module, and undoing what its library does to the process. */
#include "transport/loader.h"

#include "base/error.h"
#include "base/modules.h"
#include "base/settings.h"
#include "base/signals.h"
#include "base/text.h"
#include "transport/libc_hooks.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
static const char *const quieting[][2] = {
    {"IPATH_NO_BACKTRACE", "1"}, {"HFI_NO_BACKTRACE", "1"}, {"UCX_ERROR_SIGNALS", ""},
    {"UCX_DEBUG_SIGNO", "0"},    {"UCX_MEM_EVENTS", "n"},   {"UCX_HANDLE_ERRORS", "none"},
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

/* Copies the pointers in `environ`, so that restore_environment can undo additions and changes. */
static char **copy_environment(void)
{
    size_t count = count_strings(environ);
    char **copy = calloc(count + 1, sizeof *copy);
    return copy && count ? memcpy(copy, environ, count * sizeof *copy) : copy;
}

static bool is_listed(char *const *list, const char *entry)
{
    while (*list && *list != entry)
        list++;
    return *list != NULL;
}

static void restore_environment(char **before)
{
    for (size_t i = 0; environ && environ[i];) {
        char *name =
            is_listed(before, environ[i]) ? NULL : strndup(environ[i], strcspn(environ[i], "="));
        const char *entry = environ[i];
        if (!name || unsetenv(name) != 0 || environ[i] == entry)
            i++;
        free(name);
    }
    for (char **entry = before; *entry; entry++)
        if (!environ || !is_listed(environ, *entry))
            putenv(*entry);
    free(before);
}

bool transport_has_lost_hooks(int transport)
{
    return own_hooks[transport] != 0 && own_hooks[transport] != libc_hooks_hash();
}

/* The libraries read most of these once, so that they hold for an MPI that starts later too. */
static void set_variables(int transport, const struct port_request *request, bool may_hook)
{
    /* UCX has no registration cache unless it may hook libc, and on a card it needs one. */
    if (transport == TRANSPORT_UCX && request->needs_hardware && may_hook)
        setenv("UCX_MEM_EVENTS", "y", 0);
    for (size_t i = 0; !loaded[transport] && i < COUNT_OF(quieting); i++)
        setenv(quieting[i][0], quieting[i][1], 0);
    if (transport != TRANSPORT_OFI)
        return;
    if (!may_hook)
        setenv("FI_MR_CACHE_MONITOR", "disabled", 0);
    /* Otherwise cxi may abort when it runs out of match entries. */
    setenv("FI_CXI_RX_MATCH_MODE", "hybrid", 0);
    /* With its shared memory on, efa gives no descriptor to sleep on. Farside's neighbours never
     * use the network, but an MPI's may. */
    if (!dlsym(RTLD_DEFAULT, "PMPI_Init"))
        setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 0);
}

/* Opening the first port loads the library and its plug-ins, which may change signal handlers and
 * the environment. Both are restored afterwards. */
static int load_and_open(int transport, const struct port_request *request, struct port **port)
{
    struct sigaction handlers[NSIG];
    bool is_known[NSIG];
    char **environment = copy_environment();
    if (!environment)
        return fail_memory("a copy of the environment");
    for (int number = 1; number < NSIG; number++)
        is_known[number] = sigaction(number, NULL, &handlers[number]) == 0;
    uint64_t hooks = libc_hooks_hash();
    bool may_hook = transport == TRANSPORT_TCP || hooks == own_hooks[TRANSPORT_OFI] ||
                    hooks == own_hooks[TRANSPORT_UCX] || !libc_is_hooked();
    set_variables(transport, request, may_hook);

    int status = loaded[transport] ? FAR_OK : load(transport);
    if (status == FAR_OK)
        status = loaded[transport]->open(request, port);

    if (libc_hooks_hash() != hooks) {
        own_hooks[transport] = libc_hooks_hash();
        if (!may_hook && request->rank == 0)
            say("warning: %s has replaced another library's hooks in libc, whose registration "
                "cache may now be stale. Set FARSIDE_TRANSPORT to the library that the MPI uses",
                modules[transport].name);
    }
    restore_environment(environment);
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
    int status = request->first ? loaded[transport]->open(request, port)
                                : load_and_open(transport, request, port);
    *module = loaded[transport];
    signals_restore(&before);
    pthread_mutex_unlock(&loading);
    return status;
}
