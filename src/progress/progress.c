/* Dispatching the messages that arrive, and cleaning up after a death. */
#include "progress/progress.h"

#include "core/region.h"
#include "core/tsan.h"
#include "memory/quiesce.h"
#include "net/card.h"
#include "net/heartbeat.h"
#include "net/messages.h"
#include "net/network.h"
#include <sched.h>

static void deliver(void *owner, const void *bytes, size_t size)
{
    far_job *job = owner;
    const struct message *message = bytes;
    if (!message_is_ours(message, size, job->secret, job->size))
        return;
    tsan_message_received(job);
    message_handler *handler =
        message->kind < MESSAGE_KINDS ? job->handlers->on_message[message->kind] : NULL;
    if (handler)
        handler(job, message, size);
}

static COLD int clean_up_after_deaths(far_job *job)
{
    if (!network_monopolise(job, true))
        return 0;
    job->progress.deaths_handled = atomic_load(&job->liveness.deaths);
    SPARSE_EACH (process, &job->liveness.peer_states) {
        _Atomic uint8_t *state = sparse_find(&job->liveness.peer_states, process);
        if (atomic_compare_exchange_strong(state, &(uint8_t){PEER_DEAD}, PEER_CLEANED_UP)) {
            if (job->network)
                heartbeat_spread_death(job, process);
            net_forget(job, process);
            regions_forget(job, process);
        }
    }
    job->handlers->on_peer_failure(job);
    network_monopolise(job, false);
    job->progress.has_deaths_to_announce = true;
    return 1;
}

static int wake_waiters(far_job *job, int moved)
{
    if (moved > 0) {
        order_doorbell();
        eventcount_signal(&job->inbox->doorbell.waiters);
    }
    return moved;
}

static ALWAYS_INLINE int progress_after(far_job *job, int spins)
{
    if (network_is_left_to_agent(job))
        return PROGRESS_REFUSED;
    /* Acquire and release hand the receiving side's state from thread to thread. */
    if (atomic_load_explicit(&job->progress.progressing, memory_order_relaxed) ||
        atomic_exchange_explicit(&job->progress.progressing, true, memory_order_acquire))
        return PROGRESS_REFUSED;
    int moved = PROGRESS_REFUSED;
    if (quiesce_try_enter()) {
        moved = net_retry(job);
        for (; spins > 0 && !inbox_has_messages(job->inbox); spins--)
            cpu_relax();
        moved += net_receive(job, deliver);
        moved += job->handlers->retry(job);
        if (UNLIKELY(job->progress.deaths_handled != atomic_load(&job->liveness.deaths)))
            moved += clean_up_after_deaths(job);
        else if (UNLIKELY(job->progress.has_deaths_to_announce) &&
                 job->progress.deferred_of_members == 0)
            moved += regions_announce_deaths(job); /* a pass later, behind their messages */
        quiesce_leave();
    }
    if (moved > 0)
        atomic_store_explicit(&job->progress.moves,
                              atomic_load_explicit(&job->progress.moves, memory_order_relaxed) + 1,
                              memory_order_relaxed);
    atomic_store_explicit(&job->progress.progressing, false, memory_order_release);
    return wake_waiters(job, moved);
}

int progress(far_job *job)
{
    return progress_after(job, 0);
}

int progress_on_arrival(far_job *job, int spins)
{
    return progress_after(job, spins);
}

void progress_let_finish(far_job *job)
{
    while (atomic_exchange(&job->progress.progressing, true))
        sched_yield();
    atomic_store(&job->progress.progressing, false);
}

bool progress_has_deferred(const far_job *job)
{
    return net_backlog(job) != 0 || atomic_load(&job->has_deferred) ||
           (job->network && (atomic_load(&job->network->unposted_count) != 0 ||
                             atomic_load(&job->network->lanes_to_report)));
}

bool progress_is_due_here(const far_job *job)
{
    return inbox_has_messages(job->inbox) || progress_has_deferred(job) ||
           atomic_load(&job->liveness.outsiders_need_cleanup) ||
           atomic_load(&job->liveness.deaths) != atomic_load(&job->progress.deaths_handled);
}

/* A thread that is already inside may be ending a transfer further up its stack. */
static NOINLINE int end_own_transfers(far_job *job)
{
    if (!card_is_present(job) || network_is_left_to_agent(job) || quiesce_is_inside() ||
        !quiesce_try_enter())
        return PROGRESS_REFUSED;
    this_thread.ends_own_transfers = true;
    int moved = network_end_transfers(job, this_thread.card_ports);
    this_thread.ends_own_transfers = false;
    quiesce_leave();
    return wake_waiters(job, moved);
}

int progress_if_due(far_job *job)
{
    int moved = network_polled(job) || progress_is_due_here(job) ? progress(job) : 0;
    return moved == PROGRESS_REFUSED && this_thread.card_ports ? end_own_transfers(job) : moved;
}
