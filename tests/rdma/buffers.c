/* Large transfers whose buffers are kept registered, change their pages, or cannot be registered.
 * FARSIDE_WAY=agent makes each a rendezvous. With the argument "counted", the mock card's counts
 * are checked, and with none, a verbs device's pins. With "killed", the origin dies while the
 * target takes its bytes in messages. With "unhooked", the library's cache loses its hooks. With
 * "starved", ulimit -l has no room for the card's own buffers. */
#include "rdma/mock_card.h"
#include "support/troupe.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define SIZE (MIB + 24)
#define FREED_AT_ONCE (256 * MIB) /* a smaller block would keep its pages */
enum { ROUNDS = 4 };

struct mock_card_counts mock_card_counts;

static far_region *region;
static char *memory;
static char expected[SIZE], fetched[SIZE];
static bool is_counted, is_rendezvous;
static int log_file;

static void fill(char *bytes, int seed)
{
    for (size_t i = 0; i < SIZE; i += 8)
        memcpy(bytes + i, &(uint64_t){i * 256 + (uint64_t)seed}, 8);
}

static void expect(const char *bytes, int seed)
{
    fill(expected, seed);
    CHECK(memcmp(bytes, expected, SIZE) == 0);
}

/* Collective. */
static void put(far_region *where, char *source, const char *arrived, int seed)
{
    if (rank == 0) {
        CHECK_OK(far_put(NULL, where, 1, 0, source, SIZE, NULL));
        CHECK_OK(far_flush(NULL, world, 1));
    }
    CHECK_OK(far_barrier(world));
    if (rank == 1)
        expect(arrived, seed);
    CHECK_OK(far_barrier(world));
}

static void get(far_region *where, char *destination, int seed)
{
    if (rank == 0) {
        memset(destination, 0, SIZE);
        CHECK_OK(far_get(NULL, where, 1, 0, destination, SIZE, NULL));
        expect(destination, seed);
    }
    CHECK_OK(far_barrier(world));
}

static char *map(size_t size, int file)
{
    CHECK(file < 0 || ftruncate(file, (off_t)size) == 0);
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    CHECK(bytes != MAP_FAILED);
    return bytes;
}

static char *map_a_file(size_t size)
{
    FILE *file = tmpfile();
    CHECK(file);
    char *bytes = map(size, fileno(file));
    fclose(file);
    return bytes;
}

static void make_constant(char *bytes, int seed)
{
    fill(bytes, seed);
    CHECK_EQUAL(mprotect(bytes, SIZE, PROT_READ), 0);
}

static void expect_said(int speaker, const char *cause)
{
    char said[8192] = "";
    CHECK(pread(log_file, said, sizeof said - 1, 0) >= 0);
    CHECK(rank != speaker || strstr(said, cause));
}

static int own_registrations(void)
{
    return mock_card_counts.asked[OWN_READS] + mock_card_counts.asked[OWN_READS_AND_WRITES];
}

/* In a rendezvous it is the target that has the local buffer. */
static void pool_memory_is_registered_once(void)
{
    char *block;
    CHECK_OK(far_alloc(SIZE, (void **)&block));
    int after_first = 0;
    for (int round = 1; round <= ROUNDS; round++) {
        fill(block, round);
        put(region, block, memory, round);
        get(region, block, round);
        after_first = round == 1 ? own_registrations() : after_first;
    }
    CHECK_EQUAL(after_first > 0, is_counted && rank == is_rendezvous);
    CHECK_EQUAL(own_registrations(), after_first);
    CHECK_OK(far_free(block));
}

/* Each block has the addresses of the one before, and other pages. */
static void freed_pages_are_let_go(void)
{
    for (int round = 1; round <= ROUNDS; round++) {
        char *block;
        CHECK_OK(far_alloc(FREED_AT_ONCE, (void **)&block));
        fill(block + FREED_AT_ONCE / 2, 10 + round);
        put(region, block + FREED_AT_ONCE / 2, memory, 10 + round);
        get(region, block + FREED_AT_ONCE / 2, 10 + round);
        CHECK_OK(far_free(block));
        AWAIT(mock_card_counts.own_open == 0);
        CHECK_OK(far_barrier(world));
    }
}

static size_t pinned(void)
{
    return (size_t)read_field("/proc/self/status", "VmPin:") * KIB;
}

static void private_pages_are_replaced(void)
{
    char *bytes = map(SIZE, -1);
    size_t before = is_counted ? 0 : pinned();
    for (int round = 1; round <= ROUNDS; round++) {
        CHECK_EQUAL(madvise(bytes, SIZE, MADV_DONTNEED), 0);
        fill(bytes, 20 + round);
        put(region, bytes, memory, 20 + round);
        get(region, bytes, 20 + round);
    }
    CHECK(is_counted || rank == 1 || pinned() > before); /* by the library's cache */
    munmap(bytes, SIZE);
}

/* No library's cache sees this. */
static void a_file_is_truncated(void)
{
    int file = memfd_create("source", 0);
    char *bytes = map(SIZE, file);
    for (int round = 1; round <= ROUNDS; round++) {
        CHECK(ftruncate(file, 0) == 0 && ftruncate(file, SIZE) == 0);
        fill(bytes, 30 + round);
        put(region, bytes, memory, 30 + round);
        get(region, bytes, 30 + round);
    }
    munmap(bytes, SIZE);
    close(file);
}

static void the_destination_is_a_file(void)
{
    char *bytes = map_a_file(SIZE);
    int before = own_registrations() + mock_card_counts.asked[PEER_WRITES];
    fill(memory, 40);
    CHECK_OK(far_barrier(world));
    get(region, bytes, 40);
    CHECK_EQUAL(own_registrations() + mock_card_counts.asked[PEER_WRITES], before);
    expect_said(0, "a shared mapping of a file");
    munmap(bytes, SIZE);
}

static void the_target_is_a_file(void)
{
    far_region *mapped;
    char *bytes = map_a_file(SIZE);
    int before = own_registrations() + mock_card_counts.asked[PEERS_READ_AND_WRITE];
    CHECK_OK(far_region_expose(world, bytes, SIZE, NULL, &mapped));
    fill(fetched, 50);
    put(mapped, fetched, bytes, 50);
    CHECK(rank == 0 ||
          own_registrations() + mock_card_counts.asked[PEERS_READ_AND_WRITE] == before);
    expect_said(1, "a shared mapping of a file");
    CHECK_OK(far_region_destroy(mapped));
    munmap(bytes, SIZE);
}

static void the_source_is_read_only(void)
{
    char *bytes = map(SIZE, -1);
    make_constant(bytes, 60);
    int before = own_registrations() + mock_card_counts.asked[PEER_READS];
    put(region, bytes, memory, 60);
    if (is_counted && rank == 0) {
        CHECK_EQUAL(own_registrations() + mock_card_counts.asked[PEER_READS], before + 1);
        expect_said(0, "they are read-only");
    }
    munmap(bytes, SIZE);
}

static void the_target_is_read_only(void)
{
    far_region *constant;
    char *bytes = map(SIZE, -1);
    CHECK_OK(far_region_expose(world, bytes, SIZE, NULL, &constant));
    make_constant(bytes, 70);
    CHECK_OK(far_barrier(world));
    for (int round = 1; round <= 2; round++)
        get(constant, fetched, 70);
    if (is_counted)
        expect_said(1, "they are read-only");
    CHECK_OK(far_region_destroy(constant));
    munmap(bytes, SIZE);
}

static void only_used_pieces_are_registered(void)
{
    far_region *sparse;
    void *base;
    CHECK_OK(far_region_allocate(world, FREED_AT_ONCE, NULL, &base, &sparse));
    size_t pinned_before = is_counted ? 0 : pinned();
    int before = mock_card_counts.asked[PEERS_READ_AND_WRITE];
    CHECK_OK(far_barrier(world));
    if (rank == 0) {
        int own_before = own_registrations() + mock_card_counts.asked[PEER_READS];
        CHECK_EQUAL(far_put(NULL, sparse, 1, FREED_AT_ONCE - MIB, fetched, SIZE, NULL),
                    FAR_ERR_RANGE);
        CHECK_EQUAL(own_registrations() + mock_card_counts.asked[PEER_READS], own_before);
        CHECK_OK(far_get(NULL, sparse, 1, 0, fetched, SIZE, NULL));
    }
    CHECK_OK(far_barrier(world));
    CHECK(mock_card_counts.asked[PEERS_READ_AND_WRITE] <= before + 2);
    CHECK(is_counted || pinned() <= pinned_before + 8 * MIB);
    CHECK_OK(far_region_destroy(sparse));
}

static void all_is_well(void)
{
    static void (*const cases[])(void) = {pool_memory_is_registered_once,
                                          private_pages_are_replaced,
                                          freed_pages_are_let_go,
                                          only_used_pieces_are_registered,
                                          a_file_is_truncated,
                                          the_destination_is_a_file,
                                          the_target_is_a_file,
                                          the_source_is_read_only,
                                          the_target_is_read_only};
    setenv("SHMEM_DEBUG", "1", 1);
    /* The library writes to the descriptor, and a failed check to the stream. */
    stderr = fdopen(dup(STDERR_FILENO), "w");
    setbuf(stderr, NULL);
    log_file = memfd_create("log", 0);
    dup2(log_file, STDERR_FILENO);
    join();
    CHECK_OK(far_region_allocate(world, SIZE, NULL, (void **)&memory, &region));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        cases[i]();
        CHECK_OK(far_barrier(world));
    }
    leave();
    dup2(fileno(stderr), STDERR_FILENO);
}

__attribute__((no_sanitize("thread"))) static void the_origin_is_killed(void)
{
    size_t size = 48 * MIB;
    char *bytes = rank == 0 ? map(size, -1) : map_a_file(size);
    join();
    CHECK_OK(far_region_expose(world, bytes, size, NULL, &region));
    if (rank == 0) {
        bytes[0] = 1;
        CHECK_OK(far_put(NULL, region, 1, 0, bytes, size, FAR_BY_FLUSH));
        sleep_ms(600000);
    }
    AWAIT(*(volatile char *)bytes == 1);
    kill(stage->pids[0], SIGKILL);
    CHECK_EQUAL(far_region_destroy(region), FAR_ERR_PEER);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

/* Putting libc's own instructions back has the effect of another library's hooks. */
static void the_hooks_are_lost(void)
{
    static const char *const names[] = {"munmap", "mmap", "madvise", "mremap"};
    char code[COUNT_OF(names)][32];
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        memcpy(code[i], dlsym(libc, names[i]), sizeof *code);
    join();
    CHECK_OK(far_region_allocate(world, SIZE, NULL, (void **)&memory, &region));
    int file = open("/proc/self/mem", O_WRONLY);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        CHECK_EQUAL(pwrite(file, code[i], sizeof *code, (off_t)dlsym(libc, names[i])),
                    sizeof *code);
    close(file);
    char *bytes = map(SIZE, -1);
    for (int round = 1; round <= 2; round++) {
        CHECK_EQUAL(madvise(bytes, SIZE, MADV_DONTNEED), 0);
        fill(bytes, 80 + round);
        put(region, bytes, memory, 80 + round);
    }
    leave();
}

static void the_limit_is_too_low(void)
{
    join();
    leave();
    job = NULL;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    CHECK_EQUAL(syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){{0}}), 0);
    CHECK_EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, 8 * MIB}), 0);
    CHECK(try_join() != FAR_OK);
    CHECK(strstr(far_error_message(), "ulimit -l is 8192"));
}

int main(int count, char **arguments)
{
    is_counted = count > 1 && strcmp(arguments[1], "counted") == 0;
    is_rendezvous = getenv("FARSIDE_WAY") != NULL;
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    if (count > 1 && strcmp(arguments[1], "unhooked") == 0)
        troupe_run(2, the_hooks_are_lost, NOBODY);
    else if (count > 1 && strcmp(arguments[1], "starved") == 0)
        troupe_run(2, the_limit_is_too_low, NOBODY);
    else if (count > 1 && !is_counted)
        troupe_run(2, the_origin_is_killed, 0);
    else
        troupe_run(2, all_is_well, NOBODY);
    return 0;
}
