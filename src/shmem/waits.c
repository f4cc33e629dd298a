/* Waiting for this PE's own variables, and testing them. */
#include "base/word.h"
#include "progress/wait.h"
#include "shmem/device.h"
#include "shmem/polling.h"
#include "shmem/symmetric.h"

enum { BELOW = 1, EQUAL = 2, ABOVE = 4 };

/* How variables of one type are compared. */
struct comparison {
    size_t size;
    uint64_t sign_bit; /* flipping it makes signed numbers compare as unsigned ones */
    unsigned accepted; /* BELOW, EQUAL and ABOVE bits */
};

static ALWAYS_INLINE struct comparison comparison_of(const char *call, int cmp, size_t size,
                                                     bool is_signed)
{
    static const uint8_t accepted[] = {[SHMEM_CMP_EQ] = EQUAL, [SHMEM_CMP_NE] = BELOW | ABOVE,
                                       [SHMEM_CMP_LT] = BELOW, [SHMEM_CMP_LE] = BELOW | EQUAL,
                                       [SHMEM_CMP_GT] = ABOVE, [SHMEM_CMP_GE] = ABOVE | EQUAL};
    if (UNLIKELY((size_t)cmp >= COUNT_OF(accepted) || !accepted[cmp]))
        die(call, "cmp %d is no SHMEM_CMP_ comparison", cmp);
    return (struct comparison){size, (uint64_t)is_signed << (size * 8 - 1), accepted[cmp]};
}

static ALWAYS_INLINE bool accepts(struct comparison comparison, uint64_t seen, uint64_t value)
{
    seen ^= comparison.sign_bit;
    value ^= comparison.sign_bit;
    return comparison.accepted >> ((seen >= value) + (seen > value)) & 1;
}

#define AWAIT(call, variables, bytes, condition)                                                  \
    do {                                                                                          \
        int status_;                                                                              \
        struct observation watch_;                                                                \
        bool is_observed_ = observer_is_due(face.job);                                            \
        if (is_observed_) {                                                                       \
            watch_.event = (struct event){EVENT_WATCH, .source = (variables), .size = (bytes)};   \
            observer_begin(face.job, &watch_);                                                    \
        }                                                                                         \
        WAIT_UNTIL(status_, condition, .job = face.job, .what = (call), .team = face.world.core); \
        must(call, is_observed_ ? observer_end(face.job, &watch_, status_) : status_);            \
    } while (0)

#define AWAIT_SET(set, condition) \
    AWAIT((set)->call, (set)->ivars, (set)->count *(set)->size, condition)

/* Ends a test of the `size` bytes at `variables`. */
static ALWAYS_INLINE bool tested(const char *call, const void *variables, size_t size, bool is_met)
{
    if (is_met)
        NOTICE(face.job, EVENT_WATCH, .source = variables, .size = size);
    else
        polling_missed(call);
    return is_met;
}

/* ---- One variable ---- */

static NOINLINE uint64_t wait_for_one(const char *call, const void *ivar, int cmp, uint64_t value,
                                      size_t size, bool is_signed)
{
    struct place place = place_of_elements(call, ivar, 1, size);
    struct comparison comparison = comparison_of(call, cmp, size, is_signed);
    uint64_t seen;
    AWAIT(call, ivar, size, accepts(comparison, seen = own_word(call, place, ivar, size), value));
    return seen;
}

static NOINLINE int test_one(const char *call, const void *ivar, int cmp, uint64_t value,
                             size_t size, bool is_signed)
{
    struct place place = place_of_elements(call, ivar, 1, size);
    return tested(call, ivar, size,
                  accepts(comparison_of(call, cmp, size, is_signed),
                          own_word(call, place, ivar, size), value));
}

#define IS_SIGNED(T) ((T)-1 < (T)1)
#define ON_ONE(function, T, cmp) \
    function(CALL, ivar, cmp, word_from(&cmp_value, sizeof(T)), sizeof(T), IS_SIGNED(T))

#define DEFINE_WAIT_UNTIL(N, T)                                 \
    DEFINE(void, N##_wait_until, T *ivar, int cmp, T cmp_value) \
    {                                                           \
        ON_ONE(wait_for_one, T, cmp);                           \
    }

#define DEFINE_ONE(unused, N, T)                         \
    DEFINE_WAIT_UNTIL(N, T)                              \
    DEFINE(int, N##_test, T *ivar, int cmp, T cmp_value) \
    {                                                    \
        return ON_ONE(test_one, T, cmp);                 \
    }

#define DEFINE_OLD_WAIT(unused, N, T)            \
    DEFINE(void, N##_wait, T *ivar, T cmp_value) \
    {                                            \
        ON_ONE(wait_for_one, T, SHMEM_CMP_NE);   \
    }

FAR_SHMEM_WAIT_TYPES(DEFINE_ONE, )
FAR_SHMEM_OLD_INTEGER_TYPES(DEFINE_OLD_WAIT, )
DEFINE_WAIT_UNTIL(, long)
DEFINE_OLD_WAIT(, , long)

DEFINE(uint64_t, _signal_wait_until, uint64_t *sig_addr, int cmp, uint64_t cmp_value)
{
    return wait_for_one(CALL, sig_addr, cmp, cmp_value, sizeof cmp_value, false);
}

/* ---- Sets of variables ---- */

struct set {
    const char *call;
    const void *ivars;
    size_t count;
    const int *status;
    int cmp;
    const void *values;
    bool value_each; /* or else one value for all */
    size_t size;
    bool is_signed;
    size_t *indices;
    struct comparison comparison;
};

static bool is_member(const struct set *set, size_t i)
{
    return !set->status || set->status[i] == 0;
}

/* Returns false if the set has no members. */
static bool open_set(struct set *set)
{
    require_job(set->call);
    set->comparison = comparison_of(set->call, set->cmp, set->size, set->is_signed);
    if (set->count == 0)
        return false;
    require_host(set->call, place_of_elements(set->call, set->ivars, set->count, set->size));
    require_buffer(set->call, set->values);
    size_t i = 0;
    while (i < set->count && !is_member(set, i))
        i++;
    return i < set->count;
}

static ALWAYS_INLINE bool is_satisfied(const struct set *set, size_t i)
{
    size_t offset = i * set->size;
    const char *value = (const char *)set->values + (set->value_each ? offset : 0);
    return accepts(set->comparison, word_load((const char *)set->ivars + offset, set->size),
                   word_from(value, set->size));
}

/* The first member from `i` on that is not satisfied, or else the count. */
static size_t find_unsatisfied(const struct set *set, size_t i)
{
    while (i < set->count && (!is_member(set, i) || is_satisfied(set, i)))
        i++;
    return i;
}

/* The standard requires that repeated calls eventually return every satisfied member. A random
 * start ensures that, however calls on different sets are interleaved. */
static size_t find_any(const struct set *set)
{
    static FAST_THREAD_LOCAL uint64_t random;
    random = random * UINT64_C(6364136223846793005) + 1;
    size_t i = (random ^ random >> 32) % set->count;
    for (size_t left = set->count; left > 0; left--) {
        if (is_member(set, i) && is_satisfied(set, i))
            return i;
        i = i + 1 < set->count ? i + 1 : 0;
    }
    return SIZE_MAX;
}

static size_t find_some(const struct set *set)
{
    require_buffer(set->call, set->indices);
    size_t found = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (is_member(set, i) && is_satisfied(set, i))
            set->indices[found++] = i;
    }
    return found;
}

static NOINLINE void wait_until_all(struct set *set)
{
    size_t next = 0;
    if (open_set(set))
        AWAIT_SET(set, (next = find_unsatisfied(set, next)) == set->count);
}

static NOINLINE size_t wait_until_any(struct set *set)
{
    size_t index = SIZE_MAX;
    if (open_set(set))
        AWAIT_SET(set, (index = find_any(set)) != SIZE_MAX);
    return index;
}

static NOINLINE size_t wait_until_some(struct set *set)
{
    size_t found = 0;
    if (open_set(set))
        AWAIT_SET(set, (found = find_some(set)) > 0);
    return found;
}

static NOINLINE int test_all(struct set *set)
{
    return !open_set(set) || tested(set->call, set->ivars, set->count * set->size,
                                    find_unsatisfied(set, 0) == set->count);
}

static NOINLINE size_t test_any(struct set *set)
{
    size_t index = open_set(set) ? find_any(set) : SIZE_MAX;
    tested(set->call, set->ivars, set->count * set->size, index != SIZE_MAX);
    return index;
}

static NOINLINE size_t test_some(struct set *set)
{
    size_t found = open_set(set) ? find_some(set) : 0;
    tested(set->call, set->ivars, set->count * set->size, found > 0);
    return found;
}

#define SET(T, values, value_each, indices) \
    (&(struct set){CALL,                    \
                   ivars,                   \
                   nelems,                  \
                   status,                  \
                   cmp,                     \
                   values,                  \
                   value_each,              \
                   sizeof(T),               \
                   IS_SIGNED(T),            \
                   indices,                 \
                   {0}})

/* The form with one value and the vector form. The last arguments are the middle parameters. */
#define DEFINE_FORMS(result, finish, N, T, function, indices, ...)                             \
    DEFINE(result, N##_##function, T *ivars, size_t nelems, __VA_ARGS__, int cmp, T cmp_value) \
    {                                                                                          \
        finish function(SET(T, &cmp_value, false, indices));                                   \
    }                                                                                          \
    DEFINE(result, N##_##function##_vector, T *ivars, size_t nelems, __VA_ARGS__, int cmp,     \
           const T *cmp_values)                                                                \
    {                                                                                          \
        finish function(SET(T, cmp_values, true, indices));                                    \
    }

#define DEFINE_SETS(unused, N, T)                                                  \
    DEFINE_FORMS(void, , N, T, wait_until_all, NULL, const int *status)            \
    DEFINE_FORMS(size_t, return, N, T, wait_until_any, NULL, const int *status)    \
    DEFINE_FORMS(size_t, return, N, T, wait_until_some, indices, size_t * indices, \
                 const int *status)                                                \
    DEFINE_FORMS(int, return, N, T, test_all, NULL, const int *status)             \
    DEFINE_FORMS(size_t, return, N, T, test_any, NULL, const int *status)          \
    DEFINE_FORMS(size_t, return, N, T, test_some, indices, size_t * indices, const int *status)

FAR_SHMEM_AMO_TYPES(DEFINE_SETS, )
