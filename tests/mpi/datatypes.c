/* Random derived datatypes on both sides, against what MPI_Pack and MPI_Unpack do with them.
 * DATATYPE_SEED and DATATYPE_ROUNDS choose others, and more of them. */
#include "cases.h"

enum { SIZE = 16 * PAGE, MIDDLE = SIZE / 2, MOST_PARTS = 4 };

struct shape {
    MPI_Datatype type;
    int count, size; /* of all of them */
};

static uint64_t state;
static bool mixes; /* structs may have parts of different predefined types */

static int pick(int least, int most)
{
    return least + (int)(next_random(&state) % (uint64_t)(most - least + 1));
}

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lower_bound;
    MPI_Aint extent;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    return extent;
}

static MPI_Datatype random_array(MPI_Datatype part, bool is_distributed)
{
    MPI_Datatype type;
    int sizes[3];
    int lengths[3];
    int starts[3];
    int kinds[3];
    int grid[3];
    int dimensions = pick(1, 3);
    int processes = 1;
    int order = pick(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    for (int i = 0; i < dimensions; i++) {
        sizes[i] = pick(is_distributed ? 4 : 1, 7);
        lengths[i] = pick(1, sizes[i]);
        starts[i] = pick(0, sizes[i] - lengths[i]);
        kinds[i] =
            (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}[pick(0, 2)];
        grid[i] = kinds[i] == MPI_DISTRIBUTE_NONE ? 1 : pick(1, 2);
        processes *= grid[i];
        if (is_distributed)
            lengths[i] = kinds[i] == MPI_DISTRIBUTE_CYCLIC && pick(0, 1) ? pick(1, 3)
                                                                         : MPI_DISTRIBUTE_DFLT_DARG;
    }
    int rank = pick(0, processes - 1);
#if MPI_VERSION >= 4
    MPI_Count large[3][3];
    for (int i = 0; i < dimensions; i++)
        large[0][i] = sizes[i], large[1][i] = lengths[i], large[2][i] = starts[i];
    if (pick(0, 1)) {
        if (is_distributed)
            MPI_Type_create_darray_c(processes, rank, dimensions, large[0], kinds, lengths, grid,
                                     order, part, &type);
        else
            MPI_Type_create_subarray_c(dimensions, large[0], large[1], large[2], order, part,
                                       &type);
        return type;
    }
#endif
    if (is_distributed)
        MPI_Type_create_darray(processes, rank, dimensions, sizes, kinds, lengths, grid, order,
                               part, &type);
    else
        MPI_Type_create_subarray(dimensions, sizes, lengths, starts, order, part, &type);
    return type;
}

static MPI_Datatype random_type(int depth);

static MPI_Datatype random_struct(MPI_Datatype first, int count, const int *lengths, int depth)
{
    MPI_Datatype type;
    MPI_Datatype parts[MOST_PARTS] = {first};
    MPI_Aint places[MOST_PARTS];
    MPI_Aint place = 16 * (MPI_Aint)pick(-2, 2);
    for (int i = 0; i < count; i++) {
        if (i > 0)
            parts[i] = random_type(pick(0, depth - 1));
        places[i] = place;
        place += (lengths[i] * extent_of(parts[i]) + 3) / 4 * 4 + 4 * (MPI_Aint)pick(0, 2);
    }
    MPI_Type_create_struct(count, lengths, places, parts, &type);
    for (int i = 1; i < count; i++)
        MPI_Type_free(&parts[i]);
    return type;
}

/* Always a derived type, so that it can be freed. */
static MPI_Datatype random_type(int depth)
{
    MPI_Datatype type;
    if (depth == 0) {
        MPI_Datatype leaves[] = {MPI_INT, MPI_SHORT, MPI_DOUBLE, MPI_SHORT_INT, MPI_DOUBLE_INT};
        MPI_Type_dup(leaves[mixes ? pick(0, 4) : 0], &type);
        return type;
    }
    MPI_Datatype part = random_type(pick(0, depth - 1));
    MPI_Aint extent = extent_of(part);
    int count = pick(1, MOST_PARTS);
    int length = pick(1, 3);
    int stride = (length + pick(0, 2)) * (pick(0, 4) ? 1 : -1);
    int lengths[MOST_PARTS];
    int places[MOST_PARTS];
    MPI_Aint bytes[MOST_PARTS];
    for (int i = 0, turn = pick(0, 3); i < count; i++) {
        lengths[i] = pick(i == 0, 3);
        places[i] = 3 * ((i + turn) % MOST_PARTS) - 3;
        bytes[i] = places[i] * extent;
    }
    switch (pick(0, 10)) {
    case 0:
        MPI_Type_contiguous(count, part, &type);
        break;
    case 1:
        MPI_Type_vector(count, length, stride == -1 ? -2 : stride, part, &type);
        break;
    case 2:
#if MPI_VERSION >= 4
        MPI_Type_create_hvector_c(count, length, stride * extent + 4, part, &type);
#else
        MPI_Type_create_hvector(count, length, stride * extent + 4, part, &type);
#endif
        break;
    case 3:
        MPI_Type_indexed(count, lengths, places, part, &type);
        break;
    case 4:
        MPI_Type_create_hindexed(count, lengths, bytes, part, &type);
        break;
    case 5:
        MPI_Type_create_indexed_block(count, length, places, part, &type);
        break;
    case 6:
        MPI_Type_create_hindexed_block(count, length, bytes, part, &type);
        break;
    case 7:
        MPI_Type_create_resized(part, -4 * (MPI_Aint)pick(0, 2), extent + 4 * (MPI_Aint)pick(0, 3),
                                &type);
        break;
    case 8:
        type = random_struct(part, count, lengths, depth);
        break;
    default:
        type = random_array(part, pick(0, 1));
    }
    MPI_Type_free(&part);
    return type;
}

static void pack(const char *buffer, struct shape shape, char *packed)
{
    MPI_Pack(buffer + MIDDLE, shape.count, shape.type, packed, SIZE, &(int){0}, MPI_COMM_SELF);
}

static void unpack(const char *packed, struct shape shape, char *buffer)
{
    MPI_Unpack(packed, shape.size, &(int){0}, buffer + MIDDLE, shape.count, shape.type,
               MPI_COMM_SELF);
}

/* It must fit the buffers and, since it is written to, not overlap itself. */
static bool is_usable(struct shape *shape)
{
    static char ones[SIZE];
    static char marks[SIZE];
    MPI_Aint lowest;
    MPI_Aint span;
    MPI_Type_size(shape->type, &shape->size);
    MPI_Type_get_true_extent(shape->type, &lowest, &span);
    if (shape->size == 0 ||
        labs(lowest) + span + shape->count * labs(extent_of(shape->type)) > MIDDLE ||
        (long)shape->size * shape->count > SIZE)
        return false;
    shape->size *= shape->count;
    memset(ones, 1, (size_t)shape->size);
    memset(marks, 0, SIZE);
    unpack(ones, *shape, marks);
    int marked = 0;
    for (int i = 0; i < SIZE; i++)
        marked += marks[i];
    return marked == shape->size;
}

/* Hundreds of entries in no order, which the layer passes on in lists. */
static MPI_Datatype random_scatter(void)
{
    enum { MOST = 400 };
    int lengths[MOST];
    int places[MOST];
    int count = pick(1, MOST);
    int longest = pick(1, 3);
    for (int i = 0, place = -MOST; i < count; i++) {
        int other = pick(0, 7) == 0 ? pick(0, i) : i;
        int length = pick(longest == 1, longest);
        lengths[i] = length, places[i] = place;
        lengths[i] = lengths[other], places[i] = places[other];
        lengths[other] = length, places[other] = place;
        place += length + pick(0, 3);
    }
    MPI_Datatype type;
    MPI_Datatype part = random_type(pick(0, 1));
    MPI_Type_indexed(count, lengths, places, part, &type);
    MPI_Type_free(&part);
    return type;
}

static MPI_Datatype committed_type(void)
{
    MPI_Datatype type = pick(0, 3) ? random_type(pick(0, 3)) : random_scatter();
    if (pick(0, 7) == 0) { /* its items then run backwards */
        MPI_Datatype forwards = type;
        MPI_Type_create_resized(forwards, 0, -extent_of(forwards), &type);
        MPI_Type_free(&forwards);
    }
    MPI_Type_commit(&type);
    return type;
}

/* Moves the shape's count into its type. */
static void wrap(struct shape *shape)
{
    MPI_Datatype item = shape->type;
    MPI_Type_create_hvector(shape->count, 1, extent_of(item), item, &shape->type);
    MPI_Type_commit(&shape->type);
    MPI_Type_free(&item);
    shape->count = 1;
}

/* Two shapes with one signature. Many items make the layer interchange its loops. */
static void random_shapes(struct shape *origin, struct shape *target)
{
    for (;;) {
        origin->type = committed_type();
        origin->count = target->count = pick(1, (int[]){3, 30, 1500}[pick(0, 2)]);
        if (mixes) {
            MPI_Type_create_resized(origin->type, 0, extent_of(origin->type) + 16, &target->type);
            MPI_Type_commit(&target->type);
        } else {
            target->type = committed_type();
            MPI_Type_size(origin->type, &origin->size);
            MPI_Type_size(target->type, &target->size);
            int multiple = origin->size;
            while (multiple < SIZE && multiple > 0 && target->size > 0 && multiple % target->size)
                multiple += origin->size;
            origin->count *= origin->size ? multiple / origin->size : 0;
            target->count *= target->size ? multiple / target->size : 0;
        }
        if (origin->count > 0 && pick(0, 3) == 0)
            wrap(pick(0, 1) ? origin : target);
        if (is_usable(origin) && is_usable(target) && origin->size == target->size)
            return;
        MPI_Type_free(&origin->type);
        MPI_Type_free(&target->type);
    }
}

static char local[SIZE], mirror[SIZE], expected[SIZE], fetched[SIZE];
static _Alignas(int) char packed[SIZE], packed_target[SIZE];

/* The gaps are compared too. */
static void compare_target(const struct arena *arena)
{
    MPI_Win_flush(next, arena->win);
    MPI_Get(fetched, SIZE, MPI_BYTE, next, arena->at[next], SIZE, MPI_BYTE, arena->win);
    MPI_Win_flush(next, arena->win);
    CHECK(memcmp(fetched, mirror, SIZE) == 0);
}

static void expect_fetch(struct shape origin, struct shape target)
{
    pack(mirror, target, packed_target);
    memset(expected, 0x5a, SIZE);
    unpack(packed_target, origin, expected);
    memset(fetched, 0x5a, SIZE);
}

/* Only the first `size` bytes of the target have operands. The rest is just fetched. */
static void accumulate_array(const struct arena *arena, struct shape result, struct shape target,
                             MPI_Op op, int size)
{
    int count = size / (int)sizeof(int);
    expect_fetch(result, target);
    MPI_Get_accumulate(packed, count, MPI_INT, fetched + MIDDLE, result.count, result.type, next,
                       arena->at[next] + MIDDLE, target.count, target.type, op, arena->win);
    MPI_Win_flush_local(next, arena->win);
    CHECK(memcmp(fetched, expected, SIZE) == 0);
    if (op == MPI_REPLACE)
        memcpy(packed_target, packed, (size_t)count * sizeof(int));
    else if (op != MPI_NO_OP)
        MPI_Reduce_local(packed, packed_target, count, MPI_INT, op);
    unpack(packed_target, target, mirror);
    compare_target(arena);
}

static void one_round(const struct arena *arena, struct shape origin, struct shape target)
{
    MPI_Win win = arena->win;
    MPI_Aint at = arena->at[next] + MIDDLE;
    expect_fetch(origin, target);
    MPI_Get(fetched + MIDDLE, origin.count, origin.type, next, at, target.count, target.type, win);
    MPI_Win_flush_local(next, win);
    CHECK(memcmp(fetched, expected, SIZE) == 0);

    pack(local, origin, packed);
    unpack(packed, target, mirror);
    MPI_Put(local + MIDDLE, origin.count, origin.type, next, at, target.count, target.type, win);
    compare_target(arena);
    if (mixes)
        return;

    MPI_Request request;
    expect_fetch(origin, target);
    MPI_Rget_accumulate(local + MIDDLE, origin.count, origin.type, fetched + MIDDLE, origin.count,
                        origin.type, next, at, target.count, target.type, MPI_SUM, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(memcmp(fetched, expected, SIZE) == 0);
    MPI_Reduce_local(packed, packed_target, origin.size / (int)sizeof(int), MPI_UNSIGNED, MPI_SUM);
    unpack(packed_target, target, mirror);
    compare_target(arena);

    MPI_Accumulate(local + MIDDLE, origin.count, origin.type, next, at, target.count, target.type,
                   MPI_BXOR, win);
    MPI_Reduce_local(packed, packed_target, origin.size / (int)sizeof(int), MPI_INT, MPI_BXOR);
    unpack(packed_target, target, mirror);
    compare_target(arena);

    MPI_Op op = (MPI_Op[]){MPI_MAX, MPI_REPLACE, MPI_NO_OP}[pick(0, 2)];
    accumulate_array(arena, origin, target, op, pick(0, target.size));
}

/* A word that is updated many times in a row gets atomic instructions from then on. Strided sums
 * from every rank meet such updates, in blocks that are short, long, and longer than a command. */
static void sum_from_all(enum flavor flavor, const char *is_lock_free)
{
    enum { ROUNDS = 40, ROW = 2100, ROWS = 3, WORDS = ROW * ROWS, COUNTER = ROW };
    static const int widths[] = {1, 16, 2050};
    static const int scattered[] = {5, 3, COUNTER, 2 * ROW + 9, 0};
    static long ones[WORDS];
    MPI_Datatype scatter;
    MPI_Type_create_indexed_block(COUNT_OF(scattered), 1, scattered, MPI_LONG, &scatter);
    MPI_Type_commit(&scatter);
    struct arena arena = arena_open_with(flavor, sizeof ones, "acc_single_intrinsic", is_lock_free);
    for (int i = 0; i < WORDS; i++)
        ones[i] = 1;
    MPI_Win_lock_all(0, arena.win);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < COUNT_OF(widths); i++) {
            MPI_Datatype patch;
            MPI_Type_create_subarray(2, (int[]){ROW, ROWS}, (int[]){widths[i], ROWS}, (int[]){0, 0},
                                     MPI_ORDER_FORTRAN, MPI_LONG, &patch);
            MPI_Type_commit(&patch);
            MPI_Accumulate(ones, 1, patch, 0, arena.at[0], 1, patch, MPI_SUM, arena.win);
            MPI_Type_free(&patch);
        }
        MPI_Accumulate(ones, COUNT_OF(scattered), MPI_LONG, 0, arena.at[0], 1, scatter, MPI_SUM,
                       arena.win);
        for (int i = 0; i < ROUNDS && round >= ROUNDS / 2; i++)
            MPI_Accumulate(ones, 1, MPI_LONG, 0, arena.at[0] + COUNTER * (MPI_Aint)sizeof(long), 1,
                           MPI_LONG, MPI_SUM, arena.win);
    }
    settle(arena.win);
    for (int i = 0; i < WORDS && me == 0; i++) {
        long each_round = i == COUNTER ? ROUNDS / 2 : 0;
        for (size_t j = 0; j < COUNT_OF(widths); j++)
            each_round += i % ROW < widths[j];
        for (size_t j = 0; j < COUNT_OF(scattered); j++)
            each_round += i == scattered[j];
        CHECK_EQUAL(((long *)arena.base)[i], each_round * ROUNDS * ranks);
    }
    MPI_Type_free(&scatter);
    MPI_Win_unlock_all(arena.win);
    arena_close(&arena);
}

static long number_from(const char *variable, long fallback)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : fallback;
}

static void from_bottom(const struct arena *arena)
{
    MPI_Datatype absolute;
    MPI_Aint address;
    long value = 77;
    long back = 0;
    MPI_Get_address(&value, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_LONG, &absolute);
    MPI_Type_commit(&absolute);
    MPI_Put(MPI_BOTTOM, 1, absolute, next, arena->at[next], 1, MPI_LONG, arena->win);
    MPI_Type_free(&absolute);
    MPI_Win_flush(next, arena->win);
    MPI_Get(&back, 1, MPI_LONG, next, arena->at[next], 1, MPI_LONG, arena->win);
    MPI_Win_flush(next, arena->win);
    CHECK_EQUAL(back, value);
}

void test_datatypes(void)
{
    state = (uint64_t)number_from("DATATYPE_SEED", 1);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct arena arena = arena_open(flavor, SIZE);
        memset(mirror, 0, SIZE);
        for (int i = 0; i < SIZE; i++)
            local[i] = (char)next_random(&state);
        MPI_Win_lock_all(0, arena.win);
        for (long round = number_from("DATATYPE_ROUNDS", 100); round > 0 && me == 0; round--) {
            struct shape origin;
            struct shape target;
            mixes = round % 3 == 0;
            random_shapes(&origin, &target);
            one_round(&arena, origin, target);
            MPI_Type_free(&origin.type);
            MPI_Type_free(&target.type);
        }
        from_bottom(&arena);
        MPI_Win_unlock_all(arena.win);
        arena_close(&arena);
        sum_from_all(flavor, "false");
        sum_from_all(flavor, "true");
    }
}
