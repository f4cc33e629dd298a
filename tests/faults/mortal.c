/* mortal [PE PHASE MICROSECONDS]: an OpenSHMEM job in which that PE is killed so long after it
 * entered that phase. The job cannot end before. Without arguments, PE 0 prints the phases'
 * lengths.
 */
#include "support/check.h"
#include <shmem.h>
#include <signal.h>
#include <time.h>

enum phase { LOADING, STARTING, WORKING, FINALIZING, PHASES };
enum { ROUNDS = 4, SIZE = 256 * 1024 };

static long victim = -1, fatal_phase, microseconds, me;
static struct timespec entered[PHASES + 1];

static void enter(enum phase phase)
{
    clock_gettime(CLOCK_MONOTONIC, &entered[phase]);
    if (me != victim || phase != fatal_phase)
        return;
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {
        .it_value = {microseconds / 1000000, microseconds % 1000000 * 1000 + 1}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &when, NULL) == 0);
}

/* Before the library's constructor, and before getenv works. */
static void on_load(int argc, char **argv, char **environment)
{
    static const char key[] = "FARSIDE_OSHRUN=";
    for (char **entry = environment; *entry; entry++)
        if (__builtin_strncmp(*entry, key, sizeof key - 1) == 0)
            me = strtol(*entry + sizeof key - 1, NULL, 10);
    if (argc == 4) {
        victim = strtol(argv[1], NULL, 10);
        fatal_phase = strtol(argv[2], NULL, 10);
        microseconds = strtol(argv[3], NULL, 10);
    }
    enter(LOADING);
}
__attribute__((section(".preinit_array"), used)) static __typeof__(&on_load) hook = on_load;

static void work(long round)
{
    static long lock;
    static long count;
    static long sum;
    int pes = shmem_n_pes();
    int next = (int)(me + 1) % pes;
    shmem_team_t team;
    char *block = shmem_malloc(2 * (size_t)SIZE);
    CHECK(block);
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &team), 0);
    shmem_putmem(block, block + SIZE, SIZE, next);
    shmem_set_lock(&lock);
    shmem_long_atomic_inc(&count, next);
    shmem_clear_lock(&lock);
    shmem_barrier_all();
    CHECK_EQUAL(shmem_long_sum_reduce(team, &sum, &count, 1), 0);
    CHECK_EQUAL(sum, round * pes);
    shmem_team_destroy(team);
    shmem_free(block);
}

int main(int argc, char **argv)
{
    (void)argv;
    enter(STARTING);
    shmem_init();
    enter(WORKING);
    for (long round = 1; round <= ROUNDS; round++)
        work(round);
    enter(FINALIZING);
    shmem_finalize();
    enter(PHASES);
    while (me == victim)
        pause();
    for (int i = 0; argc == 1 && me == 0 && i < PHASES; i++)
        printf("%ld\n", (entered[i + 1].tv_sec - entered[i].tv_sec) * 1000000 +
                            (entered[i + 1].tv_nsec - entered[i].tv_nsec) / 1000);
    return 0;
}
