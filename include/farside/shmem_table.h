/* Part of shmem.h: the table that tells where each PE's symmetric memory is mapped here.
 * Programs have these layouts compiled into them, so they never change. */
#ifndef FARSIDE_SHMEM_TABLE_H
#define FARSIDE_SHMEM_TABLE_H

/* The `size` bytes at the symmetric address `start` are at `mapped`. All are multiples of 8. */
struct far_shmem_span {
    uintptr_t start;
    size_t size;
    char *mapped;
};

struct far_shmem_target {
    struct far_shmem_span heap, statics;
    uintptr_t reserved[2];
};

struct __attribute__((__aligned__(64))) far_shmem_table {
    struct far_shmem_target *targets;
    unsigned pes;        /* zero sends every call into the library */
    unsigned polled_pes; /* the same, for the calls that programs spin on */
    uintptr_t reserved[6];
};

/* The start of a context. Its PE i, if that is below `pes`, is the world's first + i * step. */
struct far_shmem_ctx {
    int first, step;
    unsigned pes;
};

extern __attribute__((__visibility__("default"))) struct far_shmem_table far_shmem_inline_table;

#define FAR_SHMEM_HELPER extern __inline__ __attribute__((__gnu_inline__, __always_inline__))

/* The PE's number in the world, or -1 if the library has to work it out. */
FAR_SHMEM_HELPER int far_shmem_world_pe(shmem_ctx_t ctx, int pe)
{
    if (ctx == SHMEM_CTX_DEFAULT)
        return pe;
    if (__builtin_expect(ctx == SHMEM_CTX_INVALID || (unsigned)pe >= ctx->pes, 0))
        return -1;
    return ctx->first + pe * ctx->step;
}

FAR_SHMEM_HELPER int far_shmem_in_span(const struct far_shmem_span *span, const void *address,
                                       void **mapped)
{
    size_t far_offset = (uintptr_t)address - span->start;
    /* Relaxed: whoever has an address in a new block was ordered after its allocation. */
    if (far_offset >= __atomic_load_n(&span->size, __ATOMIC_RELAXED))
        return 0;
    *mapped = span->mapped + far_offset;
    return 1;
}

/* Finds an element of 1, 2, 4 or 8 bytes, if it is aligned and mapped here. */
FAR_SHMEM_HELPER int far_shmem_find(const struct far_shmem_table *table, unsigned pes,
                                    const void *address, size_t size, int pe, void **mapped)
{
    const struct far_shmem_target *far_target;
    if (__builtin_expect((unsigned)pe >= pes || ((uintptr_t)address & (size - 1)) != 0, 0))
        return 0;
    far_target = &table->targets[(unsigned)pe];
    return __builtin_expect(far_shmem_in_span(&far_target->heap, address, mapped), 1) ||
           __builtin_expect(far_shmem_in_span(&far_target->statics, address, mapped), 1);
}

#endif
