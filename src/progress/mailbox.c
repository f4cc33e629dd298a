/* Matching the pieces of tagged messages with their receives. */
#include "progress/mailbox.h"

#include "base/allocate.h"
#include "base/element.h"
#include "base/hash.h"
#include "base/kernels.h"

enum { BUCKETS = 64 };

_Static_assert(MAX_BODY % LARGEST_ELEMENT == 0, "a piece holds whole elements");

struct piece {
    struct link link; /* in a bucket, or among a receive's `uncombined` */
    int process;
    bool continues;
    uint64_t tag;
    size_t size, at;
    char data[];
};

struct mailbox {
    _Atomic uint64_t arrivals; /* of the pieces that have had to wait */
    pthread_mutex_t lock;
    struct link receives;
    struct link buckets[BUCKETS];
};

int mailbox_open(far_job *job)
{
    job->mailbox = allocate_apart(sizeof *job->mailbox);
    if (!job->mailbox)
        return fail_memory("the job's mailbox");
    pthread_mutex_init(&job->mailbox->lock, NULL);
    list_init(&job->mailbox->receives);
    for (int i = 0; i < BUCKETS; i++)
        list_init(&job->mailbox->buckets[i]);
    return FAR_OK;
}

void mailbox_close(far_job *job)
{
    if (!job->mailbox)
        return;
    for (int i = 0; i < BUCKETS; i++)
        LIST_EACH (item, &job->mailbox->buckets[i])
            free(CONTAINER_OF(item, struct piece, link));
    pthread_mutex_destroy(&job->mailbox->lock);
    free(job->mailbox);
}

static struct link *bucket(struct mailbox *mailbox, int process, uint64_t tag)
{
    return &mailbox->buckets[hash_add(tag, (uint64_t)process) % BUCKETS];
}

static struct piece *add_piece(struct link *list, const void *bytes, size_t size)
{
    struct piece *piece = allocate_or_wait(sizeof *piece + size);
    piece->size = size;
    memcpy(piece->data, bytes, size);
    list_append(list, &piece->link);
    return piece;
}

static void combine_at(const struct receive *receive, size_t at, const void *bytes, size_t size)
{
    combine(receive->data + at, receive->left + at, bytes, size / element_size(receive->type),
            receive->type, receive->op);
}

/* Each thread has its own floating-point environment, such as a rounding mode. So only the poster
 * combines such elements, or the result would depend on which thread took a piece. */
static void store(struct receive *receive, size_t at, const void *bytes, size_t size)
{
    if (!receive->left)
        memcpy(receive->data + at, bytes, size);
    else if (element_is_integer(receive->type) || pthread_equal(receive->poster, pthread_self()))
        combine_at(receive, at, bytes, size);
    else
        add_piece(&receive->uncombined, bytes, size)->at = at;
}

static void fill(struct receive *receive, const void *bytes, size_t size, bool continues)
{
    if (size > 0 && range_fits(receive->received, size, receive->size))
        store(receive, receive->received, bytes, size);
    receive->received += size;
    /* Relaxed, because the receiver takes the lock in mailbox_withdraw before it reads the data. */
    atomic_store_explicit(&receive->is_done, !continues, memory_order_relaxed);
}

/* The caller holds the lock in these two. */

static struct receive *find_receive(struct mailbox *mailbox, int process, uint64_t tag)
{
    LIST_EACH (item, &mailbox->receives) {
        struct receive *receive = CONTAINER_OF(item, struct receive, in_mailbox);
        if (receive->process == process && receive->tag == tag && !receive->is_done)
            return receive;
    }
    return NULL;
}

static struct piece *take_piece(struct mailbox *mailbox, int process, uint64_t tag)
{
    LIST_EACH (item, bucket(mailbox, process, tag)) {
        struct piece *piece = CONTAINER_OF(item, struct piece, link);
        if (piece->process == process && piece->tag == tag) {
            list_remove(item);
            return piece;
        }
    }
    return NULL;
}

void mailbox_deliver(far_job *job, int process, const struct message *message, size_t size)
{
    struct mailbox *mailbox = job->mailbox;
    size -= sizeof *message;
    pthread_mutex_lock(&mailbox->lock);
    struct receive *receive = find_receive(mailbox, process, message->tag);
    if (receive) {
        fill(receive, message + 1, size, message->continues);
    } else {
        struct piece *piece = add_piece(bucket(mailbox, process, message->tag), message + 1, size);
        piece->process = process;
        piece->continues = message->continues != 0;
        piece->tag = message->tag;
        atomic_fetch_add(&mailbox->arrivals, 1);
    }
    pthread_mutex_unlock(&mailbox->lock);
}

/* The lock is dropped for each piece, so that a long message does not hold up the agent. */
void mailbox_post(far_job *job, struct receive *receive)
{
    struct mailbox *mailbox = job->mailbox;
    receive->poster = pthread_self();
    list_init(&receive->uncombined);
    pthread_mutex_lock(&mailbox->lock);
    for (struct piece *piece;
         !receive->is_done && (piece = take_piece(mailbox, receive->process, receive->tag));) {
        pthread_mutex_unlock(&mailbox->lock);
        fill(receive, piece->data, piece->size, piece->continues);
        free(piece);
        pthread_mutex_lock(&mailbox->lock);
    }
    list_append(&mailbox->receives, &receive->in_mailbox);
    pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_withdraw(far_job *job, struct receive *receive)
{
    pthread_mutex_lock(&job->mailbox->lock);
    list_remove(&receive->in_mailbox);
    pthread_mutex_unlock(&job->mailbox->lock);
    LIST_EACH (item, &receive->uncombined) {
        struct piece *piece = CONTAINER_OF(item, struct piece, link);
        combine_at(receive, piece->at, piece->data, piece->size);
        free(piece);
    }
}

bool mailbox_try_take(far_job *job, int process, uint64_t tag, void *data, size_t size,
                      uint64_t *arrivals)
{
    struct mailbox *mailbox = job->mailbox;
    if (atomic_load(&mailbox->arrivals) == *arrivals)
        return false;
    pthread_mutex_lock(&mailbox->lock);
    *arrivals = atomic_load(&mailbox->arrivals);
    struct piece *piece = take_piece(mailbox, process, tag);
    pthread_mutex_unlock(&mailbox->lock);
    if (!piece)
        return false;
    if (size > 0)
        memcpy(data, piece->data, min_size(size, piece->size));
    free(piece);
    return true;
}
