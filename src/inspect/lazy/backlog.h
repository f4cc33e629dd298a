/* A backlog: the operations of one context that have been posted, and not yet released to the
 * core. */
#ifndef FARSIDE_INSPECT_LAZY_BACKLOG_H
#define FARSIDE_INSPECT_LAZY_BACKLOG_H

#include "inspect/lazy/held.h"

#define NEVER INT64_MAX

struct backlog *backlog_create(struct observer *lazy, far_context *context, uint64_t seed);
void backlog_free(struct backlog *backlog);

/* Takes ownership of `held`. Releases the older half of the backlog if that has grown too large,
 * unless the post may not wait. */
void backlog_add(struct backlog *backlog, struct held *held);
void backlog_fence(struct backlog *backlog);
bool backlog_is_full(struct backlog *backlog);
/* Whether `posting` can be passed on with no backlog_make_way. It may say no when it could. */
bool backlog_lets_pass(struct backlog *backlog, const struct posting *posting);

/* Each function below also releases every operation that must precede those that it names. */
enum { ALL_NEIGHBOURS = FAR_ALL - 1 };
/* Releases all operations for a process or FAR_ALL, fetches included. The core's flush must
 * follow. */
void backlog_complete(struct backlog *backlog, int process);
/* Releases the writes to a process or ALL_NEIGHBOURS. */
void backlog_deliver(struct backlog *backlog, int process);
/* Releases the operations that `posting`, which is about to be passed on, may not overtake. */
int backlog_make_way(struct backlog *backlog, const struct posting *posting);
/* Releases the operations that are due, unless another thread is releasing this backlog. */
void backlog_release_due(struct backlog *backlog, enum trigger trigger);

/* Returns the time at which the next operation is due, or NEVER. */
int64_t backlog_due_ns(const struct backlog *backlog, enum trigger trigger);
/* Whether this thread is releasing operations. */
bool backlog_is_releasing(void);

#endif
