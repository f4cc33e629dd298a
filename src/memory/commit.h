/* Commit accounting: a block counts against the node's memory from its allocation, although its
 * pages appear only when they are touched. */
#ifndef FARSIDE_MEMORY_COMMIT_H
#define FARSIDE_MEMORY_COMMIT_H

#include "base/list.h"
#include "memory/fd_exchange.h"

/* Charges `size` bytes. If `may_refuse`, it fails with FAR_ERR_MEMORY unless the node and the
 * cgroup have room for them, on top of all that this process and its neighbours have been charged
 * and have not touched yet. */
int commit_charge(size_t size, bool may_refuse);
void commit_uncharge(size_t size);

/* This process's account with the processes of one job on its node. */
struct commit_account {
    struct fd_table *pools;
    /* In memory that they share: the sum of what each had not touched when it last looked. */
    _Atomic size_t *untouched;
    struct link link;
};

void commit_open_account(struct commit_account *account);
void commit_close_account(struct commit_account *account);

/* The caller of these two holds the backing's lock. */
bool commit_has_neighbours(void);
void commit_reset_in_child(void);

#endif
