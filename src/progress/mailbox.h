/* Where tagged messages arrive. A message travels in pieces. Each goes straight to its receive if
 * that has been posted, and otherwise waits in a copy. */
#ifndef FARSIDE_PROGRESS_MAILBOX_H
#define FARSIDE_PROGRESS_MAILBOX_H

#include "base/list.h"
#include "core/job.h"
#include "core/message.h"

enum { ANY_PROCESS = -1 };

struct receive {
    int process;
    uint64_t tag;
    char *data;
    size_t size;
    /* Unless it is NULL, `data` gets these elements combined with the message's. */
    const char *left;
    far_type type;
    far_op op;
    /* The rest starts as zero. */
    size_t received; /* the sender's size, once it is done; nothing is written beyond `size` */
    _Atomic bool is_done;
    struct link in_mailbox;
    pthread_t poster;
    struct link uncombined; /* pieces that other threads have left for the poster to combine */
};

int mailbox_open(far_job *job);
void mailbox_close(far_job *job);

/* For the progressing thread. `process` is whom the piece counts as coming from. */
void mailbox_deliver(far_job *job, int process, const struct message *message, size_t size);

/* Receives for the same process and tag are filled in the order of posting. Any thread may write to
 * a receive until its poster calls mailbox_withdraw, which must follow whether or not it is done.
 */
void mailbox_post(far_job *job, struct receive *receive);
void mailbox_withdraw(far_job *job, struct receive *receive);

/* Takes a waiting message of one piece, if there is one, and copies up to `size` bytes of it.
 * `*arrivals` starts as zero, and spares later calls the lock while nothing new has come. */
bool mailbox_try_take(far_job *job, int process, uint64_t tag, void *data, size_t size,
                      uint64_t *arrivals);

#endif
