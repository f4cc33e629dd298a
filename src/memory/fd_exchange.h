/* The processes of a node exchange file descriptors, over Unix sockets in the abstract namespace.
 * Afterwards each can get any other's descriptor without that process's help. */
#ifndef FARSIDE_MEMORY_FD_EXCHANGE_H
#define FARSIDE_MEMORY_FD_EXCHANGE_H

#include "base/compiler.h"
#include <pthread.h>

enum { FD_GROUP = 32 };

struct fd_exchange {
    int listener; /* closed by fd_exchange_run, so that a failure here is seen by the others */
    uint64_t secret;
    int self, count;
    const uint64_t *names; /* what each process listens on */
    const int *processes;  /* for messages */
};

/* The descriptors of `count` processes. More than FD_GROUP are packed, if the user's limit allows.
 * The table then holds a socket for each group, with one message in it that is never taken: the
 * kernel gives copies of its descriptors to whoever peeks at it. */
struct fd_table {
    int count;
    bool is_packed;
    int *held;
    int *unpacked; /* for each process, if its group's socket has been closed */
    /* Readers use descriptors, and a writer closes them. The lock starts as zero bytes. */
    pthread_rwlock_t lock;
};

/* Returns a socket that listens on `name`, a random number. */
int fd_exchange_listen(uint64_t name);

/* Each process contributes `own`, which stays open. The first also passes `common_count`
 * descriptors in `common`, and the others get them there, unless the call fails. The caller closes
 * the table, even after a failure. */
int fd_exchange_run(const struct fd_exchange *exchange, int own, int *common, int common_count,
                    struct fd_table *table);

/* Calls `use` with the descriptors of the processes from `first` to before `end`, until it fails.
 * Each is valid during that call only, and is -1 if it has been dropped. Thread-safe. */
int fd_table_use(struct fd_table *table, int first, int end,
                 int (*use)(int descriptor, void *argument), void *argument);
/* Closes one process's descriptor. Returns false, with nothing done, while the table is in use. */
bool fd_table_try_drop(struct fd_table *table, int index);
void fd_table_close(struct fd_table *table);

#endif
