/* Transfers by a card through farside.h: their order among batches, keys that end, memory that
 * cannot be registered, a target that dies, one that never answers, a dead peer that resumes, and a
 * transfer that fails while the job is left. The argument chooses one of the last five. */
#include "support/troupe.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define SIZE (5 * MIB)
#define LARGE (256 * KIB)
enum { WORD = sizeof(uint64_t), ROUNDS = 24, THREADS = 3 };

/* A word, one bounce buffer, several, and the caller's own buffer. */
static const size_t sizes[] = {WORD, 8 * KIB, 72 * KIB, LARGE};

static far_region *region;
static char *memory;
static char source[SIZE], fetched[SIZE];

static void expect(const char *bytes, size_t size, int value)
{
    CHECK_EQUAL(bytes[0], value);
    CHECK(memcmp(bytes, bytes + 1, size - 1) == 0);
}

static void put_and_get(far_region *where, size_t offset, size_t size, int value)
{
    memset(source, value, size);
    CHECK_OK(far_put(NULL, where, 1, offset, source, size, NULL));
    memset(source, 0, size);
    CHECK_OK(far_flush(NULL, world, 1));
    CHECK_OK(far_get(NULL, where, 1, offset, fetched, size, NULL));
    expect(fetched, size, value);
}

static void the_target_is_stopped(void)
{
    far_counter *counter;
    if (rank != 0)
        return;
    CHECK_OK(far_counter_create(job, &counter));
    put_and_get(region, 0, SIZE, 1);
    stop_member(1);
    put_and_get(region, 1, SIZE - 1, 2);
    for (size_t i = 0; i < 4; i++)
        put_and_get(region, 2 * MIB - 3, sizes[i], 3 + (int)i);
    CHECK_OK(
        far_get(NULL, region, 1, 3 * MIB, fetched, 2 * MIB, &(far_completion){.counter = counter}));
    CHECK_OK(far_counter_wait(counter, 1, -1));
    expect(fetched, 2 * MIB, 2);
    CHECK_EQUAL(far_put(NULL, region, 1, SIZE - 1, source, 2, NULL), FAR_ERR_RANGE);
    kill(stage->pids[1], SIGCONT);
    CHECK_OK(far_counter_destroy(counter));
}

/* The flag is a signal, a word by command, or the end of a put that the card carries. */
static void send_payload(size_t size, int kind, uint64_t round)
{
    static uint64_t flags[KIB];
    memset(source, (int)round, size);
    for (size_t i = 0; i < KIB; i++)
        flags[i] = round;
    if (kind == 0) {
        CHECK_OK(far_put_signal(NULL, region, 1, MIB, source, size,
                                &(far_signal){.op = FAR_REPLACE, .value = round}, FAR_BY_FLUSH));
        return;
    }
    CHECK_OK(far_put(NULL, region, 1, MIB, source, size, FAR_BY_FLUSH));
    CHECK_OK(far_fence(NULL, job));
    CHECK_OK(far_put(NULL, region, 1, 0, flags, kind == 1 ? WORD : sizeof flags, FAR_BY_FLUSH));
}

static void a_flag_follows_its_payload(void)
{
    memset(memory, 0, WORD);
    for (uint64_t round = 1; round <= 4 * ROUNDS; round++) {
        size_t size = sizes[round % 4];
        CHECK_OK(far_barrier(world));
        if (rank == 0) {
            send_payload(size, (int)(round % 3), round);
            CHECK_OK(far_flush(NULL, world, 1));
        } else {
            CHECK_OK(far_wait_signal(region, 0, FAR_EQ, round, -1, NULL));
            expect(memory + MIB, size, (int)round);
        }
    }
}

/* With no fence, as by commands or on one node. Each thread has its own bytes. */
static void *overwrite(void *argument)
{
    size_t offset = (size_t)argument * MIB;
    char *buffers = malloc(4 * LARGE);
    uint64_t one = 1;
    CHECK(buffers);
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t first = sizes[round % 4];
        size_t second = sizes[round / 4 % 4];
        memset(buffers, 1 + (int)round, LARGE);
        memset(buffers + LARGE, 64 + (int)round, LARGE);
        if (round % 3 == 0)
            CHECK_OK(far_atomic(NULL, region, 1, offset, FAR_UINT64, FAR_SUM, &one, NULL, NULL));
        CHECK_OK(far_put(NULL, region, 1, offset, buffers, first, FAR_BY_FLUSH));
        CHECK_OK(far_get(NULL, region, 1, offset, buffers + 2 * LARGE, first, FAR_BY_FLUSH));
        CHECK_OK(far_put(NULL, region, 1, offset, buffers + LARGE, second, FAR_BY_FLUSH));
        CHECK_OK(far_get(NULL, region, 1, offset, buffers + 3 * LARGE, second, NULL));
        expect(buffers + 2 * LARGE, first, 1 + (int)round);
        expect(buffers + 3 * LARGE, second, 64 + (int)round);
    }
    free(buffers);
    return NULL;
}

static void the_same_bytes_keep_their_order(void)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; rank == 0 && i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, overwrite, (void *)i), 0);
    for (size_t i = 0; rank == 0 && i < THREADS; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
}

static _Atomic int callback_has_begun, threads_finished, later_callbacks;

static void hold_up_progress(const far_event *event, void *argument)
{
    (void)event;
    (void)argument;
    callback_has_begun = true;
    AWAIT(threads_finished == THREADS);
    CHECK_EQUAL(later_callbacks, 0);
}

static void count_callback(const far_event *event, void *argument)
{
    CHECK_OK(event->status);
    expect(argument, sizes[1], 9);
    later_callbacks++;
}

/* The first thread to send has the port at which messages arrive. The later ones have others. */
static void *transfer_meanwhile(void *argument)
{
    size_t offset = (size_t)argument * MIB;
    char *for_callback = fetched + offset + LARGE;
    far_counter *counter;
    far_context *other;
    CHECK_OK(far_counter_create(job, &counter));
    CHECK_OK(far_context_create(job, 0, &other));
    AWAIT(callback_has_begun);
    CHECK_OK(far_get(other, region, 1, offset + LARGE, for_callback, sizes[1],
                     &(far_completion){.callback = count_callback, .argument = for_callback}));
    for (size_t i = 0; i < 4; i++) {
        memset(source + offset, 1 + (int)i, sizes[i]);
        CHECK_OK(far_put(NULL, region, 1, offset, source + offset, sizes[i], FAR_BY_FLUSH));
        CHECK_OK(far_flush(NULL, world, 1));
        CHECK_OK(far_get(NULL, region, 1, offset, fetched + offset, sizes[i],
                         &(far_completion){.counter = counter}));
        CHECK_OK(far_counter_wait(counter, 1 + i, -1));
        expect(fetched + offset, sizes[i], 1 + (int)i);
    }
    CHECK_OK(far_counter_destroy(counter));
    threads_finished++;
    AWAIT(later_callbacks == THREADS);
    CHECK_OK(far_context_destroy(other));
    return NULL;
}

/* The agent runs the callback of a reply, which lasts until every thread has finished. No other
 * callback may run meanwhile. */
static void threads_end_their_own_transfers(void)
{
    pthread_t threads[THREADS];
    far_context *other;
    uint64_t before;
    if (rank != 0)
        return;
    put_and_get(region, 0, SIZE, 9);
    CHECK_OK(far_context_create(job, 0, &other));
    CHECK_OK(far_atomic(other, region, 1, SIZE - WORD, FAR_UINT64, FAR_SUM, &(uint64_t){1}, &before,
                        &(far_completion){.callback = hold_up_progress}));
    for (size_t i = 1; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, transfer_meanwhile, (void *)i), 0);
    transfer_meanwhile(NULL);
    for (size_t i = 1; i < THREADS; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
    CHECK_OK(far_context_destroy(other));
}

/* The members are forks, so `pages` is the same address in both. */
static char *pages;
static FILE *file;

static void replace_pages(void)
{
    CHECK(mmap(pages, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
               0) == pages);
}

static void a_key_ends_with_its_attachment(void)
{
    far_region *dynamic;
    CHECK_OK(far_region_dynamic(world, NULL, &dynamic));
    for (int round = 1; round <= 3; round++) {
        replace_pages();
        CHECK_OK(far_region_attach(dynamic, pages, LARGE));
        CHECK_OK(far_barrier(world));
        if (rank == 0) {
            put_and_get(dynamic, (size_t)pages, LARGE, 100);
            stop_member(1);
            put_and_get(dynamic, (size_t)pages, LARGE, round);
            kill(stage->pids[1], SIGCONT);
        }
        CHECK_OK(far_barrier(world));
        CHECK_OK(far_region_detach(dynamic, pages));
        CHECK_OK(far_barrier(world));
        for (size_t i = 0; rank == 0 && i < 4; i++) {
            int status = far_put(NULL, dynamic, 1, (size_t)pages, source, sizes[i], NULL);
            CHECK_EQUAL(status == FAR_OK ? far_flush(NULL, world, 1) : status, FAR_ERR_RANGE);
        }
        CHECK_OK(far_barrier(world));
        expect(pages, LARGE, rank == 1 ? round : 0);
    }
    CHECK_OK(far_region_destroy(dynamic));
}

/* Each region has the number and the addresses of the one before. */
static void a_key_ends_with_its_region(void)
{
    for (int round = 1; round <= 3; round++) {
        far_region *brief;
        replace_pages();
        CHECK_OK(far_region_expose(world, pages, LARGE, NULL, &brief));
        if (rank == 0)
            put_and_get(brief, 0, LARGE, round);
        CHECK_OK(far_region_destroy(brief));
        expect(pages, LARGE, rank == 1 ? round : 0);
    }
}

static void the_source_is_read_only(void)
{
    if (rank != 0)
        return;
    memset(pages, 7, LARGE);
    CHECK_EQUAL(mprotect(pages, LARGE, PROT_READ), 0);
    CHECK_OK(far_put(NULL, region, 1, 0, pages, LARGE, NULL));
    CHECK_OK(far_get(NULL, region, 1, 0, fetched, LARGE, NULL));
    expect(fetched, LARGE, 7);
}

/* The file is in the middle of a piece. A card's put would land there while the target is stopped.
 */
static void a_file_is_written_by_its_owner(void)
{
    far_region *mapped;
    char *in_file = pages + LARGE / 2;
    replace_pages();
    CHECK(mmap(in_file, LARGE / 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fileno(file),
               0) == in_file);
    CHECK_OK(far_region_expose(world, pages, LARGE, NULL, &mapped));
    if (rank == 0) {
        put_and_get(mapped, 0, LARGE, 1);
        stop_member(1);
        memset(source, 2, 8 * KIB);
        CHECK_OK(far_put(NULL, mapped, 1, LARGE / 2, source, 8 * KIB, FAR_BY_FLUSH));
        sleep_ms(100);
        CHECK_EQUAL(pread(fileno(file), fetched, 8 * KIB, 0), 8 * KIB);
        expect(fetched, 8 * KIB, 1);
        kill(stage->pids[1], SIGCONT);
        CHECK_OK(far_flush(NULL, world, 1));
        CHECK_EQUAL(pread(fileno(file), fetched, 8 * KIB, 0), 8 * KIB);
        expect(fetched, 8 * KIB, 2);
    }
    CHECK_OK(far_region_destroy(mapped));
}

static void start(void)
{
    join();
    CHECK_OK(far_region_allocate(world, SIZE, NULL, (void **)&memory, &region));
}

static void all_is_well(void)
{
    static void (*const cases[])(void) = {
        the_target_is_stopped,           a_flag_follows_its_payload,
        the_same_bytes_keep_their_order, a_key_ends_with_its_attachment,
        a_key_ends_with_its_region,      the_source_is_read_only,
        a_file_is_written_by_its_owner,  threads_end_their_own_transfers};
    start();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        cases[i]();
        CHECK_OK(far_barrier(world));
    }
    leave();
}

/* A mock card pins nothing, and has a limit of its own. */
static void limit_pinning(void)
{
    rlim_t pinned = (rlim_t)read_field("/proc/self/status", "VmPin:") * KIB;
    if (pinned > 0)
        CHECK_EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){(pinned + 3 * MIB) / 3 * 4,
                                                               (pinned + 3 * MIB) / 3 * 4}),
                    0);
}

/* The target cannot register all of the region, and must say so. */
static void registration_is_refused(void)
{
    char said[4096] = "";
    int errors = dup(STDERR_FILENO);
    int log = memfd_create("log", 0);
    setenv("SHMEM_DEBUG", "1", 1);
    dup2(log, STDERR_FILENO);
    start();
    if (rank == 0)
        dup2(errors, STDERR_FILENO);
    else
        limit_pinning();
    CHECK_OK(far_barrier(world));
    for (int round = 1; rank == 0 && round <= 2; round++) {
        put_and_get(region, 0, SIZE, round);
        put_and_get(region, SIZE - WORD, WORD, round);
    }
    CHECK_OK(far_barrier(world));
    dup2(errors, STDERR_FILENO);
    CHECK(pread(log, said, sizeof said - 1, 0) >= 0);
    if (rank == 1) {
        expect(memory, SIZE, 2);
        CHECK(strstr(said,
                     getenv("MOCK_CARD_KEYS") ? "the card has no key" : "ulimit -l is too low"));
    }
    leave();
}

/* Transfers and held batches are outstanding when the death is noticed. */
static void the_target_is_killed(void)
{
    uint64_t one = 1;
    start();
    if (rank == 1)
        sleep_ms(600000);
    put_and_get(region, 0, SIZE, 1);
    kill(stage->pids[1], SIGKILL);
    for (int status = FAR_OK; status != FAR_ERR_PEER; status = far_flush(NULL, world, 1)) {
        CHECK_OK(status);
        (void)far_get(NULL, region, 1, 0, fetched, sizes[2], FAR_BY_FLUSH);
        (void)far_get(NULL, region, 1, MIB, fetched + MIB, 4 * MIB, FAR_BY_FLUSH);
        (void)far_atomic(NULL, region, 1, 0, FAR_UINT64, FAR_SUM, &one, NULL, NULL);
        (void)far_put(NULL, region, 1, 0, source, LARGE, FAR_BY_FLUSH);
    }
    CHECK_EQUAL(far_region_destroy(region), FAR_ERR_PEER);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

static void *fail_to_get(void *unused)
{
    CHECK_EQUAL(far_get(NULL, region, 1, 0, fetched, WORD, NULL), FAR_ERR_PEER);
    return unused;
}

/* A second thread has a port of its own, whose connection is given up before it is made. */
static void the_target_never_answers(void)
{
    pthread_t thread;
    start();
    if (rank == 1)
        sleep_ms(600000);
    put_and_get(region, 0, WORD, 1);
    stop_member(1);
    CHECK_EQUAL(pthread_create(&thread, NULL, fail_to_get, NULL), 0);
    pthread_join(thread, NULL);
    kill(stage->pids[1], SIGKILL);
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

enum { KEYS_ARE_HELD = 1, OWNER_HAS_SEEN_DEATH, LATE_PUTS_HAVE_ENDED, OWNER_HAS_CHECKED };

/* Process 0 shares the first piece with the victim, which alone holds the last. */
static void put_late(void)
{
    static const size_t offsets[] = {SIZE - LARGE, 0};
    for (size_t i = 0; i < 2; i++)
        put_and_get(region, offsets[i], LARGE, 1);
    memset(source, 2, LARGE);
    await_cue(KEYS_ARE_HELD);
    raise(SIGSTOP);
    for (size_t i = 0; i < 2; i++)
        (void)far_put(NULL, region, 1, offsets[i], source, LARGE, FAR_BY_FLUSH);
    (void)far_flush(NULL, world, 1);
    stage->cue = LATE_PUTS_HAVE_ENDED;
    sleep_ms(600000);
}

static void own_the_pieces(void)
{
    uint64_t one = 1;
    uint64_t before;
    CHECK_EQUAL(far_barrier(world), FAR_ERR_PEER);
    /* The recall and its answer travel ahead of these round trips. */
    for (int i = 0; i < ROUNDS; i++)
        CHECK_OK(far_atomic(NULL, region, 0, 0, FAR_UINT64, FAR_SUM, &one, &before, NULL));
    stage->cue = OWNER_HAS_SEEN_DEATH;
    await_cue(LATE_PUTS_HAVE_ENDED);
    expect(memory, LARGE, 4);
    expect(memory + SIZE - LARGE, LARGE, 1);
    stage->cue = OWNER_HAS_CHECKED;
}

static void outlive_the_other_holder(void)
{
    put_and_get(region, 0, LARGE, 1);
    stage->cue = KEYS_ARE_HELD;
    await_cue(OWNER_HAS_SEEN_DEATH);
    put_and_get(region, 0, LARGE, 3);
    stop_member(1);
    put_and_get(region, 0, LARGE, 4); /* by a new key */
    kill(stage->pids[1], SIGCONT);
    kill(stage->pids[2], SIGCONT);
    await_cue(OWNER_HAS_CHECKED);
    kill(stage->pids[2], SIGKILL);
}

/* Process 2 is stopped until it counts as dead, and then uses its keys. */
static void a_dead_holder_resumes(void)
{
    static void (*const parts[])(void) = {outlive_the_other_holder, own_the_pieces, put_late};
    start();
    /* The owner's local registrations may now share their keys with its pieces. */
    if (rank == 1)
        CHECK_OK(far_put(NULL, region, 0, 0, memory, SIZE, NULL));
    CHECK_OK(far_flush(NULL, world, FAR_ALL));
    CHECK_OK(far_barrier(world));
    parts[rank]();
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

/* The mock card cannot write a protected page. The target lives, and process 2's heartbeat watches
 * another, so only the failed transfer can end the wait for it. */
static void a_transfer_fails_while_leaving(void)
{
    start();
    if (rank == 2)
        put_and_get(region, 0, LARGE, 1);
    troupe_meet();
    if (rank == 1)
        CHECK_EQUAL(mprotect(memory, LARGE, PROT_READ), 0);
    troupe_meet();
    if (rank == 2)
        CHECK_OK(far_put(NULL, region, 1, 0, source, LARGE, FAR_BY_FLUSH));
    CHECK_EQUAL(far_job_leave(job), FAR_ERR_PEER);
}

int main(int count, char **arguments)
{
    pages = mmap(NULL, LARGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    file = tmpfile();
    CHECK(file && ftruncate(fileno(file), LARGE / 4) == 0);
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    if (count > 1 && strcmp(arguments[1], "resumed") == 0) {
        setenv("FARSIDE_TIMEOUT", "1", 0);
        troupe_run(3, a_dead_holder_resumes, 2);
    } else if (count > 1 && strcmp(arguments[1], "unanswered") == 0) {
        setenv("FARSIDE_TIMEOUT", "2", 0);
        troupe_run(2, the_target_never_answers, 1);
    } else if (count == 1)
        troupe_run(2, all_is_well, NOBODY);
    else if (strcmp(arguments[1], "refused") == 0)
        troupe_run(2, registration_is_refused, NOBODY);
    else if (strcmp(arguments[1], "leaving") == 0)
        troupe_run(3, a_transfer_fails_while_leaving, NOBODY);
    else
        troupe_run(2, the_target_is_killed, 1);
    return 0;
}
