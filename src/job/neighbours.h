/* Connecting a process to the others on its node. */
#ifndef FARSIDE_JOB_NEIGHBOURS_H
#define FARSIDE_JOB_NEIGHBOURS_H

#include "core/job.h"

/* Collective on the node. Gives the job the neighbours' pools and inboxes, and the file of
 * liveness.c. If there are other nodes, the caller also gets an empty file for the directory.
 * Closes the listener. */
int neighbours_connect(far_job *job, const struct fd_exchange *exchange, int *directory_file);
/* For the cleanup after a death. Only regions then keep a dead neighbour's pool in existence. */
void neighbours_release_dead(far_job *job);
/* Undoes as much of neighbours_connect as has been done. */
void neighbours_close(far_job *job);

#endif
