/* What every OpenSHMEM test shares: its place in the job, and a way to run named cases. */
#ifndef FARSIDE_TESTS_SHMEM_SUITE_H
#define FARSIDE_TESTS_SHMEM_SUITE_H

#include "support/check.h"
#include <shmem.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* This PE, the number of PEs, and this PE's neighbours in a ring. */
extern int me, pes, left, right;

struct test_case {
    const char *name;
    void (*run)(void);
};
/* clang-format off */
#define CASE(function) {#function, function}
/* clang-format on */

/* Initialises the library and the variables above. */
void join_job(void);
void find_neighbours(void);
/* A test's main: joins the job, runs the named case or else all, and finalizes. */
int run_cases(const char *name, const struct test_case *cases, size_t count);
/* Runs one case and nothing else, for those that start and end the library themselves. */
int run_bare_case(const char *name, const struct test_case *cases, size_t count);

/* Zeroed symmetric memory, or a failed test. */
void *symmetric(size_t bytes);
/* The team of all PEs in reverse order, in which PE p has the number pes - 1 - p. */
shmem_team_t reversed_team(void);
/* Runs body(0) to body(count - 1), each in a thread of its own. */
void run_threads(int count, void (*body)(int thread));
void sleep_ms(int milliseconds);

/* Well-mixed bits that any PE can compute for any other. */
uint64_t mix(int pe, size_t index);
/* Bytes that depend on the seed and on their position, and the check that they are there. */
void fill_bytes(void *bytes, size_t count, int seed);
bool holds_bytes(const void *bytes, size_t count, int seed);
bool all_bytes_are(const void *bytes, size_t count, unsigned char value);

#endif
