/* A greeting says who and where one process is. Facts sum up any number of greetings in a fixed
 * size. */
#ifndef FARSIDE_JOB_FACTS_H
#define FARSIDE_JOB_FACTS_H

#include "core/job.h"
#include <sched.h>

struct greeting {
    int32_t process, status;
    uint64_t traits;  /* a bit for each */
    uint64_t machine; /* processes on one machine share cores */
    uint64_t host;    /* those on one host share a loopback interface too */
    uint64_t node;    /* and those on one node can share memory */
    uint64_t socket_name, secret;
    int64_t segment;
    cpu_set_t cores;
};

enum { TRAITS = 18 };

struct facts {
    int32_t first_with[TRAITS]; /* the lowest process that has each trait, or INT32_MAX */
    int32_t first;              /* the lowest of all, whose `secret` this is */
    int32_t on_one_host;
    uint64_t secret, host, machine;
    int64_t on_machine; /* how many processes are on `machine`; `cores` is what they may use */
    cpu_set_t cores;
};

/* Fills in all but `process`, `status` and `segment`. */
int greeting_make(const far_job *job, struct greeting *greeting);

/* Facts as `own` sees them: the host and the machine are its own. */
struct facts facts_of(const struct greeting *own, const struct greeting *greetings, int count);
void facts_merge(struct facts *into, const struct facts *from);

/* Whether the job can have no other transport than TCP, on one rail. */
bool facts_allow_only_plain_tcp(const struct facts *facts);
/* Fails if processes have settings that exclude each other. */
int facts_check(const struct facts *facts, bool spans_nodes);
/* A setting that any process asks for applies to all. */
void facts_apply(const struct facts *facts, far_job *job);

#endif
