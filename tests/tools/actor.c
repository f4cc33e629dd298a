/* A PE that plays the part its arguments give it, straight on the launcher's interface.
 * They are steps, taken in order. One that starts with "N:" is for PE N only. */
#include "base/sleep.h"
#include "boot/boot.h"
#include "support/check.h"
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static struct boot *boot;
static char **arguments;

static void gather(size_t size)
{
    unsigned char *mine = calloc(size + 1, 1);
    unsigned char *all = malloc(size * (size_t)boot->size + 1);
    CHECK(mine && all);
    static size_t round;
    round++;
    for (size_t i = 0; i < size; i++)
        mine[i] = (unsigned char)((i + round + 7 * (size_t)boot->rank) % 251);
    if (boot->allgather(boot, mine, all, size) != FAR_OK) {
        if (boot->claim_ending(boot, 1))
            fprintf(stderr, "%s\n", far_error_message());
        boot->end_all(boot, 1);
        _exit(1);
    }
    for (size_t i = 0; i < size * (size_t)boot->size; i++)
        CHECK_EQUAL(all[i], (i % size + round + 7 * (i / size)) % 251);
    free(mine);
    free(all);
}

static void count_job(int change)
{
    if (boot->count_job)
        boot->count_job(boot, change);
}

static sigset_t block(int number)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, number);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    return blocked;
}

static void await_ending(void)
{
    int status;
    block(boot->ending_signal);
    while (!boot->is_ending(boot, &status))
        usleep(1000);
    printf("PE %d leaves with %d\n", boot->rank, status);
    exit(status);
}

static void await_signal(int number)
{
    sigset_t awaited = block(number);
    gather(0);
    printf("ready\n");
    fflush(stdout);
    while (sigwaitinfo(&awaited, NULL) < 0)
        continue;
    printf("PE %d got it\n", boot->rank);
}

/* Blames the PE whose end closes the other end of standard input, as a peer's socket would. */
static void blame(void)
{
    char byte;
    while (read(STDIN_FILENO, &byte, 1) > 0)
        continue;
    if (boot->claim_ending(boot, 1))
        fprintf(stderr, "a peer is gone\n");
    boot->end_all(boot, 1);
    exit(1);
}

static void start_child(bool by_exec)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0 && by_exec)
        execl(arguments[0], arguments[0], "join", "who", "leave", NULL);
    if (child == 0) {
        CHECK_OK(boot_from_launcher(&boot));
        _exit(boot->size == 1 && boot->rank == 0 ? 0 : 1);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Lines of `length` times this PE's letter, written in pieces that ignore their ends. */
static void write_lines(size_t length)
{
    CHECK(length > 0);
    size_t total = (length + 1) * (1 + 200000 / length);
    char piece[777];
    for (size_t done = 0; done < total;) {
        size_t size = 0;
        for (; size < sizeof piece && done < total; size++)
            piece[size] = (char)(++done % (length + 1) ? 'a' + boot->rank : '\n');
        CHECK_EQUAL(write(STDOUT_FILENO + boot->rank % 2, piece, size), size);
    }
}

static bool is(const char *step, const char *name)
{
    return strcspn(step, "=") == strlen(name) && strncmp(step, name, strlen(name)) == 0;
}

static void take_step(const char *step, int value)
{
    if (is(step, "join")) {
        count_job(1);
        gather(8);
    } else if (is(step, "leave")) {
        gather(0);
        count_job(-1);
    } else if (is(step, "gather")) {
        gather((size_t)value);
    } else if (is(step, "who")) {
        printf("PE %d of %d\n", boot->rank, boot->size);
    } else if (is(step, "pid")) {
        printf("%d\n", getpid());
        fflush(stdout);
    } else if (is(step, "lines")) {
        write_lines((size_t)value);
    } else if (is(step, "exit")) {
        exit(value);
    } else if (is(step, "raise")) {
        signal(value, SIG_DFL); /* a sanitizer may have taken it */
        raise(value);
    } else if (is(step, "end")) {
        boot->end_all(boot, value);
    } else if (is(step, "claim")) {
        if (boot->claim_ending(boot, value))
            fprintf(stderr, "my fault\n");
    } else if (is(step, "blame")) {
        blame();
    } else if (is(step, "wait")) {
        await_ending();
    } else if (is(step, "catch")) {
        await_signal(value ? value : boot->ending_signal);
    } else if (is(step, "child")) {
        start_child(value);
    } else if (is(step, "sleep")) {
        usleep((useconds_t)value * 1000);
    } else {
        FAIL("no such step: %s", step);
    }
}

int main(int argc, char **argv)
{
    arguments = argv;
    CHECK_OK(boot_from_launcher(&boot));
    for (int i = 1; i < argc; i++) {
        char *step;
        long pe = strtol(argv[i], &step, 10);
        if (*step == ':' && pe != boot->rank)
            continue;
        step += *step == ':';
        const char *value = strchr(step, '=');
        take_step(step, value ? (int)strtol(value + 1, NULL, 10) : 0);
    }
    return 0;
}
