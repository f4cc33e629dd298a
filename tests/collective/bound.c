/* Makes each PE of a program seem to be bound to a processor of its own, out of rank order. */
#include <sched.h>
#include <stdlib.h>

enum { PROCESSORS = 12, STEP = 7 };

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cpus)
{
    (void)pid;
    const char *place = getenv("FARSIDE_OSHRUN");
    CPU_ZERO_S(size, cpus);
    CPU_SET_S((place ? strtoul(place, NULL, 10) : 0) * STEP % PROCESSORS, size, cpus);
    return 0;
}
