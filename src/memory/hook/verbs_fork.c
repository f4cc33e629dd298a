/* Interposes ibv_fork_init, which an MPI on UCX calls. After that call, older versions of
 * libibverbs keep every registered page from a forked child, which then crashes on the program's
 * own memory. From Linux 5.12 a fork copies pinned pages, so later versions ignore the call. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

enum { IBV_FORK_UNNEEDED = 2 };

__attribute__((visibility("default"))) int ibv_fork_init(void);

int ibv_fork_init(void)
{
    /* RTLD_NEXT would not find a library that only a plug-in has loaded. */
    void *verbs = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!verbs)
        return ENOSYS;
    int (*next)(void);
    int (*fork_status)(void);
    *(void **)&next = dlsym(verbs, __func__);
    *(void **)&fork_status = dlsym(verbs, "ibv_is_fork_initialized");
    int result = 0;
    /* Later versions heed the call only if this variable is set. */
    if (!fork_status || fork_status() != IBV_FORK_UNNEEDED || getenv("RDMAV_USE_MADVISE"))
        result = next ? next() : ENOSYS;
    dlclose(verbs);
    return result;
}
