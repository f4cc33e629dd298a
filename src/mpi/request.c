/* The agent may not call MPI. So it only puts a finished request on a list, and the next wait or
 * test call completes it in the host. */
#include "mpi/request.h"

#include "mpi/layer.h"
#include <stdlib.h>

MPI_Request shared_request;

static struct transit *_Atomic arrived;
_Atomic size_t requests_in_transit;
/* The newest request in transit. It stays NULL if threads may call at once. */
static struct transit *latest;

int request_make_complete(MPI_Request *request)
{
    return PMPI_Irecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, layer.self, request);
}

int requests_open(void)
{
    MPI_Request two[2];
    REQUIRE(request_make_complete(&two[0]));
    REQUIRE(request_make_complete(&two[1]));
    shared_request = two[0] == two[1] ? two[0] : MPI_REQUEST_NULL;
    REQUIRE(HOST(Wait)(&two[0], MPI_STATUS_IGNORE));
    return HOST(Wait)(&two[1], MPI_STATUS_IGNORE);
}

static void drop_part(struct transit *transit)
{
    if (atomic_fetch_sub(&transit->parts, 1) != 1)
        return;
    if (transit->request == MPI_REQUEST_NULL) {
        free(transit);
        return;
    }
    transit->next_arrived = atomic_load(&arrived);
    while (!atomic_compare_exchange_weak(&arrived, &transit->next_arrived, transit))
        continue;
}

static void on_completion(const far_event *event, void *argument)
{
    struct transit *transit = argument;
    if (event->status != FAR_OK)
        atomic_store(&transit->failure, event->status);
    drop_part(transit);
}

int transit_begin(struct transit **result)
{
    struct transit *transit = malloc(sizeof *transit);
    if (!transit)
        return refuse_memory("a request");
    *transit = (struct transit){.completion = {.callback = on_completion, .argument = transit},
                                .parts = 1,
                                .request = MPI_REQUEST_NULL};
    *result = transit;
    return MPI_SUCCESS;
}

const far_completion *transit_add(struct transit *transit)
{
    atomic_fetch_add(&transit->parts, 1);
    return &transit->completion;
}

void transit_take_back(struct transit *transit)
{
    atomic_fetch_sub(&transit->parts, 1);
}

static int outcome(const struct transit *transit)
{
    int failure = atomic_load(&transit->failure);
    if (failure == FAR_OK)
        return MPI_SUCCESS;
    return refuse(failure == FAR_ERR_RANGE ? MPI_ERR_RMA_RANGE : MPI_ERR_OTHER,
                  "the operation failed at its target: %s", far_strerror(failure));
}

static int query_request(void *transit, MPI_Status *status)
{
    status->MPI_SOURCE = MPI_ANY_SOURCE;
    status->MPI_TAG = MPI_ANY_TAG;
    PMPI_Status_set_elements(status, MPI_BYTE, 0);
    PMPI_Status_set_cancelled(status, 0);
    return outcome(transit);
}

/* MPICH 4 calls this from MPI_Request_free, even while the operation is under way. */
static int disown(void *argument)
{
    struct transit *transit = argument;
    if (atomic_exchange(&transit->has_one_owner, true))
        free(transit);
    return MPI_SUCCESS;
}

static int ignore_release(void *transit)
{
    (void)transit;
    return MPI_SUCCESS;
}

static int cancel_request(void *transit, int is_complete)
{
    (void)transit, (void)is_complete;
    return MPI_SUCCESS;
}

int transit_end(struct transit *transit, MPI_Request *request)
{
    int error = MPI_SUCCESS;
    if (request && atomic_load(&transit->parts) == 1) {
        error = outcome(transit);
        if (error == MPI_SUCCESS)
            error = request_complete(request);
    } else if (request) {
        error = PMPI_Grequest_start(query_request, disown, cancel_request, transit, request);
        if (error == MPI_SUCCESS) {
            transit->request = *request;
            atomic_fetch_add(&requests_in_transit, 1);
            if (!layer.is_concurrent && !layer.observers)
                latest = transit;
        }
    }
    drop_part(transit);
    return error;
}

/* The host reports the transit's outcome so far, and lets go of it. */
static int complete_in_host(MPI_Request *request, MPI_Status *status)
{
    PMPI_Grequest_complete(*request);
    return HOST(Wait)(request, status);
}

static int has_one_part(void *transit)
{
    return atomic_load(&((struct transit *)transit)->parts) == 1;
}

bool request_wait_for_latest(MPI_Request *request, MPI_Status *status, int *error)
{
    struct transit *transit = latest;
    if (!transit || transit->request != *request)
        return false;
    /* A part of this thread's keeps the transit off the list of arrivals. */
    int parts = atomic_load(&transit->parts);
    if (parts == 0 || !atomic_compare_exchange_strong(&transit->parts, &parts, parts + 1))
        return false;
    latest = NULL;
    atomic_fetch_sub(&requests_in_transit, 1);
    *error = complete_in_host(request, status);
    while (far_wait(far_job_team(layer.job), has_one_part, transit, FAR_FOREVER) != FAR_OK)
        continue;
    /* Only the host can raise a request's error, so a late failure takes a second request. */
    if (*error == MPI_SUCCESS && atomic_load(&transit->failure) != FAR_OK) {
        *error =
            PMPI_Grequest_start(query_request, ignore_release, cancel_request, transit, request);
        if (*error == MPI_SUCCESS)
            *error = complete_in_host(request, status);
    }
    disown(transit);
    return true;
}

bool requests_deliver_arrivals(void)
{
    if (!atomic_load(&arrived))
        return false;
    for (struct transit *transit = atomic_exchange(&arrived, NULL), *next; transit;
         transit = next) {
        next = transit->next_arrived;
        if (transit == latest)
            latest = NULL;
        PMPI_Grequest_complete(transit->request);
        disown(transit);
        atomic_fetch_sub(&requests_in_transit, 1);
    }
    return true;
}
