/* A path is a function named path_NAME that makes one call. counts.py takes the median of its runs,
 * so that a first call, or an occasional poll, does not count. */
#ifndef FARSIDE_TESTS_PATHS_H
#define FARSIDE_TESTS_PATHS_H

#include "support/check.h"

enum { RUNS = 41 };

#define PATH(name) __attribute__((noinline)) void path_##name(void)

/* Callgrind writes its count after each call of this. */
__attribute__((noinline)) void end_of_run(void)
{
    __asm__ volatile("");
}

/* Through a pointer, so that the function is neither cloned nor renamed. */
#define RUN(name)                                  \
    do {                                           \
        void (*volatile path)(void) = path_##name; \
        for (int run = 0; run < RUNS; run++) {     \
            path();                                \
            end_of_run();                          \
        }                                          \
    } while (0)

#endif
