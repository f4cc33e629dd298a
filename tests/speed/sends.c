/* The system calls with which an operation and its reply leave over TCP, and the bytes that the
 * kernel takes straight from a put's buffer. The best of many runs counts, since a ping or a late
 * thread can only add calls. With an argument, the transport is a library, which copies a put. */
#include "support/troupe.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ORIGIN, TARGET, RUNS = 200, SIZE = 256 * 1024, BATCH = 16000 };

static _Atomic size_t *sends; /* each member's, in memory that both share */
static _Atomic size_t uncopied;
static far_region *region;
static uint64_t buffer[SIZE / sizeof(uint64_t)];

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t send(int socket, const void *bytes, size_t size, int flags)
{
    sends[rank]++;
    return syscall(SYS_sendto, socket, bytes, size, flags, NULL, 0);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
    sends[rank]++;
    for (size_t i = 0; i < message->msg_iovlen; i++)
        if ((uintptr_t)message->msg_iov[i].iov_base - (uintptr_t)buffer < sizeof buffer)
            uncopied += message->msg_iov[i].iov_len;
    return syscall(SYS_sendmsg, socket, message, flags);
}

static int put(size_t size)
{
    return far_put(NULL, region, TARGET, 0, buffer, size, NULL);
}

static int get(size_t size)
{
    return far_get(NULL, region, TARGET, 0, buffer, size, NULL);
}

static int accumulate(size_t size)
{
    return far_accumulate(NULL, region, TARGET, 0, FAR_UINT64, FAR_SUM, buffer, NULL,
                          size / sizeof *buffer, NULL);
}

static const struct row {
    const char *name;
    int (*post)(size_t size);
    size_t size, origins_sends, targets_sends;
} rows[] = {
    {"put", put, 8, 1, 1}, {"put", put, 64 * KIB, 1, 1}, {"put", put, 240 * KIB, 1, 1},
    {"get", get, 8, 1, 1}, {"get", get, 64 * KIB, 1, 2}, {"accumulate", accumulate, 64 * KIB, 2, 1},
};

static bool sends_are_within(const struct row *row)
{
    sends[ORIGIN] = sends[TARGET] = uncopied = 0;
    CHECK_OK(row->post(row->size));
    CHECK_OK(far_flush(NULL, world, TARGET));
    CHECK(sends[ORIGIN] > 0 && sends[TARGET] > 0);
    return sends[ORIGIN] <= row->origins_sends && sends[TARGET] <= row->targets_sends;
}

static bool run_is_within(const struct row *row)
{
    return sends_are_within(row) && (row->post != put || uncopied + BATCH > row->size);
}

/* A put that follows the other's, with no flush and no wait between them, asks for no reply. */
static void pass_token(const volatile uint64_t *word)
{
    enum { ROUNDS = 40 };
    troupe_meet();
    size_t before = sends[rank];
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        if (rank == TARGET)
            AWAIT(*word == round);
        CHECK_OK(far_put(NULL, region, 1 - rank, 0, &round, sizeof round, NULL));
        if (rank == ORIGIN)
            AWAIT(*word == round);
    }
    CHECK(sends[rank] - before < ROUNDS * 3 / 2);
    troupe_meet();
}

static void member(void)
{
    void *memory;
    join();
    CHECK_OK(far_region_allocate(world, SIZE, NULL, &memory, &region));
    for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows && rank == ORIGIN;
         row++)
        for (int run = 1; !run_is_within(row); run++)
            if (run == RUNS)
                FAIL("a %s of %zu bytes took %zu sends, its reply %zu, and %zu bytes went uncopied",
                     row->name, row->size, sends[ORIGIN], sends[TARGET], uncopied);
    pass_token(memory);
    leave();
}

static void member_over_library(void)
{
    void *memory;
    join();
    CHECK_OK(far_region_allocate(world, SIZE, NULL, &memory, &region));
    for (size_t size = 8; size <= 64 * KIB && rank == ORIGIN; size *= 2)
        for (int run = 1; !sends_are_within(&(struct row){"put", put, size, 1, 1}); run++)
            if (run == RUNS)
                FAIL("a put of %zu bytes took %zu sends, and its reply %zu", size, sends[ORIGIN],
                     sends[TARGET]);
    leave();
}

int main(int count, char **arguments)
{
    (void)arguments;
    sends =
        mmap(NULL, 2 * sizeof *sends, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(sends != MAP_FAILED);
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    troupe_run(2, count > 1 ? member_over_library : member, NOBODY);
    return 0;
}
