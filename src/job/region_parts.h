/* How the members of a new region learn of each other's parts. */
#ifndef FARSIDE_JOB_REGION_PARTS_H
#define FARSIDE_JOB_REGION_PARTS_H

#include "core/region.h"

/* Gives the region the lowest free id from `lowest` on, in place of any that it has. */
int region_take_id(far_region *region, uint32_t lowest);
void region_drop_id(far_region *region);

/* Collective, and fails on every member or on none. `status` says whether this member has set up
 * its own part; if not, `region` may be NULL. */
int region_parts_open(far_team *team, far_region *region, int status);
void region_parts_close(far_region *region);

#endif
