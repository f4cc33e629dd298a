/* The library's one wait loop: spin, then yield, then sleep. Meanwhile the waiting thread does the
 * agent's work, notices dead peers and calls the job's idle hook. */
#ifndef FARSIDE_PROGRESS_WAIT_H
#define FARSIDE_PROGRESS_WAIT_H

#include "base/eventcount.h"
#include <farside.h>

struct waiter {
    far_job *job;
    const char *what;              /* "a barrier": for messages */
    const far_team *team;          /* the wait fails if one of its members dies; may be NULL */
    struct eventcount *eventcount; /* optional; without one, sleeps are short */
    bool sleepy;                   /* sleep at once: the eventcount will be signalled */
    bool eager;         /* no other process needs this core: spin even if oversubscribed */
    bool holding_back;  /* the caller waits for room to post: keep its batches open */
    bool is_on_others;  /* only another process or thread can end it */
    bool is_collective; /* it waits for a peer's part in a collective of `team` */
    bool timed;
    int peer_plus_one; /* 1 + the one process that it waits for, if that is known */
    int64_t timeout_ns;
    /* The rest starts as zero. */
    uint32_t rounds, armed, finds;
    bool polling, patient, has_worked;
    int verdict, absent;
    struct wait_record *published;
    int64_t began_ns, worked_ns;
};

/* A caller may use this before it sends a request, so that the answer does not wake the agent. */
void wait_expect_answer(struct waiter *waiter);
/* Spins, yields or sleeps once. A failure is returned one step late, so that the caller checks its
 * condition once more. */
int wait_step(struct waiter *waiter);
void wait_end(struct waiter *waiter);

/* Does the agent's work until `done`, which polls another library and must be called often. It
 * never fails, since only that library knows whether a death ends the wait. */
void wait_stand_in(far_job *job, int (*done)(void *argument), void *argument);

/* Sets `status` to FAR_OK once `condition` holds, or to why it never will. The other arguments
 * initialise a waiter: WAIT_UNTIL(status, flag_is_set(), .job = job, .what = "a flag"). */
#define WAIT_UNTIL(status, condition, ...)                                     \
    do {                                                                       \
        (status) = FAR_OK;                                                     \
        if (!(condition)) {                                                    \
            struct waiter waiter_ = {__VA_ARGS__};                             \
            while (((status) = wait_step(&waiter_)) == FAR_OK && !(condition)) \
                continue;                                                      \
            wait_end(&waiter_);                                                \
        }                                                                      \
    } while (0)

#endif
