/* Runs the groups of cases that its arguments name. */
#include "cases.h"
#include <sched.h>

int me, ranks, next, previous;
bool is_direct, next_is_direct, is_networked;

void meet(void)
{
    MPI_Request request;
    int is_done = 0;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    while (MPI_Test(&request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !is_done)
        sched_yield();
}

void settle(MPI_Win win)
{
    MPI_Win_flush_all(win);
    meet();
    MPI_Win_sync(win);
}

bool has_info(MPI_Win win, const char *key, const char *value)
{
    MPI_Info info;
    char found[64];
    int is_set;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, sizeof found - 1, found, &is_set);
    MPI_Info_free(&info);
    return is_set && strcmp(found, value) == 0;
}

bool is_served(MPI_Win win)
{
    return has_info(win, "farside_served", "true");
}

MPI_Info info_of(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

MPI_Group group_of(int rank)
{
    MPI_Group world;
    MPI_Group group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &group);
    MPI_Group_free(&world);
    return group;
}

uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

struct arena arena_open_with(enum flavor flavor, size_t size, const char *key, const char *value)
{
    struct arena arena = {.flavor = flavor};
    MPI_Info info = info_of(key, value);
    if (flavor == ALLOCATE) {
        MPI_Win_allocate((MPI_Aint)size, 1, info, MPI_COMM_WORLD, &arena.base, &arena.win);
        memset(arena.base, 0, size);
    } else {
        arena.base = arena.allocation = calloc(1, size);
        CHECK(arena.base);
    }
    if (flavor == CREATE)
        MPI_Win_create(arena.base, (MPI_Aint)size, 1, info, MPI_COMM_WORLD, &arena.win);
    if (flavor == DYNAMIC) {
        MPI_Aint address;
        MPI_Win_create_dynamic(info, MPI_COMM_WORLD, &arena.win);
        MPI_Win_attach(arena.win, arena.base, (MPI_Aint)size);
        MPI_Get_address(arena.base, &address);
        MPI_Allgather(&address, 1, MPI_AINT, arena.at, 1, MPI_AINT, MPI_COMM_WORLD);
    }
    MPI_Info_free(&info);
    CHECK(is_served(arena.win));
    meet();
    return arena;
}

struct arena arena_open(enum flavor flavor, size_t size)
{
    return arena_open_with(flavor, size, "a_key_that_nobody_knows", "is ignored");
}

void arena_close(struct arena *arena)
{
    MPI_Win_free(&arena->win);
    CHECK(arena->win == MPI_WIN_NULL);
    free(arena->allocation);
}

static bool is_set_to(const char *variable, const char *value)
{
    const char *found = getenv(variable);
    return found && strcmp(found, value) == 0;
}

static void run(const char *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } groups[] = {{"windows", test_windows},     {"operations", test_operations},
                  {"datatypes", test_datatypes}, {"epochs", test_epochs},
                  {"requests", test_requests},   {"errors", test_errors},
                  {"progress", test_progress},   {"quick", test_quick},
                  {"sizes", test_sizes},         {"threads", test_threads},
                  {"pointers", test_pointers},   {"memory", test_memory},
                  {"locks", test_locks},         {"churn", test_churn},
                  {"waits", test_waits},         {"spare_types", test_spare_types},
                  {"adoption", test_adoption}};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (strcmp(name, groups[i].name) == 0) {
            double began = MPI_Wtime();
            groups[i].run();
            if (me == 0)
                printf("%s: passed in %.2f s\n", name, MPI_Wtime() - began);
            fflush(stdout);
            return;
        }
    }
    FAIL("there is no group %s", name);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    int wanted = strcmp(argv[1], "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(provided >= wanted && ranks >= 2 && ranks <= MOST_RANKS);
    next = (me + 1) % ranks;
    previous = (me + ranks - 1) % ranks;
    is_networked = is_set_to("FARSIDE_NODE_SIZE", "1") || is_set_to("FARSIDE_NODE_SIZE", "2");
    is_direct = !is_networked && !is_set_to("FARSIDE_WAY", "agent");
    next_is_direct = is_direct || (is_set_to("FARSIDE_NODE_SIZE", "2") && next / 2 == me / 2);
    for (int i = 1; i < argc; i++)
        run(argv[i]);
    MPI_Finalize();
    return 0;
}
