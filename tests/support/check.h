/* Assertions for tests that run as several processes, where the first failure ends the job. */
#ifndef FARSIDE_TESTS_CHECK_H
#define FARSIDE_TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77 };

#define FAIL(...)                                       \
    do {                                                \
        fprintf(stderr, "%s:%d: ", __FILE__, __LINE__); \
        fprintf(stderr, __VA_ARGS__);                   \
        fputc('\n', stderr);                            \
        _exit(1);                                       \
    } while (0)

#define CHECK(condition)                    \
    do {                                    \
        if (!(condition))                   \
            FAIL("failed: %s", #condition); \
    } while (0)

#define CHECK_EQUAL(actual, expected)                                  \
    do {                                                               \
        long long actual_ = (long long)(actual);                       \
        long long expected_ = (long long)(expected);                   \
        if (actual_ != expected_)                                      \
            FAIL("%s is %lld, not %lld", #actual, actual_, expected_); \
    } while (0)

/* For a step that breaks the rules on purpose: --check would be right to fail the job for it. */
#define UNLESS_CHECKED(...)             \
    do {                                \
        if (!getenv("FARSIDE_CHECK")) { \
            __VA_ARGS__;                \
        }                               \
    } while (0)

/* For a loop that only repeats a round trip, to give a race more chances. */
static inline int repeats(int usual)
{
    return getenv("TEST_FEW_REPEATS") ? usual / 5 : usual;
}

/* For calls of farside.h. */
#define CHECK_OK(call)                                                           \
    do {                                                                         \
        int code_ = (call);                                                      \
        if (code_ != FAR_OK)                                                     \
            FAIL("%s: %s: %s", #call, far_strerror(code_), far_error_message()); \
    } while (0)

#endif
