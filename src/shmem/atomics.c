/* Atomics and signals. All types of one size share their code: integers wrap round alike, and
 * floating-point numbers are only fetched and replaced. */
#include "base/word.h"
#include "shmem/device.h"
#include "shmem/polling.h"
#include "shmem/symmetric.h"
#include "shmem/type_of.h"

struct atomic {
    const char *call;
    shmem_ctx_t ctx;
    const void *address;
    size_t size;
    int pe;
    far_op op;
    uint64_t value;
    bool compares; /* with FAR_REPLACE: only if the element is `expected` */
    uint64_t expected;
    void *old; /* NULL, or of the element's type */
    const far_completion *completion;
};

static NOINLINE void by_core(const struct atomic *atomic)
{
    const char *call = atomic->call;
    struct route route = route_of(call, atomic->ctx, atomic->pe);
    bool reads = atomic->op == FAR_READ;
    struct place place = (reads ? place_to_read : place_of)(call, atomic->address, atomic->size);
    require_aligned(call, atomic->address, atomic->size);
    if (reads && !place.region) {
        copy_constant(call, atomic->old, atomic->address, atomic->size);
        return;
    }
    far_type type = integer_type(atomic->size, false);
    uint64_t operand;
    uint64_t expected;
    word_to(&operand, atomic->size, atomic->value);
    word_to(&expected, atomic->size, atomic->expected);
    if (atomic->compares)
        must(call, far_compare_swap(route.context, place.region, route.pe, place.offset, type,
                                    &expected, &operand, atomic->old, atomic->completion));
    else
        must(call, far_atomic(route.context, place.region, route.pe, place.offset, type, atomic->op,
                              &operand, atomic->old, atomic->completion));
}

/* Inlined with constant arguments, this shrinks to the look-up and one instruction. */
static ALWAYS_INLINE void carry_out(const char *call, shmem_ctx_t ctx, const void *address,
                                    size_t size, int pe, far_op op, uint64_t value, bool compares,
                                    uint64_t expected, void *old, const far_completion *completion)
{
    void *mapped;
    if (!find_element(ctx, address, size, pe, &mapped)) {
        struct command command = {.kind = COMMAND_ACCUMULATE,
                                  .type = (uint8_t)integer_type(size, false),
                                  .op = (uint8_t)op,
                                  .size = (uint16_t)size};
        if (old || compares || op == FAR_READ || !stream_word(ctx, address, pe, command, value))
            by_core(&(struct atomic){call, ctx, address, size, pe, op, value, compares, expected,
                                     old, completion});
    } else if (compares)
        word_to(old, size, word_compare_swap(mapped, size, expected, value, __ATOMIC_ACQ_REL));
    else if (old)
        word_to(old, size, word_apply(mapped, size, op, value, __ATOMIC_ACQ_REL));
    else if (op == FAR_REPLACE)
        word_store(mapped, size, value);
    else
        word_apply(mapped, size, op, value, __ATOMIC_ACQ_REL);

    if (!completion && (op == FAR_READ || (compares && word_from(old, size) != expected)) &&
        UNLIKELY(!face.table.polled_pes))
        polling_saw(call, address, word_from(old, size));
}

/* Expressions for use within a definition. */
#define BITS(element) word_from(&(element), sizeof(element))
#define UPDATE(at, op, value, old, completion) \
    carry_out(CALL, ctx, at, sizeof *(at), pe, op, value, false, 0, old, completion)
#define COMPARE_SWAP(old, completion)                                                             \
    carry_out(CALL, ctx, dest, sizeof *dest, pe, FAR_REPLACE, BITS(value), true, BITS(cond), old, \
              completion)

/* The forms of an atomic call. BLIND fetches nothing. D is DEFINE_TWINS or DEFINE_ALONE. */
#define BLIND(D, name, at, op, value, ...) \
    D(void, name, UPDATE(at, op, value, NULL, NULL), __VA_ARGS__, int pe)
#define FETCHING(D, name, T, at, op, value, ...) \
    D(T, name, T old; UPDATE(at, op, value, &old, NULL); return old, __VA_ARGS__, int pe)
#define COMPARING(D, name, T) \
    D(T, name, T old; COMPARE_SWAP(&old, NULL); return old, T * dest, T cond, T value, int pe)
#define FETCHING_AND_NBI(name, T, at, op, value, ...)           \
    FETCHING(DEFINE_TWINS, name, T, at, op, value, __VA_ARGS__) \
    DEFINE_TWINS(void, name##_nbi, require_buffer(CALL, fetch); \
                 UPDATE(at, op, value, fetch, FAR_BY_FLUSH), T * fetch, __VA_ARGS__, int pe)

#define DEFINE_UPDATE(N, suffix, T, op)                                              \
    BLIND(DEFINE_TWINS, N##_atomic##suffix, dest, op, BITS(value), T *dest, T value) \
    FETCHING_AND_NBI(N##_atomic_fetch##suffix, T, dest, op, BITS(value), T *dest, T value)

#define DEFINE_STANDARD(unused, N, T)                                            \
    DEFINE_UPDATE(N, _add, T, FAR_SUM)                                           \
    BLIND(DEFINE_TWINS, N##_atomic_inc, dest, FAR_SUM, 1, T *dest)               \
    FETCHING_AND_NBI(N##_atomic_fetch_inc, T, dest, FAR_SUM, 1, T *dest)         \
    COMPARING(DEFINE_TWINS, N##_atomic_compare_swap, T)                          \
    DEFINE_TWINS(void, N##_atomic_compare_swap_nbi, require_buffer(CALL, fetch); \
                 COMPARE_SWAP(fetch, FAR_BY_FLUSH), T * fetch, T * dest, T cond, T value, int pe)

#define DEFINE_EXTENDED(unused, N, T)                                                     \
    FETCHING_AND_NBI(N##_atomic_fetch, T, source, FAR_READ, 0, const T *source)           \
    BLIND(DEFINE_TWINS, N##_atomic_set, dest, FAR_REPLACE, BITS(value), T *dest, T value) \
    FETCHING_AND_NBI(N##_atomic_swap, T, dest, FAR_REPLACE, BITS(value), T *dest, T value)

#define DEFINE_BITWISE(unused, N, T)   \
    DEFINE_UPDATE(N, _and, T, FAR_AND) \
    DEFINE_UPDATE(N, _or, T, FAR_OR)   \
    DEFINE_UPDATE(N, _xor, T, FAR_XOR)

#define DEFINE_OLD_STANDARD(unused, N, T)                                             \
    BLIND(DEFINE_ALONE, N##_add, dest, FAR_SUM, BITS(value), T *dest, T value)        \
    FETCHING(DEFINE_ALONE, N##_fadd, T, dest, FAR_SUM, BITS(value), T *dest, T value) \
    BLIND(DEFINE_ALONE, N##_inc, dest, FAR_SUM, 1, T *dest)                           \
    FETCHING(DEFINE_ALONE, N##_finc, T, dest, FAR_SUM, 1, T *dest)                    \
    COMPARING(DEFINE_ALONE, N##_cswap, T)

#define DEFINE_OLD_EXTENDED(unused, N, T)                                          \
    FETCHING(DEFINE_ALONE, N##_fetch, T, source, FAR_READ, 0, const T *source)     \
    BLIND(DEFINE_ALONE, N##_set, dest, FAR_REPLACE, BITS(value), T *dest, T value) \
    FETCHING(DEFINE_ALONE, N##_swap, T, dest, FAR_REPLACE, BITS(value), T *dest, T value)

FAR_SHMEM_AMO_TYPES(DEFINE_STANDARD, )
FAR_SHMEM_EXTENDED_AMO_TYPES(DEFINE_EXTENDED, )
FAR_SHMEM_BITWISE_AMO_TYPES(DEFINE_BITWISE, )
FAR_SHMEM_OLD_AMO_TYPES(DEFINE_OLD_STANDARD, )
FAR_SHMEM_OLD_EXTENDED_AMO_TYPES(DEFINE_OLD_EXTENDED, )

BLIND(DEFINE_TWINS, _signal_add, sig_addr, FAR_SUM, signal, uint64_t *sig_addr, uint64_t signal)
BLIND(DEFINE_TWINS, _signal_set, sig_addr, FAR_REPLACE, signal, uint64_t *sig_addr, uint64_t signal)

DEFINE(uint64_t, _signal_fetch, const uint64_t *sig_addr)
{
    struct place place = place_of_elements(CALL, sig_addr, 1, sizeof *sig_addr);
    uint64_t value = own_word(CALL, place, sig_addr, sizeof *sig_addr);
    NOTICE(face.job, EVENT_WATCH, .source = sig_addr, .size = sizeof *sig_addr);
    polling_saw(CALL, sig_addr, value);
    return value;
}
