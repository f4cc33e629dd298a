/* A program that polls is waiting too, and now and then gets what a wait would give it: progress,
 * news of a dead peer, and a turn for the other PEs of a crowded node. */
#ifndef FARSIDE_SHMEM_POLLING_H
#define FARSIDE_SHMEM_POLLING_H

#include <stdint.h>

/* A test has failed. */
void polling_missed(const char *call);
/* A read that may or may not be a poll has found `value`. */
void polling_saw(const char *call, const void *address, uint64_t value);
/* The same for a get, which is seldom a poll: it counts only if it repeats the last read. */
void polling_got(const char *call, const void *address, uint64_t value);

#endif
