/* Late adoption: heavy traffic makes memory from malloc direct, and no program can tell. */
#include "cases.h"
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { SIZE = 512 << 10, WORDS = SIZE / sizeof(long), MIDDLE = SIZE / 2 };
/* A round of this many operations pays for the adoption of SIZE bytes. */
enum { PER_ROUND = 128 << 10, PER_FETCH = 2048 };

struct exposed {
    MPI_Win win;
    long *words;
    MPI_Aint at; /* the displacement of the next rank's first byte */
    bool is_dynamic;
};

/* The inode of the file that is mapped there and shared, or zero. */
static ino_t shared_file_at(const void *address)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    ino_t inode = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *rest;
        if (strtoul(line, &rest, 16) <= (uintptr_t)address &&
            strtoul(rest + 1, &rest, 16) > (uintptr_t)address && rest[4] == 's')
            inode = strtoul(strchr(strchr(rest, ':'), ' '), NULL, 10);
    }
    fclose(maps);
    return inode;
}

static bool is_shared(const void *address)
{
    return shared_file_at(address) != 0;
}

static bool is_adopted(const struct exposed *exposed)
{
    return is_shared(exposed->words + WORDS / 2);
}

/* Pages that an earlier case left shared may be in malloc's heap, so such blocks are set aside. */
static void *private_block(void)
{
    char *block = malloc(SIZE);
    if (!is_shared(block) && !is_shared(block + MIDDLE) && !is_shared(block + SIZE - 1))
        return block;
    void *other = private_block();
    free(block);
    return other;
}

static struct exposed expose(void *base, enum flavor flavor, MPI_Info info)
{
    struct exposed exposed = {.words = memset(base, 0, SIZE), .is_dynamic = flavor == DYNAMIC};
    if (exposed.is_dynamic) {
        MPI_Aint address;
        MPI_Win_create_dynamic(info, MPI_COMM_WORLD, &exposed.win);
        MPI_Win_attach(exposed.win, base, SIZE);
        CHECK(!is_adopted(&exposed)); /* later, the other rank's traffic may have begun */
        MPI_Get_address(base, &address);
        MPI_Sendrecv(&address, 1, MPI_AINT, previous, 0, &exposed.at, 1, MPI_AINT, next, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Win_create(base, SIZE, 1, info, MPI_COMM_WORLD, &exposed.win);
        CHECK(!is_adopted(&exposed));
    }
    CHECK(is_served(exposed.win));
    MPI_Win_lock_all(0, exposed.win);
    return exposed;
}

static void withdraw(struct exposed *exposed)
{
    MPI_Win_unlock_all(exposed->win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (exposed->is_dynamic)
        MPI_Win_detach(exposed->win, exposed->words);
    MPI_Win_free(&exposed->win);
}

/* Each fetch must see the accumulates before it, whichever way they went. */
static void make_traffic(const struct exposed *exposed, MPI_Aint offset)
{
    for (long i = 0; i < PER_ROUND; i++) {
        MPI_Accumulate(&i, 1, MPI_LONG, next, exposed->at + offset, 1, MPI_LONG, MPI_REPLACE,
                       exposed->win);
        if (i % PER_FETCH != PER_FETCH - 1) {
            MPI_Win_flush_local(next, exposed->win);
            continue;
        }
        long found;
        MPI_Fetch_and_op(NULL, &found, MPI_LONG, next, exposed->at + offset, MPI_NO_OP,
                         exposed->win);
        MPI_Win_flush(next, exposed->win);
        CHECK_EQUAL(found, i);
    }
}

/* A process limits adoption to a share of its processor time, so it may take several rounds. */
static void use_until_adopted(const struct exposed *exposed)
{
    for (int is_done = false; !is_done;) {
        make_traffic(exposed, MIDDLE);
        MPI_Barrier(MPI_COMM_WORLD);
        is_done = is_adopted(exposed);
        MPI_Allreduce(MPI_IN_PLACE, &is_done, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
}

static void heavy_use_adopts(void *block, enum flavor flavor)
{
    struct exposed exposed = expose(block, flavor, MPI_INFO_NULL);
    for (size_t i = 0; i < WORDS / 2; i++)
        exposed.words[i] = (long)i;
    use_until_adopted(&exposed);
    CHECK(!is_shared((char *)block - 1));
    long *copy = malloc(SIZE);
    MPI_Get(copy, WORDS, MPI_LONG, next, exposed.at, WORDS, MPI_LONG, exposed.win);
    MPI_Win_flush(next, exposed.win);
    withdraw(&exposed);
    CHECK(!is_adopted(&exposed));
    for (size_t i = 0; i < WORDS; i++)
        CHECK_EQUAL(copy[i], i < WORDS / 2 ? (long)i : i == WORDS / 2 ? PER_ROUND - 1 : 0);
    CHECK(memcmp(copy, block, SIZE) == 0);
    free(copy);
    free(block);
}

static void stays_private(void *base, MPI_Info info, MPI_Aint offset)
{
    struct exposed exposed = expose(base, CREATE, info);
    for (int round = 0; round < 2; round++) {
        make_traffic(&exposed, offset);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    CHECK(!is_adopted(&exposed));
    withdraw(&exposed);
}

static atomic_bool stops;
static atomic_long sweeps;

static void *sweep(void *base)
{
    volatile long *words = base;
    for (; !stops; sweeps++)
        for (size_t i = 0; i < WORDS / 2; i++)
            words[i]++;
    return NULL;
}

static void *sleep_until_stopped(void *unused)
{
    while (!stops)
        usleep(1000);
    return unused;
}

static void hazards_prevent_adoption(void)
{
    long *block = malloc(SIZE + sizeof *block);
    stays_private(block + 1, MPI_INFO_NULL, 0); /* the traffic is to a page that cannot move */
    MPI_Info info = info_of("farside_adopt", "false");
    stays_private(block, info, MIDDLE);
    MPI_Info_free(&info);

    /* The program could purge or grow a mapping of its own. */
    char *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stays_private(pages, MPI_INFO_NULL, MIDDLE);
    munmap(pages, SIZE);

    pthread_t thread;
    stops = false;
    CHECK_EQUAL(pthread_create(&thread, NULL, sleep_until_stopped, NULL), 0);
    stays_private(block, MPI_INFO_NULL, MIDDLE);
    stops = true;
    pthread_join(thread, NULL);

    int device = open("/dev/full", O_RDONLY);
    CHECK(device >= 0);
    stays_private(block, MPI_INFO_NULL, MIDDLE);
    close(device);

    int direct[2]; /* not every file system has O_DIRECT, but pipes take the flag */
    if (pipe2(direct, O_DIRECT) == 0) {
        stays_private(block, MPI_INFO_NULL, MIDDLE);
        close(direct[0]);
        close(direct[1]);
    }

    aio_context_t context = 0;
    if (syscall(SYS_io_setup, 1, &context) == 0) {
        stays_private(block, MPI_INFO_NULL, MIDDLE);
        syscall(SYS_io_destroy, context);
    }
    free(block);
}

/* The block is shrunk and grown, which would uncover the pool's next pages if it were one mapping
 * of the pool. Those belong to `above`. */
static void check_malloc_copes(long *block, const char *above)
{
    long first = block[WORDS / 8];
    block = realloc(block, SIZE / 4);
    block = realloc(block, 4 * (size_t)SIZE);
    CHECK(block && block[WORDS / 8] == first);
    explicit_bzero(block, 4 * (size_t)SIZE);
    CHECK_EQUAL(above[MIDDLE / 2], 1);
    free(block);
    volatile char *fresh = calloc(1, SIZE);
    for (size_t i = 0; i < SIZE; i++)
        CHECK_EQUAL(fresh[i], 0);
    free((void *)fresh);
}

static size_t memory_of(ino_t inode)
{
    struct stat status;
    for (int file = 0; file < sysconf(_SC_OPEN_MAX); file++)
        if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_ino == inode)
            return (size_t)status.st_blocks * 512;
    FAIL("the pool's file is not open");
}

static int mappings_freed;

static void later_hazards_do_no_harm(bool is_thread)
{
    char *blocks[] = {private_block(), private_block()};
    int upper = (uintptr_t)blocks[1] > (uintptr_t)blocks[0];
    struct exposed kept = expose(blocks[upper], CREATE, MPI_INFO_NULL);
    struct exposed ended = expose(blocks[!upper], CREATE, MPI_INFO_NULL);
    use_until_adopted(&kept);
    use_until_adopted(&ended);
    memset(kept.words, 1, MIDDLE);
    if (is_thread) {
        pthread_t thread;
        stops = false;
        sweeps = 0;
        CHECK_EQUAL(pthread_create(&thread, NULL, sweep, ended.words), 0);
        while (sweeps == 0)
            usleep(100);
        withdraw(&ended);
        stops = true;
        pthread_join(thread, NULL);
        for (size_t i = 0; i < WORDS / 2; i++)
            CHECK_EQUAL(ended.words[i], sweeps);
    } else {
        int device = open("/dev/full", O_RDONLY);
        withdraw(&ended);
        close(device);
    }
    CHECK(is_adopted(&ended));
    bool has_own_mapping = (void *)ended.words > sbrk(0);
    mappings_freed += has_own_mapping;
    ino_t pool = shared_file_at(ended.words + WORDS / 2);
    size_t before = memory_of(pool);
    check_malloc_copes(ended.words, blocks[upper]);
    /* Unless malloc keeps the pages, they are released with no further call of the library. */
    while (has_own_mapping && memory_of(pool) > before - SIZE / 2)
        usleep(1000);
    withdraw(&kept);
    free(blocks[upper]);
}

/* Rank 0 writes to rank 1 as a host does to a pending receive's buffer. The kernel may forbid that,
 * and then it forbids the host too. */
static void write_and_read_back(const long *where, long value)
{
    static long out[WORDS / 2];
    static long in[WORDS / 2];
    struct iovec there = {(void *)where[1], sizeof out};
    for (size_t i = 0; i < WORDS / 2; i++)
        out[i] = value;
    if (process_vm_writev((pid_t)where[0], &(struct iovec){out, sizeof out}, 1, &there, 1, 0) < 0)
        return;
    process_vm_readv((pid_t)where[0], &(struct iovec){in, sizeof in}, 1, &there, 1, 0);
    CHECK(memcmp(in, out, sizeof in) == 0);
}

/* Rank 1 detaches, and so moves the pages, while rank 0 writes. */
static void a_hosts_write_is_not_lost(void)
{
    struct exposed exposed = expose(private_block(), DYNAMIC, MPI_INFO_NULL);
    long where[] = {getpid(), (long)exposed.words};
    MPI_Bcast(where, 2, MPI_LONG, 1, MPI_COMM_WORLD);
    use_until_adopted(&exposed);
    MPI_Win_unlock_all(exposed.win);
    MPI_Request request;
    if (me != 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_detach(exposed.win, exposed.words);
    } else {
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    }
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    int is_over = false;
    for (long value = 1; !is_over; value++) {
        if (me == 0)
            write_and_read_back(where, value);
        MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
    }
    MPI_Win_free(&exposed.win);
    free(exposed.words);
}

void test_adoption(void)
{
    mallopt(M_MMAP_THRESHOLD, SIZE / 2);
    malloc_trim(0);
    later_hazards_do_no_harm(true);
    later_hazards_do_no_harm(false);
    CHECK_EQUAL(mappings_freed, 2);
    mallopt(M_MMAP_THRESHOLD, 2 * SIZE);
    heavy_use_adopts(malloc(SIZE), CREATE);
    mallopt(M_MMAP_THRESHOLD, SIZE / 2);
    malloc_trim(0);
    heavy_use_adopts(malloc(SIZE), CREATE);
    heavy_use_adopts(aligned_alloc(PAGE, SIZE), DYNAMIC);
    hazards_prevent_adoption();
    later_hazards_do_no_harm(true);
    later_hazards_do_no_harm(false);
    a_hosts_write_is_not_lost();
}
