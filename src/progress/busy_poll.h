/* Polling on after a flush, for a program that then spins on its own memory.
 *
 * Such a program needs the agent to carry out the put that it spins for, and waking the agent on a
 * busy core takes several round trips' time. If that put comes soon after each flush, the flushing
 * thread does better to stay for it. Nothing shows whether a program spins or computes, so a thread
 * times its flushes both ways, and stays only while that makes them follow each other sooner. */
#ifndef FARSIDE_PROGRESS_BUSY_POLL_H
#define FARSIDE_PROGRESS_BUSY_POLL_H

#include "progress/wait.h"

/* These go around a flush's wait in a job that has a network. The second may go on with the wait,
 * for 50 µs at most. */
void busy_poll_before_flush(const far_job *job);
void busy_poll_after_flush(struct waiter *waiter);

#endif
