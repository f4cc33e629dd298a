/* rails NODE_SIZE SHARES: the processes of two nodes put and get, in large transfers and in small.
 *
 * SHARES says for each process which cards must carry the large ones, in equal parts, and the first
 * of them carries the small ones too. It is like ab,ba: letters are the mock card's. A digit is a
 * Soft-RoCE device, whose counter sees all processes, so they take turns. If SHARES has single
 * letters and FARSIDE_INTERFACE is not set, each process is given its own. */
#include "support/troupe.h"

#include "rdma/mock_card.h"

#include <string.h>

#define SIZE (5 * MIB)
/* Soft-RoCE's largest payload. Both ends of a transfer within one device count as its packets. */
#define PACKET (4 * KIB)

struct mock_card_counts mock_card_counts;

static far_region *region;
static char *memory;
static char source[SIZE], fetched[SIZE];
static const char *shares;

static size_t carried_by(char card)
{
    char path[128];
    if (card >= 'a')
        return mock_card_counts.bytes[card - 'a'];
    sleep_ms(20); /* the kernel shows a count that is up to a tick old */
    snprintf(path, sizeof path, "/sys/class/infiniband/rxe%c/ports/1/hw_counters/sent_pkts", card);
    return (size_t)read_field(path, "") * PACKET;
}

static void put_and_get(int target, size_t offset, size_t size)
{
    for (size_t i = 0; i < size; i++)
        source[i] = (char)((i + size) % 251);
    CHECK_OK(far_put(NULL, region, target, offset, source, size, FAR_BY_FLUSH));
    CHECK_OK(far_flush(NULL, world, target));
    CHECK_OK(far_get(NULL, region, target, offset, fetched, size, NULL));
    CHECK(memcmp(fetched, source, size) == 0);
}

static void check_shares(int target, size_t offset, size_t size, const char *cards, size_t count)
{
    size_t before[4];
    CHECK(count <= 4);
    for (size_t i = 0; i < count; i++)
        before[i] = carried_by(cards[i]);
    put_and_get(target, offset, size);
    for (size_t i = 0; i < count; i++) {
        size_t carried = carried_by(cards[i]) - before[i];
        if (getenv("SHMEM_DEBUG"))
            printf("card %c: %zu of %zu bytes\n", cards[i], carried, 2 * size);
        if (carried < 2 * size / count * 9 / 10)
            FAIL("card %c carried %zu of %zu bytes", cards[i], carried, 2 * size);
    }
}

/* A mock card holds a put back until a get follows it. */
static void a_flushed_put_is_in_memory(int target)
{
    CHECK_OK(far_barrier(world));
    memset(source, 1, SIZE);
    CHECK_OK(far_put(NULL, region, target, 0, source, SIZE, FAR_BY_FLUSH));
    CHECK_OK(far_flush(NULL, world, target));
    CHECK_OK(far_barrier(world));
    CHECK(memcmp(memory, source, SIZE) == 0);
}

static void member(void)
{
    const char *cards = shares;
    for (int i = 0; i < rank; i++)
        cards += strcspn(cards, ",") + 1;
    size_t count = strcspn(cards, ",");
    int target = (rank + members / 2) % members;
    if (count == 1 && *cards >= 'a')
        setenv("FARSIDE_INTERFACE", (char[]){*cards, '\0'}, 0);
    join();
    CHECK_OK(far_region_allocate(world, SIZE, NULL, (void **)&memory, &region));
    for (int turn = 0; turn < members; turn++) {
        if (turn == rank) {
            check_shares(target, 0, SIZE, cards, count);
            check_shares(target, 2 * MIB - 100 * KIB, 301 * KIB + 1, cards, count);
            check_shares(target, 0, 24 * KIB, cards, 1);
        }
        CHECK_OK(far_barrier(world));
    }
    CHECK(memcmp(memory, source, 24 * KIB) == 0);
    if (strchr(shares, 'b'))
        a_flushed_put_is_in_memory(target);
    leave();
}

int main(int count, char **arguments)
{
    CHECK(count == 3);
    setenv("FARSIDE_NODE_SIZE", arguments[1], 1);
    shares = arguments[2];
    troupe_run(2 * (int)strtol(arguments[1], NULL, 10), member, NOBODY);
    return 0;
}
