/* How many PEs each program has, and how many of them each host gets. */
#ifndef FARSIDE_OSHRUN_DEAL_H
#define FARSIDE_OSHRUN_DEAL_H

#include "options.h"

/* Fills in every count of PEs, and the job's hosts. It leaves no host if the only one is this
 * machine. */
int deal_pes(struct options *options);

#endif
