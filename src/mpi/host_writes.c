/* A sender may write a message straight into a pending receive's buffer, by process_vm_writev. The
 * layer interposes on that call, so that it passes the receiver's CMA gate. A receiver's
 * process_vm_readv passes the sender's, because a page that has moved may be zeroed. */
#include "mpi/host_writes.h"

#include "base/sleep.h"
#include "mpi/layer.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

static struct cma_gate *enter_gate_of(pid_t pid)
{
    const far_job *job = layer.job;
    for (int i = 0; job && i < job->peers.neighbour_count; i++) {
        struct cma_gate *gate = &job->peers.inboxes[i].gate;
        if (gate->pid != pid)
            continue;
        while (!cma_gate_try_enter(gate)) {
            if (job_is_dead(job, job->peers.neighbours[i].process))
                return NULL;
            sleep_for(50 * MICROSECOND);
        }
        return gate;
    }
    return NULL;
}

#define DEFINE_GATED(name)                                                             \
    __attribute__((visibility("default"))) ssize_t name(                               \
        pid_t pid, const struct iovec *local, unsigned long local_count,               \
        const struct iovec *remote, unsigned long remote_count, unsigned long flags)   \
    {                                                                                  \
        struct cma_gate *gate = enter_gate_of(pid);                                    \
        ssize_t copied =                                                               \
            syscall(SYS_##name, pid, local, local_count, remote, remote_count, flags); \
        if (gate)                                                                      \
            cma_gate_leave(gate);                                                      \
        return copied;                                                                 \
    }

DEFINE_GATED(process_vm_writev)
DEFINE_GATED(process_vm_readv)

/* The host finds libc's call first if, for example, the layer was loaded by dlopen. */
static bool host_finds_ours(void)
{
    Dl_info found;
    Dl_info ours;
    return dladdr(dlsym(RTLD_DEFAULT, "process_vm_writev"), &found) && dladdr(&layer, &ours) &&
           found.dli_fbase == ours.dli_fbase;
}

void host_writes_check(void)
{
    const far_job *job = layer.job;
    MPI_Comm parent = MPI_COMM_NULL;
    PMPI_Comm_get_parent(&parent);
    /* Processes of another world or another simulated node know no gate of this one's. Open MPI's
     * thread for TCP fills receive buffers, and sleeps like a thread that does not. */
    if (parent != MPI_COMM_NULL || job->settings.node_size > 0 ||
        getenv("OMPI_MCA_btl_tcp_progress_thread"))
        job->inbox->gate.is_bypassed = true;
    /* libfabric's shared memory makes the system calls itself. */
    const char *provider = getenv("FI_PROVIDER");
    if (host_finds_ours() && !(provider && (strstr(provider, "shm") || strstr(provider, "lnx"))))
        return;
    for (int i = 0; i < job->peers.neighbour_count; i++)
        job->peers.inboxes[i].gate.is_bypassed = true;
}

#define DEFINE_CONNECTING(name, parameters, arguments) \
    INTERPOSE(name, SPREAD parameters)                 \
    {                                                  \
        if (layer.job)                                 \
            layer.job->inbox->gate.is_bypassed = true; \
        return HOST(name) arguments;                   \
    }
#define ROOTED int root, MPI_Comm comm, MPI_Comm *made

DEFINE_CONNECTING(Comm_accept, (const char *port, MPI_Info info, ROOTED),
                  (port, info, root, comm, made))
DEFINE_CONNECTING(Comm_connect, (const char *port, MPI_Info info, ROOTED),
                  (port, info, root, comm, made))
DEFINE_CONNECTING(Comm_join, (int socket, MPI_Comm *made), (socket, made))
DEFINE_CONNECTING(Comm_spawn,
                  (const char *command, char *words[], int count, MPI_Info info, ROOTED,
                   int errors[]),
                  (command, words, count, info, root, comm, made, errors))
DEFINE_CONNECTING(Comm_spawn_multiple,
                  (int count, char *commands[], char **words[], const int counts[],
                   const MPI_Info infos[], ROOTED, int errors[]),
                  (count, commands, words, counts, infos, root, comm, made, errors))
