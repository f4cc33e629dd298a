/* The library at the limits of memory, address space and numbers of PEs. Each case runs alone. */
#include "shmem/suite.h"
#include "support/census.h"
#include "support/stop.h"
#include <linux/capability.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

static void heap_grows_by_itself(void)
{
    char *blocks[8];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        size_t bytes = MIB << i;
        blocks[i] = shmem_malloc(bytes);
        CHECK(blocks[i]);
        shmem_char_p(blocks[i] + bytes - 1, (char)(me + i), right);
    }
    shmem_barrier_all();
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK_EQUAL(blocks[i][(MIB << i) - 1], left + i);
        shmem_free(blocks[i]);
    }
}

/* For `ulimit -v`: the heap ends at the same point on every PE, and freeing makes room again. */
static void heap_runs_out(void)
{
    static int taken;
    static int fewest;
    char *blocks[64];
    while ((blocks[taken] = shmem_malloc(32 * MIB)))
        CHECK(++taken < (int)COUNT(blocks));
    CHECK_EQUAL(shmem_int_min_reduce(SHMEM_TEAM_WORLD, &fewest, &taken, 1), 0);
    CHECK(taken > 0 && taken == fewest);
    void *own = malloc(32 * MIB);
    CHECK(own);
    free(own);
    for (int i = 0; i < taken; i++)
        shmem_free(blocks[i]);
    char *block = symmetric((size_t)taken * 32 * MIB);
    CHECK_EQUAL(shmem_char_g(block + (size_t)taken * 32 * MIB - 1, right), 0);
}

static void more_than_dev_shm_holds(void)
{
    struct statvfs before;
    struct statvfs after;
    CHECK(statvfs("/dev/shm", &before) == 0 && before.f_blocks * before.f_frsize == 64 * MIB);
    char *block = symmetric(160 * MIB);
    memset(block, me + 1, 80 * MIB);
    shmem_putmem(block + 80 * MIB, block, 80 * MIB, right);
    shmem_barrier_all();
    CHECK(all_bytes_are(block + 80 * MIB, 80 * MIB, (unsigned char)(left + 1)));
    CHECK(statvfs("/dev/shm", &after) == 0 && after.f_bfree == after.f_blocks);
}

static void past_32_bits(void)
{
    const size_t count = 2 * GIB + 4099;
    const size_t far = 4 * GIB + MIB;
    const int last = pes - 1;
    char *block = shmem_malloc(far + MIB);
    if (!block) {
        puts("skipped: this machine cannot spare 4 GiB for each PE");
        shmem_global_exit(EXIT_SKIPPED);
    }
    long *word = (long *)(block + far);
    if (me == 0)
        fill_bytes(block, count, 1);
    *word = 5;
    shmem_barrier_all();
    if (me == 0) {
        shmem_putmem(block + count, block, count, last);
        CHECK_EQUAL(shmem_long_atomic_fetch_add(word, 2, last), 5);
        shmem_char_iput(block + 8, "xy", (ptrdiff_t)far, 1, 2, last);
    }
    shmem_barrier_all();
    if (me == last) {
        CHECK(holds_bytes(block + count, count, 1));
        CHECK(*word == 7 && block[8] == 'x' && block[far + 8] == 'y');
    }
    shmem_barrier_all();
    CHECK_EQUAL(shmem_broadcastmem(SHMEM_TEAM_WORLD, block, block + count, count, last), 0);
    if (me == last)
        CHECK(holds_bytes(block, count, 1));
}

/* Memory in kibibytes, with each shared page divided among those who share it. */
static long own_memory(const char *path)
{
    char line[256];
    long total = -1;
    FILE *file = fopen(path, "r");
    CHECK(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "Pss:", 4) == 0)
            total = strtol(line + 4, NULL, 10);
    fclose(file);
    return total;
}

static void an_idle_pe_is_small(void)
{
    shmem_barrier_all();
    long taken = own_memory("/proc/self/smaps_rollup");
    if (taken <= 0 || taken >= 4096)
        FAIL("PE %d takes %ld KiB", me, taken);
}

static void everybody_meets_everybody(void)
{
    static long counter;
    static long lock;
    static long sum;
    static int news;
    int *out = symmetric((size_t)pes * sizeof *out);
    int *in = symmetric((size_t)pes * sizeof *in);
    for (int pe = 0; pe < pes; pe++)
        out[pe] = me * pes + pe;
    CHECK_EQUAL(shmem_int_alltoall(SHMEM_TEAM_WORLD, in, out, 1), 0);
    for (int pe = 0; pe < pes; pe++) {
        CHECK_EQUAL(in[pe], pe * pes + me);
        shmem_long_atomic_add(&counter, me, pe);
    }
    shmem_barrier_all();
    long triangle = (long)pes * (pes - 1) / 2;
    CHECK_EQUAL(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &counter, 1), 0);
    CHECK_EQUAL(sum, triangle * pes);
    CHECK_EQUAL(shmem_int_broadcast(SHMEM_TEAM_WORLD, &news, &me, 1, pes - 1), 0);
    CHECK_EQUAL(news, pes - 1);
    CHECK_EQUAL(shmem_int_sum_inscan(SHMEM_TEAM_WORLD, in, &me, 1), 0);
    CHECK_EQUAL(in[0], me * (me + 1) / 2);
    shmem_barrier_all();
    shmem_set_lock(&lock);
    shmem_long_p(&counter, shmem_long_g(&counter, 0) + 1, 0);
    shmem_clear_lock(&lock);
    shmem_barrier_all();
    CHECK_EQUAL(counter, triangle + (me == 0 ? pes : 0));
}

/* The mappings of pools in this process, its own included, and its descriptors. */
static long count_resources(void)
{
    return census_mappings("/memfd:farside (deleted)") + census_descriptors();
}

static void unused_pes_cost_nothing(void)
{
    static long counter;
    long *block = symmetric(4 * MIB);
    shmem_team_t team;
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &team), 0);
    shmem_long_atomic_inc(&counter, right);
    shmem_long_p(block, me, right);
    shmem_barrier_all();
    CHECK(counter == 1 && *block == left);
    CHECK(count_resources() < 64);
    int inline_pes = 0;
    for (int pe = 0; pe < pes; pe++)
        inline_pes += far_shmem_inline_table.targets[pe].heap.size > 0;
    CHECK(inline_pes <= 3); /* with PE 0, whose pool holds what the collectives share */
    const struct far_shmem_target *target = &far_shmem_inline_table.targets[right];
    CHECK(target->heap.size >= 4 * MIB && target->statics.size > 0);
}

enum { USERS = 4 };
static long uses;
static long *used_block;

static void *use_every_pe(void *unused)
{
    for (int pe = 0; pe < pes; pe++) {
        shmem_long_atomic_inc(&uses, pe);
        long *pointer = shmem_ptr(used_block + 1, pe);
        CHECK(pointer && *pointer == pe);
        shmem_long_atomic_inc(used_block, pe);
    }
    return unused;
}

/* The last PE's threads race to the first use of each other PE, which is stopped and has made its
 * /proc/PID/fd unreadable. The last PE has no descriptor to spare under its soft limit. */
static void first_use_needs_no_help(void)
{
    pid_t *pids = symmetric((size_t)pes * sizeof *pids);
    used_block = symmetric(2 * sizeof *used_block);
    used_block[0] = 0;
    used_block[1] = me;
    shmem_int_p(&pids[me], getpid(), pes - 1);
    CHECK_EQUAL(prctl(PR_SET_DUMPABLE, 0), 0);
    shmem_barrier_all();
    if (me != pes - 1) {
        raise(SIGSTOP);
    } else {
        pthread_t threads[USERS];
        struct rlimit limit;
        for (int pe = 0; pe < me; pe++)
            while (!has_stopped(pids[pe]))
                usleep(1000);
        CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
        CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}), 0);
        for (int i = 0; i < USERS; i++)
            CHECK_EQUAL(pthread_create(&threads[i], NULL, use_every_pe, NULL), 0);
        for (int i = 0; i < USERS; i++)
            pthread_join(threads[i], NULL);
        CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
        for (int pe = 0; pe < me; pe++)
            CHECK_EQUAL(kill(pids[pe], SIGCONT), 0);
    }
    shmem_barrier_all();
    CHECK(uses == USERS && used_block[0] == USERS);
}

static char **next_job;

/* PE 0 runs the rest of the command line while this job lives. All the jobs' descriptors would not
 * fit in flight under the user's limit. */
static void jobs_share_a_limit(void)
{
    static long counter;
    if (me == 0 && next_job[0]) {
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(execv(next_job[0], next_job));
        CHECK(child > 0 && waitpid(child, &status, 0) == child);
        CHECK_EQUAL(status, 0);
    }
    shmem_long_atomic_inc(&counter, right);
    shmem_barrier_all();
    CHECK(counter == 1 && far_shmem_inline_table.targets[right].statics.size > 0);
}

/* With either of these, the kernel does not count descriptors in flight. */
static void drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    CHECK_EQUAL(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective &= ~(1U << CAP_SYS_ADMIN | 1U << CAP_SYS_RESOURCE);
    CHECK_EQUAL(syscall(SYS_capset, &header, sets), 0);
}

/* A PE that spun through its time slice whenever it waited would take several seconds. */
static void crowded_pes_give_way(void)
{
    enum { ROUNDS = 500 };
    static long baton;
    clock_t start = clock();
    for (long round = 1; round <= ROUNDS; round++) {
        shmem_long_atomic_inc(&baton, right);
        while (round % 2 && shmem_long_g(&baton, me) < round)
            continue;
        shmem_long_wait_until(&baton, SHMEM_CMP_GE, round);
        shmem_barrier_all();
    }
    CHECK_EQUAL(baton, ROUNDS);
    CHECK(clock() - start < CLOCKS_PER_SEC / 2);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(heap_grows_by_itself), CASE(heap_runs_out),           CASE(more_than_dev_shm_holds),
        CASE(past_32_bits),         CASE(an_idle_pe_is_small),     CASE(everybody_meets_everybody),
        CASE(crowded_pes_give_way), CASE(unused_pes_cost_nothing), CASE(first_use_needs_no_help),
        CASE(jobs_share_a_limit),
    };
    next_job = argv + (argc > 1 ? 2 : 1);
    drop_capabilities();
    return run_cases(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
