/* exchanges PROCESSES NODE_SIZE: a job whose nodes are alike starts with two exchanges, even if its
 * cards have to be tried. */
#include "support/troupe.h"

static void member(void)
{
    int sum;
    join();
    CHECK_EQUAL(exchanges, 2);
    CHECK_OK(far_reduce(world, &sum, &rank, 1, FAR_INT32, FAR_SUM));
    CHECK_EQUAL(sum, members * (members - 1) / 2);
    leave();
}

int main(int count, char **arguments)
{
    CHECK(count == 3);
    setenv("FARSIDE_NODE_SIZE", arguments[2], 1);
    troupe_run((int)strtol(arguments[1], NULL, 10), member, NOBODY);
    return 0;
}
