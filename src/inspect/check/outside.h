/* What the kernel tells of things outside the checker's sight that could end a wait. */
#ifndef FARSIDE_INSPECT_CHECK_OUTSIDE_H
#define FARSIDE_INSPECT_CHECK_OUTSIDE_H

#include "base/compiler.h"
#include <sys/types.h>

/* Whether a thread of this process is one of the library's that never post an operation. */
bool thread_only_serves(pid_t thread);
/* Whether it sleeps until another thread of this process wakes it, as in pthread_join, on a
 * condition variable, or in OpenMP's pool. */
bool thread_sleeps_until_woken(pid_t thread);
/* The processor time that a thread of any process has had, in ticks. Zero if that is unknown. */
uint64_t thread_ticks(pid_t process, pid_t thread);

/* Whether a process outside the job may have this memory mapped, or a file behind it. */
bool is_shared_with_strangers(const void *address);
/* The number of a signal that the program has a handler for, and that a timer or another process
 * may send; or zero. */
int program_catches_signal(void);
bool has_child_process(void);

#endif
