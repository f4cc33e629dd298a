/* The layer leaves the program's memory as it would be without it. */
#include "cases.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { SIZE = 8 << 20, WORDS = SIZE / sizeof(long), LARGEST_PAGE = 64 << 10 };

static void *map_private(void)
{
    void *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return memset(pages, 0, SIZE);
}

static MPI_Win window_over(void *base)
{
    MPI_Win win;
    MPI_Win_create(base, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    CHECK(is_served(win));
    return win;
}

static atomic_bool stops;
static atomic_long sweeps;

static void *sweep(void *base)
{
    volatile long *words = base;
    for (; !stops; sweeps++)
        for (size_t i = 0; i < WORDS; i++)
            words[i]++;
    return NULL;
}

/* The program has asked for MPI_THREAD_SINGLE, as one with OpenMP threads may. */
static void a_window_loses_no_write(bool window_comes_first)
{
    long *words = map_private();
    MPI_Win win = window_comes_first ? window_over(words) : MPI_WIN_NULL;
    pthread_t thread;
    stops = false;
    sweeps = 0;
    CHECK_EQUAL(pthread_create(&thread, NULL, sweep, words), 0);
    while (sweeps == 0)
        usleep(100);
    if (!window_comes_first)
        win = window_over(words);
    MPI_Win_free(&win);
    stops = true;
    pthread_join(thread, NULL);
    for (size_t i = 0; i < WORDS; i++)
        CHECK_EQUAL(words[i], sweeps);
    munmap(words, SIZE);
}

/* Allocators purge and grow mappings. A locked page stands for a network card's pin. */
static void a_freed_window_is_private_memory(void)
{
    char *bytes = memset(map_private(), 1, SIZE);
    MPI_Win win = window_over(bytes);
    /* Only shared memory keeps its bytes through this advice. */
    CHECK_EQUAL(madvise(bytes, LARGEST_PAGE, MADV_DONTNEED), 0);
    CHECK_EQUAL(bytes[0], getenv("FARSIDE_ADOPT") != NULL);
    CHECK_EQUAL(mlock((void *)&win, 1), 0);
    MPI_Win_free(&win);
    CHECK_EQUAL(madvise(bytes, LARGEST_PAGE, MADV_DONTNEED), 0);
    bytes = mremap(bytes, SIZE, 2 * (size_t)SIZE, MREMAP_MAYMOVE);
    CHECK(bytes != MAP_FAILED && bytes[0] == 0 && bytes[SIZE - 1] == 1 && bytes[SIZE] == 0);
    munlock((void *)&win, 1);
    munmap(bytes, 2 * (size_t)SIZE);
}

static void read_only_memory_can_be_read(void)
{
    static const long constants[PAGE] = {[PAGE / 2] = 7};
    MPI_Win win;
    MPI_Aint address;
    long found = 0;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, (void *)constants, sizeof constants);
    MPI_Get_address(&constants[PAGE / 2], &address);
    MPI_Bcast(&address, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    MPI_Win_fence(0, win);
    MPI_Get(&found, 1, MPI_LONG, 0, address, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    CHECK(is_served(win) && found == 7);
    MPI_Win_free(&win);
}

static void statics_stay_private(void)
{
    static _Alignas(LARGEST_PAGE) volatile char table[LARGEST_PAGE];
    table[0] = 1;
    CHECK_EQUAL(madvise((void *)table, sizeof table, MADV_DONTNEED), 0);
    CHECK_EQUAL(table[0], 0);
}

static void a_child_gets_a_snapshot(size_t size)
{
    volatile char *block;
    int go[2];
    int status = -1;
    MPI_Alloc_mem((MPI_Aint)size, MPI_INFO_NULL, (void *)&block);
    block[0] = block[size - 1] = 1;
    CHECK_EQUAL(pipe(go), 0);
    pid_t child = fork();
    if (child == 0) {
        char word;
        block[0] = 2;
        _exit(read(go[0], &word, 1) != 1 || block[size - 1] != 1);
    }
    block[size - 1] = 3;
    CHECK(child > 0 && write(go[1], "", 1) == 1 && waitpid(child, &status, 0) == child);
    CHECK(status == 0 && block[0] == 1);
    close(go[0]);
    close(go[1]);
    MPI_Free_mem((void *)block);
}

void test_memory(void)
{
    a_freed_window_is_private_memory();
    a_window_loses_no_write(true);
    a_window_loses_no_write(false);
    read_only_memory_can_be_read();
    statics_stay_private();
    a_child_gets_a_snapshot(100);
    a_child_gets_a_snapshot(PAGE);
    a_child_gets_a_snapshot(SIZE);
}
