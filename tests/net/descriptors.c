/* Connections are made on first use, when the program may have reached its soft `ulimit -n`. */
#include "support/troupe.h"

#include <sys/resource.h>

enum { MEMBERS = 8 };

static void member(void)
{
    far_region *region;
    struct rlimit limit;
    int found = -1;
    join();
    CHECK_OK(far_region_expose(world, &rank, sizeof rank, NULL, &region));
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    rlim_t before = limit.rlim_cur;
    limit.rlim_cur = 16;
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
    while (dup(STDERR_FILENO) >= 0)
        continue;
    for (int other = 0; other < MEMBERS; other++) {
        CHECK_OK(far_get(NULL, region, other, 0, &found, sizeof found, NULL));
        CHECK_EQUAL(found, other);
    }
    limit.rlim_cur = before;
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
    leave();
}

int main(void)
{
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    troupe_run(MEMBERS, member, NOBODY);
    return 0;
}
