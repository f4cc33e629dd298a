/* Runs its arguments as a strict container would. */
#include "support/confine.h"
#include <string.h>

int main(int argc, char **argv)
{
    if (argc < 2)
        FAIL("usage: confine PROGRAM [ARGUMENT ...]");
    if (!confine()) {
        printf("skipped: no seccomp filter can be set here: %s\n", strerror(errno));
        return EXIT_SKIPPED;
    }
    execvp(argv[1], argv + 1);
    FAIL("%s: %s", argv[1], strerror(errno));
}
