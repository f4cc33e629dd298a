/* What a job costs as it grows: one line of a table, from a job with a node for each process.
 * Messages are counted by the kernel, as TCP segments with data. */
#include <farside.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { BARRIERS = 100 };

static void check(int status)
{
    if (status == FAR_OK)
        return;
    fprintf(stderr, "scaling: %s\n", far_error_message());
    exit(1);
}

static double milliseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* What is not shared with others through a library's file. */
static double own_kibibytes(void)
{
    char line[256];
    double sum = 0;
    FILE *file = fopen("/proc/self/status", "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, "RssAnon:", 8) == 0 || strncmp(line, "RssShmem:", 9) == 0)
            sum += strtod(strchr(line, ':') + 1, NULL);
    if (file)
        fclose(file);
    return sum;
}

struct traffic {
    double connections, segments;
};

static struct traffic traffic(void)
{
    struct traffic sum = {0};
    for (int descriptor = 0; descriptor < 4096; descriptor++) {
        struct tcp_info info = {0};
        getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
        sum.connections += info.tcpi_data_segs_out + info.tcpi_data_segs_in > 0;
        sum.segments += info.tcpi_data_segs_out - info.tcpi_total_retrans;
    }
    return sum;
}

int main(void)
{
    enum { START, START_CPU, MEMORY, CONNECTIONS, MESSAGES, MEMORY_WITH_ALL, FIGURES };
    double figures[FIGURES];
    far_job *job;
    far_region *region;
    double began = milliseconds(CLOCK_MONOTONIC);
    double began_cpu = milliseconds(CLOCK_PROCESS_CPUTIME_ID);
    check(far_job_join(NULL, &job));
    far_team *world = far_job_team(job);
    int size = far_team_size(world);
    check(far_region_allocate(world, sizeof(uint64_t), NULL, NULL, &region));
    check(far_barrier(world));
    figures[START] = milliseconds(CLOCK_MONOTONIC) - began;
    figures[START_CPU] = milliseconds(CLOCK_PROCESS_CPUTIME_ID) - began_cpu;

    check(far_barrier(world));
    struct traffic before = traffic();
    for (int i = 0; i < BARRIERS; i++)
        check(far_barrier(world));
    figures[MESSAGES] = (traffic().segments - before.segments) / BARRIERS;
    figures[CONNECTIONS] = before.connections;
    figures[MEMORY] = own_kibibytes();

    check(far_barrier(world));
    for (int rank = 0; rank < size; rank++)
        check(far_atomic(NULL, region, rank, 0, FAR_UINT64, FAR_SUM, &(uint64_t){1}, NULL, NULL));
    check(far_flush(NULL, world, FAR_ALL));
    check(far_barrier(world));
    figures[MEMORY_WITH_ALL] = own_kibibytes();

    check(far_reduce(world, figures, figures, FIGURES, FAR_DOUBLE, FAR_SUM));
    for (int i = 0; i < FIGURES; i++)
        figures[i] /= size;
    if (far_team_rank(world) == 0)
        printf("| %d | %.0f | %.0f | %.0f | %.1f | %.1f | %.0f |\n", size, figures[START],
               figures[START_CPU], figures[MEMORY], figures[CONNECTIONS], figures[MESSAGES],
               figures[MEMORY_WITH_ALL]);
    check(far_job_leave(job));
    return 0;
}
