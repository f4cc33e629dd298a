/* Device memory in a region. Nothing of it is ever direct in the sense of the rest of the core,
 * whose pointers the processor follows: a neighbour's is mapped for copies and kernels only. */
#ifndef FARSIDE_CORE_DEVICE_REGION_H
#define FARSIDE_CORE_DEVICE_REGION_H

#include "core/region.h"
#include "memory/device.h"

/* For a region that has device memory at any member, in a process that has a device. */
struct device_views {
    struct device *device; /* the one that they are mapped for */
    struct {
        char *pointer;
        struct device_mapping *mapping; /* NULL for this member's own */
    } of[];
};

/* Before a region is made: finds out whether the program uses a GPU. If so, no operation of any
 * job takes the quick path any more, since any buffer may be a device's. */
int regions_notice_devices(far_job *job, bool is_wanted, const void *base);
/* The same for a program that says so. */
int jobs_require_devices(void);
void region_leave_quick_path(far_region *region);

/* In place of the host's ways to come by this member's part. */
int region_allocate_on_device(far_region *region, size_t size);
int region_expose_on_device(far_region *region, void *base, size_t size);

/* Collective, once the targets are known. What cannot be mapped goes by its member's agent. */
int region_map_devices(far_region *region);
/* Finishes what streams and kernels have asked for, and unmaps. No member may free its memory
 * before all have done this. Returns what errands_close does. */
int region_leave_devices(far_region *region);

/* Where a member's device memory is mapped here, or NULL. */
static inline char *region_device_pointer(const far_region *region, int rank)
{
    return region->device_views ? region->device_views->of[rank].pointer : NULL;
}

#endif
