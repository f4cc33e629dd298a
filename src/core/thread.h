/* Threads: the library's state for each, starting the library's own, and how much stack is left. */
#ifndef FARSIDE_CORE_THREAD_H
#define FARSIDE_CORE_THREAD_H

#include "base/compiler.h"
#include <farside.h>
#include <pthread.h>

struct own_context {
    uint64_t job_serial;
    far_context *context;
};

/* A thread's small writes between two waits, by which rma/origin/route.c decides. */
struct burst {
    uint64_t targets; /* bit `process % 64` */
    uint32_t waits;   /* the thread's count of them, during this burst */
    int count, writes, pause;
    bool last_was_wide;
};

/* A thread's latest flushes, by which progress/busy_poll.c decides. */
struct busy_poll {
    int64_t ended_ns, plain_cycle_ns; /* the latter is the least time from one to the next */
    uint32_t batches, waits;          /* the network's and the thread's counts, when last seen */
    int flushes;                      /* since the trial began */
    int score, pause, next_pause;
};

/* A thread's most recently used context, and what it remembers between waits. */
struct thread_state {
    struct own_context own;
    int64_t avoid_yield_until_ns, avoid_yield_for_ns;
    bool avoids_yield; /* a yield has lately cost it a whole time slice */
    bool is_proxy;
    uint32_t waits;
    uint8_t small_copies;    /* by CMA, since its last wait */
    uint8_t small_transfers; /* by the card, since then too */
    uint8_t card_ports;      /* a bit for each port to which it has given a transfer */
    bool left_batch_open;
    bool ends_own_transfers; /* it is doing so now, and is not the progressing thread */
    struct burst burst;
    struct busy_poll busy_poll;
};

extern FAST_THREAD_LOCAL struct thread_state this_thread;

/* Starts a thread with all signals blocked. It counts as an agent in memory/quiesce.h, and must
 * follow the rules there. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
/* Unpins a library thread, because a thread that waits for it may occupy the process's core. */
void ask_for_any_core(void);

/* Whether too little stack is left to call a network library. */
bool thread_is_short_of_stack(void);
/* Calls the function, on a new thread if stack is short. Returns its status and error message. */
int thread_call_with_stack(int (*function)(void *), void *argument);

#endif
