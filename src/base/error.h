/* Errors: described once, where they are found, and returned upward as a FAR_ERR_ code. */
#ifndef FARSIDE_BASE_ERROR_H
#define FARSIDE_BASE_ERROR_H

#include "base/compiler.h"
#include <farside.h>

enum { ERROR_MESSAGE_SIZE = 512 };

/* Sets this thread's far_error_message(), which may itself be one of the arguments. */
COLD PRINTF_LIKE(1, 2) void error_describe(const char *format, ...);
/* The same, followed by what errno says. */
COLD PRINTF_LIKE(1, 2) void error_describe_errno(const char *format, ...);

/* Macros, so that compilers and analysers see which code comes back. */
#define fail(code, ...) (error_describe(__VA_ARGS__), (code))
#define fail_errno(...) (error_describe_errno(__VA_ARGS__), FAR_ERR_SYSTEM)
#define fail_memory(what) fail(FAR_ERR_MEMORY, "out of memory for %s", what)

/* Returns from the caller if `call` failed. */
#define TRY(call)                 \
    do {                          \
        int tried_ = (call);      \
        if (UNLIKELY(tried_ < 0)) \
            return tried_;        \
    } while (0)

static inline int first_failure_of(int first, int second)
{
    return first != FAR_OK ? first : second;
}

/* Writes "farside: ..." to standard error as one line, in one piece. */
COLD PRINTF_LIKE(1, 2) void say(const char *format, ...);

#endif
