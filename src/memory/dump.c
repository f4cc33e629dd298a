/* Keeps untouched pages out of core dumps. The signal handler takes no lock, since the thread that
 * crashed may hold it. */
#include "memory/dump.h"

#include "memory/backing.h"
#include "memory/held.h"
#include "memory/pages.h"
#include <signal.h>

static void skip(struct range hole)
{
    hole = range_within(hole, HUGE_GRAIN);
    if (!range_is_empty(hole))
        pages_advise(hole, MADV_DONTDUMP);
}

static void before_dump(int number, siginfo_t *info, void *context)
{
    (void)context;
    int file = backing_descriptor();
    for (struct range held = held_from(0); !range_is_empty(held); held = held_from(held.end)) {
        struct range rest = held;
        uintptr_t hole = held.begin;
        for (struct range run = {0, 0}; backing_next_data(file, &rest, &run); hole = run.end)
            skip((struct range){hole, run.begin});
        skip((struct range){hole, held.end});
    }
    /* SA_RESETHAND has restored the default action. A real fault recurs on return, which keeps its
     * address in the dump; a signal that was sent has to be raised again. */
    if (info->si_code <= 0)
        raise(number);
}

void dump_skip_untouched(void)
{
    static const int numbers[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    struct sigaction action = {.sa_sigaction = before_dump,
                               .sa_flags = (int)(SA_SIGINFO | SA_RESETHAND)};
    struct rlimit limit;
    if (getrlimit(RLIMIT_CORE, &limit) != 0 || limit.rlim_cur == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(numbers[i], &action, NULL);
    }
}
