/* During cuInit the driver loads and calls the library that CUDA_INJECTION64_PATH names. The hook
 * is meant for profilers, but is the only way to learn that some other library in the process has
 * started CUDA. */
#include "memory/cuda/notice.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/modules.h"
#include "memory/cuda/driver.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define VARIABLE "CUDA_INJECTION64_PATH"
#define HOOK "cuda_hook"

_Atomic bool devices_are_noticed;
static void (*_Atomic start_handler)(void);

static void assume_devices(void)
{
    if (cuda_load() != FAR_OK)
        return;
    atomic_store(&devices_are_noticed, true);
    start_handler();
}

/* The variable is removed, or libraries and child processes would conclude that a profiler is
 * active. */
static void hear_start(void)
{
    environment_unset(VARIABLE);
    assume_devices();
}

/* Returns false if a profiler has set the variable. A value that a parent's Farside set is
 * replaced. */
static bool install_hook(void)
{
    static char entry[sizeof VARIABLE + PATH_MAX] = VARIABLE "=";
    char *path = entry + sizeof VARIABLE;
    const char *taken = getenv(VARIABLE);
    if ((taken && !strstr(taken, "/farside/" HOOK ".so")) || !module_find(HOOK, path))
        return false;
    void *hook = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void (**handler)(void) = hook ? dlsym(hook, "farside_on_cuda_start") : NULL;
    if (!handler || *handler) /* another copy of this library is listening */
        return false;
    *handler = hear_start;
    return environment_set(entry);
}

static void listen_for_start(void)
{
    if (!cuda_is_started() && cuda_is_installed() && !install_hook())
        assume_devices();
}

void devices_notice(void (*on_start)(void))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    start_handler = on_start;
    pthread_once(&once, listen_for_start);
    if (!devices_in_use() && cuda_is_started())
        atomic_store(&devices_are_noticed, true);
}

int devices_require(void)
{
    TRY(cuda_start());
    atomic_store(&devices_are_noticed, true);
    return FAR_OK;
}
