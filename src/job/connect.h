/* Publishing regions, and connecting to those of other jobs. */
#ifndef FARSIDE_JOB_CONNECT_H
#define FARSIDE_JOB_CONNECT_H

#include <farside.h>

/* After the agent has stopped: stops listening, and frees the connected regions. */
void connections_close(far_job *job);

#endif
