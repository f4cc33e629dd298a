/* Offsets past 4 GiB and counts past 2^31, in little memory. */
#include "cases.h"
#include "support/census.h"
#include <sys/mman.h>

#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define TILE (2 * MIB)

static char *reserve(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void far_offsets(void)
{
    size_t size = 5 * GIB;
    size_t cell = (4 * GIB + 64) / sizeof(long);
    long *cells = (long *)reserve(size);
    long values[2] = {11, 22};
    long old = -1;
    MPI_Win win;
    MPI_Datatype wide;
    MPI_Win_create(cells, (MPI_Aint)size, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    CHECK(is_served(win));
    MPI_Type_create_hvector(2, 1, (MPI_Aint)(4 * GIB), MPI_LONG, &wide);
    MPI_Type_commit(&wide);
    MPI_Win_fence(0, win);
    MPI_Put(values, 2, MPI_LONG, next, 1, 1, wide, win);
    MPI_Put(values, 1, MPI_LONG, next, (MPI_Aint)cell, 1, MPI_LONG, win);
    MPI_Fetch_and_op(values + 1, &old, MPI_LONG, next, (MPI_Aint)cell + 1, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Type_free(&wide);
    MPI_Win_free(&win);
    CHECK(cells[1] == 11 && cells[4 * GIB / sizeof(long) + 1] == 22 && cells[8] == 0);
    CHECK(cells[cell] == 11 && cells[cell + 1] == 22 && old == 0);
    munmap(cells, size);
}

/* Its first 2 GiB are one tile of memory, again and again. The tile after them is its own. */
static char *tiled(void)
{
    char *memory = reserve(2 * GIB + TILE);
    int file = memfd_create("tile", 0);
    CHECK(file >= 0 && ftruncate(file, TILE) == 0);
    for (size_t at = 0; at < 2 * GIB; at += TILE)
        CHECK(mmap(memory + at, TILE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                   file, 0) != MAP_FAILED);
    close(file);
    return memory;
}

static void large_count(void)
{
    size_t size = 2 * GIB + MIB;
    char *memory = tiled();
    MPI_Win win;
    for (size_t i = 0; i < TILE && me == 0; i++) {
        memory[i] = (char)(i % 251);
        memory[2 * GIB + i] = (char)(i % 241 + 1);
    }
    MPI_Win_create(memory, (MPI_Aint)(2 * GIB + TILE), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    CHECK(is_served(win));
    MPI_Win_fence(0, win);
    if (me == 0) {
#if MPI_VERSION >= 4
        MPI_Put_c(memory, (MPI_Count)size, MPI_BYTE, 1, 0, (MPI_Count)size, MPI_BYTE, win);
#else
        MPI_Put(memory, (int)(size / 8), MPI_LONG, 1, 0, (int)(size / 8), MPI_LONG, win);
#endif
    }
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    for (size_t i = 0; i < TILE && me == 1; i++) {
        CHECK_EQUAL(memory[i], (char)(i % 251));
        CHECK_EQUAL(memory[2 * GIB + i], i < MIB ? (char)(i % 241 + 1) : 0);
    }
    munmap(memory, 2 * GIB + TILE);
}

/* A loop for each field of each struct would take more than 100 MiB. */
static void many_structs(void)
{
    enum { COUNT = 1 << 20, EXTENT = 16 };
    MPI_Datatype one;
    MPI_Datatype row;
    MPI_Datatype all;
    MPI_Win win;
    char *base;
    char *source = memset(reserve((size_t)COUNT * EXTENT), 1, (size_t)COUNT * EXTENT);
    MPI_Type_create_struct(4, (int[]){1, 1, 1, 1}, (MPI_Aint[]){0, 2, 6, 12},
                           (MPI_Datatype[]){MPI_CHAR, MPI_SHORT, MPI_CHAR, MPI_INT}, &one);
    MPI_Type_contiguous(1024, one, &row);
    MPI_Type_create_hvector(COUNT / 1024, 1, (MPI_Aint)1024 * EXTENT, row, &all);
    MPI_Type_commit(&all);
    MPI_Win_allocate((MPI_Aint)COUNT * EXTENT, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    memset(base, 0, (size_t)COUNT * EXTENT);
    MPI_Win_fence(0, win);
    long before_kib = census_status("RssAnon:");
    if (me == 0)
        MPI_Put(source, 1, all, 1, 0, 1, all, win);
    MPI_Win_fence(0, win);
    CHECK(census_status("RssAnon:") - before_kib < 32L * 1024);
    for (size_t i = 0; i < COUNT && me == 1; i++)
        CHECK(memcmp(base + i * EXTENT, "\1\0\1\1\0\0\1\0\0\0\0\0\1\1\1\1", EXTENT) == 0);
    MPI_Win_free(&win);
    MPI_Type_free(&all);
    MPI_Type_free(&row);
    MPI_Type_free(&one);
    munmap(source, (size_t)COUNT * EXTENT);
}

#if MPI_VERSION >= 4
static void large_count_forms(void)
{
    MPI_Win win;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    long *cells;
    long values[4] = {1, 2, 3, 4};
    long old[4] = {0};
    MPI_Win_allocate_c(sizeof values, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &win);
    CHECK(is_served(win));
    MPI_Win_lock_all(0, win);
    MPI_Rput_c(values, 4, MPI_LONG, next, 0, 4, MPI_LONG, win, &requests[0]);
    MPI_Win_flush(next, win);
    MPI_Accumulate_c(values, 4, MPI_LONG, next, 0, 4, MPI_LONG, MPI_SUM, win);
    MPI_Raccumulate_c(values, 4, MPI_LONG, next, 0, 4, MPI_LONG, MPI_SUM, win, &requests[1]);
    MPI_Get_accumulate_c(values, 1, MPI_LONG, old, 1, MPI_LONG, next, 0, 1, MPI_LONG, MPI_SUM, win);
    MPI_Rget_accumulate_c(values, 1, MPI_LONG, old + 1, 1, MPI_LONG, next, 0, 1, MPI_LONG, MPI_SUM,
                          win, &requests[2]);
    MPI_Win_flush(next, win);
    MPI_Get_c(old + 2, 1, MPI_LONG, next, 0, 1, MPI_LONG, win);
    MPI_Rget_c(old + 3, 1, MPI_LONG, next, 3, 1, MPI_LONG, win, &requests[3]);
    MPI_Waitall(4, requests, statuses);
    MPI_Win_unlock_all(win);
    CHECK(old[0] == 3 && old[1] == 4 && old[2] == 5 && old[3] == 12);
    MPI_Win_free(&win);
}
#endif

void test_sizes(void)
{
    far_offsets();
    large_count();
    many_structs();
#if MPI_VERSION >= 4
    large_count_forms();
#endif
}
