/* The memory limits of a process's cgroups, of version 1 or 2. */
#ifndef FARSIDE_MEMORY_CGROUP_H
#define FARSIDE_MEMORY_CGROUP_H

#include "base/compiler.h"

struct room {
    size_t total, left;
};

/* Lowers `room` to what every enclosing group allows. File cache counts as left, since the kernel
 * reclaims it. The paths are those of the process's `cgroup` and `mountinfo` files. */
struct room cgroup_narrow(struct room room, const char *groups_path, const char *mounts_path);

#endif
