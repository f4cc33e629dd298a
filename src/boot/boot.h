/* Who am I, who else is there, and a first exchange of bytes with them. */
#ifndef FARSIDE_BOOT_BOOT_H
#define FARSIDE_BOOT_BOOT_H

#include "base/compiler.h"
#include <farside.h>

/* Every function but `allgather` may be NULL. */
struct boot {
    const char *name;
    int rank, size;
    /* Gives every process the `size` bytes of each, in rank order. Fails if one has ended. */
    int (*allgather)(struct boot *boot, const void *mine, void *all, size_t size);
    /* This process has joined (+1) or left (-1) a job. Ending inside one is a failure. */
    void (*count_job)(struct boot *boot, int change);
    /* Asks the launcher to end every process, and to exit with `status`. It may return.
     * Only the first process to ask is told true, so that one cause gets one message. */
    bool (*claim_ending)(struct boot *boot, int status);
    void (*end_all)(struct boot *boot, int status);
};

/* The launcher that started this process, or a job of one. It stays connected until exit. */
int boot_from_launcher(struct boot **boot);

struct caller_boot {
    struct boot boot;
    far_allgather_fn *allgather;
    void *argument;
};

int boot_from_caller(struct caller_boot *caller, const far_job_options *options);

/* One for each launcher. It leaves `*boot` NULL if that launcher did not start this process. */
int boot_try_oshrun(struct boot **boot);

#endif
