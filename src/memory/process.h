/* What else in this process could write to a page while it is being moved. */
#ifndef FARSIDE_MEMORY_PROCESS_H
#define FARSIDE_MEMORY_PROCESS_H

#include "memory/range.h"

/* /proc/self is empty once the main thread has exited, but emulators do not imitate
 * /proc/thread-self. So the path depends on the calling thread. */
#define OWN_PROC(name) (process_on_first_thread() ? "/proc/self/" name : "/proc/thread-self/" name)

struct process {
    size_t threads;
    bool pinned; /* a device or the kernel may be keeping some of its pages */
    bool locked; /* by mlock, or by a driver that accounts its pins so */
};

/* False if /proc does not say. */
bool process_inspect(struct process *process);
/* Counts the library's own standing registrations, since not every driver accounts for its pins. */
void process_count_pins(int change);
/* A stricter and slower test than `pinned`: it has a device open, or uses direct or asynchronous
 * I/O. */
bool process_may_have_dma(void);
/* Whether these pages of `mapping` hold a thread's stack or its control block. */
bool process_runs_on(const struct process *process, struct range mapping, struct range pages);

bool process_on_first_thread(void);
bool thread_is_running(pid_t thread);
bool process_has_glibc_malloc(void);
bool process_has_static_libc(void);
bool process_under_valgrind(void);
bool process_under_sanitizer(void);

/* Reads the start of a small file as a string. */
bool read_text(const char *path, char *text, size_t size);
/* The number after `key`, which starts a line of `text`; or `fallback`. */
size_t number_after(const char *text, const char *key, size_t fallback);

#endif
