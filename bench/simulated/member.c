/* A real process of the simulated job. It uses only farside.h, and asks the kernel what it holds.
 */
#include "simulated.h"

#include <farside.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { FURTHER_TEAMS = 4, FURTHER_REGIONS = 64, PARTNERS = 8, REGION_SIZE = 1 << 20 };

static void check(int status)
{
    if (status == FAR_OK)
        return;
    fprintf(stderr, "simulated job: %s\n", far_error_message());
    exit(1);
}

static double bytes_in(const char *path, const char *field)
{
    char line[256];
    double bytes = -1;
    FILE *file = fopen(path, "re");
    REQUIRE(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            bytes = 1024 * strtod(line + strlen(field), NULL);
    fclose(file);
    if (bytes < 0) {
        printf("skipped: this kernel has no %s in %s\n", field, path);
        exit(77);
    }
    return bytes;
}

/* Private pages, page tables, and this process's share of the shared pages that it has touched. */
static double resident_bytes(void)
{
    return bytes_in("/proc/self/smaps_rollup", "Pss_Anon:") +
           bytes_in("/proc/self/smaps_rollup", "Pss_Shmem:") +
           bytes_in("/proc/self/status", "VmPTE:");
}

/* The directory is resident whether anybody has touched it or not. */
static double directory_bytes(void)
{
    char line[512];
    size_t page = (size_t)getpagesize();
    double bytes = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    REQUIRE(maps);
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        size_t start = strtoul(line, &rest, 16);
        size_t pages = (strtoul(rest + 1, NULL, 16) - start) / page;
        if (!strstr(line, "farside-directory"))
            continue;
        unsigned char *is_resident = malloc(pages);
        REQUIRE(is_resident && mincore((void *)start, pages * page, is_resident) == 0);
        for (size_t i = 0; i < pages; i++)
            bytes += is_resident[i] & 1 ? (double)page : 0;
        free(is_resident);
    }
    fclose(maps);
    REQUIRE(bytes > 0);
    return bytes;
}

static double cpu_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double resident_in_step(far_team *world)
{
    check(far_barrier(world));
    double bytes = resident_bytes();
    check(far_barrier(world));
    return bytes;
}

/* The mirror has each addition to another node land in this process. */
static void talk_to_a_few(far_team *world, far_region *region, const uint64_t *words, int node_size)
{
    int rank = far_team_rank(world);
    int others = far_team_size(world) - node_size;
    for (int i = 0; i < PARTNERS; i++)
        check(far_atomic(NULL, region, node_size + (rank + others / PARTNERS * i) % others, 0,
                         FAR_UINT64, FAR_SUM, &(uint64_t){1}, NULL, NULL));
    check(far_put(NULL, region, (rank + 1) % node_size, 8, &(uint64_t){7}, 8, NULL));
    check(far_flush(NULL, world, FAR_ALL));
    check(far_barrier(world));
    REQUIRE(words[0] == PARTNERS && words[1] == 7);
}

/* Teams of the even and of the odd ranks. The list is the program's, and is unmapped again. */
static void make_teams(far_team *world)
{
    int parity = far_team_rank(world) % 2;
    int count = (far_team_size(world) + 1 - parity) / 2;
    size_t size = (size_t)count * sizeof(int);
    int *ranks = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(ranks != MAP_FAILED);
    for (int i = 0; i < count; i++)
        ranks[i] = 2 * i + parity;
    for (uint64_t tag = 0; tag < FURTHER_TEAMS; tag++) {
        far_team *half;
        check(far_team_create(world, ranks, count, tag, &half));
        check(far_barrier(half));
    }
    munmap(ranks, size);
}

void member_run(void)
{
    struct figures figures;
    far_job *job;
    far_region *region;
    uint64_t *words;
    double at_first = resident_bytes();
    double peak_at_first = bytes_in("/proc/self/status", "VmHWM:");
    double began = cpu_milliseconds();
    check(far_job_join(NULL, &job));
    figures.join_cpu_ms = cpu_milliseconds() - began;
    figures.peak = bytes_in("/proc/self/status", "VmHWM:") - peak_at_first;

    far_team *world = far_job_team(job);
    check(far_region_allocate(world, REGION_SIZE, NULL, (void **)&words, &region));
    talk_to_a_few(world, region, words, far_team_size(far_job_node_team(job)));
    double with_job = resident_in_step(world);
    make_teams(world);
    double with_teams = resident_in_step(world);
    for (int i = 0; i < FURTHER_REGIONS; i++)
        check(far_region_allocate(world, REGION_SIZE, NULL, NULL, &region));
    figures.region = (resident_in_step(world) - with_teams) / FURTHER_REGIONS;
    figures.team = (with_teams - with_job) / FURTHER_TEAMS;
    figures.held = with_job - at_first;
    figures.directory = directory_bytes();
    check(far_job_leave(job));
    REQUIRE(write(FIGURES_DESCRIPTOR, &figures, sizeof figures) == sizeof figures);
}
