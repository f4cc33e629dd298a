/* Attachments: the pieces of memory in a dynamic region. */
#ifndef FARSIDE_CORE_ATTACHMENT_H
#define FARSIDE_CORE_ATTACHMENT_H

#include "core/region.h"

int attachments_open(far_region *region);
void attachments_close(far_region *region);
int attachments_add(far_region *region, void *base, size_t size);
/* Calls `drain` once no command can find the memory, and before its pages may move. */
int attachments_remove(far_region *region, void *base,
                       void (*drain)(far_region *region, struct range bytes));
/* Calls share_earn for the attachment at `address`. */
void attachments_credit(far_region *region, size_t address, int64_t ns);

/* A read lock: this member cannot attach or detach memory while it is held. */
void attachments_lock(far_region *region);
bool attachments_try_lock(far_region *region);
void attachments_unlock(far_region *region);
/* These two need that lock. Adjacent attachments can cover a range together. */
bool attachments_cover(const far_region *region, size_t address, size_t size);
bool attachments_describe(const far_region *region, size_t address,
                          struct attachment_record *record);

/* Finds a neighbour's attachment among the few that its header shows. `header` may be NULL. */
bool attachments_read_published(const struct region_header *header, size_t address,
                                struct attachment_record *record);

/* The cache of other members' attachments. An entry is valid until its member's count of detaches
 * changes. */
bool attachments_recall(far_region *region, int rank, size_t address, uint64_t detaches,
                        struct span *span);
void attachments_learn(far_region *region, int rank, const struct attachment_record *record,
                       uint64_t detaches, size_t address, struct span *span);
/* The count of detaches cannot be read where a header is not mapped, so this stands in for it.
 * Incrementing it invalidates the member's entries. */
_Atomic uint64_t *attachments_generation(far_region *region, int rank);

#endif
