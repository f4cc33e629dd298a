/* The host's own writes to other ranks' memory, which adoption must not lose. */
#ifndef FARSIDE_MPI_HOST_WRITES_H
#define FARSIDE_MPI_HOST_WRITES_H

/* Once the job is joined: marks the CMA gates that the host could bypass. */
void host_writes_check(void);

#endif
