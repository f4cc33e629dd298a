/* Leaves no process behind. The keeper inherits every orphan of the job, so killing its children
 * until it has none reaches them all, whatever group or session they have moved to. */
#include "job.h"

#include "base/number.h"
#include "base/sleep.h"
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static pid_t parent_of(pid_t process)
{
    char path[32];
    char line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t size = read(file, line, sizeof line - 1);
    close(file);
    /* "PID (NAME) STATE PARENT", where the name may hold anything. */
    const char *name_end = size > 0 ? strrchr(line, ')') : NULL;
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

/* Returns how many it could signal. A child's pid is not reused before it has been reaped. */
static int kill_children(void)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return 0;
    int killed = 0;
    pid_t self = getpid();
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t process;
        if (number_read_whole(entry->d_name, &process) && parent_of(process) == self)
            killed += kill(process, SIGKILL) == 0;
    }
    closedir(processes);
    return killed;
}

static bool has_live_children(void)
{
    pid_t child;
    while ((child = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return child == 0;
}

static void await_a_child(int64_t ns)
{
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    struct timespec limit = timespec_of(ns);
    sigtimedwait(&child_ended, NULL, &limit);
}

void sweep_descendants(int64_t patience_ns)
{
    int64_t deadline = clock_ns() + patience_ns;
    while (has_live_children()) {
        int64_t left = deadline - clock_ns();
        if (left > 0)
            await_a_child(left);
        else if (kill_children() > 0)
            await_a_child(10 * MILLISECOND);
        else
            return; /* those that remain belong to another user by now */
    }
}
