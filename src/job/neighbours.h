/* Connecting a process to the others on its node. */
#ifndef FARSIDE_JOB_NEIGHBOURS_H
#define FARSIDE_JOB_NEIGHBOURS_H

#include "core/job.h"

/* Collective on the node. Gives the job the neighbours' pools and inboxes, and the file of
 * liveness.c. Closes the listener. */
int neighbours_connect(far_job *job, const struct fd_exchange *exchange);
/* Undoes as much as has been done. */
void neighbours_close(far_job *job);

#endif
