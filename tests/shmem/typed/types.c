/* Elements as numbers, and the loops over memory, contexts and groups that typed tests share. */
#include "shmem/typed/types.h"
#include <complex.h>
#include <float.h>

#define IS_SIGNED(T) ((long double)(T)(-1) < 0)
#define KIND(T)                         \
    _Generic((T)0, float                \
             : REAL, double             \
             : REAL, long double        \
             : REAL, float _Complex     \
             : COMPLEX, double _Complex \
             : COMPLEX, default         \
             : IS_SIGNED(T) ? SIGNED : UNSIGNED)
#define DIGITS(T)                                             \
    _Generic((T)0, float                                      \
             : FLT_MANT_DIG, double                           \
             : DBL_MANT_DIG, long double : 63, float _Complex \
             : FLT_MANT_DIG, double _Complex                  \
             : DBL_MANT_DIG, default : 8 * (int)sizeof(T) - IS_SIGNED(T))

#define DEFINE_TYPE(FORM, T, name)                                    \
    static number load_##name(const void *array, size_t index)        \
    {                                                                 \
        return (number)((const T *)array)[index];                     \
    }                                                                 \
    static void store_##name(void *array, size_t index, number value) \
    {                                                                 \
        ((T *)array)[index] = (T)value;                               \
    }                                                                 \
    const struct type type_##name = {sizeof(T), KIND(T), DIGITS(T), load_##name, store_##name};
ALL_TYPES(DEFINE_TYPE, )

static long double real_sample(const struct type *type, uint64_t seed, int digits)
{
    long double value = (long double)(seed >> (64 - digits));
    if (type->kind != UNSIGNED && mix(0, seed) % 2)
        value = -value;
    /* A fraction shows up any detour through an integer. */
    return type->kind >= REAL ? value / 4 : value;
}

number sample(const struct type *type, uint64_t seed, int digits)
{
    number value = real_sample(type, seed, digits);
    return type->kind == COMPLEX ? value + I * real_sample(type, mix(1, seed), digits) : value;
}

number datum(const struct type *type, int pe, size_t index)
{
    return sample(type, mix(pe, index), type->digits);
}

void fill_with_data(const struct type *type, void *array, size_t count)
{
    for (size_t i = 0; i < count; i++)
        type->store(array, i, datum(type, me, i));
}

uint64_t to_bits(number value)
{
    return creall(value) < 0 ? (uint64_t)(int64_t)creall(value) : (uint64_t)creall(value);
}

number from_bits(const struct type *type, uint64_t bits)
{
    size_t spare = 64 - 8 * type->size;
    if (type->kind == SIGNED)
        return (number)((int64_t)(bits << spare) >> spare);
    return (number)(bits << spare >> spare);
}

void expect_number(const struct caller *caller, const char *operation, number found, number wanted)
{
    if (found != wanted)
        FAIL("PE %d: %s %s gave %.21Lg%+Lgi, not %.21Lg%+Lgi", me, caller->name, operation,
             creall(found), cimagl(found), creall(wanted), cimagl(wanted));
}

void expect_untouched(const struct caller *caller, const char *operation, const void *array,
                      size_t first, size_t count)
{
    size_t size = caller->type->size;
    if (!all_bytes_are((const char *)array + first * size, count * size, UNTOUCHED))
        FAIL("PE %d: %s %s wrote among the %zu elements from %zu", me, caller->name, operation,
             count, first);
}

void on_heap_and_statics(size_t bytes, void (*test)(void *memory))
{
    static _Alignas(max_align_t) char statics[STATIC_ROOM];
    CHECK(bytes <= sizeof statics);
    void *heap = symmetric(bytes);
    test(heap);
    test(statics);
    shmem_free(heap);
}

void on_each_route(const struct caller *callers, size_t count, void *memory,
                   void (*test)(const struct caller *, struct route, void *memory))
{
    struct route routes[] = {{SHMEM_CTX_DEFAULT, right},
                             {SHMEM_CTX_INVALID, right},
                             {SHMEM_CTX_INVALID, pes - 1 - right}};
    shmem_team_t reversed = reversed_team();
    CHECK_EQUAL(shmem_ctx_create(SHMEM_CTX_PRIVATE, &routes[1].ctx), 0);
    CHECK_EQUAL(shmem_team_create_ctx(reversed, 0, &routes[2].ctx), 0);
    for (size_t i = 0; i < count; i++) {
        size_t usable = strstr(callers[i].name, "_CTX") ? COUNT(routes) : 1;
        for (size_t route = 0; route < usable; route++)
            test(&callers[i], routes[route], memory);
    }
    shmem_ctx_destroy(routes[1].ctx);
    shmem_team_destroy(reversed);
}

int member_pe(const struct group *group, int rank)
{
    return group->start + (rank << group->log_stride);
}

void on_each_group(const struct caller *callers, size_t count, void *memory,
                   void (*test)(const struct caller *, const struct group *, void *memory))
{
    struct group all = {SHMEM_TEAM_WORLD, 0, 0, pes, me};
    struct group odd = {SHMEM_TEAM_INVALID, 1, 1, pes / 2, me % 2 ? me / 2 : -1};
    if (odd.size > 0)
        CHECK_EQUAL(shmem_team_split_strided(all.team, 1, 2, odd.size, NULL, 0, &odd.team), 0);
    for (size_t i = 0; i < count; i++) {
        test(&callers[i], &all, memory);
        if (odd.size > 0)
            test(&callers[i], &odd, memory);
    }
    shmem_team_destroy(odd.team);
}

void reset_sync(long *sync)
{
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++)
        sync[i] = SHMEM_SYNC_VALUE;
}

void expect_sync_restored(const long *sync)
{
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++)
        CHECK_EQUAL(sync[i], SHMEM_SYNC_VALUE);
}
