/* What the tools share: their exit statuses, and where they are installed. */
#ifndef FARSIDE_TOOL_COMMON_H
#define FARSIDE_TOOL_COMMON_H

#include "base/error.h"
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* Those of timeout(1) and the shell. */
enum {
    EXIT_USAGE = 2,
    EXIT_TIMED_OUT = 124,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_BY_SIGNAL = 128
};

static inline int exit_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? EXIT_BY_SIGNAL + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}

/* The install is wherever this program really is, so it may be moved or linked to. */
static inline int find_prefix(char prefix[PATH_MAX])
{
    if (!realpath("/proc/self/exe", prefix))
        return fail_errno("cannot find the install through /proc/self/exe");
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(prefix, '/');
        if (slash)
            *slash = '\0';
    }
    return FAR_OK;
}

#endif
