/* Reads the state of threads, mappings and signals. Where it cannot, it answers that something
 * outside may still act. */
#include "inspect/check/outside.h"

#include "base/sleep.h"
#include "base/text.h"
#include "boot/board.h"
#include "memory/process.h"
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { STAT_SIZE = 1024, FIELDS_FROM_STATE_TO_TIMES = 11 };

static bool read_of_thread(pid_t process, pid_t thread, const char *file, char *text, size_t room)
{
    char path[64];
    if (process == getpid())
        snprintf(path, sizeof path, "/proc/self/task/%d/%s", thread, file);
    else
        snprintf(path, sizeof path, "/proc/%d/task/%d/%s", process, thread, file);
    return read_text(path, text, room);
}

/* Returns the fields of a thread's stat from its state on, or NULL. */
static char *read_state(pid_t process, pid_t thread, char text[STAT_SIZE])
{
    char *name_end =
        read_of_thread(process, thread, "stat", text, STAT_SIZE) ? strrchr(text, ')') : NULL;
    return name_end && name_end[1] ? name_end + 2 : NULL;
}

bool thread_only_serves(pid_t thread)
{
    char name[32];
    return read_of_thread(getpid(), thread, "comm", name, sizeof name) &&
           (strcmp(name, "farside-agent\n") == 0 || strcmp(name, "farside-probe\n") == 0 ||
            strcmp(name, "farside-huge\n") == 0);
}

/* Whether the address is in a shared mapping. Those of the pool count only `with_pool`. */
static bool is_in_shared_mapping(uintptr_t address, bool with_pool)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t room = 0;
    bool is_shared = true;
    while (maps && getline(&line, &room, maps) > 0) {
        char *rest;
        uintptr_t begin = strtoul(line, &rest, 16);
        uintptr_t end = strtoul(rest + 1, &rest, 16);
        if (address >= begin && address < end) {
            is_shared =
                rest[strlen(" rwx")] == 's' && (with_pool || !strstr(rest, "/memfd:farside"));
            break;
        }
    }
    free(line);
    if (maps)
        fclose(maps);
    return is_shared;
}

bool is_shared_with_strangers(const void *address)
{
    return is_in_shared_mapping((uintptr_t)address, false);
}

/* A thread that a debugger has stopped still shows the call that it was in. pthread_join's futex is
 * not marked private, so the memory has to tell whether another process can wake it. */
bool thread_sleeps_until_woken(pid_t thread)
{
    char text[STAT_SIZE];
    const char *state = read_state(getpid(), thread, text);
    if (!state || *state != 'S' || !read_of_thread(getpid(), thread, "syscall", text, sizeof text))
        return false;
    /* The call's number, and futex's address, operation, value and time-out. */
    unsigned long words[5];
    char *rest = text;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = strtoul(rest, &rest, 0);
    int operation = (int)words[2] & FUTEX_CMD_MASK;
    return words[0] == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
           words[4] == 0 &&
           (words[2] & FUTEX_PRIVATE_FLAG || !is_in_shared_mapping(words[1], true));
}

uint64_t thread_ticks(pid_t process, pid_t thread)
{
    char text[STAT_SIZE];
    char *rest = read_state(process, thread, text);
    for (int field = 0; field < FIELDS_FROM_STATE_TO_TIMES; field++)
        (void)strsep(&rest, " ");
    if (!rest)
        return 0;
    uint64_t in_user = strtoull(rest, &rest, 10);
    return in_user + strtoull(rest, NULL, 10);
}

/* These libraries catch signals only to report them, or to end the process. */
static bool is_programs_handler(const struct sigaction *action)
{
    static const char *const libraries[] = {"libgfortran.", "libmpi.", "libmpi_",       "libmpich.",
                                            "libucs.",      "libpsm",  "libinfinipath."};
    Dl_info info;
    void *code;
    if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN)
        return false;
    memcpy((void *)&code, (const void *)&action->sa_handler, sizeof code);
    if (!dladdr(code, &info) || !info.dli_fname)
        return true;
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (starts_with(basename(info.dli_fname), libraries[i]))
            return false;
    return true;
}

/* Only a thread that runs can cause these. */
static bool is_synchronous(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
           number == SIGTRAP || number == SIGSYS || number == SIGABRT || number == SIGPIPE ||
           number == SIGXFSZ;
}

int program_catches_signal(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (!is_synchronous(number) && number != BOARD_ENDING_SIGNAL &&
            sigaction(number, NULL, &action) == 0 && is_programs_handler(&action))
            return number;
    }
    return 0;
}

/* Without WEXITED, a child that has ended and awaits its parent does not count. */
bool has_child_process(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0;
}
