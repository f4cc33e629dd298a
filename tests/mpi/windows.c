/* Making and freeing windows, and what they tell about themselves. */
#include "cases.h"
#include <dirent.h>

static void check_attributes(MPI_Win win, void *base, MPI_Aint size, int unit, int flavor)
{
    void *found_base;
    MPI_Aint *found_size;
    int *found;
    int is_set[5];
    MPI_Win_get_attr(win, MPI_WIN_BASE, &found_base, &is_set[0]);
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &found_size, &is_set[1]);
    CHECK(found_base == base && *found_size == size);
    MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &found, &is_set[2]);
    CHECK_EQUAL(*found, unit);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &found, &is_set[3]);
    CHECK_EQUAL(*found, flavor);
    MPI_Win_get_attr(win, MPI_WIN_MODEL, &found, &is_set[4]);
    CHECK_EQUAL(*found, MPI_WIN_UNIFIED);
    CHECK(is_set[0] && is_set[1] && is_set[2] && is_set[3] && is_set[4]);
}

static int on_delete(MPI_Win win, int key, void *value, void *seen)
{
    unsigned char *base;
    int is_set;
    (void)key, (void)value;
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &is_set);
    *(int *)seen = base[0];
    return MPI_SUCCESS;
}

static void handle_is_the_hosts(void)
{
    struct arena arena = arena_open_with(ALLOCATE, 100, "accumulate_ordering", "rar,waw");
    check_attributes(arena.win, arena.base, 100, 1, MPI_WIN_FLAVOR_ALLOCATE);
#ifdef MPI_ABI_VERSION
    CHECK(MPI_Win_fromint(MPI_Win_toint(arena.win)) == arena.win);
#else
    CHECK(MPI_Win_f2c(MPI_Win_c2f(arena.win)) == arena.win);
#endif
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Win_set_name(arena.win, "halo");
    MPI_Win_get_name(arena.win, name, &length);
    CHECK(strcmp(name, "halo") == 0);

    CHECK(has_info(arena.win, "accumulate_ordering", "rar,waw"));
    MPI_Info info = info_of("no_locks", "true");
    MPI_Info_set(info, "accumulate_ordering", "sideways");
    MPI_Win_set_info(arena.win, info);
    MPI_Info_free(&info);
    CHECK(has_info(arena.win, "no_locks", "true"));
    CHECK(has_info(arena.win, "accumulate_ordering", "rar,waw"));

    int key;
    int seen = 0;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, on_delete, &key, &seen);
    MPI_Win_set_attr(arena.win, key, NULL);
    *(char *)arena.base = 42;
    arena_close(&arena);
    MPI_Win_free_keyval(&key);
    CHECK_EQUAL(seen, 42);
}

static int read_late(MPI_Win win, int key, void *cell, void *extra)
{
    (void)win, (void)key, (void)extra;
    usleep(me == 0 ? 0 : 20000);
    CHECK_EQUAL(*(long *)cell, 42);
    return MPI_SUCCESS;
}

static int detach_and_free(MPI_Win win, int key, void *memory, void *extra)
{
    (void)key, (void)extra;
    CHECK_EQUAL(MPI_Win_detach(win, memory), MPI_SUCCESS);
    CHECK_EQUAL(*(int *)memory, previous + 1);
    free(memory);
    return MPI_SUCCESS;
}

static void call_when_freed(MPI_Win win, MPI_Win_delete_attr_function *callback, void *value)
{
    int key;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, callback, &key, NULL);
    MPI_Win_set_attr(win, key, value);
    MPI_Win_free_keyval(&key);
}

static void callbacks_find_the_window_whole(void)
{
    long *cell;
    MPI_Win win;
    MPI_Win_allocate_shared(1 << 22, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
    *cell = 42;
    if (is_served(win))
        call_when_freed(win, read_late, cell);
    MPI_Win_free(&win);

    struct arena arena = arena_open(DYNAMIC, 3 * PAGE);
    call_when_freed(arena.win, detach_and_free, arena.base);
    int value = me + 1;
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, arena.win);
    MPI_Put(&value, 1, MPI_INT, next, arena.at[next], 1, MPI_INT, arena.win);
    MPI_Win_unlock(next, arena.win);
    MPI_Win_free(&arena.win);
}

/* Rank r has r ints, with a unit of r bytes more than one; rank 0 has none, at NULL. */
static void sizes_and_units_differ(void)
{
    int cells[MOST_RANKS * 2] = {0};
    MPI_Win win;
    MPI_Aint size = (MPI_Aint)sizeof(int) * 2 * me;
    MPI_Win_create(me ? cells : NULL, size, 4 * me + !me, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    CHECK(is_served(win));
    check_attributes(win, me ? cells : NULL, size, 4 * me + !me, MPI_WIN_FLAVOR_CREATE);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    int value = 7;
    for (int rank = 1; rank < ranks && me == 0; rank++) {
        CHECK_EQUAL(MPI_Put(&value, 1, MPI_INT, rank, 1, 1, MPI_INT, win), MPI_SUCCESS);
        CHECK_EQUAL(MPI_Put(&value, 1, MPI_INT, rank, 2, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    }
    CHECK_EQUAL(MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    MPI_Win_fence(0, win);
    for (int i = 0; i < MOST_RANKS * 2; i++)
        CHECK_EQUAL(cells[i], me > 0 && i == me ? 7 : 0);
    MPI_Win_free(&win);
}

/* The halves make their windows at the same moment, in reverse order, and outlive their comms. */
static void siblings_stay_apart(void)
{
    for (int round = 0; round < 6; round++) {
        MPI_Comm half;
        MPI_Win win;
        MPI_Group expected;
        MPI_Group group;
        int rank;
        int size;
        int comparison;
        int *cell;
        int color = (me + round) / 2 % 2;
        MPI_Comm_split(MPI_COMM_WORLD, color, -me, &half);
        MPI_Comm_rank(half, &rank);
        MPI_Comm_size(half, &size);
        MPI_Comm_group(half, &expected);
        MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, half, &cell, &win);
        MPI_Comm_free(&half);
        CHECK(is_served(win));
        MPI_Win_get_group(win, &group);
        MPI_Group_compare(group, expected, &comparison);
        CHECK_EQUAL(comparison, MPI_IDENT);
        MPI_Group_free(&group);
        MPI_Group_free(&expected);
        int value = 100 * color + rank;
        MPI_Win_fence(0, win);
        MPI_Put(&value, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        CHECK_EQUAL(*cell, 100 * color + (rank + size - 1) % size);
        MPI_Win_free(&win);
    }
}

/* Rank 0 has nothing, and rank r has r longs. */
static void shared_memory(const char *noncontiguous)
{
    MPI_Win win;
    long *own;
    long *first;
    long *last;
    MPI_Aint size;
    int unit;
    MPI_Info info = info_of("alloc_shared_noncontig", noncontiguous);
    MPI_Win_allocate_shared(me * (MPI_Aint)sizeof *own, sizeof *own, info, MPI_COMM_WORLD, &own,
                            &win);
    MPI_Info_free(&info);
    CHECK_EQUAL(is_served(win), is_direct);
    MPI_Win_shared_query(win, is_direct ? MPI_PROC_NULL : 1, &size, &unit, &first);
    /* A host may round the sizes up. */
    CHECK((!is_direct || size == sizeof *own) && unit == sizeof *own);
    MPI_Win_shared_query(win, ranks - 1, &size, &unit, &last);
    CHECK(!is_direct || size == (ranks - 1) * (MPI_Aint)sizeof *own);
    if (strcmp(noncontiguous, "false") == 0)
        CHECK_EQUAL(last - first, (ranks - 1) * (ranks - 2) / 2);
    MPI_Win_lock_all(0, win);
    if (me == 0)
        last[ranks - 2] = 10;
    MPI_Win_sync(win);
    meet();
    long one = 1;
    MPI_Accumulate(&one, 1, MPI_LONG, ranks - 1, ranks - 2, 1, MPI_LONG, MPI_SUM, win);
    settle(win);
    CHECK_EQUAL(last[ranks - 2], 10 + ranks);
    CHECK(me != ranks - 1 || own == last);
    if (is_direct) {
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        CHECK_EQUAL(MPI_Put(&one, 1, MPI_LONG, 1, 1, 1, MPI_LONG, win), MPI_ERR_RMA_RANGE);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void allocated_memory_is_direct(void)
{
    static const MPI_Aint sizes[] = {1, 24, 2048, 2049, 100000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *own;
        char *theirs;
        MPI_Win win;
        MPI_Aint size;
        int unit;
        MPI_Alloc_mem(sizes[i], MPI_INFO_NULL, &own);
        memset(own, me + 1, (size_t)sizes[i]);
        MPI_Win_create(own, sizes[i], 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_shared_query(win, next, &size, &unit, &theirs);
        CHECK_EQUAL(size, next_is_direct ? sizes[i] : 0);
        CHECK(!next_is_direct || theirs[size - 1] == next + 1);
        MPI_Win_free(&win);
        MPI_Free_mem(own);
    }
    enum { BLOCKS = 3000 };
    static int *blocks[BLOCKS];
    MPI_Info info = info_of("mpi_minimum_memory_alignment", "256");
    for (int i = 0; i < BLOCKS; i++) {
        MPI_Alloc_mem(sizeof(int), i % 2 ? info : MPI_INFO_NULL, &blocks[i]);
        CHECK((uintptr_t)blocks[i] % (i % 2 ? 256 : 16) == 0);
        *blocks[i] = i;
    }
    MPI_Info_free(&info);
    for (int i = 0; i < BLOCKS; i++) {
        CHECK_EQUAL(*blocks[i], i);
        MPI_Free_mem(blocks[i]);
    }
}

static void allocated_windows_are_aligned(void)
{
    enum { ALIGNMENT = 65536 };
    struct arena arenas[3];
    for (size_t i = 0; i < COUNT_OF(arenas); i++) {
        arenas[i] = arena_open_with(ALLOCATE, PAGE, "mpi_minimum_memory_alignment", "65536");
        CHECK_EQUAL((uintptr_t)arenas[i].base % ALIGNMENT, 0);
    }
    for (size_t i = 0; i < COUNT_OF(arenas); i++) {
        MPI_Win_fence(0, arenas[i].win);
        MPI_Put(&ranks, 1, MPI_INT, next, 0, 1, MPI_INT, arenas[i].win);
        MPI_Win_fence(0, arenas[i].win);
        CHECK_EQUAL(*(int *)arenas[i].base, ranks);
        arena_close(&arenas[i]);
    }
}

static void one_rank_leaves_it_to_the_host(void)
{
    int *cell;
    MPI_Win win;
    MPI_Info info = info_of("farside_serve", me == 1 ? "false" : "true");
    MPI_Win_allocate(64, sizeof *cell, info, MPI_COMM_WORLD, &cell, &win);
    MPI_Info_free(&info);
    CHECK(!is_served(win));
    MPI_Win_fence(0, win);
    MPI_Put(&me, 1, MPI_INT, next, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK_EQUAL(*cell, previous);
    MPI_Win_free(&win);
}

/* Another node's refusal comes with the flush, or with the wait. */
static int put_and_flush(MPI_Win win, MPI_Aint there)
{
    long value = -1;
    int error = MPI_Put(&value, 1, MPI_LONG, next, there, 1, MPI_LONG, win);
    return error ? error : MPI_Win_flush(next, win);
}

static int get_and_wait(MPI_Win win, MPI_Aint there)
{
    long value;
    MPI_Request request;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int error = MPI_Rget(&value, 1, MPI_LONG, next, there, 1, MPI_LONG, win, &request);
    MPI_Error_class(error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE), &error);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    return error;
}

static void attachments_come_and_go(void)
{
    enum { SIZE = 3 * PAGE };
    struct arena arena = arena_open(DYNAMIC, 8);
    check_attributes(arena.win, MPI_BOTTOM, 0, 1, MPI_WIN_FLAVOR_DYNAMIC);
    MPI_Win_set_errhandler(arena.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, arena.win);
    for (long round = 1; round <= 3; round++) {
        long *cells = calloc(1, SIZE);
        MPI_Aint address;
        MPI_Aint there;
        CHECK_EQUAL(MPI_Win_attach(arena.win, cells, SIZE), MPI_SUCCESS);
        MPI_Get_address(cells + 600, &address);
        MPI_Sendrecv(&address, 1, MPI_AINT, previous, 0, &there, 1, MPI_AINT, next, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(MPI_Put(&round, 1, MPI_LONG, next, there, 1, MPI_LONG, arena.win), MPI_SUCCESS);
        settle(arena.win);
        CHECK_EQUAL(MPI_Win_detach(arena.win, cells), MPI_SUCCESS);
        meet();
        UNLESS_CHECKED(CHECK_EQUAL((round == 2 ? get_and_wait : put_and_flush)(arena.win, there),
                                   MPI_ERR_RMA_RANGE));
        meet();
        CHECK_EQUAL(cells[600], round);
        free(cells);
    }
    MPI_Win_unlock_all(arena.win);
    arena_close(&arena);
}

static int count_descriptors_and_mappings(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(folder && maps);
    while (readdir(folder))
        count++;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd:") != NULL;
    closedir(folder);
    fclose(maps);
    return count;
}

static void nothing_leaks_and_bytes_stay(void)
{
    enum { AT_ONCE = 6, ROUNDS = 5, SIZE = 5 * PAGE + 100 };
    int after_warming = 0;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win wins[AT_ONCE];
        char *memory[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++) {
            memory[i] = memset(malloc(SIZE), i, SIZE);
            MPI_Win_create(memory[i], SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &wins[i]);
            MPI_Win_fence(0, wins[i]);
            MPI_Put("x", 1, MPI_CHAR, next, 2 * PAGE, 1, MPI_CHAR, wins[i]);
            MPI_Win_fence(0, wins[i]);
        }
        for (int i = 0; i < AT_ONCE; i++) {
            MPI_Win_free(&wins[i]);
            for (int j = 0; j < SIZE; j++)
                CHECK_EQUAL(memory[i][j], j == 2 * PAGE ? 'x' : i);
            free(memory[i]);
        }
        if (round == 1)
            after_warming = count_descriptors_and_mappings();
    }
    /* The host may open a connection meanwhile; a leak would be one for each of 18 windows. */
    CHECK(count_descriptors_and_mappings() < after_warming + AT_ONCE);
}

static int free_window(MPI_Comm comm, int key, void *arena, void *extra)
{
    (void)comm, (void)key, (void)extra;
    MPI_Win win = ((struct arena *)arena)->win;
    CHECK(is_served(win));
    CHECK_EQUAL(MPI_Win_unlock_all(win), MPI_SUCCESS);
    arena_close(arena);
    return MPI_SUCCESS;
}

/* As libraries do. */
static void freed_during_finalize(MPI_Comm comm)
{
    static struct arena arenas[2];
    struct arena *arena = &arenas[comm == MPI_COMM_WORLD];
    int key;
    *arena = arena_open(CREATE, 64);
    MPI_Win_lock_all(0, arena->win);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_window, &key, NULL);
    MPI_Comm_set_attr(comm, key, arena);
    MPI_Comm_free_keyval(&key);
}

void test_windows(void)
{
    handle_is_the_hosts();
    callbacks_find_the_window_whole();
    sizes_and_units_differ();
    siblings_stay_apart();
    shared_memory("false");
    shared_memory("true");
    allocated_memory_is_direct();
    allocated_windows_are_aligned();
    one_rank_leaves_it_to_the_host();
    attachments_come_and_go();
    nothing_leaks_and_bytes_stay();
    freed_during_finalize(MPI_COMM_SELF);
#ifdef MPICH_VERSION
    freed_during_finalize(MPI_COMM_WORLD);
#endif
}
