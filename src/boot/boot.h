/* Bootstrap: this process's rank, the job's size, and a way to exchange that needs no transport. */
#ifndef FARSIDE_BOOT_BOOT_H
#define FARSIDE_BOOT_BOOT_H

#include "base/compiler.h"
#include <farside.h>

enum { WAIT_RECORD_NONE, WAIT_RECORD_CLAIMED, WAIT_RECORD_WAITING, WAIT_RECORD_POLLING };
enum { WAIT_RECORD_EACH = 4 }; /* the first is for polls */

/* Describes a thread's long wait. It lies in memory that the launcher reads, to report a hang. */
struct wait_record {
    _Atomic int state;
    _Atomic int64_t since_ns;
    uint64_t offset; /* of the user's call, in the file at `path` */
    char text[128], path[1024];
};

/* The key-value store of a cluster's launcher. A process may put one value before each fence. */
struct boot_store {
    /* The same in all processes of the launch, and in no other. It changes with each fence. */
    uint64_t (*name)(void);
    int (*put)(const void *bytes, size_t size);
    int (*fence)(void);
    /* What the process has put before the latest fence. The caller frees it. */
    int (*get)(int process, void **bytes, size_t *size);

    /* Direct fetch, which may be absent. If can_publish is true before a fence, a process that puts
     * nothing from then on may later publish one value. No fence is needed for that. */
    bool (*can_publish)(void);
    int (*publish)(uint64_t tag, const void *bytes, size_t size);
    /* Returns NULL until the value has come; it then stays until exit. Any thread may call this,
     * and it never waits. */
    const void *(*fetch)(uint64_t tag, int process);

    /* A store may have this instead of `put`: it puts a value as that of another process. Only
     * those that have put one can get. */
    int (*put_for)(int process, const void *bytes, size_t size);
};

/* There is either a `store` or an `allgather`. Every other function may be NULL. */
struct boot {
    const char *name;
    int rank, size;
    const struct boot_store *store;
    /* Gives every process the `size` bytes of each, in rank order. Fails if one has ended. */
    int (*allgather)(struct boot *boot, const void *mine, void *all, size_t size);
    /* This process has joined (+1) or left (-1) a job. Ending inside one is a failure. */
    void (*count_job)(struct boot *boot, int change);
    /* True only for the first process to ask, so that one cause gets one message. */
    bool (*claim_ending)(struct boot *boot, int status);
    /* Asks the launcher to end every process, and to exit with `status`. It may return. */
    void (*end_all)(struct boot *boot, int status);
    /* Whether end_all was called, and with what. A waiting process then exits by itself. */
    bool (*is_ending)(struct boot *boot, int *status);
    /* The launcher sends this to processes that have not exited soon after end_all, so that they
     * can flush their output. Zero if there is none. */
    int ending_signal;
    struct wait_record *wait_record; /* WAIT_RECORD_EACH of them, or NULL */
};

/* The launcher that started this process, or a job of one. It stays connected until exit. */
int boot_from_launcher(struct boot **boot);

struct caller_boot {
    struct boot boot;
    far_allgather_fn *allgather;
    void *argument;
};

int boot_from_caller(struct caller_boot *caller, const far_job_options *options);

/* One for each launcher. `*boot` comes in as NULL, and stays so if an ancestor of this process has
 * already taken the rank. */
int boot_try_oshrun(struct boot **boot);
int boot_try_pmi(struct boot **boot);
int boot_try_pmix(struct boot **boot);
extern const char *const pmi_variables[], *const pmix_variables[];

#endif
