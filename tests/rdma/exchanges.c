/* exchanges PROCESSES NODE_SIZE: a job whose nodes are alike starts with two exchanges, even if its
 * cards have to be tried. With a third argument, that process cannot make the trial's thread,
 * and every process must refuse to join. */
#include "support/troupe.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

static int short_of_threads = NOBODY;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
    static void *(*trial)(void *); /* the first thread after the second exchange */
    if (!trial && rank == short_of_threads && exchanges >= 2)
        trial = run;
    if (run == trial)
        return EAGAIN;
    __typeof__(&pthread_create) real;
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    return real(thread, attributes, run, argument);
}

static void member(void)
{
    int sum;
    join();
    CHECK_EQUAL(exchanges, 2);
    CHECK_OK(far_reduce(world, &sum, &rank, 1, FAR_INT32, FAR_SUM));
    CHECK_EQUAL(sum, members * (members - 1) / 2);
    leave();
}

static void refused_member(void)
{
    if (try_join() != FAR_ERR_UNSUPPORTED)
        FAIL("the join ended otherwise: %s", far_error_message());
}

int main(int count, char **arguments)
{
    CHECK(count == 3 || count == 4);
    if (count == 4)
        short_of_threads = (int)strtol(arguments[3], NULL, 10);
    setenv("FARSIDE_NODE_SIZE", arguments[2], 1);
    troupe_run((int)strtol(arguments[1], NULL, 10), count == 4 ? refused_member : member, NOBODY);
    return 0;
}
