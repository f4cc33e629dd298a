/* Writes of every size over TCP, whose sockets often take only a part of what they are offered.
 * The origin reuses each buffer at once, and all arrives in order with no flush and no further call
 * by either side. */
#include "support/troupe.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { THREADS = 2, ROUNDS = 60, MOST_WRITES = 6, WORDS = 50000 };

/* A thread's share of a member's part. */
struct share {
    uint64_t words[WORDS];
    _Atomic uint64_t written, checked; /* the rounds that the other member has ended */
};

struct buffers {
    uint64_t source[WORDS], expected[WORDS];
};

static far_region *region;
static struct share *shares;

static size_t draw(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(*state >> 33) % limit;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
    static _Thread_local uint64_t state;
    size_t choice = draw(&state, 8);
    if (choice > 2 || message->msg_control)
        return syscall(SYS_sendmsg, socket, message, flags);
    if (choice == 0) {
        errno = EAGAIN;
        return -1;
    }
    struct iovec parts[UIO_MAXIOV];
    struct msghdr cut = {.msg_iov = parts, .msg_iovlen = 1 + draw(&state, message->msg_iovlen)};
    memcpy(parts, message->msg_iov, cut.msg_iovlen * sizeof *parts);
    size_t *last = &parts[cut.msg_iovlen - 1].iov_len;
    if (choice == 1 && *last > 0)
        *last = 1 + draw(&state, *last);
    return syscall(SYS_sendmsg, socket, &cut, flags);
}

/* Both members draw the same writes, so each knows what the other's leave in its own share. */
static void write_some(size_t share, uint64_t *state, struct buffers *buffers)
{
    uint64_t *source = buffers->source;
    size_t count = 1 + draw(state, WORDS >> draw(state, 8));
    size_t first = draw(state, WORDS - count + 1);
    size_t offset = share + first * sizeof *source;
    bool adds = draw(state, 3) == 0;
    for (size_t i = 0; i < count; i++) {
        source[i] = *state + i;
        buffers->expected[first + i] = source[i] + (adds ? buffers->expected[first + i] : 0);
    }
    CHECK_OK(adds ? far_accumulate(NULL, region, 1 - rank, offset, FAR_UINT64, FAR_SUM, source,
                                   NULL, count, NULL)
                  : far_put(NULL, region, 1 - rank, offset, source, count * sizeof *source, NULL));
    memset(source, 0, count * sizeof *source);
    CHECK_OK(far_fence(NULL, job));
}

static void tell(const _Atomic uint64_t *flag, uint64_t round)
{
    size_t offset = (size_t)((const char *)flag - (char *)shares);
    CHECK_OK(
        far_atomic(NULL, region, 1 - rank, offset, FAR_UINT64, FAR_REPLACE, &round, NULL, NULL));
}

static void *run(void *argument)
{
    struct share *share = argument;
    size_t offset = (size_t)(share - shares) * sizeof *share;
    uint64_t state = offset;
    struct buffers *buffers = calloc(1, sizeof *buffers);
    CHECK(buffers);
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        for (size_t left = 1 + draw(&state, MOST_WRITES); left > 0; left--)
            write_some(offset, &state, buffers);
        tell(&share->written, round);
        AWAIT(share->written == round);
        CHECK(memcmp(share->words, buffers->expected, sizeof share->words) == 0);
        tell(&share->checked, round);
        AWAIT(share->checked == round);
    }
    free(buffers);
    return NULL;
}

static void member(void)
{
    void *memory;
    pthread_t threads[THREADS];
    join();
    CHECK_OK(far_region_allocate(world, THREADS * sizeof *shares, NULL, &memory, &region));
    shares = memory;
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, run, &shares[i]), 0);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
    leave();
}

int main(void)
{
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    troupe_run(2, member, NOBODY);
    return 0;
}
