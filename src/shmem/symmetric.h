/* Translating a symmetric address to a local mapping, or else to a region and an offset. */
#ifndef FARSIDE_SHMEM_SYMMETRIC_H
#define FARSIDE_SHMEM_SYMMETRIC_H

#include "core/message.h"
#include "shmem/state.h"

/* Collective. Exposes the heap and `segment_count` static segments, and fills the tables. */
int symmetric_open(char *heap, size_t capacity, int segment_count);
/* Empties the tables. The regions end with the job. */
void symmetric_close(void);
/* Sets how many bytes of the heap may be accessed. */
void symmetric_set_heap_mark(size_t size);
/* Tells the observers of a block of the heap, or with no size that it is gone. */
void symmetric_notice_block(size_t offset, size_t size);
void symmetric_on_trim(bool begins);

struct place {
    far_region *region;
    size_t offset;
};

/* These end the job unless all the bytes are symmetric, and the elements aligned. */
struct place place_of(const char *call, const void *address, size_t size);
struct place place_of_elements(const char *call, const void *address, size_t count, size_t size);

/* A number for an address, the same on every PE. */
uint64_t symmetric_name(const char *call, const void *address);

/* Ends the job if the place is device memory. Calls that access it with the CPU check this
 * first. */
struct place require_host(const char *call, struct place place);

static inline void require_symmetric(const char *call, const void *address, size_t size)
{
    if (size)
        require_host(call, place_of(call, address, size));
}

/* Like place_of, but also accepts read-only data. The region is NULL if the data is the same on
 * every PE, so that the caller reads its own copy. */
struct place place_to_read(const char *call, const void *address, size_t size);
void require_aligned(const char *call, const void *address, size_t size);

/* For the source of a collective. No other PE needs its address, so private memory is only a
 * slip. */
void require_readable(const char *call, const void *address, size_t size);

/* The first arguments of an operation of the core. */
struct route {
    far_context *context;
    int pe;
};

struct route route_of(const char *call, shmem_ctx_t ctx, int pe);
/* A put or get of no elements, for which a PE out of range is only a slip. */
void transfer_nothing(const char *call, shmem_ctx_t ctx, int pe);

/* The fast path. If find_element or find_bytes returns false, the caller falls back on route_of and
 * place_of, which also report any error. */
static ALWAYS_INLINE bool find_element(shmem_ctx_t ctx, const void *address, size_t size, int pe,
                                       void **mapped)
{
    return LIKELY(far_shmem_find(&face.table, face.table.pes, address, size,
                                 far_shmem_world_pe(ctx, pe), mapped));
}

/* Tries to append a put or an update of an unmapped element to the context's stream of commands,
 * and returns whether it did. The caller sets the command's kind, type, operation and size. */
bool stream_word(shmem_ctx_t ctx, const void *address, int pe, struct command command,
                 uint64_t value);

static ALWAYS_INLINE bool span_holds(const struct far_shmem_span *span, const void *address,
                                     size_t size, void **mapped)
{
    size_t offset = (uintptr_t)address - span->start;
    size_t limit = __atomic_load_n(&span->size, __ATOMIC_RELAXED); /* as in far_shmem_in_span */
    if (offset >= limit || size > limit - offset)
        return false;
    *mapped = span->mapped + offset;
    return true;
}

static ALWAYS_INLINE bool find_bytes(shmem_ctx_t ctx, const void *address, size_t size, int pe,
                                     void **mapped)
{
    unsigned index = (unsigned)far_shmem_world_pe(ctx, pe);
    if (UNLIKELY(index >= face.table.pes))
        return false;
    const struct far_shmem_target *target = &face.table.targets[index];
    return LIKELY(span_holds(&target->heap, address, size, mapped)) ||
           LIKELY(span_holds(&target->statics, address, size, mapped));
}

#endif
