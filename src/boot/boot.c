/* Finds the launcher that started this process, and serves jobs that have none. */
#include "boot/boot.h"

#include "base/error.h"
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static int allgather_alone(struct boot *boot, const void *mine, void *all, size_t size)
{
    (void)boot;
    if (size > 0)
        memmove(all, mine, size);
    return FAR_OK;
}

static int try_alone(struct boot **boot)
{
    static struct boot alone = {.name = "none", .size = 1, .allgather = allgather_alone};
    *boot = &alone;
    return FAR_OK;
}

/* The innermost comes first: oshrun may itself have been started by a cluster's launcher. */
static int (*const launchers[])(struct boot **boot) = {boot_try_oshrun, try_alone};

int boot_from_launcher(struct boot **boot)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct boot *found;
    static pid_t finder;

    int status = FAR_OK;
    pthread_mutex_lock(&lock);
    if (finder != getpid()) /* a forked child does not inherit its parent's place */
        found = NULL;
    finder = getpid();
    for (size_t i = 0; i < COUNT_OF(launchers) && !found && status == FAR_OK; i++)
        status = launchers[i](&found);
    *boot = found;
    pthread_mutex_unlock(&lock);
    return status;
}

static int allgather_by_caller(struct boot *boot, const void *mine, void *all, size_t size)
{
    struct caller_boot *caller = CONTAINER_OF(boot, struct caller_boot, boot);
    int result = caller->allgather(mine, all, size, caller->argument);
    if (result != 0)
        return fail(FAR_ERR_SYSTEM, "the caller's all-gather returned %d", result);
    return FAR_OK;
}

int boot_from_caller(struct caller_boot *caller, const far_job_options *options)
{
    if (!options || !options->allgather)
        return fail(FAR_ERR_ARGUMENT, "a rank and a size need an all-gather function with them");
    if (options->size < 1)
        return fail(FAR_ERR_ARGUMENT, "a job cannot have size %d", options->size);
    if (options->rank < 0 || options->rank >= options->size)
        return fail(FAR_ERR_ARGUMENT, "a job of size %d has no rank %d", options->size,
                    options->rank);
    *caller = (struct caller_boot){
        .boot = {.name = "caller",
                 .rank = options->rank,
                 .size = options->size,
                 .allgather = allgather_by_caller},
        .allgather = options->allgather,
        .argument = options->allgather_argument,
    };
    return FAR_OK;
}
