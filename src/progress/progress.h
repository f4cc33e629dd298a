/* Progress: the agent's work. Any thread may do it, but only one at a time. */
#ifndef FARSIDE_PROGRESS_PROGRESS_H
#define FARSIDE_PROGRESS_PROGRESS_H

#include "core/job.h"
#include "core/message.h"

typedef void message_handler(far_job *job, const struct message *message, size_t size);

/* The calls from progress to the layers above. far_job_join sets them before messages arrive. */
struct progress_handlers {
    message_handler *on_message[MESSAGE_KINDS]; /* NULL ignores that kind */
    int (*retry)(far_job *job);                 /* returns how much deferred work has advanced */
    void (*on_peer_failure)(far_job *job);
    void (*before_wait)(far_job *job);
    void (*hurry)(far_job *job, bool has_waited_long); /* ring_hurry, wherever commands have gone */
};

/* Another thread is making progress, memory is being adopted, or this thread is short of stack. */
enum { PROGRESS_REFUSED = -1 };

/* Receives messages and retries deferred work. Returns how many things advanced. */
int progress(far_job *job);
/* The same, for a thread that expects a neighbour's message at once. It takes the locks first, and
 * then spins so often for the message, which therefore does not have to wait for them. */
int progress_on_arrival(far_job *job, int spins);
/* Calls progress only if a read-only check finds work, which is cheaper for threads that spin.
 * While another thread makes progress, it ends the card's transfers on this thread's own ports. */
int progress_if_due(far_job *job);
/* Returns once no progress that began before this call is still going on. */
void progress_let_finish(far_job *job);
/* Whether there is deferred work, which no doorbell will announce. */
bool progress_has_deferred(const far_job *job);

/* Whether there is deferred work, a message from a neighbour, or a death to clean up after. */
bool progress_is_due_here(const far_job *job);

#endif
