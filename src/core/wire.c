/* Windows and transfers, on the network's first port. */
#include "core/wire.h"

#include "base/allocate.h"
#include "core/network.h"

/* So that no transfer keeps a peer silent for long, or pins much memory. */
#define LARGEST_PIECE (64 * MIB)

struct wire_transfer {
    int status; /* FAR_ERR_BUSY until the module is done with it */
    bool is_abandoned;
};

size_t wire_share(const far_job *job, int process, size_t size)
{
    if (LIKELY(size < job->settings.wire_min) || job->neighbour_of[process] >= 0)
        return 0;
    return min_size(size, min_size(job->network->berths[0].port->largest_transfer, LARGEST_PIECE));
}

int wire_open_window(far_job *job, void *base, size_t size, bool writable, struct window *window,
                     void **handle)
{
    struct berth *berth = &job->network->berths[0];
    *window = (struct window){.size = size};
    berth_lock(berth);
    int status =
        job->network->module->open_window(berth->port, base, size, writable, window, handle);
    pthread_mutex_unlock(&berth->lock);
    return status;
}

void wire_close_window(far_job *job, void *handle)
{
    struct berth *berth = &job->network->berths[0];
    berth_lock(berth);
    job->network->module->close_window(berth->port, handle);
    pthread_mutex_unlock(&berth->lock);
}

static int start(far_job *job, int origin, bool to_window, void *local, const struct window *window,
                 struct wire_transfer **transfer)
{
    struct network *network = job->network;
    struct berth *berth = &network->berths[0];
    struct wire_transfer *made = allocate_or_wait(sizeof *made);
    *made = (struct wire_transfer){.status = FAR_ERR_BUSY};
    berth_lock(berth);
    int status = network->module->transfer(berth->port, origin, network_address(network, origin),
                                           to_window, local, window, made);
    pthread_mutex_unlock(&berth->lock);
    if (status != FAR_OK) {
        free(made);
        return status;
    }
    *transfer = made;
    return FAR_ERR_BUSY;
}

int wire_carry_on(far_job *job, int origin, bool to_window, void *local,
                  const struct window *window, struct wire_transfer **transfer)
{
    if (!job->network || window->key_size > MAX_KEY ||
        window->size > job->network->berths[0].port->largest_transfer)
        return FAR_ERR_ARGUMENT;
    if (!*transfer)
        return start(job, origin, to_window, local, window, transfer);
    int status = (*transfer)->status;
    if (status != FAR_ERR_BUSY) {
        free(*transfer);
        *transfer = NULL;
    }
    return status;
}

void wire_transferred(struct wire_transfer *transfer, int status)
{
    if (transfer->is_abandoned)
        free(transfer);
    else
        transfer->status = status;
}

void wire_abandon(struct wire_transfer *transfer)
{
    if (transfer->status == FAR_ERR_BUSY)
        transfer->is_abandoned = true;
    else
        free(transfer);
}
