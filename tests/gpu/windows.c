/* MPI windows and origin buffers on the device. */
#include "gpu/gpu.h"
#include <mpi.h>
#include <string.h>

enum { COUNT = 3000, BYTES = COUNT * sizeof(long) };

static int me, ranks, next, previous;

static void transfers(MPI_Win win, long *base, long *buffer)
{
    MPI_Datatype every_other;
    MPI_Type_vector(100, 1, 2, MPI_LONG, &every_other);
    MPI_Type_commit(&every_other);
    memory_fill(buffer, BYTES, (uint64_t)me);
    MPI_Win_fence(0, win);
    MPI_Put(buffer, 1, MPI_LONG, next, 0, 1, MPI_LONG, win);
    MPI_Put(buffer + 1, COUNT - 1, MPI_LONG, next, 1, COUNT - 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    CHECK(memory_is_filled(base, BYTES, (uint64_t)previous));
    MPI_Get(buffer + COUNT, 100, MPI_LONG, next, 0, 1, every_other, win);
    MPI_Get(buffer + COUNT + 100, 1, MPI_LONG, next, 5, 1, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_EQUAL(memory_word(buffer, COUNT + 99), memory_word(buffer, 198));
    CHECK_EQUAL(memory_word(buffer, COUNT + 100), memory_word(buffer, 5));
    MPI_Type_free(&every_other);
}

static void accumulates(MPI_Win win, long *base, long *buffer)
{
    struct pair {
        int value, index;
    } pair = {me + 1, me};
    memory_copy(base, (long[4]){0}, 4 * sizeof(long));
    memory_copy(buffer, (long[]){1, 2, 0}, 3 * sizeof(long));
    memory_copy(buffer + 3, &pair, sizeof pair);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    MPI_Accumulate(buffer, 2, MPI_LONG, 0, 0, 2, MPI_LONG, MPI_SUM, win);
    MPI_Fetch_and_op(buffer, buffer + 10, MPI_LONG, 0, 0, MPI_SUM, win);
    MPI_Compare_and_swap(buffer + 1, buffer + 2, buffer + 11, MPI_LONG, next, 2, win);
    /* The host MPI combines these. */
    MPI_Get_accumulate(buffer + 3, 1, MPI_2INT, buffer + 12, 1, MPI_2INT, 0, 3, 1, MPI_2INT,
                       MPI_MAXLOC, win);
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(memory_word(buffer, 10) > 0 && memory_word(buffer, 10) < 2 * (uint64_t)ranks);
    CHECK(memory_word(buffer, 11) == 0 && memory_word(base, 2) == 2);
    if (me == 0) {
        CHECK(memory_equals(base, (long[]){2L * ranks, 2L * ranks}, 2 * sizeof(long)));
        CHECK(memory_equals(base + 3, &(struct pair){ranks, ranks - 1}, sizeof pair));
    }
}

static void use(MPI_Win win, long *base, enum place buffer_place)
{
    long *buffer = memory_new(buffer_place, 2 * BYTES);
    MPI_Info info;
    char served[8] = "";
    int is_set;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "farside_served", sizeof served - 1, served, &is_set);
    MPI_Info_free(&info);
    CHECK(strcmp(served, "true") == 0);
    transfers(win, base, buffer);
    accumulates(win, base, buffer);
    MPI_Win_free(&win);
    memory_delete(buffer_place, buffer);
}

static void created(enum place place, enum place buffer_place)
{
    MPI_Win win;
    long *allocation = memory_new(place, BYTES + 80);
    MPI_Win_create(allocation + 10, BYTES, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    use(win, allocation + 10, buffer_place);
    memory_delete(place, allocation);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (me + 1) % ranks;
    previous = (me + ranks - 1) % ranks;
    MPI_Win win;
    long *base;
    /* This window is older than the context, which the next one shows. */
    MPI_Win_allocate(BYTES, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    gpu_open(me);
    created(DEVICE, DEVICE);
    use(win, base, DEVICE);
    created(DEVICE, PAGEABLE);
    created(me % 2 ? PAGEABLE : DEVICE, DEVICE);
    MPI_Finalize();
    return 0;
}
