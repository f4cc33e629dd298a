/* Finds the launcher that started this process, and serves jobs that have none. */
#include "boot/boot.h"

#include "base/error.h"
#include "base/number.h"
#include "base/settings.h"
#include "boot/ancestors.h"
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int allgather_alone(struct boot *boot, const void *mine, void *all, size_t size)
{
    (void)boot;
    if (size > 0)
        memmove(all, mine, size);
    return FAR_OK;
}

static const char *const oshrun_variables[] = {OSHRUN_VARIABLE, NULL};

static const struct launcher {
    int choice;
    /* that give a process its rank; the first identifies the launcher */
    const char *const *variables;
    int (*connect)(struct boot **boot);
} launchers[] = {
    {LAUNCHER_OSHRUN, oshrun_variables, boot_try_oshrun},
    {LAUNCHER_PMI, pmi_variables, boot_try_pmi},
    {LAUNCHER_PMIX, pmix_variables, boot_try_pmix},
};

static bool is_set(const char *variable)
{
    const char *text = getenv(variable);
    return text && *text;
}

/* One launcher may run under another, whose variables it passes on. */
static const struct launcher *innermost_launcher(void)
{
    const struct launcher *inner = NULL;
    for (const struct launcher *one = launchers; one < launchers + COUNT_OF(launchers); one++) {
        if (is_set(one->variables[0]) &&
            (!inner || ancestors_distance(one->variables) < ancestors_distance(inner->variables)))
            inner = one;
    }
    return inner;
}

static int try_chosen(int choice, struct boot **boot)
{
    for (const struct launcher *one = launchers; one < launchers + COUNT_OF(launchers); one++) {
        if (one->choice != choice)
            continue;
        if (!is_set(one->variables[0]))
            return fail(FAR_ERR_SETTING,
                        "FARSIDE_LAUNCHER names a launcher that did not start this process: %s is "
                        "not set",
                        one->variables[0]);
        return one->connect(boot);
    }
    return FAR_OK;
}

/* Launchers that Farside cannot speak to, by a variable that each gives its processes. Some tell
 * the job's size. Under the others even rank 0 may have peers. */
static const struct foreign {
    const char *variable;
    bool is_size;
    const char *name, *remedy;
} foreign[] = {
    {"PMI_PORT", false, "a launcher that offers PMI_PORT and no PMI_FD",
     "leave out Hydra's -pmi-port"},
    {"PALS_RANKID", false, "PALS, Cray's mpiexec or aprun", "give it --pmi=pmix"},
    {"SLURM_STEP_NUM_TASKS", true, "srun", "give it --mpi=pmix or --mpi=pmi2"},
    {"ALPS_APP_PE", false, "ALPS, Cray's aprun", "use Hydra or Open MPI's mpirun"},
    {"JSM_NAMESPACE_SIZE", true, "jsrun without PMIx", "use Hydra or Open MPI's mpirun"},
    {"FLUX_JOB_SIZE", true, "Flux without PMI", "give it -o pmi=simple"},
    {"MV2_COMM_WORLD_SIZE", true, "MVAPICH's mpirun_rsh", "use its mpiexec.hydra"},
    {"OMPI_COMM_WORLD_SIZE", true, "Open MPI's mpirun without PMIx", "use a later one, or Hydra"},
    {"PMI_SIZE", true, "a launcher that sets PMI_SIZE and no PMI_FD", "use Hydra"},
};

/* Refuses those launches, in which each process would silently run as a job of one. */
static int check_meant_to_be_alone(void)
{
    for (const struct foreign *one = foreign; one < foreign + COUNT_OF(foreign); one++) {
        int size;
        if (is_set(one->variable) &&
            (!one->is_size || (number_read_whole(getenv(one->variable), &size) && size > 1)))
            return fail(FAR_ERR_UNSUPPORTED,
                        "processes cannot find each other under %s (%s is set): %s, or set "
                        "FARSIDE_LAUNCHER=none to run each alone",
                        one->name, one->variable, one->remedy);
    }
    return FAR_OK;
}

/* Leaves `*boot` NULL if this process is to run alone. */
static int try_launchers(struct boot **boot)
{
    struct settings settings;
    (void)settings_read(&settings); /* the job reports a bad value, to every process */
    if (settings.launcher == LAUNCHER_NONE)
        return FAR_OK;
    TRY(try_chosen(settings.launcher, boot));
    if (*boot)
        return FAR_OK;
    const struct launcher *inner = innermost_launcher();
    return inner ? inner->connect(boot) : check_meant_to_be_alone();
}

/* If a standard descriptor were closed, one of the library's sockets would get its number, and with
 * it the program's output. */
static void fill_standard_descriptors(void)
{
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++)
        if (fcntl(standard, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR);
}

int boot_from_launcher(struct boot **boot)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct boot alone = {.name = "none", .size = 1, .allgather = allgather_alone};
    static struct boot *found;
    static pid_t finder;

    int status = FAR_OK;
    pthread_mutex_lock(&lock);
    fill_standard_descriptors();
    if (finder != getpid()) /* a forked child does not inherit its parent's rank */
        found = NULL;
    finder = getpid();
    if (!found)
        status = try_launchers(&found);
    if (!found && status == FAR_OK)
        found = &alone;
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
    fill_standard_descriptors();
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
