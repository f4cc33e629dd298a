/* Long and strided copies. */
#include "base/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <stdatomic.h>

/* Two ranges of sizes can be copied faster than by memmove: data in the L1 cache, for which glibc
 * already uses `rep movsb`, and data beyond the L2 cache, for which it no longer does. */
enum { LINE = 64, LEAST_BY_LINES = 1024, MOST_BY_LINES = 16384, LEAST_BY_STRING = 512 * 1024 };

__attribute__((target("avx512f"))) static void copy_by_lines(char *to, const char *from,
                                                             size_t size)
{
    typedef char line __attribute__((vector_size(LINE), aligned(1), may_alias));
    size_t last = size - LINE;
    *(line *)to = *(const line *)from;
#pragma GCC unroll 4
    for (size_t at = LINE - (uintptr_t)to % LINE; at < last; at += LINE)
        *(line *)(to + at) = *(const line *)(from + at);
    *(line *)(to + last) = *(const line *)(from + last);
}

static void copy_by_string(void *to, const void *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

/* Between addresses that are aligned differently, `rep movsb` can be very slow before Zen 5. The
 * answer is kept, because a hypervisor traps each question. */
static bool string_takes_any_alignment(void)
{
    enum { ZEN_5_EXTENDED_FAMILY = 0xb };
    static _Atomic unsigned known; /* relaxed: all threads store the same */
    unsigned signature = atomic_load_explicit(&known, memory_order_relaxed);
    if (signature == 0) {
        unsigned others[3];
        __cpuid(1, signature, others[0], others[1], others[2]);
        atomic_store_explicit(&known, signature, memory_order_relaxed);
    }
    return __builtin_cpu_is("amd") && (signature >> 20 & 0xff) >= ZEN_5_EXTENDED_FAMILY;
}

static bool copied_by_own_means(void *to, const void *from, size_t size)
{
    uintptr_t apart = (uintptr_t)to - (uintptr_t)from;
    if (size < LEAST_BY_LINES || kernels_in_use != SET_AVX512 || apart < size || -apart < size)
        return false;
    if (size <= MOST_BY_LINES)
        copy_by_lines(to, from, size);
    else if (size >= LEAST_BY_STRING && (apart % LINE == 0 || string_takes_any_alignment()))
        copy_by_string(to, from, size);
    else
        return false;
    return true;
}
#endif

void copy_long(void *to, const void *from, size_t size)
{
#if defined(__x86_64__)
    if (copied_by_own_means(to, from, size))
        return;
#endif
    memmove(to, from, size);
}

/* Inlined for each common `block`, which then becomes one load and one store. */
static ALWAYS_INLINE void copy_blocks(char *to, ptrdiff_t to_stride, const char *from,
                                      ptrdiff_t from_stride, size_t block, size_t count)
{
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        copy_bytes(to + i * to_stride, from + i * from_stride, block);
}

/* For a `block` of `half` to twice `half` bytes, which two moves of a constant size cover. */
static ALWAYS_INLINE void copy_block_ends(char *to, ptrdiff_t to_stride, const char *from,
                                          ptrdiff_t from_stride, size_t block, size_t count,
                                          size_t half)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        char first[32];
        char last[32];
        memcpy(first, from + i * from_stride, half);
        memcpy(last, from + i * from_stride + block - half, half);
        memcpy(to + i * to_stride, first, half);
        memcpy(to + i * to_stride + block - half, last, half);
    }
}

void copy_strided(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride,
                  size_t block, size_t count)
{
    if (to_stride == (ptrdiff_t)block && from_stride == (ptrdiff_t)block)
        copy_bytes(to, from, block * count);
    else if (block == 8)
        copy_blocks(to, to_stride, from, from_stride, 8, count);
    else if (block == 4)
        copy_blocks(to, to_stride, from, from_stride, 4, count);
    else if (block == 16)
        copy_blocks(to, to_stride, from, from_stride, 16, count);
    else if (block == 2)
        copy_blocks(to, to_stride, from, from_stride, 2, count);
    else if (block == 1)
        copy_blocks(to, to_stride, from, from_stride, 1, count);
    else if (block > 16 && block <= 32)
        copy_block_ends(to, to_stride, from, from_stride, block, count, 16);
    else if (block > 32 && block <= 64)
        copy_block_ends(to, to_stride, from, from_stride, block, count, 32);
    else if (block != 0)
        copy_blocks(to, to_stride, from, from_stride, block, count);
}
