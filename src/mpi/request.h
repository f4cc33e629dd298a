/* Requests. An operation that finishes in its call gets one that the host holds complete; any other
 * gets a generalised request, which the wait and test calls complete. */
#ifndef FARSIDE_MPI_REQUEST_H
#define FARSIDE_MPI_REQUEST_H

#include "mpi/error.h"

/* The posted operations that one request waits for. */
struct transit {
    far_completion completion;
    _Atomic int parts;
    _Atomic int failure;
    /* The host and requests_deliver_arrivals own this record; the last to let go frees it. */
    _Atomic bool has_one_owner;
    MPI_Request request;
    struct transit *next_arrived;
};

/* MPI_REQUEST_NULL unless the host has one complete request that it gives out again and again. */
extern MPI_Request shared_request;

int requests_open(void);
/* The number of requests that the host does not yet know to be complete. */
extern _Atomic size_t requests_in_transit;
/* Completes the finished requests in the host. Returns false if there were none. */
bool requests_deliver_arrivals(void);

/* MPI_Wait, if this is the newest request and still in transit; otherwise it returns false. The
 * host is done with the request while the operation travels, and not after it. */
bool request_wait_for_latest(MPI_Request *request, MPI_Status *status, int *error);

int request_make_complete(MPI_Request *request);

static inline int request_complete(MPI_Request *request)
{
    *request = shared_request;
    return LIKELY(shared_request != MPI_REQUEST_NULL) ? MPI_SUCCESS
                                                      : request_make_complete(request);
}

int transit_begin(struct transit **result);
/* The completion for one more operation. If the core refuses that, call transit_take_back. */
const far_completion *transit_add(struct transit *transit);
void transit_take_back(struct transit *transit);
/* Call this after the last operation is posted. `request` is NULL if the caller wants none. */
int transit_end(struct transit *transit, MPI_Request *request);

#endif
