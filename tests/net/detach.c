/* Memory is detached in the middle of a rendezvous, which must have ended when that returns. */
#include "support/troupe.h"

#include <string.h>

enum { UNTOUCHED, SENT };

#define SIZE (48 * MIB) /* one rendezvous, and more than a connection's buffers hold */

static char memory[SIZE]; /* the members are forked, so it has one address */

/* The agent is writing there. A sleep would let the rest arrive. */
__attribute__((no_sanitize("thread"))) static void await_first_byte(void)
{
    while (*(volatile char *)memory == UNTOUCHED)
        continue;
}

static void member(void)
{
    far_region *region;
    memset(memory, rank == 0 ? UNTOUCHED : SENT, SIZE);
    join();
    CHECK_OK(far_region_dynamic(world, NULL, &region));
    CHECK_OK(far_region_attach(region, memory, SIZE));
    troupe_meet();
    if (rank == 0) {
        await_first_byte();
        CHECK_OK(far_region_detach(region, memory));
        CHECK(memory[SIZE - 1] == SENT && !memchr(memory, UNTOUCHED, SIZE));
    } else {
        CHECK_OK(far_put(NULL, region, 0, (size_t)memory, memory, SIZE, FAR_BY_FLUSH));
        CHECK_OK(far_flush(NULL, world, 0));
    }
    CHECK_OK(far_region_destroy(region));
    leave();
}

int main(void)
{
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    troupe_run(2, member, NOBODY);
    return 0;
}
