/* All that the MPI layer uses of the library beyond farside.h and base/. The layer is a separate
 * shared library and cannot link to hidden symbols, so all but the join is inline or in a table. */
#ifndef FARSIDE_JOB_FACE_H
#define FARSIDE_JOB_FACE_H

#include "boot/leaders.h"
#include "core/atomics_lock.h"
#include "core/observer.h"
#include "core/region.h"
#include "core/strides.h"
#include "core/ticket.h"
#include "memory/adopt/share.h"

/* Increment this when the table, or any structure that the layer reads, changes. */
enum { FACE_VERSION = 4 };

/* Like far_job_join, but the exchanges go through `leaders` instead of the all-gather. */
__attribute__((visibility("default"))) int
far_face_join(const far_job_options *options, const struct leaders *leaders, far_job **job);

/* The first field of far_job points to this. */
struct face_ops {
    int version;
    bool (*find_direct)(far_region *region, int rank, size_t offset, struct direct_range *range);
    int (*lock_attempt)(far_context *context, far_region *region, int rank, int mode);
    int (*lock_release)(far_context *context, far_region *region, int rank, int mode);
    int (*alloc_private)(size_t size, size_t alignment, void **memory);
    bool (*alloc_owns)(const void *address);
    /* Copies between local memory of any kinds, once the job has devices. */
    int (*copy_anywhere)(void *to, const void *from, size_t size);
    /* Like far_accumulate on each of at least one block. The caller has checked that the type has
     * the operation and that there are operands. No observer sees it. */
    int (*accumulate_strided)(far_context *context, far_region *region, int rank, size_t offset,
                              far_type type, far_op op, const void *operands, void *old,
                              const struct update_strides *strides,
                              const far_completion *completion);
    void (*stand_in)(far_job *job, int (*done)(void *argument), void *argument);
    void (*adopt_earned)(far_job *job);
    /* The same for at least one piece, whose local memory holds its operands. */
    int (*accumulate_list)(far_context *context, far_region *region, int rank, far_type type,
                           far_op op, const far_piece *pieces, size_t count,
                           const far_completion *completion);
    struct observer_calls observers;
};

/* NULL unless the job has an observer. */
static inline const struct observer_calls *face_observers(const far_job *job)
{
    return job->observer ? &job->ops->observers : NULL;
}

/* A counter that changes whenever polling makes progress. It is a hint, and orders nothing. */
static inline unsigned face_progress_count(const far_job *job)
{
    return atomic_load_explicit(&job->progress.moves, memory_order_relaxed);
}

/* These two answer for a member that far_region_query has been asked about. */
static inline bool face_maps_by_xpmem(const far_region *region, int rank)
{
    return region_has_slot(region, rank) && region_mapped_peer(region, rank)->by_xpmem;
}

/* The header that holds a member's locks, or NULL if it is not mapped. */
static inline struct region_header *face_header_of(const far_region *region, int rank)
{
    return region_has_slot(region, rank) ? region_mapped_peer(region, rank)->header : NULL;
}

#endif
