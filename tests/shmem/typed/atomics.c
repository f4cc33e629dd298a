/* Every atomic operation, of every type, in every form, the deprecated names included. */
#include "shmem/typed/types.h"

enum effect { FETCH, SET, COMPARE_SWAP, INC, ADD, AND, OR, XOR, EFFECTS };
/* What becomes of the old value. */
enum reply { NONE, NOW, LATER, REPLIES };
#define OPERATION(effect, reply) ((int)(effect)*REPLIES + (reply))
enum { OPERATIONS = EFFECTS * REPLIES };

static const char *const names[EFFECTS][REPLIES] = {
    {"", "fetch", "fetch_nbi"},
    {"set", "swap", "swap_nbi"},
    {"", "compare_swap", "compare_swap_nbi"},
    {"inc", "fetch_inc", "fetch_inc_nbi"},
    {"add", "fetch_add", "fetch_add_nbi"},
    {"and", "fetch_and", "fetch_and_nbi"},
    {"or", "fetch_or", "fetch_or_nbi"},
    {"xor", "fetch_xor", "fetch_xor_nbi"},
};

struct call {
    int operation;
    shmem_ctx_t ctx;
    void *old, *dest;
    const void *operands; /* the value, then the one to compare with */
    int pe;
};

/* clang-format off */
#define WITH_VALUE dest, operands[0], call->pe
#define WITH_BOTH dest, operands[1], operands[0], call->pe
#define FETCHING(FORM, name, effect, op, ...)                                    \
    case OPERATION(effect, NOW): *old = FORM(name, op, __VA_ARGS__); break;      \
    case OPERATION(effect, LATER): FORM(name, op##_nbi, old, __VA_ARGS__); break;
#define UPDATING(FORM, name, effect, op, ...)                                    \
    case OPERATION(effect, NONE): FORM(name, atomic_##op, __VA_ARGS__); break;   \
    FETCHING(FORM, name, effect, atomic_fetch_##op, __VA_ARGS__)

#define EXCHANGE_CASES(FORM, name)                                               \
    FETCHING(FORM, name, FETCH, atomic_fetch, dest, call->pe)             \
    FETCHING(FORM, name, SET, atomic_swap, WITH_VALUE)                           \
    case OPERATION(SET, NONE): FORM(name, atomic_set, WITH_VALUE); break;
#define ARITHMETIC_CASES(FORM, name)                                             \
    FETCHING(FORM, name, COMPARE_SWAP, atomic_compare_swap, WITH_BOTH)           \
    UPDATING(FORM, name, INC, inc, dest, call->pe)                               \
    UPDATING(FORM, name, ADD, add, WITH_VALUE)
#define BITWISE_CASES(FORM, name)                                                \
    UPDATING(FORM, name, AND, and, WITH_VALUE)                                   \
    UPDATING(FORM, name, OR, or, WITH_VALUE)                                     \
    UPDATING(FORM, name, XOR, xor, WITH_VALUE)
#define OLD_EXCHANGE_CASES(FORM, name)                                                   \
    case OPERATION(FETCH, NOW): *old = FORM(name, fetch, dest, call->pe); break;  \
    case OPERATION(SET, NOW): *old = FORM(name, swap, WITH_VALUE); break;                \
    case OPERATION(SET, NONE): FORM(name, set, WITH_VALUE); break;
#define OLD_ARITHMETIC_CASES(FORM, name)                                                 \
    case OPERATION(COMPARE_SWAP, NOW): *old = FORM(name, cswap, WITH_BOTH); break;       \
    case OPERATION(INC, NOW): *old = FORM(name, finc, dest, call->pe); break;            \
    case OPERATION(INC, NONE): FORM(name, inc, dest, call->pe); break;                   \
    case OPERATION(ADD, NOW): *old = FORM(name, fadd, WITH_VALUE); break;                \
    case OPERATION(ADD, NONE): FORM(name, add, WITH_VALUE); break;

#define DEFINE(family, FORM, T, name)                           \
    static bool family##_##FORM##_##name(const struct call *call) \
    {                                                           \
        T *old = call->old;                                     \
        T *dest = call->dest;                                   \
        const T *operands = call->operands;                     \
        switch (call->operation) {                              \
        family##_CASES(FORM, name)                              \
        default: return false;                                  \
        }                                                       \
        return true;                                            \
    }
#define LIST(family, FORM, T, name) CALLER(family, FORM, name)

#define EXCHANGE(...) APPLY(EXCHANGE, __VA_ARGS__)
#define ARITHMETIC(...) APPLY(ARITHMETIC, __VA_ARGS__)
#define BITWISE(...) APPLY(BITWISE, __VA_ARGS__)
#define OLD_EXCHANGE(...) APPLY(OLD_EXCHANGE, __VA_ARGS__)
#define OLD_ARITHMETIC(...) APPLY(OLD_ARITHMETIC, __VA_ARGS__)
#define CALLERS                                                                       \
    ALL_FORMS(ATOMIC_TYPES, EXCHANGE) ALL_FORMS(FLOAT_TYPES, EXCHANGE)                \
    ALL_FORMS(ATOMIC_TYPES, ARITHMETIC) ALL_FORMS(BITWISE_ATOMIC_TYPES, BITWISE)      \
    BOTH_FORMS(OLD_ATOMIC_TYPES, OLD_EXCHANGE) BOTH_FORMS(FLOAT_TYPES, OLD_EXCHANGE)  \
    BOTH_FORMS(OLD_ATOMIC_TYPES, OLD_ARITHMETIC)

#define APPLY DEFINE
CALLERS
#undef APPLY
#define APPLY LIST
static const struct caller callers[] = {CALLERS};
/* clang-format on */

/* Each operation is tried twice: a comparison succeeds the first time, and then fails. */
enum { TRIALS = 2 * OPERATIONS };

/* The target is the middle one of three elements. */
typedef uint64_t triple[3];

/* These leave a digit free, so that no sum overflows. */
static number first_value(const struct type *type, int pe, int trial)
{
    return sample(type, mix(pe, (size_t)trial), type->digits - 1);
}

static number operand(const struct type *type, int pe, int trial)
{
    return first_value(type, pe, TRIALS + trial);
}

static number outcome(const struct type *type, int trial, number old, number value)
{
    switch (trial % OPERATIONS / REPLIES) {
    case SET:
        return value;
    case COMPARE_SWAP:
        return trial < OPERATIONS ? value : old;
    case INC:
        return old + 1;
    case ADD:
        return old + value;
    case AND:
        return from_bits(type, to_bits(old) & to_bits(value));
    case OR:
        return from_bits(type, to_bits(old) | to_bits(value));
    case XOR:
        return from_bits(type, to_bits(old) ^ to_bits(value));
    default:
        return old;
    }
}

static void expect_middle(const struct caller *caller, int trial, const triple found, number wanted)
{
    const char *name = names[trial % OPERATIONS / REPLIES][trial % REPLIES];
    expect_untouched(caller, name, found, 0, 1);
    expect_number(caller, name, caller->type->load(found, 1), wanted);
    expect_untouched(caller, name, found, 2, 1);
}

static void store_operands(const struct type *type, int trial, void *operands)
{
    number comparand = first_value(type, right, trial);
    /* A near miss, which a comparison of half the width would take for a match. */
    if (trial >= OPERATIONS && type->kind != REAL)
        comparand = from_bits(type, to_bits(comparand) ^ UINT64_C(1) << (type->digits - 1));
    type->store(operands, 0, operand(type, me, trial));
    type->store(operands, 1, comparand);
}

static void test_caller(const struct caller *caller, struct route route, void *memory)
{
    const struct type *type = caller->type;
    triple *targets = memory;
    triple olds[TRIALS];
    bool made[TRIALS];

    memset(targets, UNTOUCHED, sizeof olds);
    memset(olds, UNTOUCHED, sizeof olds);
    for (int trial = 0; trial < TRIALS; trial++)
        type->store(targets[trial], 1, first_value(type, me, trial));
    shmem_barrier_all();

    for (int trial = 0; trial < TRIALS; trial++) {
        triple operands;
        store_operands(type, trial, operands);
        made[trial] = caller->make(
            &(struct call){trial % OPERATIONS, route.ctx, (char *)olds[trial] + type->size,
                           (char *)targets[trial] + type->size, operands, route.right});
    }
    shmem_ctx_quiet(route.ctx);
    shmem_sync_all();

    for (int trial = 0; trial < TRIALS; trial++) {
        if (!made[trial])
            continue;
        if (trial % REPLIES != NONE)
            expect_middle(caller, trial, olds[trial], first_value(type, right, trial));
        expect_middle(
            caller, trial, targets[trial],
            outcome(type, trial, first_value(type, me, trial), operand(type, left, trial)));
    }
}

static void test_callers(void *memory)
{
    on_each_route(callers, COUNT(callers), memory, test_caller);
}

int main(void)
{
    join_job();
    on_heap_and_statics(TRIALS * sizeof(triple), test_callers);
    shmem_finalize();
    return 0;
}
