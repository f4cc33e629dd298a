/* What the counting tool has seen. */
#ifndef FARSIDE_TESTS_SHMEM_PROFILER_H
#define FARSIDE_TESTS_SHMEM_PROFILER_H

extern struct profile {
    int puts, atomics, quiets, barriers;
} profile;

#endif
