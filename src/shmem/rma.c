/* Contiguous puts and gets, with or without a signal. */
#include "base/kernels.h"
#include "base/order.h"
#include "base/word.h"
#include "shmem/device.h"
#include "shmem/polling.h"
#include "shmem/symmetric.h"

static NOINLINE void put_by_core(shmem_ctx_t ctx, void *dest, const void *source, size_t size,
                                 int pe, const char *call, const far_completion *completion)
{
    if (size == 0) {
        transfer_nothing(call, ctx, pe);
        return;
    }
    struct route route = route_of(call, ctx, pe);
    struct place place = place_of(call, dest, size);
    require_buffer(call, source);
    must(call,
         far_put(route.context, place.region, route.pe, place.offset, source, size, completion));
}

static NOINLINE void get_by_core(shmem_ctx_t ctx, void *dest, const void *source, size_t size,
                                 int pe, const char *call, const far_completion *completion)
{
    if (size == 0) {
        transfer_nothing(call, ctx, pe);
        return;
    }
    struct route route = route_of(call, ctx, pe);
    require_buffer(call, dest);
    struct place place = place_to_read(call, source, size);
    if (!place.region) {
        copy_constant(call, dest, source, size);
        return;
    }
    must(call,
         far_get(route.context, place.region, route.pe, place.offset, dest, size, completion));
}

static ALWAYS_INLINE bool put_directly(shmem_ctx_t ctx, void *dest, const void *source, size_t size,
                                       int pe)
{
    void *mapped;
    if (UNLIKELY(!source || !find_bytes(ctx, dest, size, pe, &mapped)))
        return false;
    copy_bytes(mapped, source, size);
    return true;
}

static ALWAYS_INLINE bool get_directly(shmem_ctx_t ctx, void *dest, const void *source, size_t size,
                                       int pe)
{
    void *mapped;
    if (UNLIKELY(!dest || !find_bytes(ctx, source, size, pe, &mapped)))
        return false;
    copy_bytes(dest, mapped, size);
    /* What was read may be a flag. */
    order_after_flag();
    return true;
}

/* Six arguments fit in registers, so each typed call is a jump to one of these four. */
#define DEFINE_TRANSFER(name, verb, completion)                                             \
    static NOINLINE void name(shmem_ctx_t ctx, void *dest, const void *source, size_t size, \
                              int pe, const char *call)                                     \
    {                                                                                       \
        if (!verb##_directly(ctx, dest, source, size, pe))                                  \
            verb##_by_core(ctx, dest, source, size, pe, call, completion);                  \
    }

DEFINE_TRANSFER(put, put, NULL)
DEFINE_TRANSFER(get, get, NULL)
DEFINE_TRANSFER(put_nbi, put, FAR_BY_FLUSH)
DEFINE_TRANSFER(get_nbi, get, FAR_BY_FLUSH)

static NOINLINE void put_signal(shmem_ctx_t ctx, void *dest, const void *source, size_t size,
                                uint64_t *sig_addr, uint64_t value, int sig_op, int pe,
                                const char *call, const far_completion *completion)
{
    if (UNLIKELY(sig_op != SHMEM_SIGNAL_SET && sig_op != SHMEM_SIGNAL_ADD))
        die(call, "sig_op %d is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD", sig_op);
    void *mapped;
    if (find_element(ctx, sig_addr, sizeof *sig_addr, pe, &mapped) &&
        (size == 0 || put_directly(ctx, dest, source, size, pe))) {
        /* Release publishes the data to the acquire load of whoever waits for the signal. */
        if (sig_op == SHMEM_SIGNAL_SET)
            word_store(mapped, sizeof value, value);
        else
            __atomic_fetch_add((uint64_t *)mapped, value, __ATOMIC_RELEASE);
        return;
    }
    struct route route = route_of(call, ctx, pe);
    struct place flag = place_of_elements(call, sig_addr, 1, sizeof *sig_addr);
    far_signal signal = {flag.region, flag.offset,
                         sig_op == SHMEM_SIGNAL_SET ? FAR_REPLACE : FAR_SUM, value};
    struct place place = flag;
    if (size) {
        place = place_of(call, dest, size);
        require_buffer(call, source);
    }
    must(call, far_put_signal(route.context, place.region, route.pe, place.offset, source, size,
                              &signal, completion));
}

#define DEFINE_PLAIN(name, T, size, function)                                               \
    DEFINE_TWINS(void, name, function(ctx, dest, source, bytes_of(nelems, size), pe, CALL), \
                 T *dest, const T *source, size_t nelems, int pe)

#define DEFINE_SIGNALLING(name, T, size, completion)                                             \
    DEFINE_TWINS(void, name,                                                                     \
                 put_signal(ctx, dest, source, bytes_of(nelems, size), sig_addr, signal, sig_op, \
                            pe, CALL, completion),                                               \
                 T *dest, const T *source, size_t nelems, uint64_t *sig_addr, uint64_t signal,   \
                 int sig_op, int pe)

#define DEFINE_CONTIGUOUS(put_name, get_name, T, size)  \
    DEFINE_PLAIN(put_name, T, size, put)                \
    DEFINE_PLAIN(get_name, T, size, get)                \
    DEFINE_PLAIN(put_name##_nbi, T, size, put_nbi)      \
    DEFINE_PLAIN(get_name##_nbi, T, size, get_nbi)      \
    DEFINE_SIGNALLING(put_name##_signal, T, size, NULL) \
    DEFINE_SIGNALLING(put_name##_signal_nbi, T, size, FAR_BY_FLUSH)

#define DEFINE_TYPED(unused, N, T) DEFINE_CONTIGUOUS(N##_put, N##_get, T, sizeof(T))
#define DEFINE_SIZED(unused, bits) DEFINE_CONTIGUOUS(_put##bits, _get##bits, void, (bits) / 8)
FAR_SHMEM_RMA_TYPES(DEFINE_TYPED, )
FAR_SHMEM_RMA_SIZES(DEFINE_SIZED, )
DEFINE_CONTIGUOUS(_putmem, _getmem, void, 1)

static NOINLINE void put_word_slowly(shmem_ctx_t ctx, void *dest, uint64_t value, size_t size,
                                     int pe, const char *call)
{
    uint64_t element;
    if (stream_word(ctx, dest, pe, (struct command){.kind = COMMAND_PUT, .size = (uint16_t)size},
                    value))
        return;
    word_to(&element, size, value);
    put(ctx, dest, &element, size, pe, call);
}

static NOINLINE uint64_t get_word_slowly(shmem_ctx_t ctx, const void *source, size_t size, int pe,
                                         const char *call)
{
    uint64_t element;
    get(ctx, &element, source, size, pe, call);
    return word_from(&element, size);
}

static ALWAYS_INLINE void put_element(shmem_ctx_t ctx, void *dest, const void *value, size_t size,
                                      int pe, const char *call)
{
    void *mapped;
    if (size > sizeof(uint64_t))
        put(ctx, dest, value, size, pe, call);
    else if (find_element(ctx, dest, size, pe, &mapped))
        word_store(mapped, size, word_from(value, size));
    else
        put_word_slowly(ctx, dest, word_from(value, size), size, pe, call);
}

static ALWAYS_INLINE void get_element(shmem_ctx_t ctx, void *value, const void *source, size_t size,
                                      int pe, const char *call)
{
    void *mapped;
    if (size > sizeof(uint64_t))
        get(ctx, value, source, size, pe, call);
    else if (find_element(ctx, source, size, pe, &mapped))
        word_to(value, size, word_load(mapped, size));
    else
        word_to(value, size, get_word_slowly(ctx, source, size, pe, call));
    if (UNLIKELY(!face.table.polled_pes))
        polling_got(call, source, word_from(value, min_size(size, sizeof(uint64_t))));
}

#define DEFINE_SINGLE(unused, N, T)                                                            \
    DEFINE_TWINS(void, N##_p, put_element(ctx, dest, &value, sizeof value, pe, CALL), T *dest, \
                 T value, int pe)                                                              \
    DEFINE_TWINS(T, N##_g, T value; get_element(ctx, &value, source, sizeof value, pe, CALL);  \
                 return value, const T *source, int pe)

FAR_SHMEM_RMA_TYPES(DEFINE_SINGLE, )
