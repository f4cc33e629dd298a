/* OpenSHMEM rows. Only calls of version 1.4 are used, so that every peer builds this file. */
#include "timing.h"
#include <shmem.h>

enum {
    VECTOR = MIB / sizeof(double),
    STRIDED = 256,
    STRIDE = 8,
    LAST_STRIDED = (STRIDED - 1) * STRIDE,
    BLOCK = 32 * KIB
};

static int me, pes, peer;
static long *slots, *table, *psync[2], *lock;
static char *remote, *local;
static double *vector, *sum, *work;
static int *verdict;
static long static_slots[SLOTS];

static double begin(void)
{
    shmem_barrier_all();
    return now_ns();
}

static double end(double start)
{
    double ns = now_ns() - start;
    shmem_barrier_all();
    return ns;
}

static inline double put_words(long *words, long n)
{
    words[(n - 1) % SLOTS] = 0;
    double start = begin();
    if (me == 0) {
        for (long i = 0; i < n; i++)
            shmem_long_p(&words[i & (SLOTS - 1)], i + 1, peer);
        shmem_quiet();
    }
    double ns = end(start);
    REQUIRE(me != 1 || words[(n - 1) % SLOTS] == n);
    return ns;
}

static inline double fetch_add(long *counter, long n, double target_busy_ns)
{
    *counter = 0;
    double start = begin();
    if (me == 0)
        for (long i = 0; i < n; i++)
            REQUIRE(shmem_long_atomic_fetch_add(counter, 1, peer) == i);
    else
        compute_for(target_busy_ns);
    return end(start);
}

static inline double put_bytes(size_t bytes, long n)
{
    local[bytes - 1] = (char)n;
    remote[bytes - 1] = (char)~n;
    double start = begin();
    if (me == 0)
        for (long i = 0; i < n; i++) {
            shmem_putmem(remote, local, bytes, peer);
            shmem_quiet();
        }
    double ns = end(start);
    REQUIRE(me != 1 || remote[bytes - 1] == (char)n);
    return ns;
}

static inline double allreduce(int count, long n)
{
    for (int i = 0; i < count; i++) {
        vector[i] = me + 1;
        sum[i] = sum[VECTOR + i] = 0;
    }
    double start = begin();
    for (long i = 0; i < n; i++)
        shmem_double_sum_to_all(sum + i % 2 * VECTOR, vector, count, 0, 0, pes,
                                work + i % 2 * VECTOR, psync[i % 2]);
    double ns = end(start);
    REQUIRE(sum[count - 1] == pes * (pes + 1) / 2.0);
    return ns;
}

static double put_rate(long n)
{
    return put_words(slots, n);
}
static double put_rate_static(long n)
{
    return put_words(static_slots, n);
}
static double fetch_add_heap(long n)
{
    return fetch_add(slots, n, 0);
}
static double fetch_add_static(long n)
{
    return fetch_add(static_slots, n, 0);
}
static double fetch_add_busy(long n)
{
    return fetch_add(static_slots, n, 1e8);
}
static double put_8(long n)
{
    return put_bytes(8, n);
}
static double put_4k(long n)
{
    return put_bytes(PAGE, n);
}

static double put_64k(long n)
{
    return put_bytes(64 * KIB, n);
}

static double put_4m(long n)
{
    return put_bytes(BIG, n);
}
static double allreduce_8(long n)
{
    return allreduce(1, n);
}
static double allreduce_1m(long n)
{
    return allreduce(VECTOR, n);
}

static double get_8(long n)
{
    long total = 0;
    for (int i = 0; i < SLOTS; i++)
        slots[i] = me;
    double start = begin();
    if (me == 0)
        for (long i = 0; i < n; i++)
            total += shmem_long_g(&slots[i & (SLOTS - 1)], peer);
    double ns = end(start);
    REQUIRE(me != 0 || total == n);
    return ns;
}

static double put_strided(long n)
{
    long *from = (long *)local;
    long *to = (long *)remote;
    from[STRIDED - 1] = n;
    to[LAST_STRIDED] = 0;
    double start = begin();
    if (me == 0)
        for (long i = 0; i < n; i++) {
            shmem_long_iput(to, from, STRIDE, 1, STRIDED, peer);
            shmem_quiet();
        }
    double ns = end(start);
    REQUIRE(me != 1 || to[LAST_STRIDED] == n);
    return ns;
}

static double ping_pong(long n)
{
    slots[0] = 0;
    double start = begin();
    for (long i = 1; i <= n && me < 2; i++) {
        if (me == 0)
            shmem_long_p(slots, i, 1);
        shmem_long_wait_until(slots, SHMEM_CMP_EQ, i);
        if (me == 1)
            shmem_long_p(slots, i, 0);
    }
    return end(start) / 2;
}

static inline double pass_token(long n, int spins)
{
    slots[0] = 0;
    double start = begin();
    for (long i = 1; i <= n && me < 2; i++) {
        for (int sender = 0; sender < 2; sender++) {
            if (me == sender) {
                shmem_long_p(slots, i, 1 - me);
                shmem_quiet();
            } else if (spins) {
                while (*(volatile long *)slots != i)
                    continue;
            } else {
                shmem_long_wait_until(slots, SHMEM_CMP_EQ, i);
            }
        }
    }
    return end(start) / 2;
}

static double token_wait(long n)
{
    return pass_token(n, 0);
}

static double token_spin(long n)
{
    return pass_token(n, 1);
}

static double random_add(long n)
{
    uint64_t state = (uint64_t)me + 1;
    long total = 0;
    memset(table, 0, TABLE * sizeof *table);
    slots[0] = 0;
    double start = begin();
    for (long i = 0; i < n; i++) {
        uint64_t r = next_random(&state);
        shmem_long_atomic_add(&table[r % TABLE], 1, (int)(((r >> 24) * (uint64_t)pes) >> 16));
    }
    shmem_quiet();
    double ns = end(start);
    for (long i = 0; i < TABLE; i++)
        total += table[i];
    shmem_long_atomic_add(slots, total, 0);
    shmem_barrier_all();
    REQUIRE(me != 0 || slots[0] == n * pes);
    return ns;
}

/* Many gets of scattered words are outstanding at once, as in a graph program's index gather. */
static double random_gather(long n)
{
    uint64_t state = (uint64_t)me + 1;
    long got[SLOTS];
    long wanted[SLOTS];
    for (long i = 0; i < TABLE; i++)
        table[i] = i;
    double start = begin();
    for (long done = 0; done < n; done += SLOTS) {
        long count = n - done < SLOTS ? n - done : SLOTS;
        for (long i = 0; i < count; i++) {
            wanted[i] = (long)(next_random(&state) % TABLE);
            shmem_long_get_nbi(&got[i], &table[wanted[i]], 1, peer);
        }
        shmem_quiet();
        for (long i = 0; i < count; i++)
            REQUIRE(got[i] == wanted[i]);
    }
    return end(start);
}

static double malloc_64m(long n)
{
    double start = begin();
    for (long i = 1; i <= n; i++) {
        long *block = shmem_malloc((size_t)64 * MIB);
        REQUIRE(block);
        shmem_long_p(block, i, peer);
        shmem_barrier_all();
        REQUIRE(*block == i);
        shmem_free(block);
    }
    return end(start);
}

static double malloc_fill_4m(long n)
{
    double start = begin();
    for (long i = 1; i <= n; i++) {
        char *block = shmem_malloc(BIG);
        REQUIRE(block);
        memset(block, (int)i, BIG);
        shmem_barrier_all();
        REQUIRE(shmem_char_g(&block[BIG - 1], peer) == (char)i);
        shmem_free(block);
    }
    return end(start);
}

static double barrier(long n)
{
    double start = begin();
    for (long i = 0; i < n; i++)
        shmem_barrier_all();
    return end(start);
}

static double alltoall_32k(long n)
{
    size_t each = BLOCK;
    REQUIRE(pes <= BIG / 2 / BLOCK);
    memset(local, me + 1, each * (size_t)pes);
    memset(remote, 0, each * (size_t)pes);
    double start = begin();
    for (long i = 0; i < n; i++)
        shmem_alltoall64(remote + i % 2 * (BIG / 2), local, each / 8, 0, 0, pes, psync[i % 2]);
    double ns = end(start);
    REQUIRE(remote[each * (size_t)peer] == peer + 1);
    return ns;
}

static double locked_update(long n)
{
    slots[0] = 0;
    double start = begin();
    for (long i = 0; i < n; i++) {
        shmem_set_lock(lock);
        shmem_long_p(slots, shmem_long_g(slots, 0) + 1, 0);
        shmem_clear_lock(lock);
    }
    shmem_barrier_all();
    double ns = end(start);
    REQUIRE(me != 0 || slots[0] == n * pes);
    return ns / pes;
}

static bool agree(bool value)
{
    *verdict = value;
    shmem_barrier_all();
    value = shmem_int_g(verdict, 0) != 0;
    shmem_barrier_all();
    return value;
}

static void *pages(size_t bytes)
{
    void *block = shmem_align(PAGE, bytes);
    REQUIRE(block);
    return block;
}

static void prepare(void)
{
    REQUIRE(pes > 1);
    slots = pages(SLOTS * sizeof *slots);
    remote = memset(pages(BIG), 1, BIG);
    local = memset(pages(BIG), 1, BIG);
    vector = pages(sizeof(double[VECTOR]));
    sum = pages(sizeof(double[2][VECTOR]));
    work = pages(sizeof(double[2][VECTOR]));
    table = pages(TABLE * sizeof *table);
    lock = memset(pages(PAGE), 0, PAGE);
    verdict = pages(PAGE);
    for (int k = 0; k < 2; k++) {
        psync[k] = pages(SHMEM_SYNC_SIZE * sizeof(long));
        for (int i = 0; i < SHMEM_SYNC_SIZE; i++)
            psync[k][i] = SHMEM_SYNC_VALUE;
    }
    shmem_barrier_all();
}

int main(int argc, char **argv)
{
    static const struct row rows[] = {
        {"put_rate", put_rate},
        {"put_rate_static", put_rate_static},
        {"put_8", put_8},
        {"get_8", get_8},
        {"fetch_add", fetch_add_heap},
        {"fetch_add_static", fetch_add_static},
        {"put_4k", put_4k},
        {"fetch_add_busy", fetch_add_busy},
        {"put_64k", put_64k},
        {"put_4m", put_4m},
        {"put_strided", put_strided},
        {"ping_pong", ping_pong},
        {"token_wait", token_wait},
        {"token_spin", token_spin},
        {"random_add", random_add},
        {"random_gather", random_gather},
        {"malloc_64m", malloc_64m},
        {"malloc_fill_4m", malloc_fill_4m},
        {"barrier", barrier},
        {"allreduce_8", allreduce_8},
        {"allreduce_1m", allreduce_1m},
        {"alltoall_32k", alltoall_32k},
        {"locked_update", locked_update},
    };

    shmem_init();
    me = shmem_my_pe();
    pes = shmem_n_pes();
    peer = (me + 1) % pes;
    if (argc > 1) {
        prepare();
        run_rows(rows, COUNT(rows), argv + 1, me == 0, agree);
    } else if (me == 0) {
        /* With no row named, the whole job is what is timed. */
        puts("started");
        fflush(stdout);
    }
    shmem_finalize();
    return 0;
}
