/* Runs its arguments as a command if the machine has a GPU, and otherwise ends as skipped. */
#include "gpu/gpu.h"

int main(int count, char **arguments)
{
    CHECK(count > 1);
    gpu_load();
    execvp(arguments[1], arguments + 1);
    FAIL("cannot run %s", arguments[1]);
}
