/* For the one file of a program whose forked children call exit. A child has lost its parent's
 * other threads, so LeakSanitizer would take what only they point to for leaks. */
#ifndef FARSIDE_TESTS_FORKING_H
#define FARSIDE_TESTS_FORKING_H

#include <unistd.h>

static pid_t first_process;

__attribute__((constructor)) static void note_first_process(void)
{
    first_process = getpid();
}

int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return getpid() != first_process;
}

#endif
