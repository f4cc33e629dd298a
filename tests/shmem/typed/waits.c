/* Every wait and test, of every type, with every comparison. */
#include "shmem/typed/types.h"
#include <complex.h>

/* UNEQUAL is the deprecated wait, which takes no comparison. */
enum scope { ONE, UNEQUAL, ALL, ANY, SOME, ALL_VECTOR, ANY_VECTOR, SOME_VECTOR, SCOPES };
static const char *const names[SCOPES] = {"one",  "wait",       "all",        "any",
                                          "some", "all_vector", "any_vector", "some_vector"};

struct call {
    enum scope scope;
    bool blocks;
    void *ivars;
    size_t count;
    size_t *indices;
    const int *status;
    int cmp;
    const void *values;
    size_t *answer;
};

/* clang-format off */
#define SET ivars, call->count, call->status, call->cmp
#define SET_AND_INDICES ivars, call->count, call->indices, call->status, call->cmp
#define SILENT(FORM, name, scope, wait, test, ...)               \
    case scope:                                                  \
        if (call->blocks) FORM(name, wait, __VA_ARGS__);         \
        else *call->answer = (size_t)FORM(name, test, __VA_ARGS__); \
        break;
#define ANSWERING(FORM, name, scope, op, ...)                                   \
    case scope:                                                                 \
        *call->answer = call->blocks ? FORM(name, wait_until_##op, __VA_ARGS__) \
                                     : FORM(name, test_##op, __VA_ARGS__);      \
        break;

#define SINGLE_CASES(FORM, name) \
    SILENT(FORM, name, ONE, wait_until, test, ivars, call->cmp, *values)
#define MANY_CASES(FORM, name)                                                        \
    SINGLE_CASES(FORM, name)                                                          \
    SILENT(FORM, name, ALL, wait_until_all, test_all, SET, *values)                   \
    SILENT(FORM, name, ALL_VECTOR, wait_until_all_vector, test_all_vector, SET, values) \
    ANSWERING(FORM, name, ANY, any, SET, *values)                                     \
    ANSWERING(FORM, name, ANY_VECTOR, any_vector, SET, values)                        \
    ANSWERING(FORM, name, SOME, some, SET_AND_INDICES, *values)                       \
    ANSWERING(FORM, name, SOME_VECTOR, some_vector, SET_AND_INDICES, values)
#define OLD_CASES(FORM, name) case UNEQUAL: FORM(name, wait, ivars, *values); break;
#define UNTYPED_CASES(FORM, name)                                  \
    case UNEQUAL: (shmem_wait)(ivars, *values); break;             \
    case ONE:                                                      \
        if (!call->blocks) return false;                           \
        (shmem_wait_until)(ivars, call->cmp, *values);             \
        break;

#define DEFINE(family, FORM, T, name)                             \
    static bool family##_##FORM##_##name(const struct call *call) \
    {                                                             \
        T *ivars = call->ivars;                                   \
        const T *values = call->values;                           \
        switch (call->scope) {                                    \
        family##_CASES(FORM, name)                                \
        default: return false;                                    \
        }                                                         \
        return true;                                              \
    }
#define LIST(family, FORM, T, name) CALLER(family, FORM, name)

#define SINGLE(...) APPLY(SINGLE, __VA_ARGS__)
#define MANY(...) APPLY(MANY, __VA_ARGS__)
#define OLD(...) APPLY(OLD, __VA_ARGS__)
#define CALLERS                                                    \
    BOTH_FORMS(ATOMIC_TYPES, MANY) SHORT_TYPES(SINGLE, TYPED)      \
    SHORT_TYPES(MANY, GENERIC)                                     \
    OLD_INTEGER_TYPES(OLD, TYPED) APPLY(UNTYPED, PLAIN, long, long)

#define APPLY DEFINE
CALLERS
#undef APPLY
#define APPLY LIST
static const struct caller callers[] = {CALLERS};
/* clang-format on */

enum { LENGTH = 5, TRIALS = 24 };

static bool compares(number found, int cmp, number value)
{
    long double a = creall(found);
    long double b = creall(value);
    if (a == b)
        return cmp == SHMEM_CMP_EQ || cmp == SHMEM_CMP_LE || cmp == SHMEM_CMP_GE;
    if (a < b)
        return cmp == SHMEM_CMP_NE || cmp == SHMEM_CMP_LE || cmp == SHMEM_CMP_LT;
    return cmp == SHMEM_CMP_NE || cmp == SHMEM_CMP_GE || cmp == SHMEM_CMP_GT;
}

/* The elements that a call looks at, and those of them that satisfy it, one bit each. */
struct truth {
    unsigned included, satisfied;
};

static struct truth find_truth(const struct type *type, const struct call *call)
{
    struct truth truth = {0, 0};
    bool single = call->scope < ALL;
    for (size_t i = 0; i < (single ? 1 : call->count); i++) {
        if (!single && call->status && call->status[i])
            continue;
        number value = type->load(call->values, call->scope >= ALL_VECTOR ? i : 0);
        truth.included |= 1U << i;
        if (compares(type->load(call->ivars, i), call->cmp, value))
            truth.satisfied |= 1U << i;
    }
    return truth;
}

static bool wants_all(enum scope scope)
{
    return scope <= ALL || scope == ALL_VECTOR;
}

static bool is_right(const struct call *call, struct truth truth)
{
    size_t answer = *call->answer;
    if (wants_all(call->scope))
        return call->blocks ? truth.satisfied == truth.included
                            : answer == (truth.satisfied == truth.included);
    if (call->scope == ANY || call->scope == ANY_VECTOR)
        return truth.satisfied ? answer < LENGTH && truth.satisfied >> answer & 1
                               : answer == SIZE_MAX;
    unsigned listed = 0;
    for (size_t i = 0; i < answer && i < LENGTH; i++)
        listed |= 1U << call->indices[i];
    return listed == truth.satisfied && answer == (size_t)__builtin_popcount(listed);
}

/* Returns whether the caller has this operation. */
static bool make_and_check(const struct caller *caller, struct call call)
{
    size_t indices[LENGTH] = {0};
    size_t answer = LENGTH + 1;
    call.indices = indices;
    call.answer = &answer;
    if (!caller->make(&call))
        return false;
    struct truth truth = find_truth(caller->type, &call);
    if (!is_right(&call, truth))
        FAIL("PE %d: %s %s %s with comparison %d gave %zu; of elements %#x, %#x satisfy it", me,
             caller->name, call.blocks ? "wait" : "test", names[call.scope], call.cmp, answer,
             truth.included, truth.satisfied);
    return true;
}

static void try_each_scope(const struct caller *caller, struct call call)
{
    for (call.scope = 0; call.scope < SCOPES; call.scope++) {
        if (call.scope == UNEQUAL && call.cmp != SHMEM_CMP_NE)
            continue;
        struct truth truth = find_truth(caller->type, &call);
        call.blocks = false;
        if (call.scope != UNEQUAL)
            make_and_check(caller, call);
        call.blocks = true;
        if (truth.satisfied == truth.included || (truth.satisfied && !wants_all(call.scope)))
            make_and_check(caller, call);
    }
}

/* Few values, so that some are equal; they differ in the lowest bit or in the sign bit. */
static number awkward_value(const struct type *type, uint64_t seed)
{
    return from_bits(type, (seed & 1) | (seed >> 1 & 1) << (8 * type->size - 1));
}

static void test_settled_values(const struct caller *caller, void *ivars)
{
    static const int comparisons[] = {SHMEM_CMP_EQ, SHMEM_CMP_NE, SHMEM_CMP_GT,
                                      SHMEM_CMP_GE, SHMEM_CMP_LT, SHMEM_CMP_LE};
    for (int trial = 0; trial < TRIALS; trial++) {
        uint64_t values[LENGTH];
        int status[LENGTH];
        for (size_t i = 0; i < LENGTH; i++) {
            uint64_t seed = mix(trial, i);
            caller->type->store(ivars, i, awkward_value(caller->type, seed));
            caller->type->store(values, i, awkward_value(caller->type, seed >> 2));
            /* Trial 1 excludes everything, and trial 2 has no elements. */
            status[i] = trial == 1 || seed >> 4 & 1 ? -trial : 0;
        }
        struct call call = {.ivars = ivars, .count = trial == 2 ? 0 : LENGTH, .values = values};
        call.status = trial % 2 ? status : NULL;
        for (size_t i = 0; i < COUNT(comparisons); i++) {
            call.cmp = comparisons[i];
            try_each_scope(caller, call);
        }
    }
}

static void wake_right_neighbour(const struct type *type, void *ivar)
{
    if (type->size == sizeof(uint64_t))
        shmem_uint64_atomic_set(ivar, UINT64_C(1) << 63, right);
    else if (type->size == sizeof(uint32_t))
        shmem_uint32_atomic_set(ivar, UINT32_C(1) << 31, right);
    else
        shmem_uint16_p(ivar, 1U << 15, right);
}

/* A change goes once round the ring for each kind of wait. */
static void test_changing_values(const struct caller *caller, uint64_t *ivars)
{
    static const uint64_t zero;
    memset(ivars, 0, SCOPES * sizeof *ivars);
    shmem_barrier_all();
    for (enum scope scope = 0; scope < SCOPES; scope++) {
        struct call call = {scope, true, &ivars[scope], 1, .cmp = SHMEM_CMP_NE, .values = &zero};
        if (me == 0)
            wake_right_neighbour(caller->type, call.ivars);
        if (make_and_check(caller, call))
            CHECK(caller->type->load(call.ivars, 0) != 0);
        if (me != 0)
            wake_right_neighbour(caller->type, call.ivars);
    }
    shmem_barrier_all();
}

static void test_callers(void *memory)
{
    for (size_t i = 0; i < COUNT(callers); i++) {
        test_settled_values(&callers[i], memory);
        test_changing_values(&callers[i], memory);
    }
}

int main(void)
{
    join_job();
    on_heap_and_statics(SCOPES * sizeof(uint64_t), test_callers);
    shmem_finalize();
    return 0;
}
