/* The backing: the pool's file, and the lock over every change to what is mapped from it. */
#ifndef FARSIDE_MEMORY_BACKING_H
#define FARSIDE_MEMORY_BACKING_H

#include "memory/range.h"
#include <sys/resource.h>
#include <sys/types.h>

/* The file's size, which is above every address. */
#define BACKING_SIZE (UINT64_C(1) << 57)

/* A thread that also calls quiesce_close does that first. Every call below needs this lock. */
void backing_lock(void);
void backing_unlock(void);

int backing_create(void);
/* Negative if there is no file, or the program has closed it. */
int backing_descriptor(void);
bool backing_exists(void);
bool backing_is(dev_t device, ino_t inode);
/* Closes the file, without freeing the pages that other processes may still use. */
void backing_abandon(void);

/* Frees these pages of the file. */
void backing_punch(struct range pages);
/* Changes before any address of the pool loses its page. It needs no lock. */
uint32_t backing_generation(void);

/* The memory that a pool's file takes, be it this process's or a peer's. */
size_t backing_resident(int file);
/* Finds the next `run` in `rest` that starts with data, and advances `rest` past it. Skipped bytes
 * are zero. Up to half of the bytes in the runs may be holes. Pass an empty `run` to the first
 * call, and the previous one after that. */
bool backing_next_data(int file, struct range *rest, struct range *run);

/* Lifts RLIMIT_FSIZE. The file's offsets are far above any limit, so a write would raise
 * SIGXFSZ. */
bool file_limit_lift(struct rlimit *saved);
void file_limit_restore(const struct rlimit *saved);
int file_resize(int file, uint64_t size);

#endif
