/* Requests. An operation that finishes in its call gets one that the host holds complete; any other
 * gets a generalised request, which the wait and test calls complete. */
#ifndef FARSIDE_MPI_REQUEST_H
#define FARSIDE_MPI_REQUEST_H

#include "mpi/error.h"

/* The posts that a request waits for. */
struct transit {
    far_completion completion;
    _Atomic int parts;
    _Atomic int failure;
    _Atomic bool has_one_owner; /* of a generalised request's two: the host, and its delivery */
    MPI_Request request;
    struct transit *next_arrived;
};

/* MPI_REQUEST_NULL unless the host has one complete request that it gives out again and again. */
extern MPI_Request shared_request;

int requests_open(void);
/* Those that the host does not yet know to be complete. */
extern _Atomic size_t requests_in_transit;
/* Tells the host of those that are. False if there were none. */
bool requests_deliver_arrivals(void);

int request_make_complete(MPI_Request *request);

static inline int request_complete(MPI_Request *request)
{
    *request = shared_request;
    return LIKELY(shared_request != MPI_REQUEST_NULL) ? MPI_SUCCESS
                                                      : request_make_complete(request);
}

int transit_begin(struct transit **result);
/* The completion for one more post. If that is refused, transit_take_back undoes this. */
const far_completion *transit_add(struct transit *transit);
void transit_take_back(struct transit *transit);
/* Nothing more is posted. With a NULL request nobody will ask for it. */
int transit_end(struct transit *transit, MPI_Request *request);

#endif
