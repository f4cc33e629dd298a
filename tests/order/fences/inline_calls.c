/* Each inline call of shmem.h in a function of its own, so that its machine code can be read. */
#include <shmem.h>

#define SPREAD(...) __VA_ARGS__
#define CALL(result, finish, name, parameters, arguments)                     \
    result inline_shmem##name(SPREAD parameters, int pe)                      \
    {                                                                         \
        finish shmem##name(SPREAD arguments, pe);                             \
    }                                                                         \
    result inline_shmem_ctx##name(shmem_ctx_t ctx, SPREAD parameters, int pe) \
    {                                                                         \
        finish shmem_ctx##name(ctx, SPREAD arguments, pe);                    \
    }

#define WRITE(name, T) CALL(void, , name, (T * at, T value), (at, value))
#define READ(name, T) CALL(T, return, name, (T * at), (at))
#define EXCHANGE(name, T) CALL(T, return, name, (T * at, T value), (at, value))
#define COPY(name, T) CALL(void, , name, (T * to, T * from), (to, from, 1))
#define UPDATE(N, op, T) WRITE(N##_atomic##op, T) EXCHANGE(N##_atomic_fetch##op, T)

#define SCALAR(N, T) WRITE(N##_p, T) READ(N##_g, T)
#define WORD(N, T)       \
    SCALAR(N, T)         \
    COPY(N##_put, T)     \
    COPY(N##_put_nbi, T) \
    COPY(N##_get_nbi, T) \
    COPY(N##_get, T) WRITE(N##_atomic_set, T) READ(N##_atomic_fetch, T) EXCHANGE(N##_atomic_swap, T)
#define INTEGER(N, T)                            \
    WORD(N, T)                                   \
    UPDATE(N, _add, T)                           \
    UPDATE(N, _and, T)                           \
    UPDATE(N, _or, T)                            \
    UPDATE(N, _xor, T)                           \
    CALL(void, , N##_atomic_inc, (T * at), (at)) \
    READ(N##_atomic_fetch_inc, T)                \
    CALL(T, return, N##_atomic_compare_swap, (T * at, T expected, T value), (at, expected, value))

/* One type of each width and kind. */
SCALAR(_uint8, uint8_t)
SCALAR(_uint16, uint16_t)
INTEGER(_uint32, uint32_t)
INTEGER(_uint64, uint64_t)
WORD(_float, float)
WORD(_double, double)
