/* A process that oshrun started: finds the board, and takes its PE's slot there. */
#include "base/error.h"
#include "base/number.h"
#include "base/settings.h"
#include "boot/board.h"
#include "boot/boot.h"
#include "boot/mpi_probe.h"
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct board *board;
static int descriptor;
static pid_t owner;

/* oshrun hands a program that links MPI to that MPI's launcher. Behind a script or an interpreter
 * it cannot see the MPI, which then makes each PE rank 0 of a world of its own. */
#define HIDDEN_MPI                                                                     \
    "oshrun could not see that this program uses MPI, so each PE is rank 0 of 1: set " \
    "FARSIDE_LAUNCHER to pmi for MPICH or to pmix for Open MPI, or to oshrun if that is meant"

static bool has_hidden_mpi(const struct boot *boot)
{
    struct settings settings;
    if (boot->size == 1 || !mpi_has_started())
        return false;
    (void)settings_read(&settings);
    return settings.launcher == LAUNCHER_AUTO;
}

static int allgather(struct boot *boot, const void *mine, void *all, size_t size)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (has_hidden_mpi(boot))
        return fail(FAR_ERR_UNSUPPORTED, HIDDEN_MPI);
    pthread_mutex_lock(&lock);
    int status = board_allgather(board, boot->rank, mine, all, size);
    pthread_mutex_unlock(&lock);
    return status;
}

static bool claim_ending(struct boot *boot, int status)
{
    /* A peer may notice a death before oshrun does, but only oshrun can tell how it happened. */
    for (int pe = 0; pe < boot->size && board_read_claim(board).cause == CAUSE_NONE; pe++) {
        if (pe != boot->rank && board_died_in_job(board, descriptor, pe))
            board_claim(board, CAUSE_DEATH, pe, EXIT_FAILURE);
    }
    return board_claim(board, CAUSE_PE, boot->rank, status);
}

static void end_all(struct boot *boot, int status)
{
    claim_ending(boot, status);
    board_end_all(board);
}

static void count_job(struct boot *boot, int change)
{
    static bool mpi_came_first;
    if (getpid() != owner)
        return;
    board->slots[boot->rank].jobs += change;
    /* An MPI that starts second shows only when the job ends, and its results are wrong by then. */
    if (change > 0) {
        mpi_came_first = mpi_has_started();
    } else if (!mpi_came_first && has_hidden_mpi(boot)) {
        if (claim_ending(boot, EXIT_FAILURE))
            say(HIDDEN_MPI);
        board_end_all(board);
    }
}

static bool is_ending(struct boot *boot, int *status)
{
    (void)boot;
    if (!board->ending)
        return false;
    *status = board_read_claim(board).status;
    return true;
}

struct place {
    int pe, descriptor, launcher;
};

static bool read_place(const char *text, struct place *place)
{
    char copy[64];
    char *rest = copy;
    int *fields[] = {&place->pe, &place->descriptor, &place->launcher};
    snprintf(copy, sizeof copy, "%s", text);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *field = strsep(&rest, ",");
        if (!field || !number_read_whole(field, fields[i]))
            return false;
    }
    return !rest;
}

/* Reopens the board through /proc, in case a wrapper closed it, as Python's subprocess does. */
static struct board *map_from_launcher(struct place *place)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", place->launcher, place->descriptor);
    /* The pid may have been reused, and opening another process's device could have side
     * effects. */
    char target[sizeof "/memfd:" BOARD_NAME] = "";
    if (readlink(path, target, sizeof target - 1) < 0 || strcmp(target, "/memfd:" BOARD_NAME) != 0)
        return NULL;
    place->descriptor = open(path, O_RDWR);
    if (place->descriptor < 0)
        return NULL;
    struct board *mapped = board_map(place->descriptor);
    if (!mapped)
        close(place->descriptor);
    return mapped;
}

int boot_try_oshrun(struct boot **boot)
{
    static struct boot oshrun = {.name = "oshrun",
                                 .allgather = allgather,
                                 .count_job = count_job,
                                 .claim_ending = claim_ending,
                                 .end_all = end_all,
                                 .is_ending = is_ending};
    const char *text = getenv(OSHRUN_VARIABLE);
    if (!text || !*text)
        return FAR_OK;
    struct place place;
    if (!read_place(text, &place))
        return fail(FAR_ERR_SETTING, OSHRUN_VARIABLE " is \"%.60s\"; only oshrun may set it", text);
    struct board *mapped = board_map(place.descriptor);
    if (!mapped)
        mapped = map_from_launcher(&place);
    if (!mapped)
        return fail(FAR_ERR_SYSTEM,
                    "cannot reach oshrun: it has ended, it is of another version, or a wrapper "
                    "closed its descriptor (unset " OSHRUN_VARIABLE " to run alone)");
    /* A taken slot means that the PE itself started this program. */
    if (place.pe >= mapped->size || !board_take_slot(mapped, place.descriptor, place.pe)) {
        board_unmap(mapped);
        return FAR_OK;
    }
    board = mapped;
    descriptor = place.descriptor;
    owner = getpid();
    oshrun.rank = place.pe;
    oshrun.size = board->size;
    oshrun.ending_signal = BOARD_ENDING_SIGNAL;
    oshrun.wait_record = board->slots[place.pe].wait_record;
    *boot = &oshrun;
    return FAR_OK;
}
