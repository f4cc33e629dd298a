/* Blocking calls of the host's in which a thread can do the agent's work. */
#ifndef FARSIDE_MPI_WAIT_H
#define FARSIDE_MPI_WAIT_H

#include "mpi/layer.h"

/* Whether a waiting thread should do the agent's work. Under MPI_THREAD_MULTIPLE one thread does.
 * The others wait in the host, which may let them sleep. */
static inline bool waits_stand_in(void)
{
    return UNLIKELY(atomic_load_explicit(&layer.indirect_windows, memory_order_relaxed) != 0) &&
           !atomic_load_explicit(&layer.has_stand_in, memory_order_relaxed) && !layer.observers;
}

/* Does what MPI_Wait does. */
int wait_for_one(MPI_Request *request, MPI_Status *status);

#endif
