/* Blocking all signals around a critical step, or so that a new thread inherits the mask. */
#ifndef FARSIDE_BASE_SIGNALS_H
#define FARSIDE_BASE_SIGNALS_H

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Returns the calling thread's mask as it was, for signals_restore. */
static inline sigset_t signals_block_all(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

static inline void signals_restore(const sigset_t *before)
{
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

/* Starts a detached thread that takes no signal. Sets errno if it fails. */
static inline bool start_without_signals(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    sigset_t before = signals_block_all();
    int refusal = pthread_create(&thread, NULL, run, argument);
    signals_restore(&before);
    errno = refusal;
    return refusal == 0 && pthread_detach(thread) == 0;
}

#endif
