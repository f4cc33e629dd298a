/* Random atomic additions among all PEs: their messages and CPU time, as a table.
 * Messages are counted by the kernel, as TCP segments with data. */
#include <linux/tcp.h>
#include <netinet/in.h>
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>

enum { TABLE = 4096 };
enum { MESSAGES, CPU_US, SUM, FIGURES };

static long *table;

static void take_figures(double *figures, double sign)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    figures[CPU_US] += sign * ((double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3);
    for (int descriptor = 0; descriptor < 1024; descriptor++) {
        struct tcp_info info = {0};
        getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
        figures[MESSAGES] += sign * (info.tcpi_data_segs_out - info.tcpi_total_retrans);
    }
    for (int i = 0; i < TABLE; i++)
        figures[SUM] += sign * (double)table[i];
}

static void update(long rounds, long each)
{
    static uint64_t state;
    uint64_t pes = (uint64_t)shmem_n_pes();
    state += (uint64_t)shmem_my_pe() + 1;
    for (long round = 0; round < rounds; round++) {
        for (long i = 0; i < each; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            shmem_long_atomic_add(&table[(state >> 20) % TABLE], 1,
                                  (int)((state >> 32) * pes >> 32));
        }
        shmem_quiet();
    }
    shmem_barrier_all();
}

static void measure(long rounds, long each)
{
    static double figures[FIGURES];
    double updates = (double)rounds * (double)each * shmem_n_pes();
    figures[MESSAGES] = figures[CPU_US] = figures[SUM] = 0;
    take_figures(figures, -1);
    shmem_barrier_all();
    update(rounds, each);
    take_figures(figures, 1);
    shmem_double_sum_reduce(SHMEM_TEAM_WORLD, figures, figures, FIGURES);
    if (figures[SUM] != updates) {
        fprintf(stderr, "updates: %.0f of %.0f have arrived\n", figures[SUM], updates);
        shmem_global_exit(1);
    }
    if (shmem_my_pe() == 0)
        printf("| %ld | %.1f | %.0f |\n", each, 1000 * figures[MESSAGES] / updates,
               1000 * figures[CPU_US] / updates);
}

int main(void)
{
    shmem_init();
    table = shmem_calloc(TABLE, sizeof *table);
    if (shmem_my_pe() == 0)
        puts("| updates between quiets | messages for 1,000 | CPU time of one, ns |\n"
             "| --- | --- | --- |");
    /* Connections are made, and pages mapped, before anything is counted. */
    for (int pe = 0; pe < shmem_n_pes(); pe++)
        (void)shmem_long_g(table, pe);
    update(1, TABLE);
    measure(16, 64);
    measure(8, 1024);
    measure(4, 16384);
    measure(1, 262144);
    shmem_finalize();
    return 0;
}
