/* Closes the connection to a cluster's launcher at exit: it finalizes if the process has left every
 * job, and aborts otherwise. */
#include "boot/pmi_client.h"

#include "base/error.h"
#include "base/sleep.h"
#include "boot/ancestors.h"
#include "boot/mpi_probe.h"
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define LONGEST_DRAIN SECOND

static const struct pmi_protocol *spoken;
static struct boot client;
static pid_t owner;
static int exit_status;
/* These are sequentially consistent, and publish no other data. */
static _Atomic int jobs;
static atomic_bool aborted;

static void count_job(struct boot *boot, int change)
{
    (void)boot;
    jobs += change;
}

static bool is_unread(int descriptor)
{
    struct stat file;
    int bytes;
    return fstat(descriptor, &file) == 0 && S_ISFIFO(file.st_mode) &&
           ioctl(descriptor, FIONREAD, &bytes) == 0 && bytes > 0;
}

/* On an abort Hydra discards the output that it has not read yet, including the error message. */
static void drain_output(void)
{
    int64_t deadline = clock_ns() + LONGEST_DRAIN;
    while ((is_unread(STDOUT_FILENO) || is_unread(STDERR_FILENO)) && clock_ns() < deadline)
        sleep_for(MILLISECOND);
}

static void end_all(struct boot *boot, int status)
{
    (void)boot;
    if (getpid() != owner || atomic_exchange(&aborted, true))
        return;
    drain_output();
    spoken->abort(status);
}

static void record_exit(int status, void *unused)
{
    (void)unused;
    exit_status = status & UINT8_MAX;
}

/* A destructor runs after all exit handlers, which may still leave a job or finalize MPI. This
 * priority puts it after the other destructors too. */
__attribute__((destructor(101))) static void part_from_launcher(void)
{
    if (getpid() != owner || aborted)
        return;
    if (jobs == 0) {
        /* Exiting without MPI_Finalize is a failure, which finalizing here would hide. */
        if (!mpi_has_started() || mpi_has_ended())
            spoken->finalize();
        return;
    }
    fflush(NULL);
    say("PE %d exited with status %d without finalizing", client.rank, exit_status);
    end_all(&client, exit_status ? exit_status : EXIT_FAILURE);
}

struct boot *pmi_client_start(const char *name, int rank, int size,
                              const struct pmi_protocol *protocol)
{
    client = (struct boot){.name = name,
                           .rank = rank,
                           .size = size,
                           .store = &protocol->store,
                           .count_job = count_job,
                           .end_all = end_all};
    spoken = protocol;
    owner = getpid();
    on_exit(record_exit, NULL);
    ancestors_take_place();
    return &client;
}

bool pmi_client_has_started(void)
{
    return owner != 0;
}
