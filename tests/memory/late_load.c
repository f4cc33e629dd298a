/* Loading the library late adopts the statics only if the program has no other thread yet. */
#include "support/check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static int variable = 1;

static void *stand_by(void *unused)
{
    pause();
    return unused;
}

static bool variable_is_shared(void)
{
    enum { FILE_OR_SHARED = 61 };
    uint64_t state = 0;
    *(volatile int *)&variable = 2; /* a private page of a file is no longer the file's */
    off_t offset = (off_t)((uintptr_t)&variable / (uintptr_t)getpagesize() * sizeof state);
    CHECK_EQUAL(pread(open("/proc/self/pagemap", O_RDONLY), &state, sizeof state, offset), 8);
    return state >> FILE_OR_SHARED & 1;
}

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 3);
    bool threaded = strcmp(arguments[2], "threaded") == 0;
    pthread_t thread;
    if (threaded)
        CHECK_EQUAL(pthread_create(&thread, NULL, stand_by, NULL), 0);
    /* The pool must not take the place of a standard stream. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    CHECK(dlopen(arguments[1], RTLD_NOW));
    CHECK(fcntl(STDIN_FILENO, F_GETFD) < 0 && fcntl(STDOUT_FILENO, F_GETFD) < 0);
    CHECK_EQUAL(variable, 1);
    CHECK_EQUAL(variable_is_shared(), !threaded);
    return 0;
}
