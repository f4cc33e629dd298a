/* Stopping a process on this host, to show that an operation needs nothing of it. */
#ifndef FARSIDE_TESTS_STOP_H
#define FARSIDE_TESTS_STOP_H

#include "support/check.h"
#include <glob.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

static pid_t stopped;

static inline void give_up(int number)
{
    static const char text[] = "an operation has waited for its stopped target\n";
    (void)number;
    kill(stopped, SIGCONT);
    _exit(write(STDERR_FILENO, text, sizeof text - 1) < 0 ? 2 : 1);
}

static inline bool has_stopped(pid_t process)
{
    char text[512];
    glob_t threads;
    bool all_have = true;
    snprintf(text, sizeof text, "/proc/%d/task/*/stat", (int)process);
    CHECK_EQUAL(glob(text, 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "re");
        all_have &= file && fgets(text, sizeof text, file) && strstr(text, ") T ");
        if (file)
            fclose(file);
    }
    globfree(&threads);
    return all_have;
}

static inline void stop_process(pid_t process)
{
    stopped = process;
    signal(SIGALRM, give_up);
    alarm(20);
    CHECK_EQUAL(kill(process, SIGSTOP), 0);
    while (!has_stopped(process))
        usleep(1000);
}

static inline void resume_process(void)
{
    alarm(0);
    CHECK_EQUAL(kill(stopped, SIGCONT), 0);
}

#endif
