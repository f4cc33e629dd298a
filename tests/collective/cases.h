/* One collective call, with its inputs made and its result checked from first principles. */
#ifndef FARSIDE_TESTS_COLLECTIVE_CASES_H
#define FARSIDE_TESTS_COLLECTIVE_CASES_H

#include "support/check.h"
#include <farside.h>
#include <stdbool.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum call { BROADCAST, REDUCE, INCLUSIVE_SCAN, EXCLUSIVE_SCAN, GATHER, ALLTOALL, CALLS };

/* A source and a destination in private memory ([0]) and in memory that peers can map ([1]). */
struct buffers {
    char *source[2], *destination[2];
};

/* All members agree on `call`, `size` and `seed`; the rest is each one's own choice. */
struct test_case {
    enum call call;
    size_t size; /* in bytes; a gather's members give this, half of it or nothing */
    unsigned seed;
    bool source_mappable, destination_mappable, in_place;
};

/* Skips the test if the job spans nodes and there is no network. */
far_job *join_or_skip(void);
bool spans_nodes(far_job *job);

void buffers_create(struct buffers *buffers, far_team *team, size_t largest_size);
void buffers_destroy(struct buffers *buffers);
/* Overwrites both buffers as soon as the call has returned and its result is checked. */
void run_case(far_team *team, const struct buffers *buffers, const struct test_case *test);

/* The same numbers on every member that passes the same `key`. */
uint64_t scramble(uint64_t key);

#endif
