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

/* Standing in makes some calls a little slower, so those ask here first. The answer is no in a
 * quick succession of calls during which no operation arrives. */
bool waits_spend_credit(void);
/* Renews the credit if the job's count of moves is no longer `moves`. Returns `error`. */
int waits_earn_credit(unsigned moves, int error);

/* Evaluates `standing_in` if `condition` holds and standing in is of use, and else `in_host`. */
#define WAIT_EITHER(condition, standing_in, in_host)                                              \
    (LIKELY(!waits_stand_in()) ? (in_host) : __extension__({                                      \
        unsigned moves_ = atomic_load_explicit(&layer.job->progress.moves, memory_order_relaxed); \
        waits_earn_credit(moves_, (condition) ? (standing_in) : (in_host));                       \
    }))

/* These do what MPI_Wait does, and what MPI_Mprobe does, or MPI_Probe if `message` is NULL. */
int wait_for_one(MPI_Request *request, MPI_Status *status);
int wait_for_message(int from, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status);

enum { AWAITS_NOBODY = -1, AWAITS_ALL = -2 };

/* Whether it is MPI_COMM_WORLD or a duplicate. */
bool waits_is_world(MPI_Comm comm);
/* MPI_Barrier on such a communicator, if all its ranks are on one node and call this. */
int wait_at_barrier(MPI_Comm comm);
/* A host's barrier on one node takes in the messages that were sent before it, and some programs
 * expect one probe to find them. So the first probe after wait_at_barrier takes them in, and makes
 * all ranks return to the host's barrier from their next one on. */
COLD void waits_prepare_first_probe(void);

/* Call this before a blocking collective of the host's. Returns whether wait_for_arrivals may
 * follow. */
bool waits_count_collective(MPI_Comm comm);
/* Stands in until the neighbours have begun that collective without which it cannot end here.
 * `awaited` is one of the values above, or a rank. */
void wait_for_arrivals(int awaited);

#endif
