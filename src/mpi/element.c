/* The groups of predefined types, and what each allows. */
#include "mpi/element.h"

#include "mpi/layer.h"

enum group { SIGNED, UNSIGNED, LOGICAL, REAL, LONG_REAL, COMPLEX, LONG_COMPLEX, PAIR, OTHER };

enum {
    ANY_TYPE_OPS = OP_BIT(FAR_READ) | OP_BIT(FAR_REPLACE),
    COMPLEX_OPS = ANY_TYPE_OPS | OP_BIT(FAR_SUM) | OP_BIT(FAR_PRODUCT),
    REAL_OPS = COMPLEX_OPS | OP_BIT(FAR_MIN) | OP_BIT(FAR_MAX),
    LOGICAL_OPS =
        ANY_TYPE_OPS | OP_BIT(FAR_LOGICAL_AND) | OP_BIT(FAR_LOGICAL_OR) | OP_BIT(FAR_LOGICAL_XOR),
    INTEGER_OPS = OP_BIT(OP_LOCATION) - 1,
};

static const uint16_t ops_of_group[] = {
    [SIGNED] = INTEGER_OPS,       [UNSIGNED] = INTEGER_OPS,
    [LOGICAL] = LOGICAL_OPS,      [REAL] = REAL_OPS,
    [LONG_REAL] = REAL_OPS,       [COMPLEX] = COMPLEX_OPS,
    [LONG_COMPLEX] = COMPLEX_OPS, [PAIR] = ANY_TYPE_OPS | OP_BIT(OP_LOCATION),
    [OTHER] = INTEGER_OPS,
};

static const struct {
    MPI_Op handle;
    int op;
} reductions[] = {
    {MPI_MAX, FAR_MAX},          {MPI_MIN, FAR_MIN},        {MPI_PROD, FAR_PRODUCT},
    {MPI_BAND, FAR_AND},         {MPI_BOR, FAR_OR},         {MPI_BXOR, FAR_XOR},
    {MPI_LAND, FAR_LOGICAL_AND}, {MPI_LOR, FAR_LOGICAL_OR}, {MPI_LXOR, FAR_LOGICAL_XOR},
    {MPI_MINLOC, OP_LOCATION},   {MPI_MAXLOC, OP_LOCATION}, {MPI_SUM, FAR_SUM}};

#define IS_ONE_OF(handle, ...)                       \
    is_listed(handle, (MPI_Datatype[]){__VA_ARGS__}, \
              sizeof((MPI_Datatype[]){__VA_ARGS__}) / sizeof(MPI_Datatype))

static bool is_listed(MPI_Datatype handle, const MPI_Datatype *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == handle)
            return true;
    return false;
}

/* A host that was built without Fortran may lack these. */
static enum group group_of_sized(MPI_Datatype handle)
{
#if defined(MPI_INTEGER1) && defined(MPI_INTEGER2) && defined(MPI_INTEGER4) && defined(MPI_INTEGER8)
    if (IS_ONE_OF(handle, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8))
        return SIGNED;
#endif
#if defined(MPI_REAL4) && defined(MPI_REAL8)
    if (IS_ONE_OF(handle, MPI_REAL4, MPI_REAL8))
        return REAL;
#endif
#if defined(MPI_COMPLEX8) && defined(MPI_COMPLEX16)
    if (IS_ONE_OF(handle, MPI_COMPLEX8, MPI_COMPLEX16))
        return COMPLEX;
#endif
    (void)handle;
    return OTHER;
}

/* Both hosts do arithmetic on characters and bytes, and programs rely on it. */
static enum group group_of_named(MPI_Datatype handle)
{
    if (IS_ONE_OF(handle, MPI_CHAR, MPI_CHARACTER))
        return (char)-1 < 0 ? SIGNED : UNSIGNED;
    if (IS_ONE_OF(handle, MPI_INT, MPI_LONG, MPI_SHORT, MPI_LONG_LONG, MPI_SIGNED_CHAR, MPI_INT8_T,
                  MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT,
                  MPI_INTEGER, MPI_WCHAR))
        return SIGNED;
    if (IS_ONE_OF(handle, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_SHORT,
                  MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T,
                  MPI_UINT32_T, MPI_UINT64_T, MPI_BYTE, MPI_PACKED))
        return UNSIGNED;
    if (IS_ONE_OF(handle, MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL))
        return LOGICAL;
    if (IS_ONE_OF(handle, MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION))
        return REAL;
    if (handle == MPI_LONG_DOUBLE)
        return LONG_REAL;
    if (IS_ONE_OF(handle, MPI_C_COMPLEX, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX,
                  MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX))
        return COMPLEX;
    if (IS_ONE_OF(handle, MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX))
        return LONG_COMPLEX;
    if (IS_ONE_OF(handle, MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_LONG_INT, MPI_2INT, MPI_SHORT_INT,
                  MPI_LONG_DOUBLE_INT, MPI_2REAL, MPI_2DOUBLE_PRECISION, MPI_2INTEGER))
        return PAIR;
    return group_of_sized(handle);
}

static enum group group_of(MPI_Datatype handle, int combiner)
{
    switch (combiner) {
    case MPI_COMBINER_NAMED:
        return group_of_named(handle);
    case MPI_COMBINER_F90_INTEGER:
        return SIGNED;
    case MPI_COMBINER_F90_REAL:
        return REAL;
    case MPI_COMBINER_F90_COMPLEX:
        return COMPLEX;
    default:
        return PAIR;
    }
}

/* Negative if the core has none. Fortran's wide reals need not be C's long double. */
static int native_type(enum group group, size_t size)
{
    bool is_word = size == 1 || size == 2 || size == 4 || size == 8;
    switch (group) {
    case SIGNED:
    case LOGICAL:
        return is_word ? FAR_INT8 + __builtin_ctzl(size) : -1;
    case UNSIGNED:
        return is_word ? FAR_UINT8 + __builtin_ctzl(size) : -1;
    case REAL:
        return size == sizeof(float) ? FAR_FLOAT : size == sizeof(double) ? FAR_DOUBLE : -1;
    case COMPLEX:
        return size == 2 * sizeof(float)    ? FAR_FLOAT_COMPLEX
               : size == 2 * sizeof(double) ? FAR_DOUBLE_COMPLEX
                                            : -1;
    case LONG_REAL:
        return FAR_LONG_DOUBLE;
    case LONG_COMPLEX:
        return FAR_LONG_DOUBLE_COMPLEX;
    default:
        return -1;
    }
}

/* Tries each operation in advance, on a private communicator, because MPI_Reduce_local would report
 * a refusal to the program's error handler. */
static uint16_t ops_of_host(MPI_Datatype handle)
{
    char in = 0;
    char out = 0;
    unsigned ops = ANY_TYPE_OPS;
    for (size_t i = 0; i < COUNT_OF(reductions); i++)
        if (HOST(Reduce)(&in, &out, 0, handle, reductions[i].handle, 0, layer.trial) == MPI_SUCCESS)
            ops |= OP_BIT(reductions[i].op);
    return (uint16_t)ops;
}

/* Of Fortran's reals, only binary128 has more digits than the x87's 18. */
static bool is_binary128(MPI_Datatype handle, int combiner)
{
    if (combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX) {
        int digits_and_range[2] = {0};
        HOST(Type_get_contents)(handle, 2, 0, 0, digits_and_range, NULL, NULL);
        return digits_and_range[0] > 18;
    }
#if defined(MPI_REAL16) && defined(MPI_COMPLEX32)
    return IS_ONE_OF(handle, MPI_REAL16, MPI_COMPLEX32);
#else
    return false;
#endif
}

/* Some hosts silently treat binary128 as C's long double, so test one sum. */
static bool host_sums_binary128(MPI_Datatype handle)
{
    /* 1 + 1.5 is 2.5. Only the upper half of each number has any bits. */
    _Alignas(16) uint64_t sum[4] = {0, UINT64_C(0x3fff) << 48};
    _Alignas(16) uint64_t more[4] = {0, UINT64_C(0x3fff8) << 44};
    return HOST(Reduce_local)(more, sum, 1, handle, MPI_SUM) == MPI_SUCCESS && sum[0] == 0 &&
           sum[1] == UINT64_C(0x40004) << 44;
}

static const char *maker_of(int combiner)
{
    if (combiner == MPI_COMBINER_F90_REAL)
        return "this type from MPI_Type_create_f90_real";
    return combiner == MPI_COMBINER_F90_COMPLEX ? "this type from MPI_Type_create_f90_complex"
                                                : NULL;
}

struct element element_describe(MPI_Datatype handle, int combiner, size_t size)
{
    enum group group = group_of(handle, combiner);
    int type = native_type(group, size);
    uint16_t ops = ops_of_group[group];
    if (type < 0 && group != PAIR)
        ops &= ops_of_host(handle);
    if (ops & OP_BIT(FAR_SUM) && is_binary128(handle, combiner) && !host_sums_binary128(handle))
        ops = ANY_TYPE_OPS;
    return (struct element){.handle = handle,
                            .maker = maker_of(combiner),
                            .type = type < 0 ? FAR_UINT8 : (far_type)type,
                            .ops = ops,
                            .size = (uint8_t)size,
                            .is_native = type >= 0,
                            .can_compare = group <= LOGICAL || group == OTHER};
}

int op_translate_rare(MPI_Op op)
{
    for (size_t i = 0; i < COUNT_OF(reductions); i++)
        if (reductions[i].handle == op)
            return reductions[i].op;
    return OP_UNKNOWN;
}
