/* Forked processes that join by their own all-gather, so that a test can stop or kill one of them,
 * and give each its own environment. */
#ifndef FARSIDE_TESTS_NETWORK_TROUPE_H
#define FARSIDE_TESTS_NETWORK_TROUPE_H

#include "support/check.h"
#include <farside.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { MAX_MEMBERS = 12, NOBODY = -1 };

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* In memory that all share, beside the library. */
struct stage {
    pid_t pids[MAX_MEMBERS];
    _Atomic int cue;
};

extern struct stage *stage;
extern int rank, members;
extern int exchanges; /* how often the library has called the all-gather */
extern far_job *job;
extern far_team *world;

/* Returns once all have succeeded, but for `victim`, who has to be killed. */
void troupe_run(int count, void (*member)(void), int victim);
/* A barrier that the library has no part in. */
void troupe_meet(void);
void await_cue(int cue);
void sleep_ms(int ms);

int try_join(void);
/* Skips the test if the module was not built, or if an optional provider is absent. */
void join(void);
void leave(void);

/* Stops the member, and returns once it has stopped. */
void stop_member(int member);
/* The number after `field` in a file such as /proc/self/status. */
long read_field(const char *path, const char *field);

/* Sleeps, so that only the agent can make progress. */
#define AWAIT(condition)                           \
    for (int waited_ = 0; !(condition); waited_++) \
        if (sleep_ms(1), waited_ > 30000)          \
    FAIL("never came true: %s", #condition)

#endif
