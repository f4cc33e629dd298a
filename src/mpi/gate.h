/* The gate keeps MPI_Win_lock_all apart from exclusive locks, at one rank instead of at each. Any
 * number of processes of one party are inside at once, and they enter in the order of asking. */
#ifndef FARSIDE_MPI_GATE_H
#define FARSIDE_MPI_GATE_H

#include "mpi/crew.h"

enum party { PARTY_LOCK_ALL, PARTY_EXCLUSIVE };

int gate_enter(const struct crew *crew, enum party party);
/* The process's operations must be complete. */
int gate_leave(const struct crew *crew, enum party party);

#endif
