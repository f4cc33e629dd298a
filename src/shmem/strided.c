/* Strided puts and gets, of elements or of blocks. A stride may be zero or negative. */
#include "base/kernels.h"
#include "base/order.h"
#include "memory/cuda/copy.h"
#include "shmem/symmetric.h"

/* The blocks lie within `size` bytes, which start `before` bytes ahead of the first block. */
struct reach {
    size_t before, size;
};

/* Turns a stride of elements into one of bytes. */
static ALWAYS_INLINE struct reach scale(const char *call, ptrdiff_t *stride,
                                        const far_strides *strides, size_t element)
{
    ptrdiff_t distance;
    size_t size;
    if (strides->count == 1)
        *stride = 0;
    if (UNLIKELY(__builtin_mul_overflow(*stride, element, stride) ||
                 __builtin_mul_overflow(*stride, strides->count - 1, &distance)))
        die(call, "the strides and the count overflow");
    size_t before = distance < 0 ? -(size_t)distance : 0;
    if (UNLIKELY(__builtin_add_overflow(distance < 0 ? before : (size_t)distance, strides->block,
                                        &size)))
        size = SIZE_MAX;
    return (struct reach){before, size};
}

/* `strides` counts elements of `element` bytes. */
static ALWAYS_INLINE void transfer(const char *call, shmem_ctx_t ctx, const char *remote,
                                   void *local, far_strides strides, size_t element, int pe,
                                   bool is_put)
{
    if (UNLIKELY(strides.block == 0 || strides.count == 0)) {
        transfer_nothing(call, ctx, pe);
        return;
    }
    require_buffer(call, local);
    strides.block = bytes_of(strides.block, element);
    scale(call, &strides.local_stride, &strides, element);
    struct reach reach = scale(call, &strides.remote_stride, &strides, element);
    const void *lowest = (const void *)((uintptr_t)remote - reach.before);

    void *mapped;
    if (find_bytes(ctx, lowest, reach.size, pe, &mapped)) {
        char *first = (char *)mapped + reach.before;
        if (is_put) {
            copy_strided(first, strides.remote_stride, local, strides.local_stride, strides.block,
                         strides.count);
        } else {
            copy_strided(local, strides.local_stride, first, strides.remote_stride, strides.block,
                         strides.count);
            order_after_flag();
        }
        return;
    }
    struct route route = route_of(call, ctx, pe);
    struct place place = (is_put ? place_of : place_to_read)(call, lowest, reach.size);
    if (!place.region && is_on_device(local)) {
        must(call, device_copy(NULL, (struct copy){local, remote, strides.block, strides.count,
                                                   strides.local_stride, strides.remote_stride}));
        return;
    }
    if (!place.region) {
        copy_strided(local, strides.local_stride, remote, strides.remote_stride, strides.block,
                     strides.count);
        return;
    }
    size_t offset = place.offset + reach.before;
    if (is_put)
        must(call,
             far_put_strided(route.context, place.region, route.pe, offset, local, &strides, NULL));
    else
        must(call,
             far_get_strided(route.context, place.region, route.pe, offset, local, &strides, NULL));
}

static NOINLINE void put(shmem_ctx_t ctx, void *dest, const void *source, ptrdiff_t dst,
                         ptrdiff_t sst, size_t block, size_t count, size_t element, int pe,
                         const char *call)
{
    transfer(call, ctx, dest, (void *)source, (far_strides){block, count, sst, dst}, element, pe,
             true);
}

static NOINLINE void get(shmem_ctx_t ctx, void *dest, const void *source, ptrdiff_t dst,
                         ptrdiff_t sst, size_t block, size_t count, size_t element, int pe,
                         const char *call)
{
    transfer(call, ctx, source, dest, (far_strides){block, count, dst, sst}, element, pe, false);
}

#define DEFINE_STRIDED(elements, blocks, T, size, function)                                        \
    DEFINE_TWINS(void, elements, function(ctx, dest, source, dst, sst, 1, nelems, size, pe, CALL), \
                 T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe)    \
    DEFINE_TWINS(void, blocks,                                                                     \
                 function(ctx, dest, source, dst, sst, bsize, nblocks, size, pe, CALL), T *dest,   \
                 const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks,      \
                 int pe)

#define DEFINE_TYPED(unused, N, T)                         \
    DEFINE_STRIDED(N##_iput, N##_ibput, T, sizeof(T), put) \
    DEFINE_STRIDED(N##_iget, N##_ibget, T, sizeof(T), get)

#define DEFINE_SIZED(unused, bits)                                   \
    DEFINE_STRIDED(_iput##bits, _ibput##bits, void, (bits) / 8, put) \
    DEFINE_STRIDED(_iget##bits, _ibget##bits, void, (bits) / 8, get)

FAR_SHMEM_RMA_TYPES(DEFINE_TYPED, )
FAR_SHMEM_RMA_SIZES(DEFINE_SIZED, )
