/* The agent may not call MPI, so it only lists what has arrived. While anything is in transit, the
 * wait and test calls tell the host of arrivals, and wait in Farside instead of in the host. */
#include "mpi/request.h"

#include "mpi/observer.h"
#include <stdlib.h>

/* A wait asks the host about its requests this seldom, unless something has arrived. */
enum { LOOKS_PER_TEST = 32 };

MPI_Request shared_request;

static struct transit *_Atomic arrived;
static _Atomic size_t in_transit; /* requests that the host does not yet know to be complete */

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

/* The host calls this only after MPI_Grequest_complete. */
static int free_request(void *transit)
{
    free(transit);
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
        error = PMPI_Grequest_start(query_request, free_request, cancel_request, transit, request);
        if (error == MPI_SUCCESS) {
            transit->request = *request;
            atomic_fetch_add(&in_transit, 1);
        }
    }
    drop_part(transit);
    return error;
}

static bool deliver_arrivals(void)
{
    if (!atomic_load(&arrived))
        return false;
    for (struct transit *transit = atomic_exchange(&arrived, NULL), *next; transit;
         transit = next) {
        next = transit->next_arrived;
        PMPI_Grequest_complete(transit->request);
        atomic_fetch_sub(&in_transit, 1);
    }
    return true;
}

void requests_close(void)
{
    deliver_arrivals();
}

static bool is_any_in_transit(void)
{
    return UNLIKELY(atomic_load(&in_transit) != 0);
}

static void before_test(void)
{
    if (!is_any_in_transit() || deliver_arrivals())
        return;
    (void)layer_pause(far_job_team(layer.job), 0);
    deliver_arrivals();
}

/* A wait call's arguments, and the test call that stands in for it. */
struct wait {
    int (*test)(struct wait *wait);
    int count;
    MPI_Request *requests;
    int *found, *indices;
    MPI_Status *statuses;
    int is_over, error;
    unsigned looks;
};

static int is_settled(void *argument)
{
    struct wait *wait = argument;
    bool has_news = deliver_arrivals();
    if (!is_any_in_transit())
        return 1;
    if (has_news || wait->looks++ % LOOKS_PER_TEST == 0)
        wait->error = wait->test(wait);
    wait->is_over = wait->is_over || wait->error != MPI_SUCCESS;
    return wait->is_over;
}

/* False if nothing is in transit any more, and the host may do the rest of the waiting. */
static NOINLINE bool wait_in_farside(struct wait *wait)
{
    /* A death is no reason to stop: it completes the operations on the dead, as failures. */
    while (far_wait(far_job_team(layer.job), is_settled, wait, FAR_FOREVER) != FAR_OK)
        continue;
    return wait->is_over;
}

static int test_one(struct wait *wait)
{
    return HOST(Test)(wait->requests, &wait->is_over, wait->statuses);
}

static int test_all(struct wait *wait)
{
    return HOST(Testall)(wait->count, wait->requests, &wait->is_over, wait->statuses);
}

static int test_any(struct wait *wait)
{
    return HOST(Testany)(wait->count, wait->requests, wait->found, &wait->is_over, wait->statuses);
}

static int test_some(struct wait *wait)
{
    REQUIRE(
        HOST(Testsome)(wait->count, wait->requests, wait->found, wait->indices, wait->statuses));
    wait->is_over = *wait->found != 0;
    return MPI_SUCCESS;
}

#define WAIT_IN_FARSIDE(...)                  \
    do {                                      \
        if (is_any_in_transit()) {            \
            struct wait wait = {__VA_ARGS__}; \
            if (wait_in_farside(&wait))       \
                return HEARING(wait.error);   \
        }                                     \
    } while (0)

static NOINLINE int wait_for_one(MPI_Request *request, MPI_Status *status)
{
    WAIT_IN_FARSIDE(test_one, 1, request, .statuses = status);
    return HEARING(HOST(Wait)(request, status));
}

INTERPOSE(Wait, MPI_Request *request, MPI_Status *status)
{
    if (request && *request == shared_request && status == MPI_STATUS_IGNORE && layer.is_started) {
        *request = MPI_REQUEST_NULL;
        return MPI_SUCCESS;
    }
    return wait_for_one(request, status);
}

INTERPOSE(Waitall, int count, MPI_Request requests[], MPI_Status *statuses)
{
    WAIT_IN_FARSIDE(test_all, count, requests, .statuses = statuses);
    return HEARING(HOST(Waitall)(count, requests, statuses));
}

INTERPOSE(Waitany, int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    WAIT_IN_FARSIDE(test_any, count, requests, index, .statuses = status);
    return HEARING(HOST(Waitany)(count, requests, index, status));
}

INTERPOSE(Waitsome, int count, MPI_Request requests[], int *found, int indices[],
          MPI_Status statuses[])
{
    WAIT_IN_FARSIDE(test_some, count, requests, found, indices, .statuses = statuses);
    return HEARING(HOST(Waitsome)(count, requests, found, indices, statuses));
}

INTERPOSE(Test, MPI_Request *request, int *is_done, MPI_Status *status)
{
    before_test();
    return HEARING(HOST(Test)(request, is_done, status));
}

INTERPOSE(Testall, int count, MPI_Request requests[], int *is_done, MPI_Status statuses[])
{
    before_test();
    return HEARING(HOST(Testall)(count, requests, is_done, statuses));
}

INTERPOSE(Testany, int count, MPI_Request requests[], int *index, int *is_done, MPI_Status *status)
{
    before_test();
    return HEARING(HOST(Testany)(count, requests, index, is_done, status));
}

INTERPOSE(Testsome, int count, MPI_Request requests[], int *found, int indices[],
          MPI_Status statuses[])
{
    before_test();
    return HEARING(HOST(Testsome)(count, requests, found, indices, statuses));
}

INTERPOSE(Request_get_status, MPI_Request request, int *is_done, MPI_Status *status)
{
    before_test();
    return HEARING(HOST(Request_get_status)(request, is_done, status));
}

#if HAVE_MPI_4_1
INTERPOSE(Request_get_status_all, int count, const MPI_Request requests[], int *is_done,
          MPI_Status *statuses)
{
    before_test();
    return HEARING(HOST(Request_get_status_all)(count, requests, is_done, statuses));
}

INTERPOSE(Request_get_status_any, int count, const MPI_Request requests[], int *index, int *is_done,
          MPI_Status *status)
{
    before_test();
    return HEARING(HOST(Request_get_status_any)(count, requests, index, is_done, status));
}

INTERPOSE(Request_get_status_some, int count, const MPI_Request requests[], int *found,
          int indices[], MPI_Status *statuses)
{
    before_test();
    return HEARING(HOST(Request_get_status_some)(count, requests, found, indices, statuses));
}
#endif
