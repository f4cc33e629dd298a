/* Under oshrun --enable-recovery the survivors of a death go on, and the dead member's pool is
 * freed while they are still in the job. The victim leads the node, so its pool has the teams'
 * areas. */
#include "support/world.h"
#include <glob.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/syscall.h>

enum { VICTIM, WATCHER, MOST_MEMBERS = 64 };

/* The kernel tells a watcher when the last descriptor and mapping of a deleted file have gone. */
static int watch_pool(pid_t victim)
{
    static const char pool[] = "/memfd:farside ";
    char text[64];
    glob_t paths;
    int watch = inotify_init1(IN_CLOEXEC);
    snprintf(text, sizeof text, "/proc/%d/fd/*", (int)victim);
    CHECK(watch >= 0 && glob(text, 0, NULL, &paths) == 0);
    /* Its own is the first, since it had that before it met its neighbours. */
    long first = -1;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        long number = strtol(strrchr(paths.gl_pathv[i], '/') + 1, NULL, 10);
        if (readlink(paths.gl_pathv[i], text, sizeof text) > 0 &&
            strncmp(text, pool, strlen(pool)) == 0 && (first < 0 || number < first))
            first = number;
    }
    globfree(&paths);
    snprintf(text, sizeof text, "/proc/%d/fd/%ld", (int)victim, first);
    CHECK(inotify_add_watch(watch, text, IN_DELETE_SELF) >= 0);
    return watch;
}

static bool is_freed(int watch, int patience_ms)
{
    return poll(&(struct pollfd){.fd = watch, .events = POLLIN}, 1, patience_ms) == 1;
}

int main(void)
{
    int ranks[MOST_MEMBERS];
    far_team *survivors = NULL;
    far_region *later;
    far_region_info info;
    int *word;
    world_join(NULL);
    CHECK(members <= MOST_MEMBERS);
    struct area area = area_open(ALLOCATED, MIB, 0, NULL);
    fill(area.base, MIB, (uint64_t)me);
    pid_t victim = getpid();
    CHECK_OK(far_broadcast(team, &victim, &victim, sizeof victim, VICTIM));
    int watch = me == WATCHER ? watch_pool(victim) : -1;
    CHECK_OK(far_region_query(area.region, VICTIM, &info));
    for (int i = 1; i < members; i++)
        ranks[i - 1] = i;
    if (me != VICTIM)
        CHECK_OK(far_team_create(team, ranks, members - 1, 0, &survivors));
    barrier();
    while (me == VICTIM)
        pause();
    CHECK_OK(far_barrier(survivors));
    if (me == WATCHER)
        CHECK_EQUAL(kill(victim, SIGKILL), 0);
    CHECK_EQUAL(far_wait_signal(area.region, 0, FAR_EQ, 0, FAR_FOREVER, NULL), FAR_ERR_PEER);

    /* A pointer into a region stays good for as long as the region does. */
    CHECK(me != WATCHER || (is_filled(info.pointer, MIB, VICTIM) && !is_freed(watch, 0)));
    CHECK_OK(far_barrier(survivors));
    CHECK_FAILS(far_region_destroy(area.region), FAR_ERR_PEER, "process 0 ");
    free(area.starts);
    /* Without membarrier, only the thread that uses a team can unmap its area. */
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0) < 0)
        CHECK_FAILS(far_barrier(team), FAR_ERR_PEER, "process 0 ");
    CHECK_OK(far_barrier(survivors));
    CHECK(me != WATCHER || is_freed(watch, 30000));

    CHECK_OK(far_region_allocate(survivors, sizeof *word, NULL, (void **)&word, &later));
    CHECK_OK(far_put(NULL, later, me % (members - 1), 0, &me, sizeof me, NULL));
    CHECK_OK(far_flush(NULL, team, FAR_ALL));
    CHECK_OK(far_barrier(survivors));
    CHECK_EQUAL(*word, me == 1 ? members - 1 : me - 1);
    CHECK_OK(far_region_destroy(later));
    CHECK_FAILS(far_job_leave(job), FAR_ERR_PEER, "process 0 ");
    puts("survived");
    return 0;
}
