/* Every reduction and scan, of every type, on teams and on active sets, apart and in place. */
#include "shmem/typed/types.h"
#include <complex.h>

enum operation { AND, OR, XOR, MAX, MIN, PROD, SUM, INSCAN, EXSCAN, OPERATIONS };
static const char *const names[OPERATIONS] = {"and",  "or",  "xor",    "max",   "min",
                                              "prod", "sum", "inscan", "exscan"};

/* The length fills a 64-byte vector of the smallest type, and leaves a remainder. */
enum { LENGTH = 67, PE_DIGITS = 3, PLACEMENTS = 2 };
enum { WORK_LENGTH = LENGTH / 2 + 1 + SHMEM_REDUCE_MIN_WRKDATA_SIZE };

struct buffers {
    _Alignas(max_align_t) char source[(LENGTH + 1) * ELEMENT_ROOM];
    char dest[(LENGTH + 1) * ELEMENT_ROOM];
    char work[WORK_LENGTH * ELEMENT_ROOM];
    long sync[SHMEM_SYNC_SIZE];
};

struct call {
    enum operation operation;
    const struct group *group;
    void *dest;
    struct buffers *buffers;
};

/* clang-format off */
#define ON_TEAM(FORM, name, op) \
    CHECK_EQUAL(FORM(name, op, call->group->team, dest, source, LENGTH), 0); break;
#define TEAM(FORM, name, op) ON_TEAM(FORM, name, op##_reduce)
#define SET(FORM, name, op)                                                                   \
    FORM(name, op##_to_all, dest, source, LENGTH, call->group->start, call->group->log_stride, \
         call->group->size, (void *)call->buffers->work, call->buffers->sync);                \
    break;

#define BITWISE(ON, F, name) \
    case AND: ON(F, name, and) case OR: ON(F, name, or) case XOR: ON(F, name, xor)
#define ORDERED(ON, F, name) case MAX: ON(F, name, max) case MIN: ON(F, name, min)
#define ARITHMETIC(ON, F, name) case SUM: ON(F, name, sum) case PROD: ON(F, name, prod)
#define SCAN(ON, F, name) \
    case INSCAN: ON_TEAM(F, name, sum_inscan) case EXSCAN: ON_TEAM(F, name, sum_exscan)

#define DEFINE(CASES, ON, FORM, T, name)                                \
    static bool CASES##_##ON##_##FORM##_##name(const struct call *call) \
    {                                                                   \
        T *dest = call->dest;                                           \
        const T *source = (void *)call->buffers->source;                \
        switch (call->operation) {                                      \
        CASES(ON, FORM, name)                                           \
        default: return false;                                          \
        }                                                               \
        return true;                                                    \
    }
#define LIST(CASES, ON, FORM, T, name) \
    {#ON " " #FORM " " #name, &type_##name, CASES##_##ON##_##FORM##_##name},

#define TEAM_BITWISE(...) APPLY(BITWISE, TEAM, __VA_ARGS__)
#define TEAM_ORDERED(...) APPLY(ORDERED, TEAM, __VA_ARGS__)
#define TEAM_ARITHMETIC(...) APPLY(ARITHMETIC, TEAM, __VA_ARGS__) APPLY(SCAN, TEAM, __VA_ARGS__)
#define SET_BITWISE(...) APPLY(BITWISE, SET, __VA_ARGS__)
#define SET_ORDERED(...) APPLY(ORDERED, SET, __VA_ARGS__) SET_ARITHMETIC(__VA_ARGS__)
#define SET_ARITHMETIC(...) APPLY(ARITHMETIC, SET, __VA_ARGS__)
#define CALLERS                                                                           \
    BOTH_FORMS(BITWISE_REDUCE_TYPES, TEAM_BITWISE) BOTH_FORMS(RMA_TYPES, TEAM_ORDERED)    \
    BOTH_FORMS(ALL_TYPES, TEAM_ARITHMETIC) OLD_INTEGER_TYPES(SET_BITWISE, TYPED)          \
    OLD_INTEGER_TYPES(SET_ORDERED, TYPED) REAL_TYPES(SET_ORDERED, TYPED)                  \
    COMPLEX_TYPES(SET_ARITHMETIC, TYPED)

#define APPLY DEFINE
CALLERS
#undef APPLY
#define APPLY LIST
static const struct caller callers[] = {CALLERS};
/* clang-format on */

/* Two members give a factor of half the digits, and the others a unit. */
static number factor(const struct type *type, uint64_t seed, bool large)
{
    if (large)
        return sample(type, seed, (type->digits - 1) / 2);
    number unit = type->kind != UNSIGNED && seed & 1 ? -1 : 1;
    return type->kind == COMPLEX && seed & 2 ? unit * I : unit;
}

/* Inputs are chosen so that the result is exact in any order, and depends on every member. */
static number input(const struct type *type, const struct call *call, int rank, size_t index)
{
    uint64_t seed = mix(rank, index);
    uint64_t few_bits = seed & mix(1, seed) & mix(2, seed);
    switch (call->operation) {
    case AND:
        return from_bits(type, ~few_bits);
    case OR:
        return from_bits(type, few_bits);
    case XOR:
    case MAX:
    case MIN:
        return sample(type, seed, type->digits);
    case PROD:
        return factor(type, seed, (index + (size_t)rank) % (size_t)call->group->size < 2);
    default:
        return sample(type, seed, type->digits - PE_DIGITS);
    }
}

static number combine(const struct type *type, enum operation operation, number a, number b)
{
    switch (operation) {
    case AND:
        return from_bits(type, to_bits(a) & to_bits(b));
    case OR:
        return from_bits(type, to_bits(a) | to_bits(b));
    case XOR:
        return from_bits(type, to_bits(a) ^ to_bits(b));
    case MAX:
        return creall(a) > creall(b) ? a : b;
    case MIN:
        return creall(a) < creall(b) ? a : b;
    case PROD:
        return a * b;
    default:
        return a + b;
    }
}

static void expect_reduction(const struct caller *caller, const struct call *call)
{
    const struct type *type = caller->type;
    int members = call->group->size;
    if (call->operation >= INSCAN)
        members = call->group->rank + (call->operation == INSCAN);
    for (size_t i = 0; i < LENGTH; i++) {
        number wanted = members > 0 ? input(type, call, 0, i) : 0;
        for (int rank = 1; rank < members; rank++)
            wanted = combine(type, call->operation, wanted, input(type, call, rank, i));
        expect_number(caller, names[call->operation], type->load(call->dest, i), wanted);
    }
    expect_untouched(caller, names[call->operation], call->dest, LENGTH, 1);
    expect_sync_restored(call->buffers->sync);
}

static void test_caller(const struct caller *caller, const struct group *group, void *memory)
{
    struct buffers *all = memory;
    memset(all, UNTOUCHED, sizeof *all * OPERATIONS * PLACEMENTS);
    for (int i = 0; i < OPERATIONS * PLACEMENTS; i++) {
        struct call call = {(enum operation)(i / PLACEMENTS), group, NULL, &all[i]};
        bool applies = group->rank >= 0 && (call.operation > XOR || caller->type->kind < REAL);
        reset_sync(all[i].sync);
        for (size_t at = 0; at < LENGTH && applies; at++)
            caller->type->store(all[i].source, at, input(caller->type, &call, group->rank, at));
    }
    shmem_barrier_all();

    for (int i = 0; i < OPERATIONS * PLACEMENTS && group->rank >= 0; i++) {
        void *dest = i % PLACEMENTS ? all[i].source : all[i].dest;
        struct call call = {(enum operation)(i / PLACEMENTS), group, dest, &all[i]};
        if (caller->make(&call))
            expect_reduction(caller, &call);
    }
}

static void test_callers(void *memory)
{
    on_each_group(callers, COUNT(callers), memory, test_caller);
}

int main(void)
{
    join_job();
    CHECK(pes <= 1 << PE_DIGITS);
    on_heap_and_statics(sizeof(struct buffers) * OPERATIONS * PLACEMENTS, test_callers);
    shmem_finalize();
    return 0;
}
