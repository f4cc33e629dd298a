/* Every predefined operation on every type that has it, against the host's own arithmetic. */
#include "cases.h"
#include <complex.h>

enum { ELEMENTS = 7, WIDEST = 32, SIZE = 3 * PAGE };
enum { ARITHMETIC = 1, ORDER = 2, BITS = 4, LOGIC = 8, LOCATION = 16 };
enum { FORTRAN = ARITHMETIC | ORDER | BITS, INTEGER = FORTRAN | LOGIC, REAL = ARITHMETIC | ORDER };

/* Values are small, since hosts differ on overflow. They leave a pair's padding alone. */
#define SETTER(name, type)                      \
    static void set_##name(void *to, int value) \
    {                                           \
        *(type *)to = (type)(value % 5);        \
    }
#define PAIR_SETTER(name, type, index_type)     \
    static void set_##name(void *to, int value) \
    {                                           \
        struct {                                \
            type value;                         \
            index_type index;                   \
        } *pair = to;                           \
        pair->value = (type)(value % 3);        \
        pair->index = (index_type)(value % 11); \
    }
SETTER(8, int8_t)
SETTER(16, int16_t)
SETTER(32, int32_t)
SETTER(64, int64_t)
SETTER(bool, bool)
SETTER(float, float)
SETTER(double, double)
SETTER(long_double, long double)
SETTER(float_complex, float complex)
SETTER(double_complex, double complex)
SETTER(long_complex, long double complex)
PAIR_SETTER(short_int, short, int)
PAIR_SETTER(2int, int, int)
PAIR_SETTER(long_int, long, int)
PAIR_SETTER(float_int, float, int)
PAIR_SETTER(double_int, double, int)
PAIR_SETTER(long_double_int, long double, int)
PAIR_SETTER(2real, float, float)
PAIR_SETTER(2double, double, double)

static void set_logical(void *to, int value)
{
    *(int32_t *)to = value % 2;
}

struct kind {
    MPI_Datatype type;
    void (*set)(void *to, int value);
    int ops;
};

static bool is_long_double(const struct kind *kind)
{
    return kind->set == set_long_double || kind->set == set_long_complex ||
           kind->set == set_long_double_int;
}

/* The x87 format leaves six bytes of each long double to chance. */
static bool are_same(const struct kind *kind, const char *a, const char *b, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (a[i] != b[i] && !(is_long_double(kind) && i % 16 >= 10))
            return false;
    return true;
}

static void check_one(const struct arena *arena, const struct kind *kind, MPI_Op op, int count)
{
    _Alignas(WIDEST) char operands[ELEMENTS * WIDEST];
    _Alignas(WIDEST) char before[sizeof operands];
    _Alignas(WIDEST) char expected[sizeof operands];
    _Alignas(WIDEST) char old[sizeof operands];
    char after[sizeof operands];
    MPI_Aint lower_bound;
    MPI_Aint extent;
    MPI_Type_get_extent(kind->type, &lower_bound, &extent);
    memset(operands, 0x11, sizeof operands);
    memset(before, 0x22, sizeof before);
    memset(expected, 0x22, sizeof expected);
    memset(old, 0x22, sizeof old);
    for (int i = 0; i < count; i++) {
        kind->set(operands + i * extent, 3 * i + 1);
        kind->set(before + i * extent, 2 * i + 4);
        kind->set(expected + i * extent, op == MPI_REPLACE ? 3 * i + 1 : 2 * i + 4);
    }
    if (op != MPI_REPLACE && op != MPI_NO_OP)
        MPI_Reduce_local(operands, expected, count, kind->type, op);

    MPI_Win win = arena->win;
    MPI_Aint at = arena->at[next] + PAGE;
    MPI_Put(before, sizeof before, MPI_BYTE, next, at, sizeof before, MPI_BYTE, win);
    MPI_Win_flush(next, win);
    if (count == 1)
        MPI_Fetch_and_op(operands, old, kind->type, next, at, op, win);
    else
        MPI_Get_accumulate(operands, count, kind->type, old, count, kind->type, next, at, count,
                           kind->type, op, win);
    MPI_Win_flush(next, win);
    MPI_Get(after, sizeof after, MPI_BYTE, next, at, sizeof after, MPI_BYTE, win);
    MPI_Win_flush_local(next, win);
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(kind->type, name, &length);
    if (!are_same(kind, old, before, sizeof old) || !are_same(kind, after, expected, sizeof after))
        FAIL("operation %d on %d of %s", (int)(intptr_t)op, count, name);
}

static void every_type_and_operation(const struct arena *arena)
{
    const struct kind kinds[] = {
        {MPI_SIGNED_CHAR, set_8, INTEGER},
        {MPI_UNSIGNED_CHAR, set_8, INTEGER},
        {MPI_SHORT, set_16, INTEGER},
        {MPI_UNSIGNED_SHORT, set_16, INTEGER},
        {MPI_INT, set_32, INTEGER},
        {MPI_UNSIGNED, set_32, INTEGER},
        {MPI_LONG, set_64, INTEGER},
        {MPI_UNSIGNED_LONG, set_64, INTEGER},
        {MPI_LONG_LONG, set_64, INTEGER},
        {MPI_UNSIGNED_LONG_LONG, set_64, INTEGER},
        {MPI_INT8_T, set_8, INTEGER},
        {MPI_UINT16_T, set_16, INTEGER},
        {MPI_INT32_T, set_32, INTEGER},
        {MPI_UINT64_T, set_64, INTEGER},
        {MPI_AINT, set_64, FORTRAN},
        {MPI_OFFSET, set_64, FORTRAN},
        {MPI_COUNT, set_64, FORTRAN},
        {MPI_INTEGER, set_32, FORTRAN},
        {MPI_INTEGER8, set_64, FORTRAN},
        {MPI_BYTE, set_8, BITS},
        {MPI_C_BOOL, set_bool, LOGIC},
        {MPI_LOGICAL, set_logical, LOGIC},
        {MPI_FLOAT, set_float, REAL},
        {MPI_REAL, set_float, REAL},
        {MPI_DOUBLE, set_double, REAL},
        {MPI_REAL8, set_double, REAL},
        {MPI_LONG_DOUBLE, set_long_double, REAL},
        {MPI_C_FLOAT_COMPLEX, set_float_complex, ARITHMETIC},
        {MPI_C_DOUBLE_COMPLEX, set_double_complex, ARITHMETIC},
        {MPI_DOUBLE_COMPLEX, set_double_complex, ARITHMETIC},
        {MPI_C_LONG_DOUBLE_COMPLEX, set_long_complex, ARITHMETIC},
        {MPI_SHORT_INT, set_short_int, LOCATION},
        {MPI_2INT, set_2int, LOCATION},
        {MPI_LONG_INT, set_long_int, LOCATION},
        {MPI_FLOAT_INT, set_float_int, LOCATION},
        {MPI_DOUBLE_INT, set_double_int, LOCATION},
        {MPI_LONG_DOUBLE_INT, set_long_double_int, LOCATION},
        {MPI_2REAL, set_2real, LOCATION},
        {MPI_2DOUBLE_PRECISION, set_2double, LOCATION},
    };
    const struct {
        MPI_Op op;
        int group;
    } ops[] = {{MPI_REPLACE, -1},      {MPI_NO_OP, -1},       {MPI_SUM, ARITHMETIC},
               {MPI_PROD, ARITHMETIC}, {MPI_MIN, ORDER},      {MPI_MAX, ORDER},
               {MPI_BAND, BITS},       {MPI_BOR, BITS},       {MPI_BXOR, BITS},
               {MPI_LAND, LOGIC},      {MPI_LOR, LOGIC},      {MPI_LXOR, LOGIC},
               {MPI_MINLOC, LOCATION}, {MPI_MAXLOC, LOCATION}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        for (size_t j = 0; j < COUNT_OF(ops) && me == 0; j++) {
            if (kinds[i].ops & ops[j].group) {
                check_one(arena, &kinds[i], ops[j].op, 1);
                check_one(arena, &kinds[i], ops[j].op, ELEMENTS);
            }
        }
    }
    settle(arena->win);
}

/* With every bit set, an unsigned type is larger than 1, and a signed one smaller. */
static void signs_and_widths(const struct arena *arena)
{
    const MPI_Datatype types[] = {MPI_INT8_T, MPI_UINT8_T,  MPI_SHORT, MPI_UNSIGNED_SHORT,
                                  MPI_INT,    MPI_UNSIGNED, MPI_LONG,  MPI_UNSIGNED_LONG};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        MPI_Aint at = arena->at[next] + 8 * (MPI_Aint)i;
        uint64_t all = UINT64_MAX >> (64 - (8 << i / 2));
        uint64_t zero = 0;
        uint64_t one = 1;
        uint64_t old[4] = {0};
        MPI_Compare_and_swap(&one, &all, &old[0], types[i], next, at, arena->win);
        MPI_Compare_and_swap(&all, &zero, &old[1], types[i], next, at, arena->win);
        MPI_Fetch_and_op(&one, &old[2], types[i], next, at, MPI_MAX, arena->win);
        MPI_Fetch_and_op(NULL, &old[3], types[i], next, at, MPI_NO_OP, arena->win);
        MPI_Win_flush_local_all(arena->win);
        CHECK(old[0] == 0 && old[1] == 0 && old[2] == all && old[3] == (i % 2 ? all : 1));
    }
    settle(arena->win);
}

/* With no flush between them, large and small ones alike. */
static void accumulates_keep_their_order(const struct arena *arena)
{
    enum { CELLS = SIZE / sizeof(int), ROUNDS = 20 };
    static int values[ROUNDS][CELLS];
    int seen[ROUNDS];
    int two = 2;
    MPI_Aint at = arena->at[next];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < CELLS; i++)
            values[round][i] = round + i;
        MPI_Aint cell = at + (MPI_Aint)sizeof(int) * (round * 150);
        MPI_Accumulate(values[round], CELLS, MPI_INT, next, at, CELLS, MPI_INT, MPI_REPLACE,
                       arena->win);
        MPI_Accumulate(&two, 1, MPI_INT, next, cell, 1, MPI_INT, MPI_PROD, arena->win);
        MPI_Fetch_and_op(NULL, &seen[round], MPI_INT, next, cell, MPI_NO_OP, arena->win);
    }
    settle(arena->win);
    for (int round = 0; round < ROUNDS; round++)
        CHECK_EQUAL(seen[round], 2 * (round + round * 150));
}

static void elements_are_atomic(const struct arena *arena)
{
    enum { CELLS = 700, ROUNDS = 100 };
    struct pair {
        double value;
        int index;
    };
    static double ones[CELLS];
    double *totals = arena->base;
    struct pair *best = (struct pair *)(totals + CELLS);
    MPI_Aint at = arena->at[0];
    MPI_Aint pair_at = at + (MPI_Aint)sizeof ones;
    for (int i = 0; i < CELLS; i++)
        ones[i] = 1;
    memset(arena->base, 0, SIZE);
    MPI_Win_sync(arena->win);
    meet();
    for (int round = 1; round <= ROUNDS; round++) {
        struct pair mine = {round * ranks + me, round * ranks + me};
        struct pair old;
        MPI_Accumulate(ones, CELLS, MPI_DOUBLE, 0, at, CELLS, MPI_DOUBLE, MPI_SUM, arena->win);
        MPI_Accumulate(ones, 1, MPI_DOUBLE, 0, at + 8, 1, MPI_DOUBLE, MPI_SUM, arena->win);
        MPI_Fetch_and_op(&mine, &old, MPI_DOUBLE_INT, 0, pair_at, MPI_MAXLOC, arena->win);
        MPI_Win_flush_local(0, arena->win);
        CHECK(old.value == old.index);
    }
    settle(arena->win);
    for (int i = 0; i < CELLS && me == 0; i++)
        CHECK_EQUAL(totals[i], ROUNDS * ranks * (i == 1 ? 2 : 1));
    CHECK(me != 0 || best->index == ROUNDS * ranks + ranks - 1);
}

/* The operands may be fewer than the target's elements, all of which are fetched. */
static void short_operands(const struct arena *arena)
{
    int first[3] = {1, 2, 3};
    int old[3] = {0};
    int now[3] = {0};
    MPI_Aint at = arena->at[next] + 2 * PAGE;
    MPI_Accumulate(first, 3, MPI_INT, next, at, 3, MPI_INT, MPI_REPLACE, arena->win);
    MPI_Get_accumulate(first, 2, MPI_INT, old, 3, MPI_INT, next, at, 3, MPI_INT, MPI_SUM,
                       arena->win);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, now, 3, MPI_INT, next, at, 3, MPI_INT, MPI_NO_OP,
                       arena->win);
    settle(arena->win);
    CHECK(memcmp(old, first, sizeof old) == 0 && now[0] == 2 && now[1] == 4 && now[2] == 3);
}

void test_operations(void)
{
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct arena arena = arena_open_with(flavor, SIZE, "acc_single_intrinsic",
                                             flavor == ALLOCATE ? "true" : "false");
        MPI_Win_lock_all(0, arena.win);
        signs_and_widths(&arena);
        if (flavor != DYNAMIC)
            every_type_and_operation(&arena);
        short_operands(&arena);
        accumulates_keep_their_order(&arena);
        elements_are_atomic(&arena);
        MPI_Win_unlock_all(arena.win);
        arena_close(&arena);
    }
}
